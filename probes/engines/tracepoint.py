"""One raw tracepoint, on the return of every system call."""

from fastpath.probes.engines.base import SEQUELS, Engine
from fastpath.probes.programs import ProgramType


class TracepointEngine(Engine):
    name = "tracepoint"
    tracepoint = "sys_exit"
    sees_earlier_calls = True

    def follow_calls(self) -> None:
        self._load_sequels(ProgramType.RAW_TRACEPOINT, SEQUELS)
        self._attach_raw(self.tracepoint, "on_sys_exit", self._on_calls)
