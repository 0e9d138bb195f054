"""An ELF file's segments, notes and function symbols. Only the worker imports this."""

import contextlib
import mmap
import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.common.utils import struct_parse
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.notes import iter_notes

from fastpath.monitor.symbols.pclntab import MalformedError

MAX_FILE_BYTES = 4 << 30
_MAX_HEADERS = 512
_MAX_TABLE_BYTES = 32 << 20  # of symbols or relocations
_MAX_NOTE_BYTES = 1 << 16
_MAX_MANGLED_BYTES = 4096
_MAX_SECTION_BYTES = 96 << 20  # of debug information, once decompressed

# pyelftools takes seconds over a large program's symbols, so it only finds these flat arrays.
_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = struct.Struct("<QQQ")
_COMPRESSION_HEADER_BYTES = 24
_SHF_COMPRESSED = 0x800
_STT_FUNC = 2
_PF_W = 2


class Segment(NamedTuple):
    offset: int
    address: int
    size: int
    writable: bool


class Function(NamedTuple):
    address: int
    size: int
    name_offset: int


class Elf:
    def __init__(self, image: mmap.mmap) -> None:
        if len(image) > MAX_FILE_BYTES:
            raise MalformedError("the file is too large")
        self.image = image
        stream: Any = image
        self._file: Any = ELFFile(stream)
        if self._file.elfclass != 64 or not self._file.little_endian:
            raise MalformedError("not a 64-bit little-endian program")
        header = self._file.header
        if max(header["e_phnum"], header["e_shnum"]) > _MAX_HEADERS:
            raise MalformedError("too many headers")
        self.machine: str = header["e_machine"]
        # Only the bare headers: pyelftools' own sections insist on sound links between them. The
        # loader reads none of those, so tools such as patchelf leave them broken unnoticed.
        self._programs = self._headers(self._file.structs.Elf_Phdr, "ph")
        self._sections = self._headers(self._file.structs.Elf_Shdr, "sh")
        self._named: dict[str | None, Any] = {}
        if 0 < header["e_shstrndx"] < len(self._sections):
            names = self._sections[header["e_shstrndx"]]["sh_offset"]
            self._named = {self._string(names + s["sh_name"]): s for s in self._sections[1:]}
        self.segments = list(self._segments("PT_LOAD"))

    def segment(self, kind: str) -> Segment | None:
        return next(self._segments(kind), None)

    def address_of(self, offset: int) -> int | None:
        holders = (s for s in self.segments if 0 <= offset - s.offset < s.size)
        return next((offset - s.offset + s.address for s in holders), None)

    def offset_of(self, address: int) -> int | None:
        holders = (s for s in self.segments if 0 <= address - s.address < s.size)
        return next((address - s.address + s.offset for s in holders), None)

    def section_offset(self, *names: str) -> int | None:
        return next((self._named[n]["sh_offset"] for n in names if n in self._named), None)

    def contents(self, name: str) -> bytes | None:
        if (section := self._named.get(name)) is None or section["sh_size"] > _MAX_SECTION_BYTES:
            return None
        data = self.image[section["sh_offset"] : section["sh_offset"] + section["sh_size"]]
        if section["sh_flags"] & _SHF_COMPRESSED:
            stream = data[_COMPRESSION_HEADER_BYTES:]
            return zlib.decompressobj().decompress(stream, _MAX_SECTION_BYTES)
        return data

    @property
    def has_sections(self) -> bool:
        return ".text" in self._named

    def search(self, pattern: bytes, *, writable: bool = False) -> Iterator[int]:
        """File offsets of `pattern` in what is loaded."""
        for segment in self.segments:
            if segment.writable or not writable:
                found, end = segment.offset - 1, segment.offset + segment.size
                while (found := self.image.find(pattern, found + 1, end)) >= 0:
                    yield found

    def build_id(self) -> str | None:
        """GNU's, or else Go's."""
        spans = [
            (s["sh_offset"], s["sh_size"]) for s in self._sections[1:] if s["sh_type"] == "SHT_NOTE"
        ] or [(s["p_offset"], s["p_filesz"]) for s in self._programs if s["p_type"] == "PT_NOTE"]
        notes = {}
        for start, size in spans:
            # A damaged note is no reason to leave the functions unnamed.
            with contextlib.suppress(ELFError, ConstructError, ValueError):
                for note in iter_notes(self._file, start, min(size, _MAX_NOTE_BYTES)):
                    notes[note["n_name"], note["n_type"]] = bytes(note["n_descdata"][:128])
        if gnu := notes.get(("GNU", "NT_GNU_BUILD_ID")):
            return gnu.hex()
        # Go's note has type 4, which pyelftools names as if it were GNU's.
        go = notes.get(("Go", "NT_GNU_GOLD_VERSION"), b"")
        return go.rstrip(b"\0").decode(errors="replace") or None

    def relocations(self) -> dict[int, int]:
        """The pointer that the loader will write at each address, before it adds the base."""
        return {
            address: addend
            for section in self._sections
            if section["sh_type"] == "SHT_RELA"
            for address, info, addend in self._array(section, _RELOCATION)
            if info >> 32 == 0
        }

    def function_at(self, address: int) -> Function | None:
        index = bisect_right(self._functions, address, key=lambda function: function.address)
        function = self._functions[index - 1] if index else None
        return function if function and address < function.address + function.size else None

    def name(self, function: Function) -> str | None:
        return self._string(function.name_offset)

    def _segments(self, kind: str) -> Iterator[Segment]:
        for s in self._programs:
            if s["p_type"] == kind:
                yield Segment(
                    s["p_offset"], s["p_vaddr"], s["p_filesz"], bool(s["p_flags"] & _PF_W)
                )

    def _string(self, start: int) -> str | None:
        text = self.image[start : start + _MAX_MANGLED_BYTES]
        return text.partition(b"\0")[0].decode(errors="replace") or None

    def _headers(self, record: Any, table: str) -> list[Any]:
        """As many as the file holds."""
        start, count = self._file[f"e_{table}off"], self._file[f"e_{table}num"]
        size = record.sizeof()
        offsets = range(start, min(start + count * size, len(self.image) - size + 1), size)
        return [struct_parse(record, self._file.stream, at) for at in offsets] if start else []

    @cached_property
    def _functions(self) -> list[Function]:
        tables = {section["sh_type"]: section for section in self._sections[1:]}
        table = tables.get("SHT_SYMTAB", tables.get("SHT_DYNSYM"))
        if table is None or table["sh_link"] >= len(self._sections):
            return []
        names = self._sections[table["sh_link"]]["sh_offset"]
        return sorted(
            Function(address, size, names + name)
            for name, info, section, address, size in self._array(table, _SYMBOL)
            if info & 0xF == _STT_FUNC and section and size
        )

    def _array(self, section: Any, record: struct.Struct) -> Iterator[tuple[Any, ...]]:
        start = section["sh_offset"]
        data = self.image[start : start + min(section["sh_size"], _MAX_TABLE_BYTES)]
        return record.iter_unpack(data[: len(data) - len(data) % record.size])
