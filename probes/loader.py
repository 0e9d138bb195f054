"""Loads and attaches the probes, and hands out their readings."""

import contextlib
import re
import statistics
from collections.abc import Collection, Set
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Literal

from msgspec import structs

from fastpath.probes.abi import Drop, Limits
from fastpath.probes.btf import Types, require_btf
from fastpath.probes.clock import Clock
from fastpath.probes.compiler import Build, compile_probes
from fastpath.probes.duty_cycle import DutyCycle
from fastpath.probes.engines import engine_for
from fastpath.probes.engines.base import Cost, Engine
from fastpath.probes.errors import EngineError, ProbeError
from fastpath.probes.features import Features, detect
from fastpath.probes.library import load_bcc, release_compiler_memory
from fastpath.probes.overhead import Overhead, RunTimes, time_ignored_call
from fastpath.probes.programs import RejectedError
from fastpath.probes.reader import Reader
from fastpath.probes.readings import Reading, Runs, Task
from fastpath.probes.scope import Filter, Scope
from fastpath.probes.sends import Sends
from fastpath.probes.tables import Table

_HOOK_TIMINGS = 5
_CAP_SYS_ADMIN, _CAP_PERFMON, _CAP_BPF = 1 << 21, 1 << 38, 1 << 39


def require_privileges() -> None:
    status = Path("/proc/self/status").read_text(errors="replace")
    held = int(re.findall(r"^CapEff:\s*(\w+)", status, re.MULTILINE)[0], 16)
    if not (held & _CAP_SYS_ADMIN or (held & _CAP_BPF and held & _CAP_PERFMON)):
        raise ProbeError(
            "loading probes needs privileges",
            "run this with sudo, or grant CAP_BPF and CAP_PERFMON.",
        )


