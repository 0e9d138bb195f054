"""What was added to the kernel's tallies. Each lasts one period, so idle ones take no room."""

import errno
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from operator import attrgetter, sub
from typing import Any, Literal, NamedTuple

from fastpath.probes.abi import GRACE_SECONDS, Kind, Path, Pool, Tls, Trait
from fastpath.probes.board import Board
from fastpath.probes.readings import Tally, TlsSign
from fastpath.probes.sources import Sources, pooled
from fastpath.probes.tables import Table

_KINDS, _PATHS = tuple(Kind), tuple(Path)
_SMALL, _INBOUND = int(Trait.SMALL), int(Trait.INBOUND)
_MODES: dict[int, Literal["user", "kernel", "refused"]] = {
    Tls.USER: "user",
    Tls.KERNEL: "kernel",
    Tls.REFUSED: "refused",
}
_COUNTS = attrgetter("bytes", "calls", "reclaimed", "read", "unnamed", "sending", "working")
_Totals = dict[bytes, tuple[int, ...]]


class Addition(NamedTuple):
    tally: Tally
    tls: TlsSign | None


@dataclass(slots=True)
class Pending:
    """What one task has added since it was last taken."""

    additions: dict[bytes, Addition] = field(default_factory=dict)  # by the tally's key
    weight: int = 0


class _Entries(NamedTuple):
    keys: Any
    values: Any
    before: _Totals  # of the last look in this period


class Tallies:
    def __init__(self, module: Any, board: Board) -> None:
        self._board = board
        self.sources = Sources(module, board)
        self.pending: dict[int, Pending] = defaultdict(Pending)  # by serial
        self._halves = _Half(module, 0), _Half(module, 1)
        self._turned_at = time.monotonic()
        self.usage = 0, self._halves[0].limit

    def collect(self) -> None:
        parity = self._board.period % 2
        filling, resting = self._halves[parity], self._halves[1 - parity]
        # A program that began before the last turn may have added to the resting half since.
        turn = time.monotonic() - self._turned_at >= GRACE_SECONDS
        late = resting.changed(drain=turn)
        self.sources.begin_reading()
        if turn:
            self._board.reset(resting.pool)
            self._board.next_period()
            self._turned_at = time.monotonic()
        found = filling.changed(drain=False)
        self.sources.collect()
        self.usage = filling.entries, filling.limit
        self._add(late, resting.parity)
        self._add(found, filling.parity)

    def take(self, serial: int) -> list[Addition]:
        additions = list(self.pending.pop(serial).additions.values())
        for tally, _ in additions:
            tally.sources = pooled(tally.sources)
        return additions

    def _add(self, entries: _Entries, parity: bytes) -> None:
        keys, values, totals = entries
        for key, value in zip(keys, values, strict=True):
            before = totals.get(name := bytes(key))
            totals[name] = total = _COUNTS(value)
            if total == before:
                continue
            more = map(sub, total, before) if before else total
            moved, calls, reclaimed, read, unnamed, sending, working = more
            pending = self.pending[key.serial]
            if not (addition := pending.additions.get(name)):
                addition = pending.additions[name] = _blank(key, value)
            tally, weight = addition.tally, moved if moved > read else read
            pending.weight += weight
            tally.bytes += moved
            tally.calls += calls
            tally.reclaimed += reclaimed
            tally.read += read
            tally.sending += sending
            tally.working += working
            tally.chunk = value.chunk or tally.chunk
            if moved:
                self.sources.attach(tally, name + parity, weight, unnamed)


def prevailing(signs: Counter[TlsSign]) -> list[TlsSign]:
    """For each port, the sign with the most bytes."""
    return list({sign.port: sign for sign, _ in reversed(signs.most_common())}.values())


class _Half:
    def __init__(self, module: Any, parity: int) -> None:
        self.pool, self.parity = Pool(Pool.EVEN_TALLIES + parity), bytes([parity])
        self._table = Table(module, self.pool.name.lower())
        self.limit, self.entries = self._table.limit, 0
        self._raw = b""
        self._totals: _Totals = {}

    def changed(self, drain: bool) -> _Entries:
        """All of its entries, unless none has changed."""
        keys, values = self._table.drain() if drain else self._table.read()
        raw, self.entries = bytes(values), len(keys)
        found = _Entries((), (), {}) if raw == self._raw else _Entries(keys, values, self._totals)
        self._raw = raw
        if drain:
            self._raw, self._totals = b"", {}
        return found


def _blank(key: Any, value: Any) -> Addition:
    source, target, port = _KINDS[key.source], _KINDS[key.target], key.port or None
    small, inbound = bool(key.traits & _SMALL), bool(key.traits & _INBOUND)
    tally = Tally(_PATHS[key.path], source, target, port, small, 0, 0, inbound=inbound)
    return Addition(tally, _sign(key, value) if key.tls and port else None)


def _sign(key: Any, value: Any) -> TlsSign:
    error = value.tls_error if key.tls == Tls.REFUSED else 0
    return TlsSign(
        key.port, _MODES[key.tls], errno.errorcode.get(error, str(error)) if error else None
    )
