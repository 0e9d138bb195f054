"""What each way of moving bytes has cost one deployment, over time and by source. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec import structs

from fastpath.monitor.accounting.charges import method_of
from fastpath.monitor.accounting.outlets import Outlet, Output
from fastpath.monitor.accounting.source_table import SourceTable, group_of
from fastpath.monitor.accounting.sources import Source
from fastpath.monitor.records import (
    Cost,
    CostKey,
    CostPeriod,
    Costs,
    Deployment,
    Method,
    SourceGroup,
)
from fastpath.monitor.records.costs import KeyedCost, KeyedSources

MAX_KEYS = 48  # past these, new ports are counted together, without a port
MAX_PERIODS = 8
MAX_STORED_SOURCES = 24  # for one key
PERIOD_SECONDS = 20


@dataclass
class Spending:
    """Over one span of time."""

    start: float
    end: float
    cpu_seconds: float = 0.0
    tick_seconds: float | None = None
    costs: dict[CostKey, Cost] = field(default_factory=lambda: defaultdict(Cost))
    ticked_seconds: float = 0.0

    @property
    def calibration(self) -> float:
        """The CPU time for each second of ticks. A clock can miss short bursts, or favour them."""
        return self.cpu_seconds / self.ticked_seconds if self.ticked_seconds else 1.0

    def add(self, more: "Spending", part: float = 1.0) -> None:
        self.cpu_seconds += part * more.cpu_seconds
        self.ticked_seconds += part * more.ticked_seconds
        for key, cost in more.costs.items():
            self.costs[key].add(cost, part)


def combined(spans: Iterable[Spending], since: float = 0.0) -> Spending | None:
    """A span that began before `since` counts in proportion. Those with a clock outrank others."""
    spans = [span for span in spans if span.end >= since]
    if not (spans := [span for span in spans if span.tick_seconds] or spans):
        return None
    start = max(since, min(span.start for span in spans))
    whole = Spending(start, max(span.end for span in spans))
    whole.tick_seconds = max(span.tick_seconds or 0 for span in spans) or None
    for span in spans:
        is_cut = span.start < since
        whole.add(span, (span.end - since) / (span.end - span.start) if is_cut else 1.0)
    return whole


class CostTable:
    __slots__ = ("_keys", "_open", "_periods", "_sources", "_ticked")

    def __init__(self, record: Deployment) -> None:
        stored = record.costs.periods if record.costs else _from_flows(record)
        self._periods = [_restored(period) for period in stored]
        self._open: Spending | None = None
        self._keys = {key for period in self._periods for key in period.costs}
        sources = record.costs.sources if record.costs else []
        self._sources = {each.key: SourceTable(each.groups) for each in sources}
        self._ticked = {each.key for each in sources if not each.by_bytes}

    def note_cpu(
        self, seconds: float, ticked: float, tick: float | None, since: float, wall: float
    ) -> None:
        """For each process in a reading, before `add`. The reading before was at `since`."""
        period = self._open
        if not period or wall - period.start > PERIOD_SECONDS or period.tick_seconds != tick:
            self._thin(wall)
            period = self._open = Spending(min(since, wall), wall, tick_seconds=tick)
            self._periods.append(period)
        period.cpu_seconds += seconds
        period.ticked_seconds += ticked
        period.end = max(period.end, wall)

    def add(self, outputs: Mapping[Outlet, Output]) -> None:
        if not self._open:
            return
        costs = self._open.costs
        for (_, port), output in outputs.items():
            for key, weight, delivered in _moved(port, output):
                costs[self._admit(key)].add(Cost(weight, delivered))
            for way, cost in output.costs.items():
                costs[key := self._admit(CostKey(port, *way))].add(cost)
                for source, seconds in output.costly.get(way, {}).items():
                    group = group_of(source, 0, seconds, round(seconds / self._tick))
                    self._table(key, ticked=True).add(group)
            for key, source, weight in _copies(port, output):
                if weight and (known := self._admit(key)) not in self._ticked:
                    samples = output.sources[source].samples
                    self._table(known, ticked=False).add(group_of(source, 0, weight, samples))

    def since(self, start: float) -> Spending | None:
        return combined(self._periods, start)

    def sources(self, key: CostKey) -> list[SourceGroup]:
        """By their CPU time, or by their bytes until a tick falls on one."""
        return self._sources[key].copies() if key in self._sources else []

    def forget_sources(self) -> bool:
        had, self._sources, self._ticked = bool(self._sources), {}, set()
        return had

    def stored(self) -> Costs:
        periods = [
            CostPeriod(
                start=period.start,
                end=period.end,
                cpu_seconds=period.cpu_seconds,
                tick_seconds=period.tick_seconds,
                ticked_seconds=period.ticked_seconds,
                costs=[KeyedCost(key, copy(cost)) for key, cost in period.costs.items()],
            )
            for period in self._periods
        ]
        sources = [
            KeyedSources(
                key,
                sorted(self.sources(key), key=lambda g: -g.weight)[:MAX_STORED_SOURCES],
                by_bytes=key not in self._ticked,
            )
            for key in self._sources
        ]
        return Costs(periods=periods, sources=sources)

    @property
    def _tick(self) -> float:
        return (self._open and self._open.tick_seconds) or 1.0

    def _table(self, key: CostKey, ticked: bool) -> SourceTable:
        if key not in (self._ticked if ticked else self._sources):
            self._sources[key] = SourceTable()
        if ticked:
            self._ticked.add(key)
        return self._sources[key]

    def _admit(self, key: CostKey) -> CostKey:
        if key not in self._keys:
            key = key if len(self._keys) < MAX_KEYS else structs.replace(key, port=None)
            self._keys.add(key)
        return key

    def _thin(self, wall: float) -> None:
        """Joins the two neighbours that are shortest for their age."""

        def coarseness(pair: tuple[Spending, Spending]) -> float:
            return (pair[1].end - pair[0].start) / max(wall - pair[1].end, PERIOD_SECONDS)

        if len(self._periods) >= MAX_PERIODS:
            older, newer = min(pairwise(self._periods), key=coarseness)
            at = next(at for at, period in enumerate(self._periods) if period is older)
            self._periods[at : at + 2] = [combined([older, newer]) or newer]


def _moved(port: int | None, output: Output) -> Iterable[tuple[CostKey, float, float]]:
    """Each way's weight, and what it delivered."""
    for route, usage in output.usage.items():
        if usage.fast:
            yield CostKey(port, route, "fast"), usage.fast, usage.fast
    weights: dict[CostKey, float] = defaultdict(float)
    for key, _, weight in _copies(port, output):
        weights[key] += weight
    for key, weight in weights.items():
        kept = 1.0
        if key.method == "rebuffered" and (flow := output.usage.get(key.route)):
            kept = flow.rebuffered / max(flow.copied - flow.bounced, 1)
        yield key, weight, weight * kept


