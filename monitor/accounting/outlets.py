"""Where a service's bytes go, and the ways that they take there."""

from collections import defaultdict
from typing import Literal, NamedTuple

from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.records import Route

# `rebuffered` was seen in one thread, from the read to the write. `estimated` only looks like it.
How = Literal["fast", "bounced", "rebuffered", "estimated", "memory"]
# Traffic that healthy servers often copy on purpose.
Aside = Literal["small_file", "upload", "cache_fill"]

WHOLE_FILES = 512 << 10  # a read of this much takes its size from the file, not from a buffer


class Outlet(NamedTuple):
    to_socket: bool
    port: int | None


class Way(NamedTuple):
    route: Route | None  # memory has none
    how: How
    chunk: int = 0  # of a bounce, rounded down to a power of two
    aside: Aside | None = None


class Output:
    """What went to one outlet. A way weighs the larger of its two ends: read and delivered."""

    __slots__ = ("instances", "usage", "ways")

    def __init__(self) -> None:
        self.ways: dict[Way, int] = defaultdict(int)
        self.usage: dict[Route | None, Usage] = defaultdict(Usage)
        # For each port, one of the programs that served it, by the PID that it was executed in.
        self.instances: dict[int | None, int] = {}

    def add(self, more: "Output") -> None:
        for way, weight in more.ways.items():
            self.ways[way] += weight
        for route, usage in more.usage.items():
            self.usage[route].add(usage)
        self.instances |= more.instances


def chunk_class(size: int) -> int:
    return min(1 << size.bit_length() >> 1, WHOLE_FILES)
