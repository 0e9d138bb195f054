"""Moves a known number of bytes under the probes, once with sendfile and once by bouncing."""

import contextlib
import os
import signal
import socket
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from fastpath.probes import abi
from fastpath.probes.loader import Probes
from fastpath.probes.scope import Scope

KNOWN_BYTES = 1_000_003  # a prime, so that no buffer size divides it

_CHUNK_BYTES = 32 << 10
_TIMEOUT_SECONDS = 30


class Count(NamedTuple):
    fast: int = 0
    bounced: int = 0
    other: int = 0


EXPECTED = {"sendfile": Count(fast=KNOWN_BYTES), "bounce": Count(bounced=KNOWN_BYTES)}


class Trial(NamedTuple):
    counts: dict[str, Count]
    loads: str
    sees_io_uring: bool
    rejections: list[str]
    no_progress: str | None
    skipped: int  # calls of any process, so perhaps the movers'
    clock: str | None
    clock_refusals: list[str]


def count_known_bytes(engine: str) -> Trial:
    """What that engine counted for each way of moving. It watches nothing but the movers."""
    with contextlib.ExitStack() as stack:
        movers = {way: stack.enter_context(_mover(way)) for way in EXPECTED}
        scope = Scope(tuple(pid for pid, _ in movers.values()))
        probes = stack.enter_context(Probes(scope, engine))
        for _, channel in movers.values():
            channel.sendall(b"!")
            while channel.recv(1 << 20):
                pass
        skipped = probes.dropped()["skipped_calls"]
        clock = probes.clock.kind, probes.clock.refusals
        seen: Counter[tuple[int, abi.Path]] = Counter()
        for activity in probes.read().activities:
            for tally in activity.tallies:
                seen[activity.task.pid, tally.path] += tally.bytes
    counts = {
        way: Count(
            seen[pid, abi.Path.FAST],
            seen[pid, abi.Path.BOUNCED],
            seen[pid, abi.Path.UNMATCHED] + seen[pid, abi.Path.LARGE],
        )
        for way, (pid, _) in movers.items()
    }
    return Trial(
        counts,
        probes.loads,
        probes.sees_io_uring,
        probes.rejections,
        probes.no_progress,
        skipped,
        *clock,
    )


@contextlib.contextmanager
def _mover(way: str) -> Iterator[tuple[int, socket.socket]]:
    """A child that waits for a byte on the socket, answers with the file, and exits."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs, open(os.memfd_create("known-bytes"), "wb") as file:
            file.truncate(KNOWN_BYTES)
            if (pid := os.fork()) == 0:
                ours.close()
                _move(way, file.fileno(), theirs.fileno())
        try:
            ours.settimeout(_TIMEOUT_SECONDS)
            yield pid, ours
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _move(way: str, file: int, channel: int) -> NoReturn:
    try:
        # A name for each way, so that a daemon on this host sees two services, and no regression.
        Path("/proc/self/comm").write_text(f"doctor-{way}")
        if os.read(channel, 1):
            if way == "sendfile":
                while os.sendfile(channel, file, None, KNOWN_BYTES):
                    pass
            else:
                buffer = memoryview(bytearray(_CHUNK_BYTES))
                while rest := buffer[: os.readv(file, [buffer])]:
                    while rest:
                        rest = rest[os.write(channel, rest) :]
    finally:
        os._exit(0)
