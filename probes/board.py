"""What the reader and the programs tell each other: the period, users' shares, and what changed."""

import mmap
import os
import struct
from typing import Any

from fastpath.probes.abi import ACCOUNTS, Pool
from fastpath.probes.tables import Mapped

_PERIOD, _SHARE = struct.Struct("I"), struct.Struct("Q")


class Board:
    def __init__(self, module: Any) -> None:
        self._table = Mapped(module, "boards")
        self._layout = self._table.Leaf
        self._memory = self._table.map(0, 1)
        self._share_table = Mapped(module, "shares")
        self._shares = self._share_table.map(0, self._share_table.limit)
        self.period = self._reading = self._edges = 0
        _store(self._memory, self._layout.secret.offset, os.urandom(self._layout.secret.size))

    def next_reading(self, strata: int) -> None:
        self._reading = self._reading % ((1 << 32) - 1) + 1
        _store(self._memory, self._layout.strata.offset, _PERIOD.pack(strata))
        _store(self._memory, self._layout.reading.offset, _PERIOD.pack(self._reading))

    def note_files_since(self, time: float) -> None:
        _store(self._memory, self._layout.files_since_ns.offset, _SHARE.pack(int(time * 1e9)))

    def set_tick(self, jiffies: int) -> None:
        _store(self._memory, self._layout.jiffies_a_tick.offset, _PERIOD.pack(jiffies))

    def note_gap(self, begins: bool) -> None:
        if begins != bool(self._edges % 2):
            self._edges = (self._edges + 1) % (1 << 32)
            _store(self._memory, self._layout.edges.offset, _PERIOD.pack(self._edges))

    def next_period(self) -> None:
        self.period = (self.period + 1) % (1 << 32)
        _store(self._memory, self._layout.period.offset, _PERIOD.pack(self.period))

    def touched(self, clear: bool) -> list[int]:
        """The slots that were marked. Read them afterwards: a later change marks them again."""
        memory, start, slots = self._memory, self._layout.touched.offset, []
        at, end = start - 1, start + self._layout.touched.size
        while (at := memory.find(b"\1", at + 1, end)) >= 0:
            slots.append(at - start)
            if clear:
                memory[at] = 0
        return slots

    def reset(self, pool: Pool) -> None:
        """Give everyone's share back, once that map has been emptied."""
        size = ACCOUNTS * _SHARE.size
        self._shares[pool * size : (pool + 1) * size] = bytes(size)

    def return_record(self, owner: int) -> None:
        at = (Pool.FREED_RECORDS * ACCOUNTS + owner) * _SHARE.size
        _store(self._shares, at, _SHARE.pack(_SHARE.unpack_from(self._shares, at)[0] + 1))

    def close(self) -> None:
        self._table.close()
        self._share_table.close()


def _store(memory: mmap.mmap, at: int, word: bytes) -> None:
    """Not by `pack_into`, which writes zeros first, where a program could see them."""
    memory[at : at + len(word)] = word
