"""Who a task is: its service, and the program that it runs. This is what reads /proc."""

import contextlib
import hashlib
import hmac
import os
import pwd
import threading
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from fastpath.monitor.host import applications, naming
from fastpath.monitor.host.places import Places
from fastpath.monitor.host.sessions import Sessions
from fastpath.monitor.records import Runtime
from fastpath.probes.readings import Task

_CACHE_ENTRIES = 4096
_MAX_COMMAND_BYTES = 128 << 10
_MAX_RETRY_SECONDS = 30
_MAX_NAME_LOOK_UPS = 4
_NAME_SECONDS = 0.1
_TICK = 1 / os.sysconf("SC_CLK_TCK")


class Origin(Struct, frozen=True):
    """The process that a program was executed in. Its forks share it."""

    image: str  # a keyed digest: the kernel's value is made of addresses
    pid: int
    started: float  # seconds since boot

    def __str__(self) -> str:
        return f"{self.image}:{self.pid}:{self.started:.2f}"

    @classmethod
    def parse(cls, text: str) -> "Origin":
        image, pid, started = text.split(":")
        return cls(image, int(pid), float(started))


class Identity(Struct, frozen=True):
    service_id: str
    name: str
    uid: int
    user: str | None
    unit: str | None
    workload: str | None
    runtime: Runtime | None
    binary: str
    arguments: str | None  # a keyed digest; None if the process had gone
    origin: Origin
    is_worker: bool  # executed by a running copy of the same program
    label: str | None = None
    namespace: str | None = None  # a pod's
    container_image: str | None = None
    former_ids: tuple[str, ...] = ()  # that the same process may have been given, knowing less
    host_id: str | None = None  # of its virtual machine, as which it may have been stored
    master_ports: frozenset[int] = frozenset()  # empty unless it is a session
    expires: float | None = None  # since boot; when to seek its container's name again


def service_id(
    unit: str | None, workload: str | None, uid: int, name: str, label: str | None = None
) -> str:
    """One server's applications are told apart by their modules."""
    name += f" {label.partition(':')[0]}" if label else ""
    return hashlib.sha256(repr((unit, workload, uid, name)).encode()).hexdigest()[:16]


class Identifier(Protocol):
    """What the inventory asks about tasks. A recording can answer in the host's place."""

    def identify(self, task: Task, exited: bool, now: float) -> Identity: ...

    def is_running(self, origin: Origin) -> bool: ...


class Host:
    def __init__(self, secret: bytes, root: Path | None = None) -> None:
        """`root` is where the host's files are, if that is not to be found out."""
        self._secret = secret
        self._boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        self._users = _Users()
        self._sessions = Sessions()
        self.places = Places(root)

    def identify(self, task: Task, exited: bool, now: float) -> Identity:
        # Workers often overwrite their own command line, so the origin's is preferred.
        argv = _command(task.origin_pid, task.origin_started)
        master = self._sessions.master_of(task, argv is not None, now)
        if argv is None and not exited:
            argv = _command(task.pid, task.started)
        elif exited and task.pid == task.origin_pid:
            argv = None  # if it still runs, it runs another program
        name = naming.program_name(task.comm, task.exe_name, argv)
        label = applications.served(name, argv)
        parent = _parent_name(task)
        if parent and naming.is_spawned_worker(argv):
            name, argv = parent, None
            label = applications.served(name, _argv(task.origin_parent_pid))
        place = self.places.of(task.cgroup, [] if exited else _cgroups_of(task.pid), now)
        host_uid = master.uid if master else task.uid
        uid = place.uid(host_uid)
        own_name = naming.own_name(task.comm, task.exe_name, argv)
        is_hosted = applications.hosted(task.exe_name, argv or ())
        return Identity(
            service_id=service_id(place.unit, place.workload, uid, name, label),
            name=name,
            uid=uid,
            user=self._users.name(uid) if uid == host_uid else None,
            unit=place.unit,
            workload=place.workload,
            runtime=naming.runtime_of(task.exe_name),
            binary=self._digest(task.exe_inode, task.exe_size),
            arguments=None if argv is None else self._digest(_arguments(argv)),
            origin=Origin(
                self._digest(self._boot, task.image), task.origin_pid, task.origin_started
            ),
            is_worker=name == parent,
            label=label,
            namespace=place.namespace,
            container_image=place.image,
            former_ids=tuple(
                service_id(None, workload, host_uid, name, label)
                for workload in (place.workload, *place.other_names)
                if place.other_names
            ),
            host_id=service_id(place.unit, place.workload, uid, own_name) if is_hosted else None,
            master_ports=master.ports if master else frozenset(),
            # Each second at first, and less often as the process ages.
            expires=now + min((now - task.started) / 4, _MAX_RETRY_SECONDS)
            if place.unnamed
            else None,
        )

    def is_running(self, origin: Origin) -> bool:
        return _is_running(origin.pid, origin.started)

    def _digest(self, *parts: object) -> str:
        return hmac.digest(self._secret, ascii(parts).encode(), "sha256").hex()[:16]


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read(_MAX_COMMAND_BYTES)
    except OSError:
        return b""


def _is_running(pid: int, started: float) -> bool:
    fields = _read(pid, "stat").rpartition(b") ")[2].split()
    return bool(fields) and fields[0] != b"Z" and abs(int(fields[19]) * _TICK - started) < 3 * _TICK


def _argv(pid: int) -> list[str] | None:
    raw = _read(pid, "cmdline").rstrip(b"\0")
    return raw.decode(errors="replace").split("\0") if raw else None


def _command(pid: int, started: float) -> list[str] | None:
    argv = _argv(pid)
    return argv if _is_running(pid, started) else None


def _arguments(argv: list[str]) -> list[str]:
    """Without the program's own path, which may hold a release folder; a title is kept whole."""
    return argv[1:] or ([] if " " not in argv[0] else argv)


def _parent_name(task: Task) -> str | None:
    """The name of the process that executed this program, if it runs the same binary."""
    pid = task.origin_parent_pid
    with contextlib.suppress(OSError):
        exe = os.stat(f"/proc/{pid}/exe")
        if (exe.st_ino, exe.st_size) == (task.exe_inode, task.exe_size):
            comm = _read(pid, "comm").decode(errors="replace").removesuffix("\n")
            return naming.program_name(comm, task.exe_name, _argv(pid))
    return None


def _cgroups_of(pid: int) -> list[str]:
    """The version 2 path first, then systemd's version 1 path."""
    rows = [
        line.split(":", 2) for line in _read(pid, "cgroup").decode(errors="replace").split("\n")
    ]
    paths = {row[1]: row[2] for row in rows if len(row) == 3}
    return [paths.get("", "/"), paths.get("name=systemd", "/")] if paths else []


class _Users:
    """A name service may hang, and a user's name is not worth waiting for."""

    def __init__(self) -> None:
        self._names: dict[int, str | None] = {}
        self._asking = threading.BoundedSemaphore(_MAX_NAME_LOOK_UPS)

    def name(self, uid: int) -> str | None:
        if uid not in self._names and self._asking.acquire(blocking=False):
            if len(self._names) >= _CACHE_ENTRIES:
                self._names.clear()
            self._names[uid] = None
            asker = threading.Thread(target=self._ask, args=[uid], name="users", daemon=True)
            asker.start()
            asker.join(_NAME_SECONDS)
        return self._names.get(uid)

    def _ask(self, uid: int) -> None:
        with contextlib.suppress(KeyError):
            self._names[uid] = pwd.getpwuid(uid).pw_name
        self._asking.release()
