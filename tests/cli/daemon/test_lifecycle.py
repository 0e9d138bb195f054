"""The daemon's two processes, and what a user hears when it cannot start."""

import contextlib
import os
import signal
import socket
import subprocess
import urllib.error
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.programs import FASTPATH, children_of, is_running, peer, wait_for

pytestmark = pytest.mark.kernel


def web_pid(daemon):
    found = [p for p in children_of(daemon.process.pid) if b"web.main" in cmdline(p)]
    return found[0] if found else None


def cmdline(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


def health(daemon):
    try:
        daemon.get("/healthz")
    except urllib.error.HTTPError as error:
        return error.code
    return 200


def test_the_web_process_is_unprivileged_restarted_and_never_left_behind(tmp_path):
    with Daemon(tmp_path) as daemon:
        first = web_pid(daemon)
        status = Path(f"/proc/{first}/status").read_text()
        fields = dict(line.split(":\t", 1) for line in status.splitlines() if ":\t" in line)
        assert "0" not in fields["Uid"].split() + fields["Gid"].split()
        assert int(fields["CapEff"], 16) == int(fields["CapPrm"], 16) == 0
        opened = [os.readlink(fd) for fd in Path(f"/proc/{first}/fd").iterdir()]
        assert not [name for name in opened if "bpf" in name or ".db" in name]

        os.kill(first, signal.SIGKILL)
        wait_for(lambda: web_pid(daemon) not in (None, first), "a new web process")
        assert health(daemon) == 200
        second = web_pid(daemon)
        daemon.wait_for_readings(2)
        listed = {process["pid"] for process in daemon.get("/api/v1/processes")["processes"]}
        assert os.getpid() in listed
        assert not listed & {daemon.process.pid, first, second}

        daemon.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: health(daemon) == 503, "/healthz to fail")
        daemon.process.send_signal(signal.SIGCONT)
        wait_for(lambda: health(daemon) == 200, "/healthz to recover")

        daemon.stop(signal.SIGKILL)
        wait_for(lambda: not is_running(second), "the web process to follow the collector")


def refusal(tmp_path, *flags, wrapper=()):
    command = [FASTPATH, "daemon", f"--state-dir={tmp_path}/state", "--listen=127.0.0.1:0"]
    flags = [f"--pid={os.getpid()}", *flags]
    done = subprocess.run([*wrapper, *command, *flags], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    [sentence] = done.stderr.splitlines()
    return sentence


def hiding(folder):
    script = f'mount -t tmpfs none {folder} && exec "$@"'
    return [peer("unshare"), "--mount", "sh", "-c", script, "sh"]


def test_without_privileges(tmp_path):
    powerless = [peer("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    assert "sudo" in refusal(tmp_path, wrapper=powerless)


def test_without_bcc(tmp_path):
    assert "python3-bpfcc" in refusal(tmp_path, wrapper=hiding("/usr/lib/python3/dist-packages"))


def test_without_btf(tmp_path):
    assert "CONFIG_DEBUG_INFO_BTF" in refusal(tmp_path, wrapper=hiding("/sys/kernel/btf"))


def test_with_the_port_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        sentence = refusal(tmp_path, f"--listen=127.0.0.1:{taken.getsockname()[1]}")
    assert "is taken" in sentence
    assert "--listen" in sentence


def test_with_a_pid_that_does_not_exist(tmp_path):
    assert "no process 4194304" in refusal(tmp_path, "--pid=4194304")


def test_it_runs_on_a_python_built_without_memfd(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; del os.memfd_create, os.pidfd_open")
    with Daemon(tmp_path, wrapper=("env", f"PYTHONPATH={tmp_path}")) as daemon:
        daemon.wait_for_readings(1)
        assert daemon.get("/api/v1/status")["healthy"]
