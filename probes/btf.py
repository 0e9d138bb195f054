"""The running kernel's structures and functions, from its BTF.

It is read here, and not by libbpf, which refuses any BTF that is newer than itself. The one that
comes with BCC 0.18 cannot read that of Linux 6.
"""

import os
import re
import struct
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

from fastpath.probes.errors import ProbeError

VMLINUX = "/sys/kernel/btf/vmlinux"

_MAGIC = 0xEB9F
_HEADER = struct.Struct("=H2x7I")  # its length, then where the types, names and layouts are
_STRUCT, _UNION, _TYPEDEF, _FUNCTION = 4, 5, 8, 12
_COUNT = 0xFFFFFF  # of a type's second word, under its kind
# The words that follow a type of each kind: once, and for each member. Newer BTF lists its own.
_LAYOUTS = {
    **dict.fromkeys((2, 7, _TYPEDEF, 9, 10, 11, _FUNCTION, 16, 18), (0, 0)),
    **dict.fromkeys((1, 14, 17), (1, 0)),  # integers, variables and tags
    3: (3, 0),  # arrays
    **dict.fromkeys((6, 13), (0, 2)),  # enumerations and prototypes
    **dict.fromkeys((_STRUCT, _UNION, 15, 19), (0, 3)),  # also sections and 64-bit enumerations
}
# file__f_inode is a member's offset, and sizeof__upid a structure's size.
_REFERENCE = r"\b[a-z][a-z0-9_]*[a-z0-9]__(?:__)?[a-z][a-z0-9_]*\b"


def require_btf() -> None:
    if not os.path.exists(VMLINUX):
        raise ProbeError(
            f"this kernel has no BTF at {VMLINUX}",
            "boot one built with CONFIG_DEBUG_INFO_BTF, as those of Debian 11, Ubuntu 22.04 and "
            "later are.",
        )


def references(source: str) -> tuple[set[str], set[str]]:
    """The offsets that C source needs, and those that it asks about with `defined`."""
    optional = set(re.findall(rf"defined\(({_REFERENCE})\)", source))
    return set(re.findall(_REFERENCE, source)) - optional, optional


class Types:
    """A type is a run of 32-bit words: name, kind and count, size or type, and then its members."""

    def __init__(self, path: str = VMLINUX) -> None:
        self._starts = array("I", [0])  # of each type, by id
        self._named: dict[int, int] = {}  # ids, by name and kind
        self._ids: dict[tuple[str, int], int | None] = {}
        try:
            self._index(Path(path).read_bytes())
        except OSError as error:
            raise ProbeError(f"cannot read {path} ({error.strerror})", "use sudo.") from error
        except (ValueError, LookupError, struct.error) as error:
            raise ProbeError(
                f"{path} is in a format that is not known here", "use a newer fastpath."
            ) from error

    def offsets(self, references: Iterable[str]) -> dict[str, int]:
        """Of those that this kernel has."""
        found = {name: self._resolve(*name.split("__", 1)) for name in references}
        return {name: offset for name, offset in found.items() if offset is not None}

    def structure(self, name: str) -> int | None:
        return self._id(name, _STRUCT)

    def function(self, name: str) -> int | None:
        return self._id(name, _FUNCTION)

    def prototype(self, function: int) -> int:
        return self._word(function, 2)

    def tracepoint(self, name: str) -> int | None:
        return self._id(f"btf_trace_{name}", _TYPEDEF)

    def tracepoint_arguments(self, name: str) -> int | None:
        if not (typedef := self.tracepoint(name)):
            return None
        prototype = self._word(self._word(typedef, 2), 2)  # through a pointer
        return (self._word(prototype, 1) & _COUNT) - 1  # the first is the probe's

    def _index(self, raw: bytes) -> None:
        magic, length, *places = _HEADER.unpack_from(raw)
        if magic != _MAGIC:
            raise ValueError(magic)
        types, self._names, listed = (
            raw[length + start : length + start + size]
            for start, size in zip(places[::2], places[1::2], strict=True)
        )
        layouts = _LAYOUTS
        if length >= _HEADER.size:
            sizes = enumerate(struct.iter_unpack("BB2x", listed))
            layouts = {kind: (once // 4, each // 4) for kind, (once, each) in sizes} | layouts

        self._words = words = array("I", types)
        starts, named, at, end = self._starts, self._named, 0, len(words)
        while at < end:
            info = words[at + 1]
            once, each = layouts[kind := info >> 24 & 0x7F]
            if kind in (_FUNCTION, _STRUCT, _TYPEDEF):
                named.setdefault(words[at] << 8 | kind, len(starts))
            starts.append(at)
            at += 3 + once + each * (info & _COUNT)
        if at != end or len(self._names) != places[3]:
            raise ValueError(at)

    def _word(self, type_id: int, index: int) -> int:
        return self._words[self._starts[type_id] + index]

    def _id(self, name: str, kind: int) -> int | None:
        if (name, kind) not in self._ids:
            ids = (self._named.get(at << 8 | kind) for at in self._places(name))
            self._ids[name, kind] = min(filter(None, ids), default=None)
        return self._ids[name, kind]

    def _places(self, name: str) -> Iterator[int]:
        text, at = name.encode() + b"\0", 0
        while (at := self._names.find(text, at + 1)) > 0:
            yield at

    def _resolve(self, outer: str, inner: str) -> int | None:
        if not (type_id := self.structure(inner if outer == "sizeof" else outer)):
            return None
        if outer == "sizeof":
            return self._word(type_id, 2)
        return self._offset(type_id, inner.encode() + b"\0")

    def _offset(self, type_id: int, member: bytes) -> int | None:
        info, first = self._word(type_id, 1), self._starts[type_id] + 3
        if info >> 24 & 0x7F not in (_STRUCT, _UNION):
            return None
        for at in range(first, first + 3 * (info & _COUNT), 3):
            name, member_type, bits = self._words[at : at + 3]
            # With the flag set, the top byte is a bit field's width.
            offset = (bits & 0xFFFFFF if info >> 31 else bits) // 8
            if name and self._names.startswith(member, name):
                return offset
            if not name and (nested := self._offset(member_type, member)) is not None:
                return offset + nested
        return None
