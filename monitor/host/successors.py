"""Instances of a service that have started and sent nothing, so that no probe has seen them."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from fastpath.monitor.host import naming
from fastpath.monitor.host.workloads import Placement, placement
from fastpath.monitor.records import Service

_PF_FORKNOEXEC = 0x40
_MAX_COMMAND_BYTES = 128 << 10
_TICKS = os.sysconf("SC_CLK_TCK")


class _Process(NamedTuple):
    pid: int
    comm: str
    parent: int
    forked: bool  # and executed nothing since
    started: float  # since boot


def is_running(pid: int, started: float) -> bool:
    """Its start tells it from a later process with its PID."""
    process = _process(pid)
    return process is not None and abs(process.started - started) < 3 / _TICKS


def silent_instance(
    service: Service, known: Iterable[int], after: float, may_watch: Callable[[int], bool]
) -> int | None:
    """The PID of a master or lone process, started after that time, with none of `known` under it.

    Root's count too, since a master often runs as root and its workers do not.
    """
    everyone = filter(None, map(_process, map(int, filter(str.isdigit, os.listdir("/proc")))))
    later = [p for p in everyone if p.started > after and _name(p) == service.name]
    if not later:
        return None
    heard = {_master(process) for process in filter(None, map(_process, known))}
    for master in sorted(set(map(_master, later)) - heard):
        if master.started > after and _runs_as(master.pid, service) and may_watch(master.pid):
            return master.pid
    return None


def _master(process: _Process) -> _Process:
    while (parent := _process(process.parent)) and _name(parent) == _name(process):
        if not process.forked and _binary(parent.pid) != _binary(process.pid):
            break  # an upgrade in place, which the old master starts
        process = parent
    return process


def _runs_as(pid: int, service: Service) -> bool:
    users = _read(pid, "status").partition("\nUid:")[2].split()[:1]
    paths = [line.split(":", 2)[-1] for line in _read(pid, "cgroup").splitlines()]
    places = {place for place in map(placement, paths) if any(place)} or {Placement()}
    return any(
        (place.unit, place.workload) == (service.unit, service.workload)
        and place.uid(int(user)) in (0, service.uid)
        for place in places
        for user in users
    )


def _process(pid: int) -> _Process | None:
    head, _, tail = _read(pid, "stat").rpartition(") ")
    if not (fields := tail.split()) or fields[0] == "Z":
        return None
    forked = bool(int(fields[6]) & _PF_FORKNOEXEC)
    return _Process(pid, head.partition("(")[2], int(fields[1]), forked, int(fields[19]) / _TICKS)


def _name(process: _Process) -> str:
    binary = Path(_binary(process.pid).removesuffix(" (deleted)")).name
    command = _read(process.pid, "cmdline").rstrip("\0")
    return naming.program_name(process.comm, binary or process.comm, command.split("\0"))


def _binary(pid: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/exe")
    except OSError:
        return ""


def _read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", errors="replace", newline="") as file:
            return file.read(_MAX_COMMAND_BYTES)
    except OSError:
        return ""
