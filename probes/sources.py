"""Samples of the files and upstreams that each tally's bytes came from."""

import functools
import ipaddress
import struct
import time
from collections import defaultdict
from typing import Any

from fastpath.probes.abi import Form, Kind, Path, Pool
from fastpath.probes.board import Board
from fastpath.probes.readings import SourceSample, Tally
from fastpath.probes.tables import Table

CUT = "*"  # stands for what is not known of a name
_STRATA_A_SECOND = 32  # a steady tally takes nearly as many samples
_FEWEST_STRATA = 2
_BUDGET = 4096  # entries a reading, beyond which every tally is sampled less

# A struct source_key has a tally's key and its half, and then `elsewhere`, the ending and a digest.
_KEY, _NAME, _VALUE = struct.Struct("17s23s"), struct.Struct("=?14sQ"), struct.Struct("QQQ")
_INET = struct.Struct("!16sH")  # both parts are as the network has them

_Place = tuple[tuple[str, ...] | None, str | None]  # folders, and an upstream
_Name = tuple[bool, tuple[str, ...] | None, str, str | None]  # `elsewhere`, then as in a sample
Samples = list[tuple[_Name, tuple[int, ...]]]  # with weight, number and ticks
_ByTally = dict[bytes, Samples]


class Sources:
    def __init__(self, module: Any, board: Board) -> None:
        self._board = board
        self._sources, self._names = Table(module, "sources"), Table(module, "names")
        self._read_at = time.monotonic()
        self._thrift = 1.0  # the part of the usual rate that a crowd leaves
        self._places: dict[int, _Place] = {}  # by digest
        self._fresh: _ByTally = {}
        self._early: _ByTally = {}  # taken after the last reading had their tally's bytes
        self._given: _ByTally = {}
        self._given_before: _ByTally = {}
        self.usage = 0, self._sources.limit
        board.next_reading(_STRATA_A_SECOND)

    def begin_reading(self) -> None:
        """Before the tallies are read. The next call of each is sampled."""
        now = time.monotonic()
        seconds, self._read_at = min(1.0, now - self._read_at), now
        strata = round(_STRATA_A_SECOND * seconds * self._thrift)
        self._board.next_reading(max(_FEWEST_STRATA, strata))

    def collect(self) -> None:
        """After the tallies are read, so that no bytes come before their sample."""
        keys, values = self._sources.drain()
        digests, names = self._names.drain()
        self._board.reset(Pool.SOURCES)
        self.usage = len(keys) + len(digests), self._sources.limit
        self._thrift = min(1.0, max(0.1, self._thrift * _BUDGET / (len(keys) + 1)))

        known = self._places
        self._places = {
            digest: known.get(digest) or _place(names[index])
            for index, digest in enumerate(digests)
        }
        known |= self._places  # a name may be drained one reading before a sample that found it
        name_of = functools.cache(functools.partial(_name, known))
        fresh: _ByTally = defaultdict(list)
        entries = zip(_KEY.iter_unpack(keys), _VALUE.iter_unpack(values), strict=True)
        for (tally, packed), amounts in entries:
            if name := name_of(packed):
                fresh[tally].append((name, amounts))
        self._early, self._fresh = self._fresh, fresh
        self._given_before, self._given = self._given, {}

    def claim(self, key: bytes, weight: int, has_lost_some: bool) -> Samples:
        """For the weight that a tally has gained. `key` is the tally's and its half's."""
        found = self._fresh.pop(key, [])
        if key in self._early:
            found += self._early[key]
        if any(amounts[0] for _, amounts in found):  # and not ticks alone
            self._given[key] = found
        elif not has_lost_some and key in self._given_before:
            # Its bytes came as the last reading was made, and that one's samples stood for them.
            return found + _repeated(self._given_before[key], weight)
        return found


def attach(tally: Tally, samples: Samples, unnamed: int) -> None:
    """`unnamed` is the weight of its lost samples."""
    by_name = defaultdict(list)
    for name, amounts in samples:
        by_name[name].append(amounts)
    for (elsewhere, folders, ending, upstream), parts in by_name.items():
        weight, count, ticks = map(sum, zip(*parts, strict=True))
        if weight:
            kept = tally.read_elsewhere if elsewhere else tally.sources
            kept.append(SourceSample(folders, ending, upstream, weight, count))
        if ticks and not elsewhere:
            tally.ticked.append(SourceSample(folders, ending, upstream, ticks, 0))
    if hints := tally.read_elsewhere:
        weight, count = sum(h.weight for h in hints), sum(h.samples for h in hints)
        tally.sources.append(SourceSample(None, weight=weight, samples=count))
    if unnamed:
        tally.sources += _unknown(tally, unnamed)


def file_sample(name: Any, letters: bytes, weight: int) -> SourceSample:
    """From a struct name, which has no form if the file could not be named."""
    folders, _ = _place(name)
    return SourceSample((CUT,) if folders is None else folders, _ending(letters), weight=weight)


def _ending(letters: bytes) -> str:
    text = letters.rstrip(b"\0").decode()
    return f".{text}" if text else ""


def _name(places: dict[int, _Place], packed: bytes) -> _Name | None:
    elsewhere, letters, digest = _NAME.unpack(packed)
    if digest not in places:
        return None
    folders, upstream = places[digest]
    return elsewhere, folders, _ending(letters), upstream


def _repeated(samples: Samples, weight: int) -> Samples:
    parts = [(name, amounts[0]) for name, amounts in samples if amounts[0]]
    total = sum(part for _, part in parts)
    return [(name, (max(1, part * weight // total), 0, 0)) for name, part in parts]


def _unknown(tally: Tally, weight: int) -> list[SourceSample]:
    if tally.path in (Path.UNMATCHED, Path.LARGE):
        return []  # it is not even known whether there was a file
    if tally.source == Kind.FILE:
        return [SourceSample((CUT,), weight=weight)]
    if tally.source == Kind.SOCKET:
        return [SourceSample(None, upstream=CUT, weight=weight)]
    return []


def _place(name: Any) -> _Place:
    text = bytes(name.words)
    if name.form == Form.NONE:
        return None, None
    if name.form == Form.FILE:
        return tuple(filter(None, text.rstrip(b"\0").decode(errors="replace").split("\0"))), None
    return None, _unix(text) if name.form == Form.UNIX else _inet(name.form, text)


def _unix(address: bytes) -> str:
    """An abstract name is shown as `ss` shows it, with an @ for each NUL."""
    path = address[2:].rstrip(b"\0").replace(b"\0", b"@").decode(errors="replace")
    return f"unix:{path}" if path else "unix"


def _inet(form: int, text: bytes) -> str:
    packed, port = _INET.unpack_from(text)
    if form == Form.INET:
        return f"{ipaddress.IPv4Address(packed[:4])}:{port}"
    address = ipaddress.IPv6Address(packed)
    return f"{address.ipv4_mapped}:{port}" if address.ipv4_mapped else f"[{address}]:{port}"
