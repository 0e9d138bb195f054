"""Which processes are watched, and keeping the kernel's filter in step with that."""

import contextlib
import mmap
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from fastpath.probes.abi import CGROUP_PATH_BYTES, Member
from fastpath.probes.errors import ProbeError
from fastpath.probes.readings import Task
from fastpath.probes.tables import Mapped, Table


@dataclass(frozen=True)
class Scope:
    """Processes with all their descendants, and cgroups with theirs. Empty is the whole host."""

    pids: tuple[int, ...] = ()
    cgroups: tuple[str, ...] = ()

    @property
    def whole_host(self) -> bool:
        return not self.pids and not self.cgroups

    def describe(self) -> list[str]:
        return [f"pid {pid}" for pid in self.pids] + [f"cgroup {path}" for path in self.cgroups]


def cgroup_mount() -> Path | None:
    """Where the version 2 hierarchy is mounted."""
    for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
        _, where, kind, *_ = line.split()
        if kind == "cgroup2":
            return Path(where)
    return None


class Filter:
    """Fills the maps that scope.bpf.c consults."""

    def __init__(self, module: Any, scope: Scope) -> None:
        self._scope = scope
        self._members = Table(module, "members")
        self._roots = Table(module, "cgroup_roots")
        self._verdicts = Table(module, "cgroup_verdicts")
        self._exclusions = Table(module, "exclusions")
        self._shortcuts = Mapped(module, "shortcuts")
        self._marks: mmap.mmap | None = None  # the shortcuts, once anything has been excluded
        self._folders = dict(_locate(path) for path in scope.cgroups)
        paths = Table(module, "cgroup_paths")
        if len(self._folders) > paths.limit:
            raise ProbeError(f"at most {paths.limit} cgroups can be watched", "name their parent.")
        for name in self._folders:
            paths.put(paths.Key(name), 1)
        self.refresh()

    def leave_out(self, pid: int) -> None:
        """Leave out a process, and the children that it starts from now on."""
        self._members.put(pid, Member.LEFT_OUT)

    def exclude(self, task: Task) -> None:
        """Leave out its program: whatever has its image, its cgroup and its name."""
        self._marks = self._marks or self._shortcuts.map(0, self._shortcuts.limit)
        program = self._exclusions.Key(task.image, task.cgroup, task.comm.encode()[:15])
        self._exclusions.put(program, 1)

    def forget_exclusions(self) -> None:
        self._exclusions.drain()
        self.refresh()

    def close(self) -> None:
        self._shortcuts.close()

    def watch(self, pid: int) -> None:
        """Watch a process and its descendants. The fork probe must be attached already."""
        if _thread_group(pid) != pid:
            raise ProbeError(f"there is no process {pid}", "give the PID of a running process.")
        if not self._members.put(pid, Member.WATCHED):
            raise ProbeError(
                f"the scope is full at {self._members.limit} processes", "use --cgroup."
            )
        # A descendant may fork before it is added, so look until nothing is new.
        while [child for child in _descendants(pid) if self._adopt(child)]:
            pass

    def may_watch(self, pid: int) -> bool:
        """The kernel follows each fork, so it knows whose a daemon is when /proc no longer does."""
        if (member := self._members.get(pid)) is not None:
            return bool(member.value == Member.WATCHED)
        return self._scope.whole_host or bool(self._scope.cgroups)

    def refresh(self) -> None:
        if self._marks:  # an excluded process may have taken another name or cgroup since
            self._marks[:] = bytes(len(self._marks))
        # The mkdir probe knows paths from the host's root, which a container may not see.
        for folder in self._folders.values():
            with contextlib.suppress(OSError):
                cgroup = folder.stat().st_ino
                if self._roots.get(cgroup) is None:
                    self._roots.put(cgroup, 1)
                    self._verdicts.drain()

    def usage(self) -> tuple[int, int]:
        return len(self._members.read()[0]), self._members.limit

    def warnings(self) -> list[str]:
        found = [
            f"cgroup {folder} holds no process; it is watched as soon as it does."
            for folder in self._folders.values()
            if not _populated(folder)
        ]
        if self._scope.pids and Member.WATCHED not in self._members.read()[1]:
            found.append("every process in the --pid scope has exited; restart with a live PID.")
        return found

    def _adopt(self, pid: int) -> bool:
        return self._members.get(pid) is None and self._members.put(pid, Member.WATCHED)


def _locate(path: str) -> tuple[bytes, Path]:
    """A cgroup's name in the hierarchy and its folder, given either."""
    mount = cgroup_mount()
    if mount is None:
        raise ProbeError("--cgroup needs the cgroup2 file system", "mount it, or use --pid.")
    given = PurePosixPath(os.path.normpath("/" + path.lstrip("/")))
    if given.is_relative_to("/sys/fs/cgroup") and not given.is_relative_to(mount):
        raise ProbeError(f"{path} is not a version 2 cgroup", f"name one under {mount}.")
    relative = given.relative_to(mount if given.is_relative_to(mount) else "/")
    name = os.fsencode("/" / relative)
    if len(name) >= CGROUP_PATH_BYTES:
        raise ProbeError(f"{path} is over {CGROUP_PATH_BYTES - 1} bytes", "name its parent.")
    return name, mount / relative


def _populated(folder: Path) -> bool:
    try:
        return "populated 1" in (folder / "cgroup.events").read_text()
    except OSError:
        return folder == cgroup_mount()  # the root has no such file


def _thread_group(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_bytes().splitlines():
            if line.startswith(b"Tgid:"):
                return int(line.split()[1])
    return None


def _descendants(root: int) -> Iterator[int]:
    children = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError):
            state, parent, _ = (
                Path(f"/proc/{name}/stat").read_bytes().rpartition(b") ")[2].split(b" ", 2)
            )
            if state != b"Z":
                children[int(parent)].append(int(name))
    pending = [root]
    while pending:
        found = children.pop(pending.pop(), [])
        pending += found
        yield from found
