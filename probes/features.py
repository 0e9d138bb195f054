"""What the running kernel offers and has had fixed, by its BTF and never by its version."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from fastpath.probes.btf import Types
from fastpath.probes.errors import ProbeError

_MODE = Path("/sys/kernel/debug/sched/preempt")
_REMEDY = "use --engine tracepoint, or update the kernel."


@dataclass(frozen=True)
class Rings:
    """The shape of io_uring's tracepoints, which has changed several times."""

    submit: str  # the one whose first argument is the request
    completion_by_address: bool


@dataclass(frozen=True)
class Features:
    cast: int | None = None  # the BTF id of bpf_rdonly_cast, which allows direct loads
    rings: Rings | None = None
    sends: bool = True  # off where it lacks what sends.bpf.c reads
    preemptible: bool = False
    fprobes: bool = False  # they are there, and the system call tracepoint can be preempted


def detect(types: Types) -> Features:
    preemptible = _may_preempt()
    # It came with commit 439ebd5b5708, which left preemption on in system call tracepoints.
    faultable = bool(types.function("trace_call_bpf_faultable"))
    return Features(
        cast=types.function("bpf_rdonly_cast"),
        rings=_rings(types),
        preemptible=preemptible,
        fprobes=preemptible and faultable and bool(types.function("fprobe_return")),
    )


def _rings(types: Types) -> Rings | None:
    complete = types.tracepoint_arguments("io_uring_complete")
    for submit, arguments in (("io_uring_submit_req", 1), ("io_uring_submit_sqe", 2)):
        if complete in (3, 7) and types.tracepoint_arguments(submit) == arguments:
            return Rings(submit, completion_by_address=complete == 3)
    return None


def require_safe_detaching(types: Types) -> None:
    """Of fexit programs. It cannot be put off: a monitor that is killed detaches them too."""
    # Commit e21aa341785c keeps a trampoline for the calls that sleep in it.
    if not types.structure("bpf_tramp_image"):
        raise ProbeError(
            "fexit can crash this kernel, which lacks a fix from Linux 5.10.28", _REMEDY
        )
    # Commit 0fb5751a6e41 keeps a program for the tasks that were preempted on their way into it.
    if not types.offsets(["bpf_prog_aux__tramp_linked"]) and _may_preempt():
        raise ProbeError(
            "fexit can crash this kernel, which may be preemptible and lacks the fix for "
            "CVE-2026-98800",
            _REMEDY,
        )


def _may_preempt() -> bool:
    """True unless something shows that a task in the kernel runs until it yields."""
    system = os.uname()
    if "PREEMPT_DYNAMIC" not in system.version:
        return "PREEMPT" in system.version
    with contextlib.suppress(OSError):
        return not re.search(r"\((none|voluntary)\)", _MODE.read_text())

    # Lockdown closes debugfs, which leaves the mode that the kernel was built with.
    if "preempt=" in Path("/proc/cmdline").read_text(errors="replace"):
        return True
    with contextlib.suppress(OSError):
        config = Path(f"/boot/config-{system.release}").read_text(errors="replace")
        return not re.search(r"^CONFIG_PREEMPT_(NONE|VOLUNTARY)=y", config, re.MULTILINE)
    return True
