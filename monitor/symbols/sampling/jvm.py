"""Java's own stacks, from thread dumps that are timed to catch the JVM as it moves bytes.

Each dump stops the JVM at a safepoint, so a run has a budget of dumps and of their total time.
"""

import contextlib
import re
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable

import msgspec

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.messages import ThreadDump, receive
from fastpath.monitor.symbols.sampling import activity
from fastpath.monitor.symbols.sandbox import start_helper

MAX_DUMPS = 20
MAX_DUMPING_SECONDS = 0.2  # no dump starts once this much has gone on dumps
RUN_SECONDS = 2.0
ANSWER_SECONDS = 5.0
_BRISK_SECONDS = 0.6  # how long a run goes on once it has caught a thread at work
_BLIND_SECONDS = 0.4  # between dumps while the counters show nothing; they miss recv and send
_POLL_SECONDS = 0.0005
_BUSY_BYTES = 16 << 10
_SOURCE = re.compile(r"\.(read\w*|transfer(To|From)\w*|copy\w*)$")

_Counts = Counter[tuple[Frame, ...]]


def sample(pid: int, on_spawn: Callable[["subprocess.Popen[bytes]"], None]) -> _Counts:
    helper, channel = start_helper("sampling.dumper", str(pid))
    try:
        on_spawn(helper)
        _answer(channel)  # it has attached
        return _dump_while_busy(pid, channel)
    finally:
        channel.close()
        with contextlib.suppress(PermissionError):  # it has a time limit of its own
            helper.kill()
        helper.wait()


def shows_source(frames: tuple[Frame, ...]) -> bool:
    """A thread that only writes may be stuck, or be sending a log, and so be in every dump."""
    return any(_SOURCE.search(frame.function or "") for frame in frames)


def _dump_while_busy(pid: int, channel: socket.socket) -> _Counts:
    counts: _Counts = Counter()
    start, spent, length = time.monotonic(), 0.0, RUN_SECONDS
    for _ in range(MAX_DUMPS):
        busy = _becomes_busy(pid, min(start + length, time.monotonic() + _BLIND_SECONDS))
        asked = time.monotonic()
        if asked >= start + length:
            break
        channel.send(b"?", socket.MSG_NOSIGNAL)
        stacks = _answer(channel).stacks
        counts.update(stacks)
        if busy and stacks:
            length = min(length, asked - start + _BRISK_SECONDS)
        if (spent := spent + time.monotonic() - asked) >= MAX_DUMPING_SECONDS:
            break
    return counts


def _becomes_busy(pid: int, deadline: float) -> bool:
    """A light load keeps a thread in its copy for a few milliseconds a second."""
    before = activity.bytes_moved(pid)
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        if activity.bytes_moved(pid) - before >= _BUSY_BYTES:
            return True
    return False


def _answer(channel: socket.socket) -> ThreadDump:
    try:
        dump = receive(channel, ANSWER_SECONDS, ThreadDump)
    except (OSError, EOFError, ValueError, msgspec.DecodeError) as error:
        raise failures.SamplingError(failures.JVM_SILENT) from error
    if dump.failure:
        known = dump.failure in (failures.GONE, *failures.OF_JVMS)
        raise failures.SamplingError(dump.failure if known else failures.JVM_SILENT)
    return dump
