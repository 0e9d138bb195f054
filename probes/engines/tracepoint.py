"""One raw tracepoint, on the return of every system call."""

import os

from fastpath.probes import programs
from fastpath.probes.btf import Types
from fastpath.probes.compiler import Build
from fastpath.probes.engines.base import SEQUELS, Engine
from fastpath.probes.programs import ProgramType


class TracepointEngine(Engine):
    name = "tracepoint"
    tracepoint = "sys_exit"
    sees_earlier_calls = True
    detaches_quickly = True

    def __init__(self, build: Build, types: Types) -> None:
        super().__init__(build, types)
        # Given the tracepoint's type, the verifier lets direct loads of the registers go unchecked.
        self._target = (types.tracepoint(self.tracepoint) or 0) if build.features.cast else 0

    def follow_calls(self) -> None:
        kind = ProgramType.TYPED_TRACEPOINT if self._target else ProgramType.RAW_TRACEPOINT
        self._load_sequels(kind, SEQUELS, target=self._target)
        program = self._load("on_sys_exit", kind, self._target)
        link = programs.attach(program, self.tracepoint, tracepoint=not self._target)
        self._on_calls.callback(os.close, link)
