"""The changed files that each program read as it started or reloaded."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from fastpath.probes.abi import Phase, Pool
from fastpath.probes.board import Board
from fastpath.probes.readings import StartFile, Task
from fastpath.probes.tables import Table

MAX_KEPT = 8192  # files, of all programs together
MAX_ENDED = 512  # images, kept for a fork that has yet to be seen, as a daemon's is
MAX_ROLES = 16  # of one image
_NS = 1e9


@dataclass(slots=True)
class _Image:
    files: list[tuple[int, bytes]] = field(default_factory=list)  # decoded only when taken
    taken: dict[tuple[int, int, str], int] = field(default_factory=dict)  # how many, by role


class StartFiles:
    """Forks share an image, so a master's files wait here for its workers to be listed."""

    def __init__(self, module: Any, board: Board) -> None:
        self._table, self._board = Table(module, "start_files"), board
        self._images: dict[int, _Image] = {}
        self._count = self._images_left = 0  # files now, and images after room was last made
        self.usage = 0, self._table.limit

    def collect(self, running: Callable[[], Container[int]]) -> None:
        """`running` gives the images that a process still has."""
        if self._count > MAX_KEPT or len(self._images) > self._images_left + MAX_ENDED:
            self._make_room(running())
        keys, values = self._table.drain()
        self._board.reset(Pool.START_FILES)
        self.usage = len(keys), self._table.limit
        self._count += len(keys)
        for key, value in zip(keys, values, strict=True):
            image = self._images.setdefault(key.image, _Image())
            image.files.append((key.changed_ns, bytes(value)))

    def take(self, task: Task) -> tuple[StartFile, ...]:
        """Each once for each role: workers that give up root are not their master's service."""
        if not (image := self._images.get(task.image)):
            return ()
        role = task.uid, task.cgroup, task.comm
        if role not in image.taken and len(image.taken) >= MAX_ROLES:
            return ()
        new, image.taken[role] = image.files[image.taken.get(role, 0) :], len(image.files)
        return tuple(_decoded(at, self._table.Leaf.from_buffer_copy(raw)) for at, raw in new)

    def _make_room(self, running: Container[int]) -> None:
        """First from programs that have ended, and then from those that read the most."""
        images = self._images
        ended = [key for key in images if key not in running]
        for key in ended[:-MAX_ENDED]:
            self._count -= len(images.pop(key).files)
        if self._count > MAX_KEPT:
            ranks = {key: -len(image.files) for key, image in images.items() if key in running}
            for key in sorted(images, key=lambda key: (key in ranks, ranks.get(key, 0))):
                if self._count > MAX_KEPT // 2:
                    self._count -= len(images.pop(key).files)
        self._images_left = len(images)


def _decoded(changed_ns: int, file: Any) -> StartFile:
    folders = bytes(file.folders.words).rstrip(b"\0").decode(errors="replace").split("\0")
    return StartFile(
        folders=tuple(filter(None, folders)),
        name=file.name.decode(errors="replace"),
        changed_at=changed_ns / _NS,
        start=file.start_ns / _NS,
        while_serving=file.phase == Phase.RELOADING_BUSY,
        follows_old=bool(file.follows_old),
    )
