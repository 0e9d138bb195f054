"""The ways of running the accounting body when a system call returns."""

from fastpath.probes.engines.base import Engine
from fastpath.probes.engines.fexit import FexitEngine
from fastpath.probes.engines.kprobes import FprobeEngine, KprobeEngine
from fastpath.probes.engines.tracepoint import TracepointEngine
from fastpath.probes.features import Features

ENGINES: dict[str, type[Engine]] = {
    engine.name: engine for engine in (TracepointEngine, KprobeEngine, FexitEngine)
}


def engine_for(name: str, features: Features) -> type[Engine]:
    return FprobeEngine if name == FprobeEngine.name and features.fprobes else ENGINES[name]