def _copies(port: int | None, output: Output) -> Iterable[tuple[CostKey, Source, float]]:
    for source, portion in output.sources.items():
        for copier, weight in portion.copies.items() if source.kind != "memory" else ():
            yield CostKey(port, copier.route, method_of(copier)), source, weight


def _restored(period: CostPeriod) -> Spending:
    costs = defaultdict(Cost, {each.key: each.cost for each in period.costs})
    return Spending(
        period.start,
        period.end,
        period.cpu_seconds,
        period.tick_seconds,
        costs,
        period.ticked_seconds,
    )


def _from_flows(record: Deployment) -> list[CostPeriod]:
    """Of a deployment that was stored before there was a clock."""
    costs = []
    for flow in record.flows:
        fast, bounced, rebuffered = flow.bytes.fast, flow.bytes.bounced, flow.bytes.rebuffered
        ways: dict[Method, Cost] = {
            "fast": Cost(fast, fast),
            "bounced": Cost(bounced, bounced),
            "rebuffered": Cost(flow.copied_weight - bounced, rebuffered),
        }
        costs += [
            KeyedCost(CostKey(flow.port, flow.route, m), c) for m, c in ways.items() if c.weight
        ]
    return [CostPeriod(start=record.started_at, end=record.last_seen, costs=costs)] if costs else []
