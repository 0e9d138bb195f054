"""Real incidents of several kinds, played side by side on one daemon. Each is a service."""

import contextlib
import signal
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from fastpath.monitor.errors import NotFoundError
from tests.support.daemon import Daemon
from tests.support.lineup import certify
from tests.support.programs import MIB, ROOT, build_go, wait_for
from tests.support.traffic import Copier, Load, make_file

RUNBOOK = "https://wiki.example.com/fastpath"
CONFIG = f"""
runbook_url = "{RUNBOOK}"

[[rules]]
service = "floor"
min_ratio = 0.9
reason = "the contract says so"
"""
ACCEPTING_RULE = """
[[rules]]
service = "ruled"
accept = true
reason = "checksums, until the migration"
expires = 2999-01-01
"""


class Incidents(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._file = make_file(folder / "file", 2 * MIB)

    def play(self):
        build_go("copier")
        self.daemon = self.enter_context(Daemon(self._folder, config=CONFIG))
        plays = [getattr(self, name) for name in dir(self) if name.startswith("_play_")]
        with ThreadPoolExecutor(len(plays)) as pool:
            list(pool.map(lambda play: play(), plays))
        return self

    def alert(self, service):
        """Its first."""
        return self.daemon.client.alerts(service=service)[-1]

    def _serve(self, name, mode, *flags, **load):
        service = Copier(self.daemon.spawn, self._folder, name, "-file", self._file, *flags)
        self.enter_context(Load(service.deploy(mode), 8, **load))
        return service

    def _regress(self, name, mode="wrapped", meanwhile=lambda: None):
        service = self._serve(name, "raw")
        self.daemon.wait_for_baseline(name)
        meanwhile()
        service.deploy(mode)
        self._wait_for_alert(name)
        return service

    def _wait_for_alert(self, name, status="firing"):
        def reached():
            alerts = self.daemon.client.alerts()
            return any((alert.service_name, alert.status) == (name, status) for alert in alerts)

        wait_for(reached, f"{name} to be {status}", 90, 0.5)

    def _play_a_rollback(self):
        def sampled(table):
            def found():
                return getattr(self.daemon.client.service("rolled").deployments[0], table)

            wait_for(found, table, 90, 0.5)

        self.rolled = self._regress("rolled", meanwhile=lambda: sampled("fast_stacks"))
        sampled("stacks")
        self.daemon.wait_for_readings(2)  # for those of both the reads and the writes
        self.rolled.deploy("raw")
        self._wait_for_alert("rolled", "resolved")

    def _play_a_regression_that_stays(self):
        self._regress("files")

    def _play_a_move_to_mmap(self):
        self._regress("mapped", "mmap")

    def _play_a_silence(self):
        self._regress("quiet", meanwhile=lambda: self.daemon.client.silence("quiet", 3600, "disks"))

    def _play_a_minimum(self):
        self._serve("floor", "wrapped")
        self._wait_for_alert("floor")

    def _play_a_rule_that_accepts(self):
        self._regress("ruled")
        self.daemon.config.write_text(CONFIG + ACCEPTING_RULE)
        self.daemon.process.send_signal(signal.SIGHUP)
        self._wait_for_alert("ruled", "resolved")

    def _play_a_fast_instance_beside_an_older_one_that_copies(self):
        copying = self._serve("twins", "wrapped")
        self.daemon.wait_for_readings(4)
        self.twins = copying.port, self._serve("twins", "raw").port

    def _play_two_ports_in_one_process(self):
        command = [sys.executable, ROOT / "tests/programs/two_ports.py", self._file]
        self.two_ports = self.daemon.spawn(command, stdout=subprocess.PIPE)
        for port in self.two_ports.stdout.readline().split():
            self.enter_context(Load(SimpleNamespace(port=int(port)), 8))

    def _play_a_download_every_three_seconds(self):
        self._serve("seldom", "raw", bursts=(0.2, 3))

    def _play_a_trickle_of_copies(self):
        self._serve("trickle", "wrapped", "-every", "33")
        self._wait_for_stacks("trickle")

    def _play_copies_that_stop(self):
        service = self._serve("mended", "wrapped")
        self._wait_for_stacks("mended")
        service.process.send_signal(signal.SIGUSR1)
        wait_for(lambda: self._latest("mended").diagnosis.verdict == "fast", "no copies", 90, 0.5)

    def _latest(self, name):
        return self.daemon.client.service(name).deployments[0]

    def _wait_for_stacks(self, name):
        def sampled():
            with contextlib.suppress(NotFoundError):
                return any(stack.side == "read" for stack in self._latest(name).stacks)

        wait_for(sampled, f"stacks of {name}", 90, 0.5)

    def _play_tls(self):
        certify(pem := self._folder / "pem")
        context = ssl.create_default_context(cafile=pem)
        context.check_hostname = False
        self._serve("secure", "tls", "-pem", pem, tls=context)
