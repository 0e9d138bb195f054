"""What a detection scenario works with, when many run side by side under one daemon."""

import contextlib
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from tests.support.daemon import Daemon
from tests.support.programs import (
    MIB,
    PROGRAMS,
    build_go,
    free_port,
    kill_group,
    peer,
    wait_for_port,
)
from tests.support.traffic import Copier, Load, make_file

QUIET_READINGS = 20  # longer than the longest hold


class Stage:
    """One scenario's service name and folder."""

    def __init__(self, shared, name):
        self.daemon, self.file, self.pem = shared.daemon, shared.file, shared.pem
        self.upstream = shared.upstream
        self.name = name
        self.folder = shared.folder / name
        self.folder.mkdir()

    def copier(self, *flags, **options):
        flags = flags or ("-file", self.file)
        return Copier(self.daemon.spawn, self.folder, self.name, *flags, **options)

    def renamed(self, program, prefix=""):
        self.name = prefix + self.name.removeprefix(prefix)
        copy = self.folder / self.name
        return copy if copy.exists() else shutil.copy(program, copy)

    def load(self, target, mib_per_second=4, **options):
        return Load(target, mib_per_second, **options)

    def learn(self, **options):
        self.daemon.wait_for_baseline(self.name, **options)

    def settle(self, readings=6, **options):
        self.learn(**options)
        self.daemon.wait_for_readings(readings)

    def fires_within(self, readings, name="BounceRegression"):
        """Counted in the daemon's readings, which a loaded machine does not hurry."""
        before = self.daemon.client.status().readings
        alert = self.daemon.wait_for_alert(self.name, timeout=3 * readings + 30)
        assert self.daemon.client.status().readings - before <= readings
        self.fires(name)
        assert {"fix", "possible_causes"} & alert["annotations"].keys()
        return alert

    def fires(self, name="BounceRegression"):
        alert = self.daemon.wait_for_alert(self.name, timeout=90)
        self.daemon.wait_for_readings(3)
        assert self.heard() == [(name, "firing")], self.daemon.alerts(self.name)
        return alert

    def resolves(self):
        alert = self.daemon.wait_for_alert(self.name, "resolved", timeout=90)
        self.daemon.wait_for_readings(6)
        assert [status for _, status in self.heard()] == ["firing", "resolved"]
        return alert

    def stays_silent(self):
        self.daemon.wait_for_readings(QUIET_READINGS)
        assert self.heard() == []

    def stays_as_it_is(self):
        heard = self.heard()
        self.daemon.wait_for_readings(QUIET_READINGS)
        assert self.heard() == heard

    def heard(self):
        return [(a["labels"]["alertname"], a["status"]) for a in self.daemon.alerts(self.name)]

    def detail(self):
        return self.daemon.client.service(self.name)

    def moved(self, kind):
        return sum(getattr(flow.bytes, kind) for flow in self.detail().summary.flows)

    def prefork(self, port=0):
        script = shutil.copy(PROGRAMS / "prefork.py", self.folder / self.name)
        small = make_file(self.folder / "small", 40_000)
        process = self.daemon.spawn(
            [sys.executable, script, self.file, small, port], stdout=subprocess.PIPE
        )
        return SimpleNamespace(process=process, port=int(process.stdout.readline().split()[-1]))

    def script(self, program, *arguments, name=None):
        """One of tests/programs, which prints its ports, as this scenario's service."""
        script = shutil.copy(PROGRAMS / program, self.folder / (name or self.name))
        process = self.daemon.spawn([sys.executable, script, *arguments], stdout=subprocess.PIPE)
        ports = [int(port) for port in process.stdout.readline().split()]
        return SimpleNamespace(process=process, port=ports[0], ports=ports)

    def depot(self, mode="raw", old=None, ports=1):
        """In place of `old`, on its ports."""
        if old:
            kill_group(old.process)
        return self.script("depot.py", self.file, mode, *(old.ports if old else [0] * ports))

    def haproxy(self, options, upstream, port=None):
        port, config = port or free_port(), self.folder / "haproxy.cfg"
        config.write_text(
            f"global\n maxconn 50\nlisten relay\n {options}\n bind 127.0.0.1:{port}\n"
            " timeout connect 9s\n timeout client 9s\n timeout server 9s\n"
            f" server upstream {upstream}\n"
        )
        binary = self.renamed(peer("haproxy"), prefix="haproxy-")
        return SimpleNamespace(process=self.daemon.spawn([binary, "-db", "-f", config]), port=port)

    def nginx(self, server=""):
        return Nginx(self, self.renamed(peer("nginx"), prefix="nginx-")).restart(server)


class Nginx:
    """With sendfile on, unless the directives for its one server say otherwise."""

    def __init__(self, stage, binary):
        self.port, self.process = free_port(), None
        self._stage, self._binary, self._config = stage, binary, stage.folder / "nginx.conf"

    def restart(self, server=""):
        if self.process:
            kill_group(self.process)
        self._configure(server, "")
        self.process = self._stage.daemon.spawn([self._binary, "-e", "stderr", "-c", self._config])
        wait_for_port(self.port)
        return self

    def reload(self, server="", listen=""):
        self._configure(server, listen)
        self.process.send_signal(signal.SIGHUP)

    def _configure(self, server, listen):
        stage, folder = self._stage, self._stage.folder
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
        self._config.write_text(f"""
            daemon off; user root; pid {folder}/pid; error_log stderr; events {{}}
            http {{ {temporary} access_log {folder}/access.log; sendfile on;
              proxy_cache_path {folder}/cache keys_zone=cache:1m max_size=64m;
              gzip_types *; gzip_http_version 1.0;
              server {{ listen 127.0.0.1:{self.port} {listen}; root {stage.file.parent};
                ssl_certificate {stage.pem}; ssl_certificate_key {stage.pem}; {server} }} }}""")


class Scenarios(dict):
    """Functions of a Stage, by name."""

    def add(self, function):
        self[function.__name__] = function
        return function

    def run(self, folder, request):
        """For a module's fixture: yields a future for each of its tests that was selected."""
        pem = folder / "key.pem"
        subprocess.run(
            [peer("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test",
             "-keyout", pem, "-out", pem],
            check=True, capture_output=True,
        )  # fmt: skip
        for toolchain in ("debian", "current"):
            build_go("copier", toolchain=toolchain)
        items = [item for item in request.session.items if item.module is request.module]
        chosen = [item.callspec.params["name"] for item in items]
        with ThreadPoolExecutor(len(chosen)) as pool, Daemon(folder) as daemon:
            file = make_file(folder / "file", MIB)
            origin = Copier(daemon.spawn, folder, "origin", "-file", file).deploy("raw")
            upstream = f"127.0.0.1:{origin.port}"
            shared = SimpleNamespace(
                daemon=daemon, folder=folder, file=file, pem=pem, upstream=upstream
            )
            yield {
                name: pool.submit(self[name], Stage(shared, f"s{index}x"))
                for index, name in enumerate(chosen)
            }


def get(path):
    headers = "Host: a\r\nConnection: close\r\nAccept-Encoding: gzip"
    return f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode()


@contextlib.contextmanager
def public_folder():
    """One that another user can read."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def trusting():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
