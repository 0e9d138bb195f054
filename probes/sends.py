"""Asks the kernel which fast calls are under way, and adds their progress to a reading."""

import ctypes
import mmap
import os
import time
from typing import Any

from fastpath.probes import programs
from fastpath.probes.abi import Kind, Path, Trait
from fastpath.probes.btf import Types
from fastpath.probes.compiler import Build
from fastpath.probes.errors import ProbeError
from fastpath.probes.programs import ProgramType
from fastpath.probes.progress import Advances, Progress, Send
from fastpath.probes.readings import Tally
from fastpath.probes.sources import file_sample
from fastpath.probes.tallies import Addition

CPU_SHARE = 0.01  # of one CPU, for looking while no call is known to be under way

_KINDS = tuple(Kind)
_PARTIAL_PAGES = 2  # a call's first and last, which count only when it returns


class Sends:
    """On a kernel that refuses the iterator it finds none, and each counts when it returns."""

    def __init__(self, build: Build, types: Types) -> None:
        self.advances = Advances()
        self.rejection: str | None = None
        self._module = build.module
        self._link: int | None = None
        self._next_look = 0.0
        # Until Linux 6.5 this put a large folio, as XFS has, into one of the pipe's buffers.
        self.pages_fall_short = bool(types.function("generic_file_splice_read"))
        try:
            self._link = _attach(build, types)
        except ProbeError as error:
            self.rejection = error.cause

    def under_way(self) -> list[Send]:
        """It visits every thread of the host, and takes none of their locks."""
        if self._link is None:
            return []
        raw, layout = programs.run_iterator(self._link), self._module[b"sends"].Leaf
        records = (layout * (len(raw) // ctypes.sizeof(layout))).from_buffer_copy(raw)
        return [_send(record, self.pages_fall_short) for record in records]

    def look(self, now: float) -> dict[int, Progress]:
        """By serial, and after the tallies are read."""
        if not self.advances and now < self._next_look:
            return {}
        before = time.thread_time()
        sends = self.under_way()
        self._next_look = now + (time.thread_time() - before) / CPU_SHARE
        return self.advances.advance(sends, now)

    def amend(
        self, additions: dict[int, list[Addition]], progress: dict[int, Progress], now: float
    ) -> None:
        """Takes off what ended calls had advanced, and adds the progress of the others."""
        self.advances.deduct(lambda serial: (a.tally for a in additions.get(serial, ())), now)
        for serial, (tallies, _) in progress.items():
            additions.setdefault(serial, []).extend(Addition(tally, None) for tally in tallies)

    def close(self) -> None:
        if self._link is not None:
            os.close(self._link)


def _attach(build: Build, types: Types) -> int:
    if not (build.features.sends and (target := types.function("bpf_iter_task"))):
        raise ProbeError(
            "this kernel cannot show how far a long sendfile has got",
            "use one built with CONFIG_TASK_XACCT and CONFIG_VMAP_STACK.",
        )
    code = build.code("on_each_thread")
    program = programs.load("on_each_thread", code, ProgramType.ITERATOR, target)
    try:
        return programs.link_iterator(program)
    finally:
        os.close(program)


def _send(record: Any, by_socket: bool) -> Send:
    key = record.key
    sent = max(0, record.pages - _PARTIAL_PAGES) * mmap.PAGESIZE
    source, target, small = _KINDS[key.source], _KINDS[key.target], bool(key.traits & Trait.SMALL)
    tally = Tally(Path.FAST, source, target, key.port or None, small, sent, calls=0)
    if source == Kind.FILE:
        tally.sources = [file_sample(record.name, record.ending, sent)]
    connection = record.connection if by_socket else 0
    return Send(key.serial, record.thread, record.call, tally, connection, record.sequence)
