"""The CPU time that a clock has charged to each way in which a deployment moves bytes."""

from typing import Literal

from msgspec import Struct

from fastpath.monitor.records.sources import SourceGroup
from fastpath.monitor.records.traffic import Route

# `mapped` bytes were written from a mapped file. A `cache_fill` was stored as it was passed on.
Method = Literal["fast", "bounced", "rebuffered", "mapped", "cache_fill"]


class CostKey(Struct, frozen=True, gc=False):
    port: int | None
    route: Route | None
    method: Method


class Cost(Struct, gc=False):
    """Bytes, and the CPU seconds that went into them."""

    weight: float = 0.0
    delivered: float = 0.0
    reading: float = 0.0  # in the calls that read them
    working: float = 0.0  # between those and the calls that wrote them, on the same thread
    helping: float = 0.0  # on other threads, which may have done other work as well
    sending: float = 0.0  # in the calls that delivered them: the part that grows with the bytes
    calling: float = 0.0  # and the part that grows with the number of calls
    replying: float = 0.0  # both, for short replies, which take as many calls on any path

    @property
    def seconds(self) -> float:
        delivering = self.sending + self.calling + self.replying
        return self.reading + self.working + self.helping + delivering

    def add(self, more: "Cost", part: float = 1.0) -> None:
        self.weight += part * more.weight
        self.delivered += part * more.delivered
        self.reading += part * more.reading
        self.working += part * more.working
        self.helping += part * more.helping
        self.sending += part * more.sending
        self.calling += part * more.calling
        self.replying += part * more.replying


class KeyedCost(Struct):
    key: CostKey
    cost: Cost


class KeyedSources(Struct):
    key: CostKey
    groups: list[SourceGroup]  # weighed by CPU seconds
    by_bytes: bool = False  # instead, while no tick has fallen on them


class CostPeriod(Struct, kw_only=True):
    start: float
    end: float
    cpu_seconds: float = 0.0  # of all the deployment's processes, but for their start
    tick_seconds: float | None = None  # the CPU time that a tick stood for; None without a clock
    ticked_seconds: float = 0.0  # the same time as `cpu_seconds`, by the clock's ticks
    costs: list[KeyedCost] = []


class Costs(Struct, kw_only=True):
    periods: list[CostPeriod] = []  # the older, the longer
    sources: list[KeyedSources] = []
