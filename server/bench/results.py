"""What a run found. `fastpath bench --json` prints these records as they are."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Spread:
    median: float
    min: float
    max: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(*(round(pick(values), 1) for pick in (statistics.median, min, max)))


@dataclass(frozen=True)
class Bulk:
    """One way to move the large file."""

    experiment: str
    name: str
    label: str
    cpu_ms_per_gib: Spread
    mib_per_second: Spread
    calls: dict[str, int] | None  # that moved bytes, in one more transfer under ptrace
    bytes_per_splice: int | None


@dataclass(frozen=True)
class Latency:
    """One way to exchange small messages. The spread is over the rounds' medians."""

    experiment: str
    name: str
    label: str
    median_us: Spread
    p99_us: float | None  # needs 100 exchanges
    exchanges: int
    packets_per_reply: float


@dataclass(frozen=True)
class Machine:
    cpu: str
    kernel: str
    congestion_control: str | None
    python: str
    go: str | None
    server_cpu: int
    client_cpu: int


@dataclass(frozen=True)
class BenchRun:
    machine: Machine
    file_bytes: int
    rounds: int
    bulk: list[Bulk]
    latency: list[Latency]
    notes: list[str]
