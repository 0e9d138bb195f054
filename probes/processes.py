"""The kernel's process records, read in place. Only those that changed are looked at."""

import ctypes
import mmap
import sys
import time
from collections.abc import Iterator
from typing import Any

from fastpath.probes.abi import SLOT_MASK
from fastpath.probes.board import Board
from fastpath.probes.library import load_bcc
from fastpath.probes.tables import Mapped, Table

# Records that are mapped together, so that unused ones take none of our memory. So many of any
# size end on a page, which may be 64 KiB on arm64.
_SHELF = mmap.PAGESIZE


class Records:
    def __init__(self, module: Any, board: Board) -> None:
        self._board = board
        self._table = Mapped(module, "processes")
        self._slots = Table(module, "slots")
        self._vacancies: int = module[b"vacancies"].map_fd
        self._update = load_bcc().lib.bpf_update_elem
        self.layout: Any = self._table.Leaf
        self.limit = self._table.limit
        self._size = ctypes.sizeof(self.layout)
        self._shelves: dict[int, Any] = {}
        for slot in reversed(range(self.limit)):  # the last in is the first out
            self._offer(slot)

    def touched(self, clear: bool = True) -> Iterator[Any]:
        """Copies of the records that changed since this was last asked."""
        return (record for slot in self._board.touched(clear) if (record := self.copy(slot)).state)

    def copy(self, slot: int) -> Any:
        return self.layout.from_buffer_copy(*self._place(slot))

    def holds(self, serial: int) -> bool:
        record = self.copy(serial & SLOT_MASK)
        return bool(record.serial == serial and record.state)

    def disown(self, slot: int) -> bool:
        """Keep further calls from counting in a record. False if it has ended meanwhile."""
        self._write(slot, self.layout.tgid.offset, bytes(self.layout.tgid.size))
        return self._slots.delete(self.copy(slot).key)

    def free(self, serial: int, owner: int) -> None:
        """Blank a record but for its serial, from which the kernel counts on."""
        slot = serial & SLOT_MASK
        self._write(slot, 0, bytes(self.layout(serial=serial)))
        self._offer(slot)
        self._board.return_record(owner)

    def close(self) -> None:
        self._table.close()

    def _offer(self, slot: int) -> None:
        self._update(self._vacancies, None, slot.to_bytes(4, sys.byteorder), 0)

    def _write(self, slot: int, offset: int, content: bytes) -> None:
        shelf, start = self._place(slot)
        shelf[start + offset : start + offset + len(content)] = content

    def _place(self, slot: int) -> tuple[Any, int]:
        index = slot % _SHELF
        if (first := slot - index) not in self._shelves:
            self._shelves[first] = self._table.map(first, min(_SHELF, self.limit - first))
        return self._shelves[first], index * self._size


def cpu_ns(pid: int) -> int | None:
    """From the process's CPU clock: exact, where /proc counts in ticks, and far cheaper."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # what clock_getcpuclockid returns
    except OSError:
        return None
