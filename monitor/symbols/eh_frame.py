"""How to find each function's caller, from .eh_frame. Only the worker imports this.

pyelftools takes seconds over all of a library's entries, so it is given one at a time.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from elftools.dwarf.callframe import CallFrameInfo, RegisterRule
from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.structs import DWARFStructs

from fastpath.monitor.symbols.elf import Elf
from fastpath.monitor.symbols.messages import Rule

_REGISTERS = {"EM_X86_64": (7, 6), "EM_AARCH64": (31, 29)}  # DWARF's stack and frame pointers
_STRUCTS: Any = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
_HEADER = struct.Struct("<4s4xI")
_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # the version and the encodings that every linker writes
_ENTRY = struct.Struct("<IIi")  # its length, the distance to its CIE, and where its function is
_GNU_ARGS_SIZE = 0x2E  # only for exceptions; pyelftools parses it, and then refuses it
_MAX_ENTRY_BYTES = 64 << 10
_MAX_ENTRIES = 1 << 20  # that are listed where the linker has not
_KEPT_ENTRIES = 512

_Row = tuple[int, Rule | None]  # from this address on


class EhFrame:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._stack_pointer, self._frame_pointer = _REGISTERS[elf.machine]
        # Functions' addresses and their entries', by the former, and both counted from the base.
        self._base, self._functions, self._entries = self._linkers_index() or self._own_index()
        self._rows = lru_cache(_KEPT_ENTRIES)(self._decode)

    def rule(self, address: int) -> Rule | None:
        index = bisect_right(self._functions, address - self._base)
        rows = self._rows(self._base + self._entries[index - 1]) if index else []
        return next((rule for start, rule in reversed(rows) if start <= address), None)

    def _linkers_index(self) -> tuple[int, Sequence[int], Sequence[int]] | None:
        if (header := self._elf.segment("PT_GNU_EH_FRAME")) is None:
            return None
        form, count = _HEADER.unpack_from(self._elf.image, header.offset)
        if form != _SORTED_TABLE:
            return None
        table = memoryview(self._elf.image)[header.offset + _HEADER.size :][: 8 * count].cast("i")
        return header.address, table[::2], table[1::2]

    def _own_index(self) -> tuple[int, Sequence[int], Sequence[int]]:
        """GCC leaves .eh_frame_hdr out of a static program."""
        pairs = sorted(self._listed())
        return 0, [function for function, _ in pairs], [entry for _, entry in pairs]

    def _listed(self) -> Iterator[tuple[int, int]]:
        data, at = self._elf.contents(".eh_frame") or b"", 0
        section = self._elf.address_of(self._elf.section_offset(".eh_frame") or 0) or 0
        for _ in range(_MAX_ENTRIES):
            if at + _ENTRY.size > len(data):
                return
            length, to_cie, to_function = _ENTRY.unpack_from(data, at)
            if to_cie:
                yield section + at + 8 + to_function, section + at
            at += 4 + length

    def _decode(self, address: int) -> list[_Row]:
        image: Any = self._elf.image
        offset = self._elf.offset_of(address)
        if offset is None or _ENTRY.unpack_from(image, offset)[0] > _MAX_ENTRY_BYTES:
            return []
        section: Any = CallFrameInfo(image, len(image), address - offset, _STRUCTS, True)
        entry = section._parse_entry_at(offset)
        entry.instructions = [i for i in entry.instructions if i.opcode != _GNU_ARGS_SIZE]
        column = entry.cie["return_address_register"]
        rows = [(row["pc"], self._rule_of(row, column)) for row in entry.get_decoded().table]
        return [*rows, (entry["initial_location"] + entry["address_range"], None)]

    def _rule_of(self, row: dict[Any, Any], return_column: int) -> Rule | None:
        """None at the start of a thread, and where it takes a register that is not sampled."""
        cfa = row["cfa"]
        returning, frame = _saved(row, return_column), _saved(row, self._frame_pointer)
        if returning and returning.type != RegisterRule.OFFSET:
            return None
        return_at = returning.arg if returning else None
        if cfa.expr is not None:
            return self._realigned(cfa.expr, frame, return_at)
        if cfa.reg not in (self._stack_pointer, self._frame_pointer):
            return None
        if frame and frame.type != RegisterRule.OFFSET:
            return None
        from_frame = cfa.reg == self._frame_pointer
        return Rule(from_frame, cfa.offset, return_at, frame.arg if frame else None)

    def _realigned(self, cfa: list[int], frame: Any, return_at: int | None) -> Rule | None:
        """The one use of expressions in compiled code: GCC's, where it has aligned the stack."""
        if not frame or frame.type != RegisterRule.EXPRESSION:
            return None
        from_frame = f"DW_OP_breg{self._frame_pointer}"
        match _operations(cfa), _operations(frame.arg):
            case [(first, [offset]), ("DW_OP_deref", [])], [(second, [0])]:
                if first == second == from_frame:
                    return Rule(True, offset, return_at, None, realigned=True)
        return None


def _saved(row: dict[Any, Any], register: int) -> Any:
    """None if the register still has the caller's value."""
    rule = row.get(register)
    return None if rule is None or rule.type == RegisterRule.SAME_VALUE else rule


def _operations(expression: list[int]) -> list[tuple[str, Any]]:
    return [(step.op_name, step.args) for step in DWARFExprParser(_STRUCTS).parse_expr(expression)]
