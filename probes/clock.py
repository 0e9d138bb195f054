"""The clock whose ticks charge CPU time to copies."""

import contextlib
import ctypes
import errno
import os
import struct
from typing import Literal

from fastpath.probes import programs
from fastpath.probes.abi import JIFFY_NS
from fastpath.probes.architectures import this_architecture
from fastpath.probes.board import Board
from fastpath.probes.compiler import Build
from fastpath.probes.errors import EngineError
from fastpath.probes.programs import ProgramType

# A second, over all CPUs. In a virtual machine, a tick's interrupt takes 10 microseconds or so.
HOST_TICKS = 100
HURRIED_TICKS = 4000
_MOST_TICKS = 1000  # on one CPU
_OFFBEAT = 0.9719  # so that no periodic job keeps step with the clock

_ATTRIBUTES = struct.Struct("IIQQQQQ16x")  # the first version of struct perf_event_attr
_SOFTWARE, _CPU_CLOCK, _EXCLUDE_IDLE, _CLOSE_ON_EXEC = 1, 0, 1 << 7, 8
_SET_BPF = 0x40042408
_libc = ctypes.CDLL(None, use_errno=True)


class Clock:
    """A perf event on each CPU, or else the scheduler's tick, or else none.

    Debian's and Ubuntu's kernels keep perf events from all who lack CAP_SYS_ADMIN.
    """

    def __init__(self, build: Build, board: Board) -> None:
        self._build, self._board = build, board
        self._resources = contextlib.ExitStack()
        self.kind: Literal["perf", "scheduler"] | None = None
        self.period: float | None = None  # the CPU seconds that one tick stands for
        self.refusals: list[str] = []

    def start(self, host_ticks: int = HOST_TICKS) -> None:
        self.close()
        self.refusals = []
        cpus = os.sysconf("SC_NPROCESSORS_ONLN")
        rate = _OFFBEAT * min(host_ticks / cpus, _MOST_TICKS)
        for start in self._open_events, self._follow_scheduler:
            try:
                return start(rate)
            except EngineError as error:
                self.close()
                self.refusals.append(error.cause)
        return None

    def close(self) -> None:
        self._resources.close()
        self.kind = self.period = None

    def _open_events(self, rate: float) -> None:
        program, period = self._load("on_tick", ProgramType.PERF_EVENT), round(1e9 / rate)
        wanted = (_SOFTWARE, _ATTRIBUTES.size, _CPU_CLOCK, period, 0, 0, _EXCLUDE_IDLE)
        call, attributes = this_architecture().perf_syscall, _ATTRIBUTES.pack(*wanted)
        for cpu in range(os.sysconf("SC_NPROCESSORS_CONF")):
            arguments = map(ctypes.c_long, (-1, cpu, -1, _CLOSE_ON_EXEC))
            if (event := _libc.syscall(ctypes.c_long(call), attributes, *arguments)) < 0:
                if ctypes.get_errno() == errno.ENODEV:
                    continue  # it is offline
                raise programs.refusal("open a perf event")
            self._resources.callback(os.close, event)
            if _libc.ioctl(event, _SET_BPF, program):
                raise programs.refusal("attach to a perf event")
        self.kind, self.period = "perf", period / 1e9

    def _follow_scheduler(self, rate: float) -> None:
        jiffies = max(1, round(1e9 / JIFFY_NS / rate))
        self._board.set_tick(jiffies)
        program = self._load("on_timer", ProgramType.RAW_TRACEPOINT)
        self._resources.callback(os.close, programs.attach(program, "hrtimer_expire_entry"))
        self.kind, self.period = "scheduler", jiffies * JIFFY_NS / 1e9

    def _load(self, function: str, kind: ProgramType) -> int:
        program = programs.load(function, self._build.code(function), kind)
        self._resources.callback(os.close, program)
        return program
