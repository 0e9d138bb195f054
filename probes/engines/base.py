"""What every engine does: it loads programs, and follows processes and io_uring."""

import contextlib
import ctypes
import os
import re
import struct
from array import array
from collections.abc import Container
from typing import NamedTuple

from fastpath.probes import programs
from fastpath.probes.abi import CPU_WORDS, SYSCALLS, Guard, Role, Sequel
from fastpath.probes.architectures import SYSCALL_NUMBERS, this_architecture
from fastpath.probes.btf import Types
from fastpath.probes.compiler import Build
from fastpath.probes.library import load_bcc
from fastpath.probes.programs import ProgramType
from fastpath.probes.readings import Runs
from fastpath.probes.scope import Scope

_ROW = struct.Struct("6B2x")  # struct syscall
_GUARDS = {
    **dict.fromkeys(("on_sys_exit", "on_each_call", "on_any_return"), Guard.CALLS),
    **dict.fromkeys(("on_fork", "on_exec", "on_exit"), Guard.PROCESSES),
    "on_ring_submit": Guard.SUBMISSIONS,
    "on_ring_complete": Guard.COMPLETIONS,
}
SEQUELS = {
    Sequel.SPANS: "on_more_spans",
    Sequel.SAMPLE: "on_sample",
    Sequel.STACK: "on_stack",
    Sequel.START_FILE: "on_start_file",
}
_RING_SEQUELS = {Sequel.SPANS: "on_ring_spans", Sequel.SAMPLE: "on_ring_sample"}


class Cost(NamedTuple):
    runs: int
    nanoseconds: int


class Engine:
    """Follows forks, execs, exits, signals and io_uring. Every engine does by raw tracepoints."""

    name: str
    sees_earlier_calls = False  # the return of one that began before it was attached
    detaches_quickly = False  # and safely: others wait for grace periods, or patch trampolines

    def __init__(self, build: Build, types: Types) -> None:
        self._build = build
        self._programs: dict[tuple[str, int], int] = {}
        self._guards = dict(_GUARDS) if build.features.preemptible else {}
        self._attached = contextlib.ExitStack()
        self._on_calls = contextlib.ExitStack()
        self._syscalls = [
            name
            for name, how in SYSCALLS.items()
            if how.role != Role.RING or not build.features.rings
        ]
        table, column = build.module[b"syscalls"], this_architecture().column
        rows = table.Leaf()
        for slot, name in enumerate(self._syscalls):
            place = SYSCALL_NUMBERS[name][column] * _ROW.size
            _ROW.pack_into(rows, place, *SYSCALLS[name], slot)
        table[0] = rows

    @classmethod
    def require_support(cls, types: Types) -> None:
        """Fail early, before the cost of compiling."""

    def follow_processes(self, scope: Scope) -> None:
        if scope.pids:  # a skipped fork then hides a process for good, which no share excuses
            self._guards.pop("on_fork", None)
        for event in ("exit", "exec", "fork"):
            self._attach_raw(f"sched_process_{event}", f"on_{event}", self._attached)
        self._attach_raw("signal_generate", "on_signal", self._attached)
        if scope.cgroups:
            self._attach_raw("cgroup_mkdir", "on_cgroup_mkdir", self._attached)
        if rings := self._build.features.rings:  # what a completion needs must outlast a pause
            self._load_sequels(ProgramType.RAW_TRACEPOINT, _RING_SEQUELS, b"ring_sequels")
            self._attach_raw(rings.submit, "on_ring_submit", self._attached)
            self._attach_raw("io_uring_cqe_overflow", "on_ring_overflow", self._attached)

    def follow_rings(self) -> None:
        if self._build.features.rings:
            self._attach_raw("io_uring_complete", "on_ring_complete", self._on_calls)

    def follow_calls(self) -> None:
        raise NotImplementedError

    def missed(self) -> int:
        """Other events that the kernel skipped."""
        return self._sum("recursion_misses", self._functions() - self._guards.keys())

    def skipped(self) -> int:
        """Calls that the kernel ran no program for, since a preempted task was in the way."""
        return self._sum("recursion_misses", self._guards)

    def runs(self) -> list[Runs]:
        done = array("Q", bytes(self._build.module[b"cpus"][0]))
        functions: dict[Guard, list[str]] = {}
        for function, guard in self._guards.items():
            functions.setdefault(guard, []).append(function)
        return [
            Runs(sum(done[guard::CPU_WORDS]), self._sum("recursion_misses", names))
            for guard, names in functions.items()
        ]

    def cost(self) -> Cost:
        return Cost(*(self._sum(field, self._functions()) for field in ("run_cnt", "run_time_ns")))

    def leave_calls(self) -> None:
        self._on_calls.close()

    def close(self) -> None:
        self.leave_calls()
        self._attached.close()
        for function, target in list(self._programs):
            self._unload(function, target)

    def _functions(self) -> set[str]:
        return {function for function, _ in self._programs}

    def _sum(self, field: str, functions: Container[str]) -> int:
        loaded = (fd for (function, _), fd in self._programs.items() if function in functions)
        return sum(map(int, re.findall(rf"{field}:\s*(\d+)", "".join(map(_details, loaded)))))

    def _load(
        self, function: str, kind: ProgramType, target: int = 0, sequels: int | None = None
    ) -> int:
        if (function, target) not in self._programs:
            code = self._build.code(function)
            if sequels is not None:
                code = programs.swap_maps(code, {self._build.module[b"sequels"].map_fd: sequels})
            self._programs[function, target] = programs.load(function, code, kind, target)
        return self._programs[function, target]

    def _unload(self, function: str, target: int) -> None:
        os.close(self._programs.pop((function, target)))

    def _load_sequels(
        self,
        kind: ProgramType,
        functions: dict[Sequel, str],
        table: bytes = b"sequels",
        target: int = 0,
    ) -> None:
        for sequel, function in functions.items():
            put_sequel(self._build.module[table].map_fd, sequel, self._load(function, kind, target))

    def _attach_raw(self, tracepoint: str, function: str, links: contextlib.ExitStack) -> None:
        program = self._load(function, ProgramType.RAW_TRACEPOINT)
        links.callback(os.close, programs.attach(program, tracepoint))


def put_sequel(table: int, sequel: Sequel, program: int) -> None:
    index, value = (ctypes.byref(ctypes.c_int(number)) for number in (sequel, program))
    if load_bcc().lib.bpf_update_elem(table, index, value, 0):
        raise programs.refusal("link two programs")


def wrapper_of(syscall: str) -> str:
    return this_architecture().wrapper_prefix + syscall.replace("sendfile", "sendfile64")


def _details(fd: int) -> str:
    """Unbuffered, since each reading asks for every program's."""
    with open(f"/proc/self/fdinfo/{fd}", "rb", buffering=0) as file:
        return file.read(4096).decode()
