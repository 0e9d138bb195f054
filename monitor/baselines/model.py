"""A baseline in use: what it expects of each source. It only gets better. Pure."""

import math
from collections.abc import Container, Iterable
from typing import NamedTuple

from msgspec import structs

from fastpath.monitor.accounting.outlets import CopierKey
from fastpath.monitor.accounting.source_table import (
    SourceTable,
    family_of,
    group_of,
    pooled,
    source_of,
)
from fastpath.monitor.accounting.sources import MEMORY, UNKNOWN, Source
from fastpath.monitor.records import Baseline, Copier, SourceGroup, Travel, travel_of

LEAST_READINGS = 3  # to found a baseline, to know a source, and to fire
SETTLED_READINGS = 60  # after which only an improvement changes what is expected of a source
FADING_SECONDS = 1200  # of traffic, after which its rates count half


class Expectation(NamedTuple):
    ratio: float
    deviation: float
    own: SourceGroup | None  # None for a new folder, which is taken to be like those around it
    young: bool  # too little is known of its kind of file to rule out that it goes both ways

    @property
    def travels(self) -> Travel:
        return travel_of(self.ratio)


class Lesson(NamedTuple):
    """What one reading would teach."""

    groups: list[SourceGroup]
    copiers: dict[CopierKey, float]
    seconds: float


