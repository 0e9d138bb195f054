"""An fexit program on each system call that moves bytes."""

import os

from fastpath.probes import programs
from fastpath.probes.abi import Sequel
from fastpath.probes.btf import Types
from fastpath.probes.compiler import Build
from fastpath.probes.engines.base import SEQUELS, Engine, put_sequel, wrapper_of
from fastpath.probes.errors import ProbeError
from fastpath.probes.features import require_safe_detaching
from fastpath.probes.programs import ProgramType


class FexitEngine(Engine):
    name = "fexit"

    def __init__(self, build: Build, types: Types) -> None:
        super().__init__(build, types)
        self._families: dict[int, dict[str, int]] = {}  # the wrappers' BTF ids, by prototype
        self._jump_tables: dict[int, int] = {}
        for name in map(wrapper_of, self._syscalls):
            if not (target := types.function(name)):
                raise ProbeError(f"this kernel's BTF lacks {name}", "use --engine tracepoint.")
            self._families.setdefault(types.prototype(target), {})[name] = target

    @classmethod
    def require_support(cls, types: Types) -> None:
        require_safe_detaching(types)
        try:
            target = types.function(wrapper_of("read")) or 0
            trial = programs.load(
                "an_fexit_program", programs.RETURN_ZERO, ProgramType.FEXIT, target
            )
            os.close(trial)
        except ProbeError as error:
            raise ProbeError(error.cause.replace("_", " "), "use --engine tracepoint.") from error

    def follow_calls(self) -> None:
        # A program may jump only to one for the same prototype, and the wrappers' differ in the
        # name of their argument. So each family has its own copy of the body.
        for prototype, targets in self._families.items():
            if prototype not in self._jump_tables:
                self._jump_tables[prototype] = self._load_body(min(targets.values()))
            for name, target in targets.items():
                sequels = self._jump_tables[prototype]
                program = self._load("on_each_call", ProgramType.FEXIT, target, sequels)
                # Before Linux 5.13, a program that was detached cannot be attached again.
                self._on_calls.callback(self._unload, "on_each_call", target)
                self._on_calls.callback(os.close, programs.attach(program, name, tracepoint=False))

    def _load_body(self, target: int) -> int:
        sequels = programs.new_jump_table(len(Sequel))
        self._attached.callback(os.close, sequels)
        for sequel, function in (SEQUELS | {Sequel.BODY: "on_return"}).items():
            put_sequel(sequels, sequel, self._load(function, ProgramType.FEXIT, target, sequels))
        return sequels