class Probes:
    """Attached from construction until `close`. Not thread-safe.

    It uses the best that the kernel has, unless `portable` keeps it to the helpers of Linux 5.10.
    """

    _build: Build
    _engine: Engine
    _filter: Filter
    _reader: Reader

    def __init__(
        self,
        scope: Scope,
        engine: str = "auto",
        limits: Limits | None = None,
        portable: bool = False,
    ) -> None:
        require_privileges()
        require_btf()
        load_bcc()
        self.scope = scope
        self.fallback_reason: str | None = None
        self.rejections: list[str] = []  # why a feature that the kernel has is not in use
        self._limits = limits or Limits()
        self._start(engine, portable)
        release_compiler_memory()

    def __enter__(self) -> "Probes":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close()

    @property
    def engine(self) -> str:
        return self._engine.name

    @property
    def loads(self) -> Literal["direct", "portable"]:
        """How the programs read kernel memory: by instructions, or by a helper call for each."""
        return "direct" if self._build.features.cast else "portable"

    @property
    def sees_io_uring(self) -> bool:
        return self._build.features.rings is not None

    @property
    def clock(self) -> Clock:
        return self._reader.clock

    def read(self, urgent: Set[int] | None = None) -> Reading:
        """What happened since the last call. With `urgent` serials, others may wait their turn."""
        self._filter.refresh()
        self._run_times.discard_unwanted()
        share = self._duty_cycle.take_share()
        self._advances.watched_share = share
        return structs.replace(self._reader.read(urgent), watched_share=share)

    def overheads(self) -> list[Overhead]:
        """What the probes took from each process, since the last call, if each reading has one."""
        return self._run_times.read()

    def sample(self, share: float) -> None:
        """From now on, see calls for this share of the time. Forks and execs are always seen."""
        self._duty_cycle.set_share(share)

    def note_files_since(self, time: float | None) -> None:
        """Report the files changed after this Unix time that programs start with, or none."""
        self._reader.note_files_since(time)

    def watch(self, pid: int) -> None:
        """Add a process and its descendants, present and future, to the scope."""
        self._filter.watch(pid)

    def leave_out(self, pid: int) -> None:
        """Leave out a process and the children that it starts from now on, unless watched."""
        self._filter.leave_out(pid)
        self._reader.forget(pid)

    def exclude(self, tasks: Collection[Task]) -> None:
        """Leave out these tasks, and those of their forks that go by the same name."""
        for task in tasks:
            self._filter.exclude(task)
        self._reader.forget_tasks(task.serial for task in tasks)

    def forget_exclusions(self) -> None:
        self._filter.forget_exclusions()

    def may_watch(self, pid: int) -> bool:
        """False if the scope's PIDs rule the process out. Its cgroup is not considered."""
        return self._filter.may_watch(pid)

    def pause(self) -> None:
        """Stop seeing system calls until `resume`."""
        self._reader.note_gap(begins=True)
        self._engine.leave_calls()

    def resume(self) -> None:
        self._engine.leave_calls()
        self._engine.follow_calls()
        self._engine.follow_rings()
        self._reader.note_gap(begins=False)

    def cost(self) -> Cost:
        """The programs' runs and run time, which the kernel counts within `programs.timed`."""
        return self._engine.cost()

    def dropped(self) -> dict[str, int]:
        """What went uncounted since attaching, by cause."""
        drops = self._build.module[b"drops"]
        counts = {cause.name.lower(): int(drops[cause.value].value) for cause in Drop}
        counts["missed_calls"] += self._engine.missed()
        counts["skipped_calls"] = self._engine.skipped()
        return counts

    def runs(self) -> list[Runs]:
        """Of the programs whose calls preemption can make the kernel skip, since attaching."""
        return self._engine.runs()

    def usage(self) -> dict[str, tuple[int, int]]:
        """Each map's entries at the last reading, and its limit."""
        return self._reader.usage | {"members": self._filter.usage()}

    def warnings(self) -> list[str]:
        return self._filter.warnings()

    def close(self) -> None:
        self._resources.close()

    def _start(self, engine: str, portable: bool) -> None:
        types = Types()
        features = replace(detect(types), cast=None) if portable else detect(types)
        Table.spares_kprobes = features.fprobes
        best, second = ("kprobe", "tracepoint") if features.fprobes else ("tracepoint", "kprobe")
        try:
            self._attach_best(best if engine == "auto" else engine, types, features)
        except EngineError as first:
            if engine != "auto":
                raise
            self.fallback_reason = str(first)
            try:
                self._attach_best(second, types, features)
            except ProbeError:
                raise first from None

    def _attach_best(self, name: str, types: Types, features: Features) -> None:
        """A verifier that is newer or older than any tested may reject a feature that it has."""
        engine_for(name, features).require_support(types)
        portable = replace(features, cast=None)
        *hopes, plain = dict.fromkeys([features, portable, replace(portable, rings=None)])
        for hope in hopes:
            try:
                return self._attach(name, types, hope)
            except RejectedError as error:
                self.rejections.append(error.cause)
        return self._attach(name, types, plain)

    def _set_gap(self, begins: bool) -> None:
        if not self._engine.detaches_quickly:
            self._reader.note_gap(begins)  # its programs then return at once
        elif begins:
            self.pause()
        else:
            self.resume()

    def _attach_timed(self) -> float:
        """Returns the nanoseconds that the kernel spends on its way to a program."""
        added = []
        for _ in range(_HOOK_TIMINGS if self._engine.detaches_quickly else 1):
            self._engine.leave_calls()
            before = time_ignored_call()
            self.resume()
            added.append(time_ignored_call() - before)
        return max(statistics.median(added), 0)

    def _attach(self, name: str, types: Types, features: Features) -> None:
        with contextlib.ExitStack() as stack:
            self._build = compile_probes(name, self.scope, self._limits, types, features)
            stack.callback(self._build.module.cleanup)
            sends = Sends(self._build, types)
            stack.callback(sends.close)
            self._reader = Reader(self._build, sends, self._limits)
            stack.callback(self._reader.close)
            self._engine = engine_for(name, features)(self._build, types)
            stack.callback(self._engine.close)
            self._engine.follow_processes(self.scope)
            self._filter = Filter(self._build.module, self.scope)
            stack.callback(self._filter.close)
            for pid in self.scope.pids:
                self._filter.watch(pid)
            unseen = [] if self._engine.sees_earlier_calls else sends.under_way()
            detaches = self._engine.detaches_quickly
            self._run_times = RunTimes(self._build.module, self._attach_timed(), detaches)
            self._duty_cycle, self._advances = DutyCycle(self._set_gap), sends.advances
            stack.callback(self._duty_cycle.close)
            self.clock.start()
            sends.advances.start_from(sends.under_way(), unseen)
            self.no_progress = sends.rejection  # why long calls count only when they return
            self._resources = stack.pop_all()
