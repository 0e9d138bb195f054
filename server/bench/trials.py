"""Runs the cases in interleaved rounds, so that a disturbance falls on all of them alike."""

import contextlib
import os
import platform
import re
import statistics
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fastpath.server.bench import client
from fastpath.server.bench.calls import count_calls
from fastpath.server.bench.cases import EXPERIMENTS, Case, Cases
from fastpath.server.bench.results import BenchRun, Bulk, Latency, Machine, Spread
from fastpath.server.bench.rig import Command, Peer, Rig
from fastpath.server.errors import ServerError

EXCHANGE_SECONDS = 0.1  # for each case and round

Progress = Callable[[str, int, int], None]  # what is next, steps done, steps in all


@dataclass
class Trial:
    case: Case
    peer: Peer
    downloads: list[client.Download] = field(default_factory=list)
    exchanges: list[list[float]] = field(default_factory=list)
    packets: int = 0

    def run_round(self) -> None:
        if self.case.kind == "bulk":
            self.downloads.append(client.download(self.peer))
            return
        http = self.case.kind == "http"
        times, packets = client.round_trips(self.peer, EXCHANGE_SECONDS, http=http)
        self.exchanges.append(times)
        self.packets += packets

    def bulk(self, size: int) -> Bulk:
        # Tracing slows every call, so it gets a transfer of its own, which is not timed.
        calls = count_calls(self.peer, lambda: client.download(self.peer))
        splices = calls and calls.get("splice")
        return Bulk(
            *self.case[:3],
            cpu_ms_per_gib=Spread.of([run.cpu_ms_per_gib for run in self.downloads]),
            mib_per_second=Spread.of([run.mib_per_second for run in self.downloads]),
            calls=calls,
            bytes_per_splice=2 * size // splices if splices else None,  # into the pipe, and out
        )

    def latency(self) -> Latency:
        times = sorted(time for batch in self.exchanges for time in batch)
        return Latency(
            *self.case[:3],
            median_us=Spread.of([statistics.median(batch) for batch in self.exchanges]),
            p99_us=round(times[len(times) * 99 // 100], 1) if len(times) >= 100 else None,
            exchanges=len(times),
            packets_per_reply=round(self.packets / len(times), 2),
        )


def measure(
    rig: Rig,
    fastpath: Command,
    experiments: Collection[str],
    *,
    rounds: int,
    with_go: bool,
    progress: Progress,
) -> BenchRun:
    notes = _caveats(rig, experiments)
    go, go_version = None, None
    if with_go and {"file", "proxy", "latency"} & set(experiments):
        progress("building the Go originals", 0, 1)
        try:
            go, go_version = rig.build_go()
        except LookupError as reason:
            notes.append(f"The Go originals are left out: {reason}.")
    catalogue = Cases(rig, fastpath, go)
    cases = [case for name in EXPERIMENTS if name in experiments for case in catalogue.of(name)]
    total, done = len(cases) * (rounds + 2), 0

    @contextlib.contextmanager
    def step(verb: str, case: Case) -> Iterator[None]:
        nonlocal done
        progress(f"{verb} {case.label}", done, total)
        try:
            yield
        except OSError as error:
            raise ServerError(
                f"the case '{case.label}' failed ({error})", "leave its experiment out with --only"
            ) from error
        done += 1

    trials = []
    for case in cases:
        with step("starting", case):
            trials.append(Trial(case, rig.start(case.command)))
    for number in range(rounds):
        for trial in trials[:: -1 if number % 2 else 1]:
            with step("timing", trial.case):
                trial.run_round()
    bulk, latency = [], []
    for trial in sorted(trials, key=_place):
        with step("counting", trial.case):
            if trial.downloads:
                bulk.append(trial.bulk(rig.size))
            else:
                latency.append(trial.latency())
    if any(result.calls is None for result in bulk):
        notes.append("Calls are not counted: that needs ptrace, on x86-64, arm64 or RISC-V.")
    return BenchRun(_machine(rig, go_version), rig.size, rounds, bulk, latency, notes)


def _place(trial: Trial) -> tuple[int, bool]:
    return list(EXPERIMENTS).index(trial.case.experiment), trial.case.name.startswith("go-")


def _caveats(rig: Rig, experiments: Collection[str]) -> list[str]:
    notes = []
    if rig.server_cpu == rig.client_cpu:
        notes.append("Server and client share one CPU, which lowers throughput.")
    if (load := os.getloadavg()[0]) > max((os.cpu_count() or 1) / 2, 1):
        notes.append(f"The machine was busy (load {load:.1f}), which distorts the figures.")
    cap = _read("/proc/sys/net/core/rmem_max")
    if "pipes" in experiments and cap and int(cap) < 4 << 20:
        notes.append(f"net.core.rmem_max caps the receive buffers at {cap} bytes; raise it to 4M.")
    return notes


def _machine(rig: Rig, go_version: str | None) -> Machine:
    model = re.search(r"model name\s*: (.*)", _read("/proc/cpuinfo"))
    return Machine(
        cpu=model[1] if model else platform.machine(),
        kernel=platform.release(),
        congestion_control=_read("/proc/sys/net/ipv4/tcp_congestion_control") or None,
        python=platform.python_version(),
        go=go_version,
        server_cpu=rig.server_cpu,
        client_cpu=rig.client_cpu,
    )


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
