"""The ways of running the accounting body when a system call returns."""

import contextlib
import ctypes
import os
import re
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from fastpath.probes import programs
from fastpath.probes.abi import SYSCALLS, Guard, Role, Sequel
from fastpath.probes.architectures import SYSCALL_NUMBERS, this_architecture
from fastpath.probes.btf import Types
from fastpath.probes.compiler import Build
from fastpath.probes.errors import ProbeError
from fastpath.probes.features import Features, require_safe_detaching
from fastpath.probes.library import load_bcc
from fastpath.probes.programs import ProgramType
from fastpath.probes.readings import Runs

_GUARDS = {
    **dict.fromkeys(("on_sys_exit", "on_each_call", "on_any_return"), Guard.CALLS),
    "on_ring_submit": Guard.SUBMISSIONS,
    "on_ring_complete": Guard.COMPLETIONS,
}
_MAXACTIVE = 4096  # blocked calls of each kind that a kretprobe can follow; the kernel's limit
_TRACEFS = (Path("/sys/kernel/debug/tracing"), Path("/sys/kernel/tracing"))
_OUR_EVENT = re.compile(r"^[pr]\d*:(kprobes/fastpath_\w+_bcc_(\d+)) ", re.MULTILINE)
_SEQUELS = {Sequel.SPANS: "on_more_spans", Sequel.SAMPLE: "on_sample", Sequel.STACK: "on_stack"}
_RING_SEQUELS = {Sequel.SPANS: "on_ring_spans", Sequel.SAMPLE: "on_ring_sample"}


class Cost(NamedTuple):
    runs: int
    nanoseconds: int


class Engine:
    """Follows forks, execs, exits, signals and io_uring. Every engine does by raw tracepoints."""

    name: str
    sees_earlier_calls = False  # the return of one that began before it was attached

    def __init__(self, build: Build, types: Types) -> None:
        self._build = build
        self._programs: dict[tuple[str, int], int] = {}
        self._guards = _GUARDS if build.features.preemptible else {}
        self._attached = contextlib.ExitStack()
        self._on_calls = contextlib.ExitStack()
        self._syscalls = [
            name
            for name, how in SYSCALLS.items()
            if how.role != Role.RING or not build.features.rings
        ]
        table, column = build.module[b"syscalls"], this_architecture().column
        for slot, name in enumerate(self._syscalls):
            table[SYSCALL_NUMBERS[name][column]] = table.Leaf(slot=slot, **SYSCALLS[name]._asdict())

    @classmethod
    def require_support(cls, types: Types) -> None:
        """Fail early, before the cost of compiling."""

    def follow_processes(self, by_cgroup: bool) -> None:
        for event in ("exit", "exec", "fork"):
            self._attach_raw(f"sched_process_{event}", f"on_{event}", self._attached)
        self._attach_raw("signal_generate", "on_signal", self._attached)
        if by_cgroup:
            self._attach_raw("cgroup_mkdir", "on_cgroup_mkdir", self._attached)

    def follow_rings(self) -> None:
        if rings := self._build.features.rings:
            self._load_sequels(ProgramType.RAW_TRACEPOINT, _RING_SEQUELS, b"ring_sequels")
            self._attach_raw(rings.submit, "on_ring_submit", self._on_calls)
            self._attach_raw("io_uring_cqe_overflow", "on_ring_overflow", self._on_calls)
            self._attach_raw("io_uring_complete", "on_ring_complete", self._on_calls)

    def follow_calls(self) -> None:
        raise NotImplementedError

    def missed(self) -> int:
        """Other events that the kernel skipped, such as a fork."""
        return self._sum("recursion_misses", self._functions() - self._guards.keys())

    def skipped(self) -> int:
        """Calls that the kernel ran no program for, since a preempted task was in the way."""
        return self._sum("recursion_misses", self._guards)

    def runs(self) -> list[Runs]:
        done = self._build.module[b"guarded_runs"]
        return [
            Runs(sum(done[guard.value]), self._sum("recursion_misses", [function]))
            for function, guard in self._guards.items()
            if function in self._functions()
        ]

    def cost(self) -> Cost:
        return Cost(*(self._sum(field, self._functions()) for field in ("run_cnt", "run_time_ns")))

    def leave_calls(self) -> None:
        self._on_calls.close()

    def close(self) -> None:
        self.leave_calls()
        self._attached.close()
        self._programs.clear()

    def _functions(self) -> set[str]:
        return {function for function, _ in self._programs}

    def _sum(self, field: str, functions: Container[str]) -> int:
        loaded = (fd for (function, _), fd in self._programs.items() if function in functions)
        details = (Path(f"/proc/self/fdinfo/{fd}").read_text() for fd in loaded)
        return sum(map(int, re.findall(rf"{field}:\s*(\d+)", "".join(details))))

    def _load(
        self, function: str, kind: ProgramType, target: int = 0, sequels: int | None = None
    ) -> int:
        if (function, target) not in self._programs:
            code = self._build.code(function)
            if sequels is not None:
                code = programs.swap_maps(code, {self._build.module[b"sequels"].map_fd: sequels})
            fd = self._programs[function, target] = programs.load(function, code, kind, target)
            self._attached.callback(os.close, fd)
        return self._programs[function, target]

    def _load_sequels(
        self, kind: ProgramType, functions: dict[Sequel, str], table: bytes = b"sequels"
    ) -> None:
        for sequel, function in functions.items():
            _put_sequel(self._build.module[table].map_fd, sequel, self._load(function, kind))

    def _attach_raw(self, tracepoint: str, function: str, links: contextlib.ExitStack) -> None:
        program = self._load(function, ProgramType.RAW_TRACEPOINT)
        links.callback(os.close, programs.attach(program, tracepoint))


