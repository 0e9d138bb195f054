"""Loads compiled functions into the kernel. BCC's loader knows no kernel functions to call."""

import contextlib
import ctypes
import errno
import os
import struct
from collections.abc import Iterator
from enum import Enum

from fastpath.probes.abi import CAST_PLACEHOLDER
from fastpath.probes.architectures import this_architecture
from fastpath.probes.errors import EngineError

_MAP_CREATE, _PROG_LOAD, _RAW_TRACEPOINT_OPEN, _ENABLE_STATS = 0, 5, 17, 32
_LINK_CREATE, _ITER_CREATE = 28, 33
_ARRAY, _PROG_ARRAY = 2, 3
_MAPPABLE = 1 << 10
_ON_RETURN = 1
_LOG_BYTES = 1 << 20
INSTRUCTION = struct.Struct("<BBhi")  # operation, registers, offset and operand
_CALL, _KERNEL_FUNCTION = 0x85, 2 << 4
LOAD_WIDE, _MAP_DESCRIPTOR, _MAP_VALUE = 0x18, 1, 2
_SEE_DOCTOR = "`fastpath doctor` checks lockdown and the rest."
_libc = ctypes.CDLL(None, use_errno=True)

RETURN_ZERO = INSTRUCTION.pack(0xB7, 0, 0, 0) + INSTRUCTION.pack(0x95, 0, 0, 0)


class ProgramType(Enum):
    """The kernel's type of program, and its type of attachment where that is fixed at load."""

    KPROBE = 2, 0
    FPROBE = 2, 42
    PERF_EVENT = 7, 0
    RAW_TRACEPOINT = 17, 0
    TYPED_TRACEPOINT = 26, 23
    FEXIT = 26, 25
    ITERATOR = 26, 28

    def __init__(self, number: int, attachment: int) -> None:
        self.number, self.attachment = number, attachment


class RejectedError(EngineError):
    """The verifier rejected a program. One that asks less of the kernel may still load."""


class _Load(ctypes.Structure):
    """BPF_PROG_LOAD's part of `union bpf_attr`."""

    _fields_ = (
        ("type", ctypes.c_uint32),
        ("count", ctypes.c_uint32),
        ("instructions", ctypes.c_char_p),
        ("license", ctypes.c_char_p),
        ("log_level", ctypes.c_uint32),
        ("log_bytes", ctypes.c_uint32),
        ("log", ctypes.c_void_p),
        ("version_and_flags", ctypes.c_uint64),
        ("name", ctypes.c_char * 16),
        ("interface", ctypes.c_uint32),
        ("attach_type", ctypes.c_uint32),
        ("debugging", ctypes.c_uint32 * 9),
        ("target", ctypes.c_uint32),
    )


