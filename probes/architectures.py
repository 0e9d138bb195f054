"""Everything that depends on the processor architecture."""

import platform
from dataclasses import dataclass

from fastpath.probes.errors import ProbeError


@dataclass(frozen=True)
class Architecture:
    """Registers are byte offsets in `struct pt_regs`, whose layout is part of the ptrace ABI."""

    column: int  # of SYSCALL_NUMBERS
    wrapper_prefix: str
    number: int
    arguments: tuple[int, int, int, int]  # as they are when the call returns
    window: tuple[int, int]  # the offset and size of one read that holds the number
    mode: tuple[int, int, int]  # a register, a mask, and what that leaves in 64-bit code
    link: tuple[int, int]  # two registers that are equal after the 64-bit call instruction
    restored: int  # the register that a call returns if seccomp traps it
    unwinding: dict[str, int]  # the registers that a stack is taken by
    signature_bits: int  # of a return address, with pointer authentication
    kprobe_argument: int
    kprobe_result: int
    compat_member: str  # of `struct thread_info`, with the bit that marks a 32-bit call
    compat_mask: int
    seccomp_mask: int  # this and the next are of `thread_info.flags`
    emulation_mask: int
    bpf_syscall: int
    perf_syscall: int


ARCHITECTURES = {
    "x86_64": Architecture(
        column=0,
        wrapper_prefix="__x64_sys_",
        number=120,  # orig_ax
        arguments=(112, 104, 96, 56),  # di, si, dx, r10
        window=(88, 56),
        mode=(136, 0xFF, 0x33),  # cs
        link=(88, 128),  # cx and ip; `int 0x80` leaves cx alone
        restored=120,  # orig_ax
        unwinding={"PC": 128, "SP": 152, "FP": 32, "GOROUTINE": 8},  # the last is r14
        signature_bits=0,
        kprobe_argument=112,  # di
        kprobe_result=80,  # ax
        compat_member="status",
        compat_mask=0x2,  # TS_COMPAT
        seccomp_mask=1 << 8,
        emulation_mask=1 << 6,
        bpf_syscall=321,
        perf_syscall=298,
    ),
    "aarch64": Architecture(
        column=1,
        wrapper_prefix="__arm64_sys_",
        number=280,  # syscallno
        arguments=(272, 8, 16, 24),  # orig_x0, x1, x2, x3
        window=(264, 24),
        mode=(264, 0x10, 0),  # pstate
        link=(264, 264),  # there is only one such instruction
        restored=272,  # orig_x0
        unwinding={"PC": 256, "SP": 248, "FP": 232, "GOROUTINE": 224, "RETURN": 240},  # x28, x30
        signature_bits=0x7F << 48,
        kprobe_argument=0,  # x0
        kprobe_result=0,
        compat_member="flags",
        compat_mask=1 << 22,  # TIF_32BIT
        seccomp_mask=1 << 11,
        emulation_mask=1 << 12,
        bpf_syscall=280,
        perf_syscall=241,
    ),
}

SYSCALL_NUMBERS = {
    "read": (0, 63),
    "pread64": (17, 67),
    "readv": (19, 65),
    "preadv": (295, 69),
    "preadv2": (327, 286),
    "recvfrom": (45, 207),
    "recvmsg": (47, 212),
    "recvmmsg": (299, 243),
    "write": (1, 64),
    "pwrite64": (18, 68),
    "writev": (20, 66),
    "pwritev": (296, 70),
    "pwritev2": (328, 287),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "sendfile": (40, 71),
    "splice": (275, 76),
    "copy_file_range": (326, 285),
    "setsockopt": (54, 208),
    "vmsplice": (278, 75),
    "tee": (276, 77),
    "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426),
}


def this_architecture() -> Architecture:
    machine = platform.machine()
    if machine not in ARCHITECTURES:
        raise ProbeError(f"the probes do not know {machine}", "run on x86-64 or arm64.")
    return ARCHITECTURES[machine]
