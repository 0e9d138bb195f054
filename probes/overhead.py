"""Estimates the CPU time that the probes take from each process."""

import socket
import time
from collections import deque
from itertools import repeat, starmap
from typing import Any, NamedTuple

from fastpath.probes.abi import TIMED_ONE_IN
from fastpath.probes.processes import cpu_ns
from fastpath.probes.tables import Table

_BATCHES, _CALLS = 40, 32  # short enough that some batches are not interrupted
_CLOCK_READINGS = 60  # after which the CPU clock of a process that was not timed is forgotten
_MOST_INDIRECT = 0.1  # of a process's CPU time


class Overhead(NamedTuple):
    pid: int
    name: str  # untrusted
    watched: bool  # it is in the scope, even if excluded
    seconds: float  # that the probes took since the last reading
    cpu_seconds: float | None  # its own, with those, since it was last timed
    fixed_seconds: float = 0.0  # the part of `seconds` that no gap can save


class RunTimes:
    """A call costs the program's run, which timing.bpf.c samples, and the kernel's way to it."""

    def __init__(self, module: Any, hook_ns: float, detaches: bool) -> None:
        self._table = Table(module, "run_times")
        self._hook_ns, self._detaches = hook_ns, detaches
        self._clocks: dict[int, int | None] = {}
        self._older_clocks: dict[int, int | None] = {}
        self._readings = 0
        self._was_read = False

    def discard_unwanted(self) -> None:
        """Call it at each reading, or the table would fill where nobody asks for the cost."""
        if not self._was_read:
            self._table.drain()
        self._was_read = False

    def read(self) -> list[Overhead]:
        self._readings += 1
        self._was_read = True
        if self._readings % _CLOCK_READINGS == 0:
            self._older_clocks, self._clocks = self._clocks, {}
        return [self._overhead(*entry) for entry in zip(*self._table.drain(), strict=True)]

    def _overhead(self, pid: int, timed: Any) -> Overhead:
        hooks = TIMED_ONE_IN * timed.runs * self._hook_ns / 1e9
        direct, spent = hooks + TIMED_ONE_IN * timed.ns / 1e9, self._spent(pid)
        seconds = direct + indirect_seconds(direct, spent)
        fixed = 0.0 if self._detaches else hooks + indirect_seconds(hooks, spent)
        name = timed.comm.decode(errors="replace")
        return Overhead(pid, name, bool(timed.watched), seconds, spent, fixed)

    def _spent(self, pid: int) -> float | None:
        before = self._clocks.get(pid) or self._older_clocks.get(pid)
        after = self._clocks[pid] = cpu_ns(pid) if pid else None  # 0 is outside our namespace
        return (after - before) / 1e9 if before and after and after >= before else None


def indirect_seconds(direct: float, spent: float | None) -> float:
    """A server loses as much again in its own code, which no timing of a probe sees.

    A tight loop of calls has few cache lines to lose, hence the bound.
    """
    return direct if spent is None else min(direct, _MOST_INDIRECT * spent)


def time_ignored_call() -> float:
    """In nanoseconds. Every engine hooks this call, and its program returns at once."""
    option, times = (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 0), []
    with socket.socket(socket.AF_UNIX) as unused:
        for _ in range(_BATCHES):
            calls = starmap(unused.setsockopt, repeat(option, _CALLS))
            began = time.perf_counter_ns()
            deque(calls, maxlen=0)
            times.append(time.perf_counter_ns() - began)
    return min(times) / _CALLS
