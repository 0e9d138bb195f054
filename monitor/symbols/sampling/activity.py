"""How busy a process is, from counters that are cheap to read many times a second."""

import contextlib
import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

_MAX_THREADS = 4096
_PF_FORKNOEXEC = 0x40
_TICK = 1 / os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid: int) -> float:
    """Zero for a process that has gone."""
    with contextlib.suppress(OSError):
        fields = _stat(pid)
        return (int(fields[11]) + int(fields[12])) * _TICK
    return 0.0


def master_and_workers(pid: int) -> list[int]:
    """The master that forked this worker and then all its workers, or else nothing."""
    with contextlib.suppress(OSError):
        fields = _stat(pid)
        master = int(fields[1])
        # A fork has its stack where its parent has. An orphan has a stranger for a parent.
        same_stack = _stat(master)[25] == fields[25] != b"0"
        if int(fields[6]) & _PF_FORKNOEXEC and same_stack:
            workers = Path(f"/proc/{master}/task/{master}/children").read_bytes().split()
            return [master, *map(int, workers)]
    return []


def bytes_moved(task: int | str) -> int:
    """By read, write and sendfile, but not recv or send. Zero where the kernel does not tell."""
    try:
        with open(f"/proc/{task}/io", "rb", buffering=0) as file:
            fields = file.read(256).split()
    except OSError:
        return 0
    return int(fields[1]) + int(fields[3])


def threads(pid: int) -> list[str]:
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/task") as entries:
        return [entry.name for entry in islice(entries, _MAX_THREADS)]
    return []


def bytes_by_thread(pids: Iterable[int]) -> dict[int, int]:
    return {int(t): bytes_moved(f"{pid}/task/{t}") for pid in pids for t in threads(pid)}


def _stat(pid: int) -> list[bytes]:
    """From the state on: proc(5) numbers these from 3."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
