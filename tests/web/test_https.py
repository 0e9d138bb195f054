"""HTTPS, and credentials that change under a running daemon."""

import contextlib
import os
import shutil
import signal
import socket
import ssl
import subprocess

import pytest

from fastpath.web.serving import MAX_CONNECTIONS
from tests.support.commands import fastpath
from tests.support.daemon import Daemon
from tests.support.dashboard import ask
from tests.support.programs import FASTPATH, peer, wait_for

pytestmark = pytest.mark.xdist_group("https")

CONFIG = '[dashboard]\ntls_cert = "tls.crt"\ntls_key = "tls.key"\n'
GIVEN = "a-token-from-the-secret"


def issue(folder, name, protection="-nodes"):
    """A self-signed certificate for loopback, as NAME.crt and NAME.key."""
    command = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2 -addext "
        f"subjectAltName=IP:127.0.0.1 -subj /CN={name} -out {name}.crt -keyout {name}.key"
    )
    words = [peer("openssl"), *command.split(), *protection.split()]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return ssl.create_default_context(cafile=folder / f"{name}.crt")


def publish(folder, version, **files):
    """As the kubelet does: links through `..data`, which is swapped in one step."""
    (folder / version).mkdir(parents=True)
    for name, content in files.items():
        (folder / version / f"{name}.token").write_text(content, "utf-8-sig")
        with contextlib.suppress(FileExistsError):
            (folder / f"{name}.token").symlink_to(f"..data/{name}.token")
    (folder / "..new").symlink_to(version)
    (folder / "..new").replace(folder / "..data")


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("https")
    trust = issue(folder, "tls")
    inside = ["env", f"--chdir={folder}"]
    publish(folder / "secret", "v1", read=GIVEN)
    (folder / "state").mkdir(mode=0o700)
    (folder / "state/read.token").write_text(GIVEN)  # as an earlier chart left it
    relative = "--token-dir=secret", "--state-dir=state"
    with Daemon(folder, *relative, config=CONFIG, wrapper=inside) as daemon:
        daemon.folder, daemon.trust = folder, trust
        yield daemon


def status(daemon, token):
    """None if the web process was replaced under the request."""
    with contextlib.suppress(OSError):
        return ask(f"{daemon.url}/api/v1/status", token=token, tls=daemon.trust).status


def admin(daemon):
    return (daemon.state_dir / "admin.token").read_text().strip()


@pytest.mark.kernel
def test_relative_folders_stay_put_while_the_probes_compile(secure):
    wait_for(lambda: f"open --state-dir {secure.state_dir}`" in secure.log, "the hint")
    assert "under the daemon" not in secure.log


@pytest.mark.kernel
def test_verify_trusts_a_ca_file(secure):
    def verify(*flags, status):
        remote = ["--url", secure.url, "--token-file", secure.state_dir / "admin.token"]
        return fastpath(secure, "verify", "none", "--wait=0", *remote, *flags, status=status)

    assert fastpath(secure, "open").startswith("https://127.0.0.1:")
    assert "no service is called" in verify("--ca-file", secure.folder / "tls.crt", status=3)
    assert "--ca-file" in verify(status=2)
    assert "PEM certificates" in verify("--ca-file", secure.config, status=2)
    plain = secure.url.replace("https", "http")
    assert "is for HTTPS" in verify("--url", plain, "--ca-file=tls.crt", status=2)


@pytest.mark.kernel
def test_handshakes_that_stall_or_fail_neither_block_nor_fill_the_log(secure):
    address, before = ("127.0.0.1", int(secure.url.rpartition(":")[2])), secure.log
    with contextlib.ExitStack() as stack:
        for number in range(MAX_CONNECTIONS + 50):
            client = stack.enter_context(socket.create_connection(address, timeout=30))
            client.sendall(b"\x16\x03\x01" if number % 20 else b"GET / HTTP/1.0\r\n\r\n")
        assert ask(f"{secure.url}/healthz", tls=secure.trust).status == 200
    script = ask(f"{secure.url}/static/plotly.min.js", tls=secure.trust)
    assert len(script.body) == int(script.headers["Content-Length"]) > 1 << 20
    assert "dashboard:" not in secure.log.removeprefix(before)


@pytest.mark.kernel
def test_sighup_takes_a_new_pair_and_never_half_of_one(secure):
    renewed = issue(secure.folder, "renewed")
    shutil.copy(secure.folder / "renewed.crt", secure.folder / "tls.crt")
    secure.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "not a certificate and its key" in secure.log, "the refusal")
    before = ask(f"{secure.url}/api/v1/status", token=admin(secure), tls=secure.trust)
    os.kill(before.json["web_pid"], signal.SIGKILL)
    wait_for(lambda: status(secure, admin(secure)) == 200, "the old pair in a new process")

    shutil.copy(secure.folder / "renewed.key", secure.folder / "tls.key")
    secure.process.send_signal(signal.SIGHUP)
    secure.trust = renewed
    wait_for(lambda: status(secure, admin(secure)) == 200, "the new pair")


@pytest.mark.kernel
def test_a_token_that_leaves_its_folder_stops_working_without_a_restart(secure):
    assert status(secure, GIVEN) == 200
    publish(secure.folder / "secret", "v2")
    wait_for(lambda: status(secure, GIVEN) == 401, "the token to be refused")
    assert status(secure, (secure.state_dir / "read.token").read_text().strip()) == 200
    publish(secure.folder / "secret", "v3", read=f"{GIVEN}-2")
    wait_for(lambda: status(secure, f"{GIVEN}-2") == 200, "its successor")


def test_config_check_names_a_pair_that_cannot_work(tmp_path):
    issue(tmp_path, "tls")
    issue(tmp_path, "locked", "-passout pass:secret")
    for keys, code, said in (
        ('tls_key = "tls.key"', 0, "0 mistakes"),
        ("", 1, "go together"),
        ('tls_key = "tls.crt"', 1, "not a certificate and its key"),
        ('tls_key = "locked.key"', 1, "has a passphrase"),
        ('tls_key = "none"', 0, "tls_key names no file"),
    ):
        (tmp_path / "c.toml").write_text(f'[dashboard]\ntls_cert = "tls.crt"\n{keys}')
        command = [FASTPATH, "config", "check", tmp_path / "c.toml"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, said in done.stdout) == (code, True), done.stdout