class TrafficModel:
    """`record` has what is not learned here: the last good deployment, its stacks and its cost."""

    def __init__(self, record: Baseline) -> None:
        self.restore(record)

    def restore(self, record: Baseline) -> None:
        self.record = record
        self.seconds = record.seconds or 1.0
        self.longest_pause = round(record.lull_seconds)
        copiers = _copiers_of(record)
        self.copiers = {_key(each): each.rate * self.seconds for each in copiers if each.share}
        stored = map(structs.replace, record.sources)
        self.sources = SourceTable(stored if record.sources else self._of_totals(copiers))
        self.fast_share = self._fast_share()  # of all the outlet's bytes, when it was last stored

    def group(self, source: Source) -> SourceGroup | None:
        return self.sources.groups.get(self.sources.resolve(source))

    def expected(self, source: Source) -> Expectation | None:
        """By its own group, or else by the nearest folder of which enough is known."""
        own = self.group(source)
        if own and own.readings >= SETTLED_READINGS:
            return Expectation(own.ratio, math.sqrt(own.variance), own, young=False)
        family = family_of(source, self.sources)
        if not family:
            return None
        # Where some folders go both ways, the others may only have been lucky so far.
        mixed = any(group.travels == "both" for group in family)
        needed = SETTLED_READINGS if mixed else LEAST_READINGS
        is_known = own and own.readings >= needed
        near = own if own and is_known else pooled(self.nearest(source, family, needed))
        if own and own.travels != "fast":
            near = own if own.ratio < near.ratio else near
        elif near.travels == "fast" and near.readings < LEAST_READINGS:
            return None
        variance = near.variance if near.travels == "fast" else own.variance if own else 0.0
        young = sum(group.readings for group in family) < SETTLED_READINGS
        return Expectation(near.ratio, math.sqrt(variance), own, young)

    def nearest(
        self, source: Source, groups: list[SourceGroup], readings: int
    ) -> list[SourceGroup]:
        """Those of the groups that are in the deepest folder with so many readings."""
        path = self.sources.resolve(source).path
        for depth in range(len(path), 0, -1):
            within = [group for group in groups if group.path[:depth] == path[:depth]]
            if sum(group.readings for group in within) >= readings:
                return within
        return groups

    def learn(self, lesson: Lesson, deployment: int) -> None:
        for more in lesson.groups:
            self._learn(more, deployment)
        for copier, weight in lesson.copiers.items():
            self.copiers[copier] = self.copiers.get(copier, 0.0) + weight
        self.seconds += lesson.seconds
        if self.seconds > FADING_SECONDS:
            self._fade()

    def without_accepted(self, lesson: Lesson) -> Lesson:
        known = ((more, self.group(source_of(more))) for more in lesson.groups)
        return lesson._replace(groups=[more for more, own in known if not (own and own.accepted)])

    def improve(self, group: SourceGroup, ratio: float, readings: int, deployment: int) -> None:
        group.variance *= (1 - ratio) / (1 - group.ratio)
        group.ratio = ratio
        group.readings, group.longest_pause = readings, 0
        group.since, group.accepted = deployment, False

    def retire_copiers(self, in_use: Iterable[CopierKey]) -> None:
        self.copiers = {copier: self.copiers[copier] for copier in in_use if copier in self.copiers}

    def stored(self) -> Baseline:
        """Brings the record up to date."""
        self.fast_share = self._fast_share()
        whole = sum(group.weight for group in self.sources) or 1
        fast = [group for group in self.sources if group.travels != "copied"]
        self.record = structs.replace(
            self.record,
            sources=self.sources.copies(),
            seconds=self.seconds,
            lull_seconds=float(self.longest_pause),
            small_files_fast=self.record.small_files_fast or any(g.small for g in fast),
            uploads_fast=self.record.uploads_fast or any(g.kind == "clients" for g in fast),
            copiers=[
                Copier(k.route, k.how, k.chunk or None, w / self.seconds, min(max(w, 1) / whole, 1))
                for k, w in self.copiers.items()
            ],
        )
        return self.record

    def _fast_share(self) -> float:
        return pooled(self.sources).ratio if self.sources else 0.0

    def _learn(self, more: SourceGroup, deployment: int) -> None:
        known = self.group(source_of(more))
        settled = known and known.readings >= SETTLED_READINGS
        if more.travels != "fast":
            more.burst = more.weight
        if known and more.burst:
            known.burst += (more.burst - known.burst) / min(known.readings + 1, SETTLED_READINGS)
        # A folder that differs from its many siblings gets a group of its own.
        if (
            known
            and settled
            and (known.path == more.path or known.travels in ("both", more.travels))
        ):
            known.weight += more.weight
            known.samples += more.samples
            known.readings += 1
        else:
            more.since = deployment
            self.sources.add(more)

    def _fade(self) -> None:
        """How much traffic there is may drift. How it travels may not."""
        self.seconds /= 2
        self.longest_pause //= 2
        self.copiers = {copier: weight / 2 for copier, weight in self.copiers.items()}
        for group in self.sources:
            group.weight = max(group.weight / 2, 1.0)
            group.longest_pause //= 2

    def _of_totals(self, copiers: list[Copier]) -> list[SourceGroup]:
        """A baseline that was stored without sources has one for each kind."""
        parts = [(_unsampled(self.record.route), self.record.rate.fast, 0.0)]
        for copier in copiers:
            source = UNKNOWN if copier.how == "estimated" else _unsampled(copier.route)
            parts.append((source, 0, copier.rate))
        groups = [group_of(s, f * self.seconds, k * self.seconds) for s, f, k in parts if f or k]
        return [structs.replace(group, readings=SETTLED_READINGS) for group in groups]


def is_among(copier: CopierKey, known: Container[CopierKey]) -> bool:
    """A chunk of 0 stands for any."""
    plain = CopierKey(copier.route, copier.how, copier.chunk)
    return plain in known or plain._replace(chunk=0) in known


def _unsampled(route: str | None) -> Source:
    if route is None:
        return MEMORY
    return Source("file" if route.startswith("file") else "upstream")


def _key(copier: Copier) -> CopierKey:
    return CopierKey(copier.route, copier.how, copier.chunk_bytes or 0)


def _copiers_of(record: Baseline) -> list[Copier]:
    """The first format has only rates: its copiers are those, of any chunk."""
    if record.copiers is not None:
        return record.copiers
    rate = record.rate
    return [
        Copier(record.route, "bounced", None, rate.bounced, rate.bounced / (rate.relayed or 1)),
        Copier(record.route, "rebuffered", None, rate.rebuffered, min(rate.rebuffered, 1)),
        Copier(None, "memory", None, rate.other, min(rate.other, 1)),
    ]
