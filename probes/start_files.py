"""The changed files that each program read as it started or reloaded."""

from collections.abc import Callable, Container
from typing import Any

from fastpath.probes.abi import Phase, Pool
from fastpath.probes.board import Board
from fastpath.probes.readings import StartFile
from fastpath.probes.tables import Table

MAX_WAITING = 8192  # of programs that have delivered nothing, as most never will
_NS = 1e9


class StartFiles:
    """Forks share an image, so a master's files wait here for its first worker to be listed."""

    def __init__(self, module: Any, board: Board) -> None:
        self._table, self._board = Table(module, "start_files"), board
        self._waiting: dict[int, list[tuple[int, bytes]]] = {}  # by image, the eldest first
        self._count = 0
        self.usage = 0, self._table.limit

    def collect(self, running: Callable[[], Container[int]]) -> None:
        """`running` gives the images that a process still has."""
        if self._count > MAX_WAITING:
            self._make_room(running())
        keys, values = self._table.drain()
        self._board.reset(Pool.START_FILES)
        self.usage = len(keys), self._table.limit
        self._count += len(keys)
        for key, value in zip(keys, values, strict=True):
            self._waiting.setdefault(key.image, []).append((key.changed_ns, bytes(value)))

    def take(self, image: int) -> tuple[StartFile, ...]:
        if not (found := self._waiting.pop(image, None)):
            return ()
        self._count -= len(found)
        return tuple(_decoded(at, self._table.Leaf.from_buffer_copy(raw)) for at, raw in found)

    def _make_room(self, running: Container[int]) -> None:
        """First from programs that have ended, and then from those that read the most."""
        waiting = self._waiting
        ranks = {image: -len(waiting[image]) for image in waiting if image in running}
        for image in sorted(waiting, key=lambda image: (image in ranks, ranks.get(image, 0))):
            if self._count <= MAX_WAITING // 2:
                return
            self._count -= len(waiting.pop(image))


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
