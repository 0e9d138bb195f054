"""Each CPU's own copies of the busiest counters: see lanes.bpf.c."""

import struct
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import compress, count
from typing import Any

from fastpath.probes.abi import CALL_LANE, LANE_WORDS, Call, Source
from fastpath.probes.tables import Mapped

_BYTES = 8 * LANE_WORDS
_KEY = struct.Struct("QQ")
_CALLS = struct.Struct(f"{len(Call)}Q{2 * len(Source)}Q")

_Additions = dict[int, Counter[tuple[str, int]]]  # by serial, to an array's element in its record


class Lanes:
    def __init__(self, module: Any) -> None:
        self._table = Mapped(module, "lanes")
        self._memory = self._table.map(0, 1)
        self._half = len(self._memory) // 2
        self._cleared: _Additions = defaultdict(Counter)
        self._standing: list[_Additions] = [{}, {}]

    def read(self, parity: int, clear: bool) -> list[tuple[bytes, bytes]]:
        """The keys and values of a half's tallies. Its calls are kept for `add_to`."""
        start = parity * self._half
        raw = self._memory[start : start + self._half]
        if clear:
            self._memory[start : start + self._half] = bytes(self._half)
        self._standing[parity] = defaultdict(Counter)
        calls, tallies = self._cleared if clear else self._standing[parity], []
        for at in compress(count(0, _BYTES), memoryview(raw).cast("Q")[::LANE_WORDS]):
            serial, flow = _KEY.unpack_from(raw, at)
            if not flow:
                continue  # it is being claimed
            value = raw[at + _KEY.size : at + _BYTES]
            if flow & CALL_LANE:
                calls[serial].update(_additions(flow - CALL_LANE, value))
            else:
                tallies.append((raw[at : at + _KEY.size], value))
        return tallies

    def add_to(self, record: Any) -> None:
        """Makes a fresh copy of a process's record whole."""
        for additions in self._cleared, *self._standing:
            for (array, index), amount in additions.get(record.serial, {}).items():
                getattr(record, array)[index] += amount

    def prune(self, is_kept: Callable[[int], bool]) -> None:
        for serial in [serial for serial in self._cleared if not is_kept(serial)]:
            del self._cleared[serial]

    def close(self) -> None:
        self._table.close()


def _additions(slot: int, value: bytes) -> dict[tuple[str, int], int]:
    words = _CALLS.unpack_from(value)
    calls = {("calls", slot * len(Call) + field): words[field] for field in Call}
    return calls | {("reads", index): word for index, word in enumerate(words[len(Call) :])}
