"""Go's table of functions, lines and inlined calls, which stripping leaves in place.

The layout is that of `runtime/symtab.go`, for 64-bit little-endian programs from Go 1.18 on.
The bytes are untrusted: every read is checked and every loop is bounded.
"""

import mmap
import re
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols.messages import MAX_NAME_BYTES

Image = bytes | mmap.mmap

_MAX_FUNCTIONS = 1 << 24
_MAX_INLINE_DEPTH = 32
_MAX_RUN_BYTES = 1 << 18  # of one function's table of values
_MAX_NAMES_BYTES = 64 << 20  # that are searched for a method
_PCDATA_INLINE_INDEX = 2
_FUNCDATA_INLINE_TREE = 3
_ABSENT = 0xFFFFFFFF

_HEADER = struct.Struct("<4sxxBxQ16x5Q")
_VALUE_RECEIVER = re.compile(r"\.(\w+(\[\.\.\.\])?)$")
_U32 = struct.Struct("<I")


class MalformedError(Exception):
    """The bytes are not what they claim to be."""


class _Layout(NamedTuple):
    function: struct.Struct  # name, pcfile, pcln, npcdata, cuOffset, nfuncdata
    inlined_call: struct.Struct  # name, parentPc


LAYOUTS = {
    b"\xf0\xff\xff\xff": _Layout(struct.Struct("<4xI12x4I3xB"), struct.Struct("<12xII")),  # 1.18
    b"\xf1\xff\xff\xff": _Layout(struct.Struct("<4xI12x4I7xB"), struct.Struct("<4xII4x")),  # 1.20
}


class _Function(NamedTuple):
    entry: int
    size: int
    name: int
    files: int
    lines: int
    unit: int
    inline_indexes: int
    inline_tree: int


class Pclntab:
    """Raises only MalformedError. Program counters are relative to the start of Go's text."""

    def __init__(self, image: Image, start: int) -> None:
        self._image = image
        magic, self._quantum, self._count, *offsets = self._unpack(_HEADER, start)
        if magic not in LAYOUTS or self._quantum not in (1, 2, 4):
            raise MalformedError("not a Go line table of a known format")
        if not 0 < self._count <= _MAX_FUNCTIONS:
            raise MalformedError("an impossible number of functions")
        self._layout = LAYOUTS[magic]
        self.names, self._units, self._files, self._runs, self._functions = (
            start + offset for offset in offsets
        )
        self._funcdata: int | None = None

    def find_inline_trees(self, candidates: Iterable[int]) -> None:
        """Take the first file offset from which the functions' inline trees make sense.

        The trees hang off `moduledata.gofunc`, a field that moves between releases of Go while
        the table's magic number stays the same.
        """
        spread = range(0, self._count, max(1, self._count // 256))
        witnesses = [f for f in map(self._function, spread) if f.inline_tree != _ABSENT]
        for base in candidates:
            if witnesses and all(self._has_tree_at(base, function) for function in witnesses):
                self._funcdata = base
                return

    def frames(self, pc: int) -> tuple[Frame, ...]:
        """The calls in progress at `pc`, innermost first. Empty outside Go's code."""
        index = bisect_right(range(self._count + 1), pc, key=self._entry) - 1
        if not 0 <= index < self._count:
            return ()
        function = self._function(index)
        pc -= function.entry
        frames: list[Frame] = []
        while (inlined := self._value(function.inline_indexes, pc)) >= 0:
            if self._funcdata is None or function.inline_tree == _ABSENT:
                # The line here is the inlined callee's, and would mislead under this name.
                return (Frame(self._string(self.names + function.name)),)
            if len(frames) == _MAX_INLINE_DEPTH:
                raise MalformedError("inlined calls form a loop")
            name, call_site = self._inlined_call(self._funcdata, function, inlined)
            frames.append(self._frame(name, function, pc))
            pc = call_site
        return (*frames, self._frame(function.name, function, pc))

    def _frame(self, name: int, function: _Function, pc: int) -> Frame:
        file, line = self._value(function.files, pc), self._value(function.lines, pc)
        path = self._u32(self._units + 4 * (function.unit + file)) if file >= 0 else _ABSENT
        called = self._string(self.names + name)
        return Frame(
            called,
            self._string(self._files + path) if path != _ABSENT else None,
            line if 0 < line <= _ABSENT else None,
            self._has_read_from(called) if called and called.endswith(".Write") else None,
        )

    def _has_read_from(self, method: str) -> bool:
        """Every method, even a promoted one, has a form for a pointer to its type."""
        receiver = method.rpartition(".")[0]
        if not receiver.endswith(")"):
            receiver = _VALUE_RECEIVER.sub(r".(*\1)", receiver)
        wanted = f"\0{receiver}.ReadFrom\0".encode()
        end = min(self._units, self.names + _MAX_NAMES_BYTES, len(self._image))
        return self._image.find(wanted, min(self.names, end), end) >= 0

    def _entry(self, index: int) -> int:
        return self._u32(self._functions + 8 * index)

    def _function(self, index: int) -> _Function:
        start = self._functions + self._u32(self._functions + 8 * index + 4)
        name, files, lines, npcdata, unit, nfuncdata = self._unpack(self._layout.function, start)
        pcdata = start + self._layout.function.size
        indexes, tree = 0, _ABSENT
        if npcdata > _PCDATA_INLINE_INDEX:
            indexes = self._u32(pcdata + 4 * _PCDATA_INLINE_INDEX)
        if nfuncdata > _FUNCDATA_INLINE_TREE:
            tree = self._u32(pcdata + 4 * (npcdata + _FUNCDATA_INLINE_TREE))
        entry = self._entry(index)
        size = self._entry(index + 1) - entry
        return _Function(entry, size, name, files, lines, unit, indexes, tree)

    def _inlined_call(self, base: int, function: _Function, index: int) -> tuple[int, int]:
        record = self._layout.inlined_call
        name, call_site = self._unpack(record, base + function.inline_tree + index * record.size)
        return name, call_site

    def _has_tree_at(self, base: int, function: _Function) -> bool:
        try:
            name, call_site = self._inlined_call(base, function, 0)
        except MalformedError:
            return False
        start = self.names + name
        starts_a_name = start < self._units and self._image[start - 1 : start] == b"\0"
        return starts_a_name and call_site < function.size

    def _value(self, table: int, pc: int) -> int:
        """Look `pc` up in a run of (change of value, length of code) pairs. -1 means none."""
        if not table:
            return -1
        numbers = self._varints(self._runs + table)
        value, end = -1, 0
        for change, length in zip(numbers, numbers, strict=False):
            if change == 0 and end:
                break
            value += ~(change >> 1) if change & 1 else change >> 1
            end += length * self._quantum
            if pc < end:
                return value
        return -1

    def _varints(self, start: int) -> Iterator[int]:
        number = shift = 0
        for position in range(start, min(start + _MAX_RUN_BYTES, len(self._image))):
            byte = self._image[position]
            number |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                yield number
                number = shift = 0
            elif shift > 28:
                raise MalformedError("a number is too long")

    def _string(self, start: int) -> str | None:
        text = self._image[start : start + MAX_NAME_BYTES].partition(b"\0")[0]
        return text.decode(errors="replace") or None

    def _u32(self, start: int) -> int:
        return int(self._unpack(_U32, start)[0])

    def _unpack(self, record: struct.Struct, start: int) -> tuple[Any, ...]:
        if not 0 <= start <= len(self._image) - record.size:
            raise MalformedError("an offset points outside the file")
        return record.unpack_from(self._image, start)
