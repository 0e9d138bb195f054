"""What was added to the kernel's tallies. Each lasts one period, so idle ones take no room."""

import errno
import functools
import struct
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import sub
from typing import Any, Literal, NamedTuple

from fastpath.probes.abi import GRACE_SECONDS, Kind, Path, Pool, Tls, Trait
from fastpath.probes.board import Board
from fastpath.probes.lanes import Lanes
from fastpath.probes.readings import Tally, TlsSign
from fastpath.probes.sources import Samples, Sources, attach
from fastpath.probes.tables import Table, unpacker

_KINDS, _PATHS = tuple(Kind), tuple(Path)
_SMALL, _INBOUND = int(Trait.SMALL), int(Trait.INBOUND)
_MODES: dict[int, Literal["user", "kernel", "refused"]] = {
    Tls.USER: "user",
    Tls.KERNEL: "kernel",
    Tls.REFUSED: "refused",
}
_KEY = struct.Struct("Q8s")  # a struct tally_key: the task's serial, and the flow
_COUNTS = ("bytes", "read", "unnamed", "calls", "reclaimed", "sending", "working")
_STATES = ("chunk", "tls_error")

_Values = tuple[int, ...]  # the counts, and then the states


class Addition(NamedTuple):
    tally: Tally
    tls: TlsSign | None


@dataclass(slots=True)
class Pending:
    """What one task has added since it was last taken."""

    flows: dict[bytes, list[tuple[_Values, Samples]]] = field(default_factory=dict)
    weight: int = 0


class Tallies:
    def __init__(self, module: Any, board: Board) -> None:
        self._board = board
        self.sources = Sources(module, board)
        self.pending: dict[int, Pending] = defaultdict(Pending)  # by serial
        self.lanes = Lanes(module)
        self._halves = _Half(module, 0, self.lanes), _Half(module, 1, self.lanes)
        self._flow = functools.lru_cache(4096)(functools.partial(_flow, self._halves[0].Key))
        self._turned_at = time.monotonic()
        self.usage = 0, self._halves[0].limit

    def collect(self) -> None:
        parity = self._board.period % 2
        filling, resting = self._halves[parity], self._halves[1 - parity]
        # A program that began before the last turn may have added to the resting half since.
        turn = time.monotonic() - self._turned_at >= GRACE_SECONDS
        late = resting.gains(drain=turn)
        self.sources.begin_reading()
        if turn:
            self._board.reset(resting.pool)
            self._board.next_period()
            self._turned_at = time.monotonic()
        found = filling.gains(drain=False)
        self.sources.collect()
        self.usage = filling.entries, filling.limit
        self._add(late, resting.parity)
        self._add(found, filling.parity)

    def take(self, serial: int) -> list[Addition]:
        return [self._sum(*flow) for flow in self.pending.pop(serial).flows.items()]

    def _add(self, gains: Iterable[tuple[tuple[int, bytes], _Values]], parity: bytes) -> None:
        """It runs for each tally in each reading, and so leaves all that it can to `take`."""
        for key, values in gains:
            moved, read, unnamed = values[:3]
            weight = moved if moved > read else read
            claimed = _KEY.pack(*key) + parity
            samples = self.sources.claim(claimed, weight, unnamed > 0) if moved else []
            pending = self.pending[key[0]]
            pending.weight += weight
            pending.flows.setdefault(key[1], []).append((values, samples))

    def _sum(self, flow: bytes, parts: list[tuple[_Values, Samples]]) -> Addition:
        values, samples = zip(*parts, strict=True)
        *counts, chunks, errors = zip(*values, strict=True)
        path, source, target, port, small, inbound, tls = self._flow(flow)
        moved, read, unnamed, calls, reclaimed, sending, working = map(sum, counts)
        chunk = chunks[-1] or max(chunks)
        tally = Tally(path, source, target, port, small, moved, calls, chunk, reclaimed, read)
        tally.inbound, tally.sending, tally.working = inbound, sending, working
        attach(tally, [each for part in samples for each in part], unnamed)
        return Addition(tally, _sign(port, tls, errors[-1]) if tls and port else None)


def prevailing(signs: Counter[TlsSign]) -> list[TlsSign]:
    """For each port, the sign with the most bytes."""
    return list({sign.port: sign for sign, _ in reversed(signs.most_common())}.values())


class _Half:
    def __init__(self, module: Any, parity: int, lanes: Lanes) -> None:
        self._lanes = lanes
        self.pool, self.parity = Pool(Pool.EVEN_TALLIES + parity), bytes([parity])
        self._table = Table(module, self.pool.name.lower())
        self.limit, self.entries = self._table.limit, 0
        self.Key, self._unpack = self._table.Key, unpacker(self._table.Leaf, *_COUNTS, *_STATES)
        self._before = b"", b""  # its keys and values at the last look in this period

    def gains(self, drain: bool) -> Iterable[tuple[Any, _Values]]:
        """Of the entries that have changed since the last look."""
        lanes = self._lanes.read(self.parity[0], clear=drain)  # first, so that each has its entry
        keys, values = self._table.drain() if drain else self._table.read()
        if lanes:
            self._add_lanes(lanes, keys, values)
        before, now, self.entries = self._before, (bytes(keys), bytes(values)), len(keys)
        self._before = (b"", b"") if drain else now
        if now == before:
            return ()
        if not before[0]:
            return self._entries(*now)
        earlier = dict(self._entries(*before))
        changed = (entry for entry in self._entries(*now) if entry[1] != earlier.get(entry[0]))
        return [(key, _less(total, earlier.get(key))) for key, total in changed]

    def _add_lanes(self, lanes: list[tuple[bytes, bytes]], keys: Any, values: Any) -> None:
        places = {key: place for place, key in enumerate(_KEY.iter_unpack(keys))}
        for key, raw in lanes:
            if (place := places.get(_KEY.unpack(key))) is None:
                continue  # claimed by a program that stood still for longer than the grace
            value, lane = values[place], self._table.Leaf.from_buffer_copy(raw)
            for count in _COUNTS:
                setattr(value, count, getattr(value, count) + getattr(lane, count))
            value.chunk = lane.chunk or value.chunk

    def _entries(self, keys: bytes, values: bytes) -> Iterable[tuple[Any, _Values]]:
        return zip(_KEY.iter_unpack(keys), self._unpack(values), strict=True)


def _less(total: _Values, earlier: _Values | None) -> _Values:
    counts = len(_COUNTS)
    return (*map(sub, total[:counts], earlier), *total[counts:]) if earlier else total


def _flow(layout: Any, flow: bytes) -> tuple[Any, ...]:
    """A tally's first fields, whether it is inbound, and its TLS."""
    key = layout.from_buffer_copy(_KEY.pack(0, flow))
    path, source, target = _PATHS[key.path], _KINDS[key.source], _KINDS[key.target]
    small, inbound = bool(key.traits & _SMALL), bool(key.traits & _INBOUND)
    return path, source, target, key.port or None, small, inbound, key.tls


def _sign(port: int, tls: int, error: int) -> TlsSign:
    refusal = errno.errorcode.get(error, str(error)) if error and tls == Tls.REFUSED else None
    return TlsSign(port, _MODES[tls], refusal)
