"""One program or library, and the names of places in it. Only the worker imports this."""

import mmap
import re
from functools import cached_property

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols import go_build, golang
from fastpath.monitor.symbols.dwarf import Dwarf, demangle
from fastpath.monitor.symbols.eh_frame import EhFrame
from fastpath.monitor.symbols.elf import Elf, Function
from fastpath.monitor.symbols.messages import BinaryInfo, Rule

_RUSTC = re.compile(rb"rustc version (\d[\w.-]{0,24})")
# Go has no .eh_frame. The probes unwind it themselves, unless it is older than 1.17.
_BY_FRAME_POINTER = Rule(from_frame=True, offset=16, return_at=-8, frame_at=-16)


class Binary:
    def __init__(self, descriptor: int) -> None:
        self._elf = Elf(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
        self._build_info = golang.build_info(self._elf)

    def info(self) -> BinaryInfo:
        if self._build_info is None:
            rustc = _RUSTC.search(self._elf.contents(".comment") or b"")
            return BinaryInfo(self._elf.build_id(), f"rustc {rustc[1].decode()}" if rustc else None)
        toolchain, modules = golang.build_texts(self._elf, self._build_info)
        return BinaryInfo(self._elf.build_id(), toolchain, True, go_build.parse(modules))

    def rule(self, offset: int) -> Rule | None:
        if (address := self._inside(offset)) is None:
            return None
        if self._go and self._go.table.frames(address - self._go.text):
            return _BY_FRAME_POINTER
        return self._eh_frame.rule(address)

    def names(self, offset: int) -> tuple[Frame, ...]:
        if (address := self._inside(offset)) is None:
            return ()
        if self._go and (frames := self._go.table.frames(address - self._go.text)):
            return frames
        function = self._elf.function_at(address)
        return (Frame(self._name(function)),) if function else ()

    def with_lines(self, offset: int, names: tuple[Frame, ...]) -> tuple[Frame, ...]:
        """Native code's line and inlined calls, which can take long."""
        if (address := self._inside(offset)) is None or not self._dwarf:
            return names
        return self._dwarf.frames(address, names[0].function if names else None) or names

    def cost_of_lines(self, offset: int) -> int:
        address = self._inside(offset)
        return self._dwarf.unit_bytes(address) if address and self._dwarf else 0

    @property
    def lacks_go_table(self) -> bool:
        return self._build_info is not None and self._go is None

    def _inside(self, offset: int) -> int | None:
        """The offset lies just past its instruction, which may end a line or a function."""
        return self._elf.address_of(offset - 1)

    def _name(self, function: Function) -> str | None:
        name = self._elf.name(function)
        return name and demangle(name)

    @cached_property
    def _eh_frame(self) -> EhFrame:
        return EhFrame(self._elf)

    @cached_property
    def _dwarf(self) -> Dwarf | None:
        described = self._build_info is None and self._elf.section_offset(".debug_info")
        return Dwarf(self._elf) if described else None

    @cached_property
    def _go(self) -> golang.GoCode | None:
        return None if self._build_info is None else golang.code(self._elf)
