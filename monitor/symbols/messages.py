"""What the symbolizer and its helpers say to each other, and how it is framed."""

import os
import socket
import struct
import time
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from fastpath.monitor.records import Build, Frame
from fastpath.monitor.symbols.failures import FailureReason

MAX_MESSAGE_BYTES = 4 << 20
MAX_NAME_BYTES = 512  # of one function name or path

_LENGTH = struct.Struct("=I")

# Device, inode, size and change time: a file that is rewritten in place is another file.
Identity = tuple[int, int, int, int]


class BinaryInfo(Struct, frozen=True):
    build_id: str | None = None
    toolchain: str | None = None  # such as "go1.19.8" or "rustc 1.95.0"
    is_go: bool = False
    build: Build | None = None


class Rule(Struct, frozen=True, array_like=True):
    """How to find the caller from one place in the code, by DWARF's canonical frame address."""

    from_frame: bool  # the CFA counts from the frame pointer, and not from the stack pointer
    offset: int
    return_at: int | None  # from the CFA; None while the return address is in its register
    frame_at: int | None  # likewise, of the caller's frame pointer
    realigned: bool = False  # the CFA is stored at the offset, and that frame pointer at 0


Question = Literal["info", "rules", "names", "lines"]  # Go's names always come with their lines


class Request(Struct):
    """Travels with an open descriptor of the binary."""

    identity: Identity
    question: Question
    offsets: list[int]  # in the file, each just past a call or a system call


class Reply(Struct):
    failure: FailureReason | None = None
    info: BinaryInfo = BinaryInfo()
    rules: list[Rule | None] = []
    symbols: list[tuple[Frame, ...]] = []  # innermost first; empty where the binary has no name


class ThreadDump(Struct):
    failure: FailureReason | None = None
    stacks: list[tuple[Frame, ...]] = []


_Answer = TypeVar("_Answer", Reply, ThreadDump)


def identify(descriptor: int) -> Identity:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


def send(channel: socket.socket, message: Request | Reply | ThreadDump, *descriptors: int) -> None:
    body = msgspec.msgpack.encode(message)
    socket.send_fds(channel, [_LENGTH.pack(len(body))], descriptors, socket.MSG_NOSIGNAL)
    channel.sendall(body, socket.MSG_NOSIGNAL)


def receive_request(channel: socket.socket) -> tuple[Request, int]:
    header, descriptors, _, _ = socket.recv_fds(channel, _LENGTH.size, 1)
    if not descriptors:
        raise EOFError
    body = _read(channel, _LENGTH.unpack(header)[0], time.monotonic() + 60)
    return msgspec.msgpack.decode(body, type=Request), descriptors[0]


def receive(channel: socket.socket, seconds: float, kind: type[_Answer]) -> _Answer:
    """A helper has read untrusted input, so its answer is bounded and checked too."""
    deadline = time.monotonic() + seconds
    (length,) = _LENGTH.unpack(_read(channel, _LENGTH.size, deadline))
    return msgspec.msgpack.decode(_read(channel, length, deadline), type=kind)


def _read(channel: socket.socket, length: int, deadline: float) -> bytearray:
    if length > MAX_MESSAGE_BYTES:
        raise ValueError(f"a message of {length} bytes is over the limit")
    data = bytearray()
    while len(data) < length:
        channel.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (piece := channel.recv(length - len(data))):
            raise EOFError
        data += piece
    return data
