"""Each copy as one thing to do, with what that would save, or has saved."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from fastpath.monitor.accounting.source_names import named
from fastpath.monitor.diagnosis import answers
from fastpath.monitor.diagnosis.catalogue import FAMILIES
from fastpath.monitor.diagnosis.cost import advice_of, what_of
from fastpath.monitor.diagnosis.savings import Range, beside_encryption, saving, without_work
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Alert, Bounds, Cost, CostKey, Diagnosis, Fix, SourceShare
from fastpath.monitor.views.copies import Copy, Era, copies_of, is_notable, traffic

MAX_FIXES = 6  # of one service
MAX_SOURCES = 5
LEAST_PART = 0.05  # of a copy's CPU time, for a source to be named

_FIXABLE = {cause.id: cause.fixable for family in FAMILIES for cause in family.CAUSES}
_COMPRESSED = {".gz", ".br", ".zst"}


class Span(NamedTuple):
    start: float
    end: float
    watched_seconds: float


class Candidate(NamedTuple):
    """A fix before its diagnosis, which only those that are shown get."""

    service: LiveService
    key: CostKey
    era: Era
    cost: Cost
    share: Range | None  # of the service's CPU time
    cores: float  # that the service took
    is_tls: bool = False
    fixed_by: LiveDeployment | None = None

    @property
    def rank(self) -> tuple[float, float]:
        return -(self.share.likely * self.cores if self.share else -1), -self.cost.weight


def candidates(service: LiveService, span: Span) -> list[Candidate]:
    found: list[Candidate] = []
    for copy in copies_of(service, span.start):
        if is_notable(copy.now.spending.costs.get(copy.key)):
            found += _predictions(service, copy, span)
        if copy.before:
            found.append(_outcome(service, copy, copy.before))
    return sorted(found, key=lambda candidate: candidate.rank)[:MAX_FIXES]


def _predictions(service: LiveService, copy: Copy, span: Span) -> Iterator[Candidate]:
    key, spending = copy.key, copy.now.spending
    cost, tls = spending.costs[key], copy.now.maker_of(key, span.start).tls.get(key.port)
    parts = [(cost, False)]
    if tls and tls.mode != "kernel":
        shrinking = beside_encryption(cost)
        parts = [(without_work(cost), True), *([(shrinking, False)] if shrinking else [])]
    # Up to now, so that a job which runs once an hour is not taken to run all the time.
    seconds = max(min(span.end - spending.start, span.watched_seconds), 0.1)
    cpu_seconds = max(spending.cpu_seconds, cost.seconds * spending.calibration)
    for part, is_tls in parts:
        share = None
        if spending.tick_seconds and cpu_seconds:
            saved = saving(part, key.route, key.method, spending.tick_seconds)
            share = Range(*(min(1.0, each * spending.calibration / cpu_seconds) for each in saved))
        yield Candidate(service, key, copy.now, part, share, cpu_seconds / seconds, is_tls)


def _outcome(service: LiveService, copy: Copy, before: Era) -> Candidate:
    """By the processes' own CPU time for as much traffic, which needs no model."""
    key, old, new = copy.key, before.spending, copy.now.spending
    fixed_by, cost = copy.now.deployments[-1], old.costs[key]
    endings = {e for row in _listing(fixed_by) if row.port == key.port for e in row.endings}
    # Compressing in advance delivers as much as before. Any other fix reads as much.
    measure = "delivered" if endings & _COMPRESSED and cost.delivered < cost.weight else "weight"
    was, now = (
        each.cpu_seconds / max(getattr(traffic(each, key.port), measure), 1) for each in (old, new)
    )
    share = Range(*[1 - now / was] * 3) if was and now else None
    cores = old.cpu_seconds / max(old.end - old.start, 1)
    tls = before.deployments[0].tls.get(key.port)
    is_tls = bool(tls and tls.mode != "kernel")
    return Candidate(service, key, before, cost, share, cores, is_tls, fixed_by)


def diagnosed(found: Iterable[Candidate], span: Span, alerts: Sequence[Alert] = ()) -> list[Fix]:
    """The largest saving first. Copies that one change would end are one fix."""
    fixes: dict[object, Fix] = {}
    for candidate in sorted(found, key=lambda candidate: candidate.rank):
        fix = _fix(candidate, span, alerts)
        remedy = fix.cause and (fix.service_id, fix.cause, fix.diagnosis.culprit, fix.fixed_in)
        if (same := fixes.setdefault(repr(remedy or id(fix)), fix)) is not fix:
            _join(same, fix)
    for fix in fixes.values():
        fix.what, fix.advice = what_of(fix), advice_of(fix)
    return sorted(
        fixes.values(), key=lambda fix: (fix.saves_cores is None, -(fix.saves_cores or 0))
    )


