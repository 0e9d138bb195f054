"""Finding Go's own metadata in an ELF file, stripped or not, whichever linker made it."""

import re
import struct
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from fastpath.monitor.symbols.elf import Elf
from fastpath.monitor.symbols.pclntab import LAYOUTS, MalformedError, Pclntab

_BUILD_INFO = b"\xff Go buildinf:"
_INLINE_STRINGS = 2  # a flag in the build information, from Go 1.18 on
_RELEASE = re.compile(rb"go1[0-9a-z.]{0,24}")
_MAX_CANDIDATES = 16
_SENTINEL_BYTES = 16  # on each side of the modules
_LENGTH_BYTES = 3  # of a varint, so a text has less than 2 MiB

# In words from the start of runtime.moduledata. The first two have stood still since Go 1.16.
_NAMES, _TEXT, _GOFUNC = 1, 22, slice(38, 52)
_MODULE = struct.Struct("<52Q")
_WORD = struct.Struct("<Q")


class GoCode(NamedTuple):
    table: Pclntab
    text: int  # the address that the table counts from


def build_info(elf: Elf) -> int | None:
    """Its file offset, if this is a Go program."""
    if elf.has_sections:
        return elf.section_offset(".go.buildinfo")
    return next(elf.search(_BUILD_INFO, writable=True), None)


def build_texts(elf: Elf, info: int) -> tuple[str | None, str]:
    """The toolchain's release, and the text that lists the modules."""
    if elf.image[info + 15] & _INLINE_STRINGS:
        version, end = _inline_string(elf, info + 32)
        modules, _ = _inline_string(elf, end)
    else:
        version, modules = _string_at(elf, info + 16), _string_at(elf, info + 24)
    release = _RELEASE.search(version[:128])
    text = modules[_SENTINEL_BYTES:-_SENTINEL_BYTES].decode(errors="replace")
    return release.group().decode() if release else None, text


def _inline_string(elf: Elf, start: int) -> tuple[bytes, int]:
    """And where it ends. Its length comes first, as a varint."""
    length = 0
    for index, byte in enumerate(elf.image[start : start + _LENGTH_BYTES]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            end = start + index + 1 + length
            return elf.image[end - length : end], end
    return b"", start


def _string_at(elf: Elf, pointer: int) -> bytes:
    header = elf.offset_of(_WORD.unpack_from(elf.image, pointer)[0])
    if header is None:
        return b""
    address, length = struct.unpack_from("<QQ", elf.image, header)
    start = elf.offset_of(address)
    if start is None or length >> 7 * _LENGTH_BYTES:
        return b""
    return elf.image[start : start + length]


def code(elf: Elf) -> GoCode | None:
    """The line table that a moduledata vouches for: its magic number alone could be any data."""
    for start in islice(_table_offsets(elf), _MAX_CANDIDATES):
        try:
            table = Pclntab(elf.image, start)
        except MalformedError:
            continue
        for module in _modules(elf, elf.address_of(start) or 0):
            if module[_NAMES] == elf.address_of(table.names):
                offsets = map(elf.offset_of, module[_GOFUNC])
                table.find_inline_trees(offset for offset in offsets if offset is not None)
                return GoCode(table, module[_TEXT])
    return None


def _table_offsets(elf: Elf) -> Iterator[int]:
    if (start := elf.section_offset(".gopclntab", ".data.rel.ro.gopclntab")) is not None:
        yield start
    # An external linker merges the section into another.
    for magic in LAYOUTS:
        for quantum in b"\1", b"\4":
            yield from elf.search(magic + b"\0\0" + quantum + b"\x08")


def _modules(elf: Elf, table: int) -> Iterator[tuple[int, ...]]:
    """Whatever starts with a pointer to the table, as moduledata does."""
    for start in islice(elf.search(_WORD.pack(table), writable=True), _MAX_CANDIDATES):
        if start + _MODULE.size <= len(elf.image):
            yield _MODULE.unpack_from(elf.image, start)
    # Some linkers leave a position-independent program's pointers zero until it is loaded.
    pointers = elf.relocations()
    holders = (address for address, target in pointers.items() if target == table)
    for address in islice(holders, _MAX_CANDIDATES):
        yield tuple(pointers.get(address + at, 0) for at in range(0, _MODULE.size, _WORD.size))
