"""Turns the probes' samples into sources that outlast a release. Pure."""

import functools
import hashlib
import re
from typing import NamedTuple

from fastpath.base.text import printable
from fastpath.monitor.records import SourceKind
from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import SourceSample, Tally

# A number, a version, a date, a time or a hash, between the separators of a name.
_VARIABLE = re.compile(
    r"(?<![^-_.@+:])(v?\d+|\d+T\d+Z?|(?=[a-f]*\d)[0-9a-f]{7,}|(?=[a-z]*\d)[0-9a-z]{16,})(?![^-_.@+:])",
    re.IGNORECASE,
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_WILDCARDS = re.compile(r"\*([-_.@+:]*\*)+")
_HIDDEN = re.compile(r"\*+|#[0-9a-f]{6}")


class Source(NamedTuple):
    kind: SourceKind
    path: tuple[str, ...] = ()
    ending: str | None = None
    small: bool = False

    @property
    def family(self) -> "Source":
        """All that are like it but for their folder or address."""
        return Source(self.kind, (), self.ending, self.small)


MEMORY, UNKNOWN = Source("memory"), Source("unknown")


class Naming:
    def __init__(self) -> None:
        self._secret: bytes | None = None
        self._folders = functools.lru_cache(4096)(self._name_folders)

    def hide_with(self, secret: bytes | None) -> None:
        """From now on, each folder's name gives way to a digest of it with this key."""
        self._secret = secret and secret[:32]
        self._folders.cache_clear()

    def shares_of(self, tally: Tally) -> list[tuple[Source, float, int]]:
        """Each source of the tally, with its share of the bytes and its number of samples."""
        if not (whole := sum(sample.weight for sample in tally.sources)):
            return [(_unsampled(tally), 1.0, 0)]
        return [(self._source(tally, s), s.weight / whole, s.samples) for s in tally.sources]

    def hints_of(self, tallies: list[Tally]) -> list[tuple[Source, float, int]]:
        """The same for bytes that were read on another thread. They count as no samples."""
        hints = [(tally, hint) for tally in tallies for hint in tally.read_elsewhere]
        if not (whole := sum(hint.weight for _, hint in hints)):
            return [(UNKNOWN, 1.0, 0)]
        named = ((self._source(tally, hint), hint.weight / whole) for tally, hint in hints)
        return [(UNKNOWN if source == MEMORY else source, share, 0) for source, share in named]

    def file_source(self, folders: tuple[str, ...], ending: str) -> Source:
        return Source("file", self._folders(folders), ending)

    def hide(self, name: str) -> str:
        if self._secret is None or _HIDDEN.fullmatch(name):
            return name
        return "#" + hashlib.blake2s(name.encode(), key=self._secret, digest_size=3).hexdigest()

    def hide_path(self, kind: SourceKind, path: tuple[str, ...]) -> tuple[str, ...]:
        if kind == "file":
            return tuple(map(self.hide, path))
        return tuple(self._hide_address(address) for address in path)

    def _hide_address(self, address: str) -> str:
        scheme, colon, path = address.partition(":")
        return f"unix:{self.hide(path)}" if scheme == "unix" and colon else address

    def _source(self, tally: Tally, sample: SourceSample) -> Source:
        if sample.upstream == "*" or (sample.folders, sample.ending) == (("*",), ""):
            return _unsampled(tally)  # the probes had no room for its name
        if sample.folders is not None:
            return Source("file", self._folders(sample.folders), sample.ending, tally.small)
        if address := sample.upstream:
            address = generalised(address) if address.startswith("unix") else address
            return Source("upstream", (self._hide_address(address),), "")
        return MEMORY if tally.path in (Path.LARGE, Path.UNMATCHED) else Source("clients", (), "")

    def _name_folders(self, folders: tuple[str, ...]) -> tuple[str, ...]:
        return self.hide_path("file", tuple(map(generalised, folders)))


def generalised(name: str) -> str:
    """`app-1.4.2` becomes `app-*`."""
    name = _VARIABLE.sub("*", _UUID.sub("*", printable(name)))
    return _WILDCARDS.sub("*", name)


def _unsampled(tally: Tally) -> Source:
    if tally.path in (Path.LARGE, Path.UNMATCHED):
        return MEMORY
    return Source("file" if tally.source == Kind.FILE else "upstream", small=tally.small)