def sorted_out(fixes: Sequence[Fix]) -> tuple[list[Fix], list[Fix], list[Fix]]:
    """What is to be done, what cannot be, and what has been."""
    present = [fix for fix in fixes if fix.fixed_in is None]
    return (
        [fix for fix in present if fix.fixable is not False],
        [fix for fix in present if fix.fixable is False],
        [fix for fix in fixes if fix.fixed_in is not None],
    )


def _fix(candidate: Candidate, span: Span, alerts: Sequence[Alert]) -> Fix:
    service, key, era, cost, share, cores, _, fixed_by = candidate
    deployment = era.maker_of(key, span.start)
    record, diagnosis = deployment.record, _diagnose(candidate, deployment, alerts)
    fix = Fix(
        service_id=service.record.id,
        service_name=service.record.name,
        deployment=record.number,
        version=record.version,
        running=record.live,
        port=key.port,
        route=key.route,
        method=key.method,
        sources=_sources(deployment, key),
        copied_weight=round(cost.weight),
        delivered_bytes=round(cost.delivered),
        cause=diagnosis.cause,
        fixable=False if key.method == "cache_fill" else _FIXABLE.get(diagnosis.cause or ""),
        diagnosis=diagnosis,
        fixed_in=fixed_by.record.number if fixed_by else None,
    )
    if share:
        fix.saves_share, fix.saves_cores = share.likely, share.likely * cores
    if share and not fixed_by:
        fix.saves_share_range = Bounds(share.low, share.high)
        fix.saves_cores_range = Bounds(share.low * cores, share.high * cores)
    return fix


def _join(fix: Fix, more: Fix) -> None:
    fix.port = fix.port if fix.port == more.port else None
    fix.copied_weight += more.copied_weight
    fix.delivered_bytes += more.delivered_bytes
    if fix.fixed_in or fix.saves_cores is None or more.saves_cores is None:
        return  # what was really saved is the whole service's already
    part = more.saves_cores / (fix.saves_cores + more.saves_cores or 1)
    rows: dict[str, SourceShare] = {}
    for sources, scale in (fix.sources, 1 - part), (more.sources, part):
        for row in sources:
            rows.setdefault(row.title, structs.replace(row, share=0)).share += scale * row.share
    fix.sources = [row for row in rows.values() if row.share >= LEAST_PART][:MAX_SOURCES]
    fix.saves_cores += more.saves_cores
    fix.saves_share = min(1.0, (fix.saves_share or 0) + (more.saves_share or 0))
    fix.saves_cores_range = _sum(fix.saves_cores_range, more.saves_cores_range, math.inf)
    fix.saves_share_range = _sum(fix.saves_share_range, more.saves_share_range, 1.0)


def _sum(one: Bounds | None, other: Bounds | None, most: float) -> Bounds | None:
    return (
        one and other and Bounds(min(one.low + other.low, most), min(one.high + other.high, most))
    )


def _diagnose(
    candidate: Candidate, deployment: LiveDeployment, alerts: Sequence[Alert]
) -> Diagnosis:
    key, cost = candidate.key, candidate.cost
    own = answers.of_copy(candidate.service, deployment, key, cost, candidate.is_tls)
    place = deployment.record.id, key.port, key.route
    # An alert's has the benefit of a healthy run to compare with.
    for alert in alerts:
        is_here = (alert.latest_id, alert.port, alert.route) == place
        theirs = alert.diagnosis
        if is_here and theirs and (theirs.verdict, theirs.tls) == (own.verdict, own.tls):
            return theirs
    return own


def _sources(deployment: LiveDeployment, key: CostKey) -> list[SourceShare]:
    groups, spent = deployment.costs.sources(key), deployment.costs.since(0)
    # In the unit of the folders that go fast, so that a pattern leaves those out.
    whole, total = max(spent.costs[key].weight if spent else 0, 1), sum(g.weight for g in groups)
    for group in groups:
        group.weight *= whole / total
    rows = named(groups, deployment.sources.fast_groups(key.port), whole, key.port)
    return [row for row in rows if row.share >= LEAST_PART][:MAX_SOURCES] or rows[:1]


def _listing(deployment: LiveDeployment) -> list[SourceShare]:
    return deployment.sources.listing() if deployment.sources else deployment.record.sources
