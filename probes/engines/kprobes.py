"""Return probes on the system calls that move bytes: kretprobes, or else one fprobe."""

import contextlib
import os
import re
from pathlib import Path

from fastpath.probes import programs
from fastpath.probes.btf import Types
from fastpath.probes.compiler import Build
from fastpath.probes.engines.base import SEQUELS, Engine, wrapper_of
from fastpath.probes.errors import ProbeError
from fastpath.probes.library import load_bcc
from fastpath.probes.programs import ProgramType

_MAXACTIVE = 4096  # blocked calls of each kind that a kretprobe can follow; the kernel's limit
_TRACEFS = (Path("/sys/kernel/debug/tracing"), Path("/sys/kernel/tracing"))
_OUR_EVENT = re.compile(r"^[pr]\d*:(kprobes/fastpath_\w+_bcc_(\d+)) ", re.MULTILINE)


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
        self._load_sequels(ProgramType.KPROBE, SEQUELS)
        on_return = self._load("on_return", ProgramType.KPROBE)
        on_call = self._load("on_call", ProgramType.KPROBE)
        # Returns first, so that no entry is recorded that nothing would remove.
        for program, returning in ((on_return, True), (on_call, False)):
            for syscall in self._syscalls:
                self._attach_kprobe(program, syscall, returning)

    def _attach_kprobe(self, program: int, syscall: str, returning: bool) -> None:
        lib = load_bcc().lib
        symbol = wrapper_of(syscall)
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
        native = list(map(wrapper_of, self._syscalls))
        # Only to mark their callers as unseen. On arm64 both kinds share the wrappers.
        compat = (name.replace("__x64_", "__ia32_") for name in native if "__x64_" in name)
        self._wrappers = [*native, *filter(types.function, compat)]

    def follow_calls(self) -> None:
        self._load_sequels(ProgramType.FPROBE, SEQUELS)
        program = self._load("on_any_return", ProgramType.FPROBE)
        self._on_calls.callback(os.close, programs.link_fprobe(program, self._wrappers))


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
