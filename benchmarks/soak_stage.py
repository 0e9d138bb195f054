"""What happens during the soak. Each public method is one part, played on a thread of its own."""

import contextlib
import http.client
import itertools
import os
import select
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fastpath.monitor.errors import MonitorError
from tests.support.daemon import Daemon
from tests.support.programs import MIB, peer, wait_for
from tests.support.traffic import Copier, Load, make_file

PATIENCE_SECONDS = 90
REDEPLOY_SECONDS = 12
REGRESS_SECONDS = 15  # between a recovery and the next regression
SAMPLE_SECONDS = 2


class Sample(NamedTuple):
    share: float  # of the run
    pids: tuple[int, int]
    figures: dict[str, float]


class Stage:
    def __init__(self, daemon: Daemon, folder: Path, seconds: float) -> None:
        self.daemon = daemon
        self.abandoned = threading.Event()
        self.spawned = self.recovered = self.harmless = self.planted = 0
        self.gib = 0.0
        self.expected: set[tuple[str, str]] = set()  # (alert id, status) of what was planted
        self.samples: list[Sample] = []
        self._folder, self._seconds = folder, seconds
        file = make_file(folder / "file", 2 * MIB)
        self._services = {
            name: Copier(daemon.spawn, folder, name, "-file", file).deploy(mode)
            for name, mode in {"steady": "raw", "never-fast": "wrapped", "regresses": "raw"}.items()
        }
        upstream = f"127.0.0.1:{self._services['steady'].port}"
        relay = Copier(daemon.spawn, folder, "redeployed", "-upstream", upstream)
        self._services["redeployed"] = relay.deploy("raw")

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            loads = [stack.enter_context(Load(s, 8)) for s in self._services.values()]
            for name in "steady", "regresses", "redeployed":
                self.daemon.wait_for_baseline(name)
            self._began = time.monotonic()
            yield
        self.gib = sum(load.received for load in loads) / (1 << 30)

    def churn(self, count: int) -> None:
        """One program that bounces, one that stays in the kernel, and one that writes nothing."""
        source = str(make_file(self._folder / "small", 16 << 10))
        commands = [peer("dd"), f"if={source}", "bs=8k", "status=none"], [peer("cat"), source]
        flags = os.O_WRONLY | os.O_CREAT
        output = [(os.POSIX_SPAWN_OPEN, 1, str(self._folder / "scratch"), flags, 0o600)]
        for number, command in zip(range(count), itertools.cycle([*commands, [peer("true")]])):
            if not self._until(number / count):
                return
            pid = os.posix_spawn(command[0], command, {}, file_actions=output)
            self.spawned += os.waitpid(pid, 0)[1] == 0

    def redeploy(self) -> None:
        """Changes that keep the fast path, and so must raise nothing."""
        for mode in itertools.cycle(["limit", "raw", "raw"]):
            if not self._pause(REDEPLOY_SECONDS):
                return
            self._services["redeployed"].deploy(mode)
            self._services["never-fast"].deploy("wrapped")
            self.harmless += 2

    def regress(self) -> None:
        while self._pause(REGRESS_SECONDS):
            self.planted += 1
            self._deploy_and_expect("wrapped", "firing")
            self._deploy_and_expect("raw", "resolved")

    def kill(self, count: int, share: float) -> None:
        """The collector and the web process in turn, whatever the other parts are doing."""
        for number in range(count):
            self._until(share * (number + 1) / count)
            with open(os.pidfd_open(self._web_pid()), "rb") as web:
                if number % 2:
                    signal.pidfd_send_signal(web.fileno(), signal.SIGKILL)
                else:
                    self.daemon.stop(signal.SIGKILL)
                if not select.select([web], [], [], PATIENCE_SECONDS)[0]:
                    raise AssertionError("the web process outlived the collector")
            if not number % 2:
                self.daemon.start()  # as systemd would
            wait_for(lambda: self._fetch("/healthz"), "health", PATIENCE_SECONDS, 0.2)
            self.recovered += 1

    def sample(self) -> None:
        """Also stands in for a scraper and an open dashboard."""
        while self._pause(SAMPLE_SECONDS):
            if self._fetch("/metrics") and self._fetch("/api/v1/overview"):
                with contextlib.suppress(OSError, MonitorError):  # just killed
                    self.samples.append(self._measure())

    def _measure(self) -> Sample:
        status = self.daemon.client.status()
        pids = status.collector_pid, self._web_pid()
        figures: dict[str, float] = {
            "kernel map entries": sum(usage.entries for usage in status.maps.values())
        }
        for name, pid in zip(("collector", "web"), pids, strict=True):
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            figures[f"{name} memory, MiB"] = pages * os.sysconf("SC_PAGE_SIZE") / MIB
            figures[f"{name} descriptors"] = len(os.listdir(f"/proc/{pid}/fd"))
        return Sample(self._share(), pids, figures)

    def _deploy_and_expect(self, mode: str, status: str) -> None:
        def told() -> set[tuple[str, str]]:
            alerts = self.daemon.alerts("regresses", status)
            return {(alert["annotations"]["alert_id"], status) for alert in alerts}

        before, deadline = told(), time.monotonic() + PATIENCE_SECONDS
        self._services["regresses"].deploy(mode)
        while time.monotonic() < deadline and not self.abandoned.wait(0.25):
            if new := told() - before:
                self.expected.add(new.pop())
                return

    def _web_pid(self) -> int:
        parent = b"\nPPid:\t%d\n" % self.daemon.process.pid
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                child = parent in (entry / "status").read_bytes()
                if child and b"fastpath.web.main" in (entry / "cmdline").read_bytes():
                    return int(entry.name)
        raise ProcessLookupError("the daemon has no web process")

    def _fetch(self, path: str) -> bytes:
        with contextlib.suppress(OSError, http.client.HTTPException):
            return bytes(self.daemon.read(path))
        return b""

    def _share(self) -> float:
        return (time.monotonic() - self._began) / self._seconds

    def _until(self, share: float) -> bool:
        return not self.abandoned.wait(max(0, share - self._share()) * self._seconds)

    def _pause(self, seconds: float) -> bool:
        """False once the run is over."""
        left = (1 - self._share()) * self._seconds
        return not self.abandoned.wait(max(0, min(seconds, left))) and left > seconds