class _Link(ctypes.Structure):
    """BPF_LINK_CREATE's part. The last three are an fprobe's."""

    _fields_ = (
        ("program", ctypes.c_uint32),
        ("target", ctypes.c_uint32),
        ("attach_type", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("probe_flags", ctypes.c_uint32),
        ("count", ctypes.c_uint32),
        ("functions", ctypes.POINTER(ctypes.c_char_p)),
    )


def bind_casts(code: bytes, function: int) -> bytes:
    """Turn each call of the placeholder into a call of the kernel function with that BTF id."""
    call = (_CALL, _KERNEL_FUNCTION, 0, function)
    return b"".join(
        INSTRUCTION.pack(*(call if fields == (_CALL, 0, 0, CAST_PLACEHOLDER) else fields))
        for fields in INSTRUCTION.iter_unpack(code)
    )


def bind_values(code: bytes, descriptors: dict[int, int]) -> bytes:
    """Put the map's descriptor in each instruction that takes the address of a map's value."""
    return _swap(code, _MAP_VALUE, descriptors)


def swap_maps(code: bytes, descriptors: dict[int, int]) -> bytes:
    """The same program on other maps, without the cost of compiling it twice."""
    return _swap(code, _MAP_DESCRIPTOR, descriptors)


def _swap(code: bytes, kind: int, descriptors: dict[int, int]) -> bytes:
    return b"".join(
        INSTRUCTION.pack(operation, registers, offset, descriptors.get(operand, operand))
        if operation == LOAD_WIDE and registers >> 4 == kind
        else INSTRUCTION.pack(operation, registers, offset, operand)
        for operation, registers, offset, operand in INSTRUCTION.iter_unpack(code)
    )


def load(name: str, code: bytes, kind: ProgramType, target: int = 0) -> int:
    """Returns the program's descriptor. The `target`, for a type that has one, is a BTF id."""
    # The kernel lends its tracing helpers only to programs that declare this, as BCC's all do.
    request = _Load(kind.number, len(code) // INSTRUCTION.size, code, b"GPL")
    request.name, request.attach_type, request.target = name.encode()[:15], kind.attachment, target
    if (fd := bpf(_PROG_LOAD, request)) >= 0:
        return fd
    if ctypes.get_errno() == errno.EPERM:
        raise refusal(f"load {name}")

    reason = os.strerror(ctypes.get_errno())
    log = ctypes.create_string_buffer(_LOG_BYTES)
    request.log_level, request.log_bytes, request.log = 1, _LOG_BYTES, ctypes.addressof(log)
    if (fd := bpf(_PROG_LOAD, request)) >= 0:
        return fd
    verdict = log.value.decode(errors="replace").splitlines()[-2:-1]
    raise RejectedError(
        f"the kernel refused to load {name} ({': '.join([reason, *verdict])})", _SEE_DOCTOR
    )


def new_jump_table(entries: int) -> int:
    """The descriptor of an empty array of programs."""
    return _new_map(_PROG_ARRAY, 4, entries)


def new_flat_array(name: str, size: int) -> int:
    """The descriptor of a mappable array of one value."""
    return _new_map(_ARRAY, size, 1, _MAPPABLE, name)


def _new_map(kind: int, value_bytes: int, entries: int, flags: int = 0, name: str = "") -> int:
    packed = struct.pack("5I8x16s4x", kind, 4, value_bytes, entries, flags, name.encode())
    request = (ctypes.c_uint64 * 6).from_buffer_copy(packed)
    if (fd := bpf(_MAP_CREATE, request)) < 0:
        raise refusal("make a map")
    return fd


def attach(program: int, to: str, tracepoint: bool = True) -> int:
    """To a raw tracepoint, or to the program's own target. Closing the result detaches it."""
    name = ctypes.create_string_buffer(to.encode())
    request = (ctypes.c_uint64 * 2)(ctypes.addressof(name) if tracepoint else 0, program)
    if (link := bpf(_RAW_TRACEPOINT_OPEN, request)) < 0:
        raise refusal(f"attach to {to}")
    return link


def link_iterator(program: int) -> int:
    if (link := bpf(_LINK_CREATE, _Link(program, 0, ProgramType.ITERATOR.attachment))) < 0:
        raise refusal("link an iterator")
    return link


def link_fprobe(program: int, functions: list[str]) -> int:
    """To the return of each function. Closing the result detaches it."""
    names = (ctypes.c_char_p * len(functions))(*map(str.encode, functions))
    request = _Link(program, 0, ProgramType.FPROBE.attachment, 0, _ON_RETURN, len(names), names)
    if (link := bpf(_LINK_CREATE, request)) < 0:
        raise refusal("put an fprobe on the system calls")
    return link


def run_iterator(link: int) -> bytes:
    """All that it writes."""
    if (fd := bpf(_ITER_CREATE, (ctypes.c_uint64 * 1)(link))) < 0:
        raise refusal("run an iterator")
    with open(fd, "rb", buffering=0) as output:
        return output.readall() or b""


@contextlib.contextmanager
def timed() -> Iterator[None]:
    """Have the kernel count and time the runs of every program, which slows them a little."""
    if (fd := bpf(_ENABLE_STATS, (ctypes.c_uint64 * 1)())) < 0:
        raise refusal("time its programs")
    try:
        yield
    finally:
        os.close(fd)


def refusal(action: str) -> EngineError:
    """For the call that has just failed."""
    reason = f" ({os.strerror(code)})" if (code := ctypes.get_errno()) else ""
    return EngineError(f"the kernel refused to {action}{reason}", _SEE_DOCTOR)


def bpf(command: int, request: ctypes.Structure | ctypes.Array[ctypes.c_uint64]) -> int:
    """The system call. It leaves its error for `ctypes.get_errno`."""
    number, size = this_architecture().bpf_syscall, ctypes.sizeof(request)
    while True:
        result = int(_libc.syscall(ctypes.c_long(number), command, ctypes.byref(request), size))
        if result >= 0 or ctypes.get_errno() != errno.EAGAIN:  # a signal stops the verifier
            return result
