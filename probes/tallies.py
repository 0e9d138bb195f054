"""What was added to the kernel's tallies. Each lasts one period, so idle ones take no room."""

import errno
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from fastpath.probes.abi import GRACE_SECONDS, Kind, Path, Pool, Tls, Trait
from fastpath.probes.board import Board
from fastpath.probes.readings import Tally, TlsSign
from fastpath.probes.sources import Sources
from fastpath.probes.tables import Table

_KINDS, _PATHS = tuple(Kind), tuple(Path)
_SMALL, _INBOUND = int(Trait.SMALL), int(Trait.INBOUND)
_MODES: dict[int, Literal["user", "kernel", "refused"]] = {
    Tls.USER: "user",
    Tls.KERNEL: "kernel",
    Tls.REFUSED: "refused",
}
_Totals = dict[bytes, tuple[int, ...]]
_NOTHING = (0,) * 7


class Addition(NamedTuple):
    serial: int
    tally: Tally
    tls: TlsSign | None


class Tallies:
    def __init__(self, module: Any, board: Board) -> None:
        self._board = board
        self.sources = Sources(module, board)
        self._halves = _Half(module, 0, self.sources), _Half(module, 1, self.sources)
        self._turned_at = time.monotonic()
        self.usage = 0, self._halves[0].limit

    def read(self) -> list[Addition]:
        parity = self._board.period % 2
        filling, resting = self._halves[parity], self._halves[1 - parity]
        # A program that began before the last turn may have added to the resting half since.
        turn = time.monotonic() - self._turned_at >= GRACE_SECONDS
        late = resting.additions(drain=turn)
        self.sources.begin_reading()
        if turn:
            self._board.reset(resting.pool)
            self._board.next_period()
            self._turned_at = time.monotonic()
        found = filling.additions(drain=False)
        self.sources.collect()
        self.usage = filling.entries, filling.limit
        return [*late, *found]


def prevailing(signs: Counter[TlsSign]) -> list[TlsSign]:
    """For each port, the sign with the most bytes."""
    return list({sign.port: sign for sign, _ in reversed(signs.most_common())}.values())


class _Half:
    def __init__(self, module: Any, parity: int, sources: Sources) -> None:
        self.pool = Pool(Pool.EVEN_TALLIES + parity)
        self._parity, self._sources = bytes([parity]), sources
        self._table = Table(module, self.pool.name.lower())
        self.limit, self.entries = self._table.limit, 0
        self._raw = b""
        self._totals: _Totals = {}

    def additions(self, drain: bool) -> Iterator[Addition]:
        """Reads the map at once. The result is to be gone through once the samples are in."""
        keys, values = self._table.drain() if drain else self._table.read()
        raw, self.entries = bytes(values), len(keys)
        found = iter(()) if raw == self._raw else self._compare(keys, values, self._totals)
        self._raw = raw
        if drain:
            self._raw, self._totals = b"", {}
        return found

    def _compare(self, keys: Any, values: Any, totals: _Totals) -> Iterator[Addition]:
        for key, value in zip(keys, values, strict=True):
            before = totals.get(name := bytes(key))
            counts = (value.bytes, value.calls, value.reclaimed, value.read, value.unnamed)
            totals[name] = total = (*counts, value.sending, value.working)
            if total == before:
                continue
            moved, calls, reclaimed, read, unnamed, sending, working = before or _NOTHING
            tally = Tally(
                _PATHS[key.path],
                _KINDS[key.source],
                _KINDS[key.target],
                key.port or None,
                bool(key.traits & _SMALL),
                total[0] - moved,
                total[1] - calls,
                value.chunk,
                total[2] - reclaimed,
                total[3] - read,
                bool(key.traits & _INBOUND),
                sending=total[5] - sending,
                working=total[6] - working,
            )
            if tally.bytes:
                self._sources.attach(tally, name + self._parity, total[4] - unnamed)
            yield Addition(key.serial, tally, _sign(key, value) if key.tls and key.port else None)


def _sign(key: Any, value: Any) -> TlsSign:
    error = value.tls_error if key.tls == Tls.REFUSED else 0
    return TlsSign(
        key.port, _MODES[key.tls], errno.errorcode.get(error, str(error)) if error else None
    )