class TracepointEngine(Engine):
    name = "tracepoint"
    tracepoint = "sys_exit"
    sees_earlier_calls = True

    def follow_calls(self) -> None:
        self._load_sequels(ProgramType.RAW_TRACEPOINT, _SEQUELS)
        self._attach_raw(self.tracepoint, "on_sys_exit", self._on_calls)


class FexitEngine(Engine):
    name = "fexit"

    def __init__(self, build: Build, types: Types) -> None:
        super().__init__(build, types)
        self._families: dict[int, dict[str, int]] = {}  # the wrappers' BTF ids, by prototype
        self._jump_tables: dict[int, int] = {}
        for name in map(_wrapper, self._syscalls):
            if not (target := types.function(name)):
                raise ProbeError(f"this kernel's BTF lacks {name}", "use --engine tracepoint.")
            self._families.setdefault(types.prototype(target), {})[name] = target

    @classmethod
    def require_support(cls, types: Types) -> None:
        require_safe_detaching(types)
        try:
            target = types.function(_wrapper("read")) or 0
            trial = programs.load(
                "an_fexit_program", programs.RETURN_ZERO, ProgramType.FEXIT, target
            )
            os.close(trial)
        except ProbeError as error:
            raise ProbeError(error.cause.replace("_", " "), "use --engine tracepoint.") from error

    def follow_calls(self) -> None:
        # A program may jump only to one for the same prototype, and the wrappers' differ in the
        # name of their argument. So each family has its own copy of the body.
        for prototype, targets in self._families.items():
            if prototype not in self._jump_tables:
                self._jump_tables[prototype] = self._load_body(min(targets.values()))
            for name, target in targets.items():
                sequels = self._jump_tables[prototype]
                program = self._load("on_each_call", ProgramType.FEXIT, target, sequels)
                self._on_calls.callback(os.close, programs.attach(program, name, tracepoint=False))

    def _load_body(self, target: int) -> int:
        sequels = programs.new_jump_table(len(Sequel))
        self._attached.callback(os.close, sequels)
        for sequel, function in (_SEQUELS | {Sequel.BODY: "on_return"}).items():
            _put_sequel(sequels, sequel, self._load(function, ProgramType.FEXIT, target, sequels))
        return sequels


