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

# A struct source_key starts with a tally's key, its half and `elsewhere`.
_KEY, _VALUE = struct.Struct("18s6sQ"), struct.Struct("QQQ")
_TICKS = b"t"  # after a key, for the samples that are weighed by ticks
_INET = struct.Struct("!16sH")  # both parts are as the network has them

_Place = tuple[tuple[str, ...] | None, str | None]  # folders, and an upstream
_Samples = dict[bytes, list[SourceSample]]


class Sources:
    def __init__(self, module: Any, board: Board) -> None:
        self._board = board
        self._sources, self._names = Table(module, "sources"), Table(module, "names")
        self._read_at = time.monotonic()
        self._thrift = 1.0  # the part of the usual rate that a crowd leaves
        self._places: dict[int, _Place] = {}  # by digest
        self._fresh: _Samples = {}
        self._early: _Samples = {}  # taken after the last reading had their tally's bytes
        self._given: _Samples = {}
        self._given_before: _Samples = {}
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
        fresh: _Samples = defaultdict(list)
        for (tally, letters, digest), (weight, samples, ticks) in zip(
            _KEY.iter_unpack(keys), _VALUE.iter_unpack(values), strict=True
        ):
            if digest not in known:
                continue
            (folders, upstream), ending = known[digest], _ending(letters)
            if weight:
                fresh[tally].append(SourceSample(folders, ending, upstream, weight, samples))
            if ticks:
                fresh[tally + _TICKS].append(SourceSample(folders, ending, upstream, ticks, 0))
        self._early, self._fresh = self._fresh, fresh
        self._given_before, self._given = self._given, {}

    def attach(self, tally: Tally, key: bytes, added: int, unnamed: int) -> None:
        """`key` is the tally's and its half's. `unnamed` of the weight `added` has no sample."""
        found = self._take(key + b"\0")
        if tally.sending or tally.working:
            tally.ticked += self._take(key + b"\0" + _TICKS)
        if hints := self._take(key + b"\1"):
            tally.read_elsewhere += hints
            weight, samples = sum(h.weight for h in hints), sum(h.samples for h in hints)
            found.append(SourceSample(None, weight=weight, samples=samples))
        if unnamed:
            found += _unknown(tally, unnamed)
        if found:
            self._given[key] = found
        elif before := self._given_before.get(key):
            # Its bytes came as the last reading was made, and that one's samples stood for them.
            found = _repeated(before, added)
        tally.sources += found

    def _take(self, key: bytes) -> list[SourceSample]:
        found = self._fresh.pop(key, [])
        return found + self._early[key] if key in self._early else found


def pooled(samples: list[SourceSample]) -> list[SourceSample]:
    """One for each source. The first of each takes in the others."""
    if len(samples) < 2:
        return samples
    firsts: dict[object, SourceSample] = {}
    for sample in samples:
        first = firsts.setdefault((sample.folders, sample.ending, sample.upstream), sample)
        if first is not sample:
            first.weight += sample.weight
            first.samples += sample.samples
    return list(firsts.values())


def file_sample(name: Any, letters: bytes, weight: int) -> SourceSample:
    """From a struct name, which has no form if the file could not be named."""
    folders, _ = _place(name)
    return SourceSample((CUT,) if folders is None else folders, _ending(letters), weight=weight)


@functools.lru_cache(1024)
def _ending(letters: bytes) -> str:
    text = letters.rstrip(b"\0").decode()
    return f".{text}" if text else ""


def _repeated(samples: list[SourceSample], weight: int) -> list[SourceSample]:
    total = sum(sample.weight for sample in samples)
    return [
        SourceSample(s.folders, s.ending, s.upstream, max(1, s.weight * weight // total), samples=0)
        for s in samples
    ]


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
