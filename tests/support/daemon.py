"""A real daemon, scoped to the processes that one test starts."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import urllib.request

from fastpath.monitor.control.client import Client
from fastpath.monitor.errors import NotFoundError
from tests.support.programs import FASTPATH, Children, free_port, wait_for
from tests.support.receiver import Receiver


class Daemon(contextlib.ExitStack):
    """`fastpath daemon` with a webhook receiver.

    It watches this test process and its descendants, so start services with `spawn`, before or
    after it. Use it as a context manager; `stop` and `start` restart it on the same folder.
    """

    def __init__(self, folder, *flags, config=None, pids=None, wrapper=()):
        super().__init__()
        self.state_dir = folder / "state"
        self.config = folder / "fastpath.toml"
        self.log_path = folder / "daemon.log"
        self.config.write_text(config or "")
        self._flags = [*flags, *(f"--pid={pid}" for pid in pids or [os.getpid()])]
        self._wrapper = wrapper
        self._listen = f"127.0.0.1:{free_port()}"

    def __enter__(self):
        super().__enter__()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self.__exit__)
            self.receiver = self.enter_context(Receiver())
            self.spawn = self.enter_context(Children()).spawn
            self.callback(lambda: sys.stderr.write(self.log))  # pytest shows it on a failure
            self.start()
            on_failure.pop_all()
        return self

    def start(self):
        command = [FASTPATH, "daemon", "--state-dir", self.state_dir, "--config", self.config]
        if "[[receivers]]" not in self.config.read_text():
            command += ["--webhook", self.receiver.url]
        with open(self.log_path, "a") as log:
            self.process = self.spawn(
                [*self._wrapper, *command, "--listen", self._listen, *self._flags],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        line = self.process.stdout.readline()
        assert line, f"the daemon did not start:\n{self.log}"
        self.url = line.split()[-1]
        self._listen = self.url.partition("://")[2]
        self.client = self.enter_context(contextlib.closing(Client(self.state_dir, timeout=20)))
        self.read_token = None
        with contextlib.suppress(FileNotFoundError):  # it is in token_dir, or the disk is full
            self.read_token = (self.state_dir / "read.token").read_text("utf-8-sig").strip()

    def stop(self, number=signal.SIGTERM):
        """Returns its exit status."""
        self.process.send_signal(number)
        return self.process.wait(30)

    @property
    def log(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    @property
    def reader(self):
        """The headers of a request that may read."""
        return {"Authorization": f"Bearer {self.read_token}"}

    def read(self, path):
        request = urllib.request.Request(self.url + path, headers=self.reader)
        with urllib.request.urlopen(request, timeout=20) as response:
            return response.read()

    def get(self, path):
        return json.loads(self.read(path))

    def metric(self, name, service=""):
        """The lines of /metrics for that name, and that service."""
        lines = self.read("/metrics").decode().splitlines()
        wanted = f'service_name="{service}"' if service else ""
        return "\n".join(n for n in lines if n.startswith(f"fastpath_{name}") and wanted in n)

    def process_view(self, pid):
        """The latest entry for that PID in /api/v1/processes, or None."""
        return next(
            (p for p in self.get("/api/v1/processes")["processes"] if p["pid"] == pid), None
        )

    def wait_for_readings(self, count):
        target = self.client.status().readings + count
        wait_for(lambda: self.client.status().readings >= target, "readings", count * 2 + 30, 0.2)

    def wait_for_baseline(self, service, fast=True, count=1):
        def learned():
            with contextlib.suppress(NotFoundError):
                baselines = self.client.service(service).baselines
                return sum((baseline.ratio > 0.7) == fast for baseline in baselines) >= count

        wait_for(learned, f"a baseline of {service}", 60, 0.5)

    def alerts(self, service, status=None):
        """What the webhook has received about a service."""
        alerts = self.receiver.alerts(status=status)
        return [alert for alert in alerts if alert["labels"]["service_name"] == service]

    def wait_for_alert(self, service, status="firing", timeout=45):
        return wait_for(lambda: self.alerts(service, status), f"{service} {status}", timeout)[-1]
