"""Where a service's bytes go, where they came from, and what copied them on the way."""

from collections import defaultdict
from typing import Literal, NamedTuple

from fastpath.monitor.accounting.source_table import group_of
from fastpath.monitor.accounting.sources import Source
from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.records import Cost, Method, Route, SourceGroup
from fastpath.probes.abi import Kind
from fastpath.probes.readings import Tally

ROUTES: dict[tuple[Kind, Kind], Route] = {
    (Kind.FILE, Kind.SOCKET): "file_to_socket",
    (Kind.SOCKET, Kind.SOCKET): "socket_to_socket",
    (Kind.SOCKET, Kind.FILE): "socket_to_file",
    (Kind.FILE, Kind.FILE): "file_to_file",
}

# `rebuffered` was seen in one thread, from the read to the write. `estimated` only looks like it.
How = Literal["bounced", "rebuffered", "estimated", "memory"]
# Traffic that healthy servers often copy on purpose.
Exemption = Literal["small_file", "upload", "cache_fill"]
Way = tuple[Route | None, Method]

WHOLE_FILES = 512 << 10  # a read of this much takes its size from the file, not from a buffer


class Outlet(NamedTuple):
    to_socket: bool
    port: int | None


class CopierKey(NamedTuple):
    route: Route | None  # writes from memory, or from a mapped file, have none
    how: How
    chunk: int = 0  # of a bounce, rounded down to a power of two
    exemption: Exemption | None = None


FROM_MEMORY = CopierKey(None, "memory")


class Portion:
    """One source's part of an outlet's bytes: exact totals, shared out by samples."""

    __slots__ = ("copies", "fast", "samples")

    def __init__(self) -> None:
        self.fast = 0.0
        self.copies: dict[CopierKey, float] = defaultdict(float)  # their weights
        self.samples = 0

    @property
    def copied(self) -> float:
        return sum(self.copies.values())

    def add(self, more: "Portion") -> None:
        self.fast += more.fast
        self.samples += more.samples
        for copier, weight in more.copies.items():
            self.copies[copier] += weight

    def as_group(self, source: Source) -> SourceGroup:
        return group_of(source, self.fast, self.copied, self.samples)


class Output:
    """What went to one outlet."""

    __slots__ = ("costly", "costs", "instances", "sources", "usage")

    def __init__(self) -> None:
        self.sources: dict[Source, Portion] = defaultdict(Portion)
        self.usage: dict[Route | None, Usage] = defaultdict(Usage)
        self.costs: dict[Way, Cost] = defaultdict(Cost)  # CPU time only, where ticks fell
        self.costly: dict[Way, dict[Source, float]] = defaultdict(_seconds_by_source)
        # For each port, one of the programs that served it, by the PID that it was executed in.
        self.instances: dict[int | None, int] = {}

    def add(self, more: "Output") -> None:
        for source, portion in more.sources.items():
            self.sources[source].add(portion)
        for route, usage in more.usage.items():
            self.usage[route].add(usage)
        for way, cost in more.costs.items():
            self.costs[way].add(cost)
        for way, sources in more.costly.items():
            for source, seconds in sources.items():
                self.costly[way][source] += seconds
        self.instances |= more.instances


def _seconds_by_source() -> dict[Source, float]:
    return defaultdict(float)


def outlet_of(tally: Tally) -> Outlet:
    return Outlet(tally.target == Kind.SOCKET, tally.port)


def chunk_class(size: int) -> int:
    return min(1 << size.bit_length() >> 1, WHOLE_FILES)
