"""Source lines and inlined calls of native code, from DWARF. Only the worker imports this."""

import inspect
import posixpath
from collections.abc import Iterator
from io import BytesIO
from itertools import pairwise
from typing import Any

from elftools.dwarf.descriptions import describe_form_class
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from multi_demangle import DemangleOptions, demangle_symbol  # type: ignore[import-untyped]

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols.elf import Elf
from fastpath.monitor.symbols.messages import MAX_NAME_BYTES

_SECTIONS = "info aranges abbrev str ranges line addr str_offsets line_str rnglists"
_CALLS = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine")
_SCOPES = ("DW_TAG_namespace", "DW_TAG_structure_type", "DW_TAG_class_type")
_MAX_ORIGINS = 4
_NAME_ONLY = DemangleOptions.name_only()


def demangle(name: str) -> str:
    return str(demangle_symbol(name, _NAME_ONLY))[:MAX_NAME_BYTES]


class Dwarf:
    def __init__(self, elf: Elf) -> None:
        # ELFFile.get_dwarf_info would copy every debug section, and trips on irregular headers.
        wanted = inspect.signature(DWARFInfo).parameters
        sections: dict[str, Any] = {name: None for name in wanted if name.endswith("_sec")}
        for name in _SECTIONS.split():
            if data := elf.contents(f".debug_{name}"):
                section = DebugSectionDescriptor(BytesIO(data), name, 0, len(data), 0)
                sections[f"debug_{name}_sec"] = section
        self._info: Any = DWARFInfo(config=DwarfConfig(True, "x64", 8), **sections)
        self._index: Any = self._info.get_aranges()

    def frames(self, address: int, function: str | None) -> tuple[Frame, ...]:
        """The calls in progress in `function`, innermost first. Empty if it is not described."""
        if (unit := self._unit_at(address)) is None:
            return ()
        calls = self._calls(unit.get_top_DIE(), address)
        program = self._info.line_program_for_CU(unit)
        rows = (entry.state for entry in program.get_entries() if entry.state)
        spans = (a for a, b in pairwise(rows) if a.address <= address < b.address)
        row = next((row for row in spans if not row.end_sequence), None)
        if not calls or row is None:
            return ()
        frames, file, line = [], row.file, row.line
        for call in reversed(calls):
            name = function if function and call is calls[0] else _name(call)
            frames.append(Frame(name, _path(unit, program, file), line or None))
            file, line = _value(call, "call_file"), _value(call, "call_line")
        return tuple(frames)

    def unit_bytes(self, address: int) -> int:
        """How much `frames` may have to parse. It is 0 where that would itself take a search."""
        offset = self._index.cu_offset_at_addr(address) if self._index else None
        return 0 if offset is None else int(self._info.get_CU_at(offset).size)

    def _unit_at(self, address: int) -> Any:
        if self._index and (offset := self._index.cu_offset_at_addr(address)) is not None:
            return self._info.get_CU_at(offset)
        # Clang writes no index.
        return next(
            (u for u in self._info.iter_CUs() if self._holds(u.get_top_DIE(), address)), None
        )

    def _calls(self, parent: Any, address: int) -> list[Any]:
        """Outermost first."""
        for child in parent.iter_children():
            if self._holds(child, address):
                return [child] * (child.tag in _CALLS) + self._calls(child, address)
            if child.tag in _SCOPES and (calls := self._calls(child, address)):
                return calls
        return []

    def _holds(self, entry: Any, address: int) -> bool:
        return any(start <= address < end for start, end in self._ranges(entry))

    def _ranges(self, entry: Any) -> Iterator[tuple[int, int]]:
        if (offset := _value(entry, "ranges")) is not None:
            base = _value(entry.cu.get_top_DIE(), "low_pc") or 0
            for span in self._info.range_lists().get_range_list_at_offset(offset, entry.cu):
                if hasattr(span, "base_address"):
                    base = span.base_address
                else:
                    start = 0 if span.is_absolute else base
                    yield start + span.begin_offset, start + span.end_offset
        # The linker leaves the functions that it has discarded at address zero.
        elif (low := _value(entry, "low_pc")) and (high := entry.attributes.get("DW_AT_high_pc")):
            is_length = describe_form_class(high.form) == "constant"
            yield low, low + high.value if is_length else high.value


def _value(entry: Any, name: str) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else None


def _name(call: Any) -> str | None:
    """An inlined call is named where it was declared. Only the mangled name has its namespace."""
    plain = None
    for _ in range(_MAX_ORIGINS):
        if mangled := _value(call, "linkage_name"):
            return demangle(mangled.decode(errors="replace"))
        plain = plain or _value(call, "name")
        links = [
            a for a in ("DW_AT_abstract_origin", "DW_AT_specification") if a in call.attributes
        ]
        if not links:
            break
        call = call.get_DIE_from_attribute(links[0])
    return plain[:MAX_NAME_BYTES].decode(errors="replace") if plain else None


def _path(unit: Any, program: Any, number: int | None) -> str | None:
    if number is None:
        return None
    first = 0 if program["version"] >= 5 else 1
    file = program["file_entry"][number - first]
    folder = (
        program["include_directory"][file.dir_index - first] if file.dir_index >= first else b""
    )
    path = posixpath.join(_value(unit.get_top_DIE(), "comp_dir") or b"", folder, file.name)
    return str(posixpath.normpath(path)[:MAX_NAME_BYTES].decode(errors="replace"))
