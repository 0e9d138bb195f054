"""Tells a master's sessions from its workers.

A worker keeps its master's listening socket, and serves many clients as one fixed user. A session
is forked for one connection, closes the listener, and may become whoever logs in.
"""

import contextlib
import math
import os
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from fastpath.probes.readings import Task

_FRESH_SECONDS = 1
_MAX_ENTRIES = 4096
_MAX_DESCRIPTORS = 512  # listeners are opened early
_MAX_SIBLINGS = 16
_LISTEN = "0A"


class Master(NamedTuple):
    uid: int
    ports: frozenset[int]  # that it listens on


class _Finding(NamedTuple):
    master: Master | None  # None for workers
    expires: float  # since boot


class Sessions:
    """It may block, so it is asked on the lookup threads."""

    def __init__(self) -> None:
        self._found: dict[tuple[int, int], _Finding] = {}  # by image and user
        self._masters: dict[int, Master] = {}  # by image, for sessions that outlive them

    def master_of(self, task: Task, origin_runs: bool, now: float) -> Master | None:
        """None unless the task is a session."""
        if len(self._found) >= _MAX_ENTRIES:
            self._found, self._masters = {}, {}
        found = self._found.get((task.image, task.uid))
        if task.pid == task.origin_pid:
            return None
        if not origin_runs:
            return found.master if found else self._masters.get(task.image)
        if not found or now >= found.expires:
            found = self._found[task.image, task.uid] = _look(task, now)
        if found.master:
            self._masters[task.image] = found.master
        return found.master


def _look(task: Task, now: float) -> _Finding:
    """The task may have ended, or have closed the listener to retire, so its siblings count too."""
    master = task.origin_pid
    uid, listeners = _uid(master), _listeners(master)
    if uid is None or not listeners:
        return _Finding(None, now + _FRESH_SECONDS)
    for pid in (task.pid, *_children(master)[-_MAX_SIBLINGS:]):
        if _uid(pid) == task.uid and not _sockets(pid).isdisjoint(listeners):
            # A session too has the listener for a moment, but never once it has changed user.
            return _Finding(None, now + _FRESH_SECONDS if task.uid == uid else math.inf)
    return _Finding(Master(uid, frozenset(listeners.values())), now + _FRESH_SECONDS)


def _listeners(pid: int) -> dict[str, int]:
    """The ports of its listening TCP sockets, by inode."""
    found: dict[str, int] = {}
    sockets = _sockets(pid)
    for table in ("tcp", "tcp6") if sockets else ():
        with contextlib.suppress(OSError), open(f"/proc/{pid}/net/{table}") as lines:
            # The kernel lists listeners first, which spares reading every connection.
            rows = takewhile(lambda row: row[3] == _LISTEN, map(str.split, islice(lines, 1, None)))
            found |= {row[9]: int(row[1][-4:], 16) for row in rows if row[9] in sockets}
    return found


def _sockets(pid: int) -> set[str]:
    """Their inodes."""
    found = set()
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in islice(descriptors, _MAX_DESCRIPTORS):
            with contextlib.suppress(OSError):
                if (target := os.readlink(descriptor)).startswith("socket:["):
                    found.add(target.removeprefix("socket:[").removesuffix("]"))
    return found


def _children(pid: int) -> list[int]:
    """Eldest first."""
    return [int(child) for child in _read(pid, f"task/{pid}/children").split()]


def _uid(pid: int) -> int | None:
    users = _read(pid, "status").partition(b"\nUid:")[2].split(maxsplit=1)
    return int(users[0]) if users else None


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""