class KprobeEngine(Engine):
    name = "kprobe"

    @classmethod
    def require_support(cls, types: Types) -> None:
        if not os.path.exists("/sys/bus/event_source/devices/kprobe"):
            raise ProbeError("this kernel was built without kprobes", "use --engine tracepoint.")
        if not os.access(_tracefs() / "kprobe_events", os.W_OK):
            raise ProbeError(
                "the kprobe engine needs to write to tracefs",
                "run as root after `mount -t debugfs none /sys/kernel/debug`, or use --engine "
                "tracepoint.",
            )

    def follow_calls(self) -> None:
        _clear_abandoned_events()
        self._attach_raw("sched_process_exit", "on_thread_exit", self._on_calls)
        self._load_sequels(ProgramType.KPROBE, _SEQUELS)
        on_return = self._load("on_return", ProgramType.KPROBE)
        on_call = self._load("on_call", ProgramType.KPROBE)
        # Returns first, so that no entry is recorded that nothing would remove.
        for program, returning in ((on_return, True), (on_call, False)):
            for syscall in self._syscalls:
                self._attach_kprobe(program, syscall, returning)

    def _attach_kprobe(self, program: int, syscall: str, returning: bool) -> None:
        lib = load_bcc().lib
        symbol = _wrapper(syscall)
        # BCC's Python wrapper would pick the name, and ours could not be told from other tools'.
        event = f"fastpath_{'r' if returning else 'p'}_{syscall}".encode()
        maxactive = _MAXACTIVE if returning else 0
        fd = lib.bpf_attach_kprobe(program, returning, event, symbol.encode(), 0, maxactive)
        if fd < 0:
            raise programs.refusal(f"put a kprobe on {symbol}")
        self._on_calls.callback(lib.bpf_detach_kprobe, event)
        self._on_calls.callback(os.close, fd)


class FprobeEngine(Engine):
    """The kprobe engine's newer form: one link, which ends with the monitor."""

    name = KprobeEngine.name

    def __init__(self, build: Build, types: Types) -> None:
        super().__init__(build, types)
        native = list(map(_wrapper, self._syscalls))
        # Only to mark their callers as unseen. On arm64 both kinds share the wrappers.
        compat = (name.replace("__x64_", "__ia32_") for name in native if "__x64_" in name)
        self._wrappers = [*native, *filter(types.function, compat)]

    def follow_calls(self) -> None:
        self._load_sequels(ProgramType.FPROBE, _SEQUELS)
        program = self._load("on_any_return", ProgramType.FPROBE)
        self._on_calls.callback(os.close, programs.link_fprobe(program, self._wrappers))


ENGINES: dict[str, type[Engine]] = {
    engine.name: engine for engine in (TracepointEngine, KprobeEngine, FexitEngine)
}


def engine_for(name: str, features: Features) -> type[Engine]:
    return FprobeEngine if name == FprobeEngine.name and features.fprobes else ENGINES[name]


def _put_sequel(table: int, sequel: Sequel, program: int) -> None:
    index, value = (ctypes.byref(ctypes.c_int(number)) for number in (sequel, program))
    if load_bcc().lib.bpf_update_elem(table, index, value, 0):
        raise programs.refusal("link two programs")


def _wrapper(syscall: str) -> str:
    return this_architecture().wrapper_prefix + syscall.replace("sendfile", "sendfile64")


def _tracefs() -> Path:
    return next((p for p in _TRACEFS if os.path.exists(p / "kprobe_events")), _TRACEFS[0])


def _clear_abandoned_events() -> None:
    """A kretprobe with `maxactive` outlives SIGKILL. The kernel keeps any that is in use."""
    events = _tracefs() / "kprobe_events"
    for event, owner in _OUR_EVENT.findall(events.read_text()):
        if int(owner) == os.getpid() or not os.path.exists(f"/proc/{owner}"):
            # Not open(..., "a"): truncating or seeking this file fails, or removes every probe.
            fd = os.open(events, os.O_WRONLY | os.O_APPEND)
            with contextlib.suppress(OSError):
                os.write(fd, f"-:{event}\n".encode())
            os.close(fd)
