"""The merge of two documents: commutative, idempotent, and never worse than either. Pure.

A later reset, acceptance or undoing wins whole. Otherwise each source keeps the best that is known
of it, and what is known to be copied adds up, unless it comes from a side that has regressed.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from msgspec import json, structs

from fastpath.monitor.accounting.source_table import MAX_GROUPS, SourceTable, source_of
from fastpath.monitor.baselines.document import MAX_COPIERS, MAX_OUTLETS, MAX_STACKS, Entry, Outlet
from fastpath.monitor.baselines.model import SETTLED_READINGS
from fastpath.monitor.config.settings import NEW_COPIER_SHARE
from fastpath.monitor.records import FAST_SHARE, Copier, SourceGroup, Stack

DOUBT_READINGS = 10  # after which a source's ratio counts half: one of many hosts is always lucky

T = TypeVar("T")


def merge(one: Entry, other: Entry) -> Entry:
    """Of one service."""
    if one.reset_at != other.reset_at:
        return max(one, other, key=lambda entry: entry.reset_at)
    outlets = _joined([*one.outlets, *other.outlets], lambda o: o.place, merge_outlets)
    return structs.replace(one, outlets=busiest(outlets))


def merge_outlets(one: Outlet, other: Outlet) -> Outlet:
    if one == other or one.decided_at != other.decided_at:
        return max(one, other, key=lambda outlet: outlet.decided_at)
    both = [one, other]
    healthy = [a for a, b in (both, both[::-1]) if not falls_short(a, b)] or both
    latest = max(healthy, key=_recency)
    sources = [g for side in both for g in side.sources if side in healthy or g.travels == "fast"]
    copying = [stack for side in healthy for stack in side.stacks if stack.moved != "fast"]
    accepted = one.accepted and other.accepted
    replaced = [side.replaced for side in both if side.replaced and accepted]
    return ordered(
        structs.replace(
            latest,
            ratio=max(one.ratio, other.ratio),
            sources=sources,
            copiers=[copier for side in healthy for copier in side.copiers],
            stacks=[*(stack for stack in latest.stacks if stack.moved == "fast"), *copying],
            small_files_fast=one.small_files_fast or other.small_files_fast,
            uploads_fast=one.uploads_fast or other.uploads_fast,
            lull_seconds=max(side.lull_seconds for side in healthy),
            accepted=accepted,
            replaced=max(replaced, key=json.encode, default=None),
        )
    )


def falls_short(outlet: Outlet, standard: Outlet) -> bool:
    """Whether it copies what the standard sends fast, or has next to none of its fast bytes."""
    if outlet.ratio < (1 - FAST_SHARE) * standard.ratio:
        return True
    known, lost = SourceTable(map(structs.replace, standard.sources)), 0.0
    for group in outlet.sources:
        source = source_of(group)
        better = known.groups.get(known.resolve(source)) or known.groups.get(source.family)
        if not better or _merit(better) <= _merit(group):
            continue
        if better.travels == "fast" or group.travels == "copied":
            lost += group.weight * max(better.ratio - group.ratio, 0)
    relayed = sum(group.weight for group in outlet.sources if group.kind != "memory")
    return lost > NEW_COPIER_SHARE * relayed


def ordered(outlet: Outlet) -> Outlet:
    """Each source, copier and stack once, in a fixed order, and within the limits."""
    sources = _joined(outlet.sources, source_of, _better_group)
    copiers = _joined(outlet.copiers, _copier_key, lambda *two: max(two, key=_copier_rank))
    stacks = _joined(outlet.stacks, _stack_key, lambda *two: max(two, key=_stack_rank))
    return structs.replace(
        outlet,
        sources=sorted(sources, key=_group_rank, reverse=True)[:MAX_GROUPS],
        copiers=sorted(copiers, key=_copier_rank, reverse=True)[:MAX_COPIERS],
        stacks=sorted(stacks, key=_stack_rank, reverse=True)[:MAX_STACKS],
    )


def busiest(outlets: Iterable[Outlet]) -> list[Outlet]:
    return sorted(outlets, key=lambda o: (-o.decided_at, -o.rate.fast, o.place))[:MAX_OUTLETS]


def expectations(outlet: Outlet) -> set[Hashable]:
    """What it demands and allows, without the figures that drift."""
    return {
        (outlet.decided_at, outlet.accepted, outlet.small_files_fast, outlet.uploads_fast),
        *((source_of(g), g.travels, g.readings >= SETTLED_READINGS) for g in outlet.sources),
        *map(_copier_key, outlet.copiers),
    }


def essence(entry: Entry) -> object:
    """A change of this is material, and worth a write."""

    def of(outlet: Outlet) -> object:
        kinds = {stack.moved for stack in outlet.stacks}
        return expectations(outlet), outlet.release.identity, kinds

    return entry.reset_at, {outlet.place: of(outlet) for outlet in entry.outlets}


def _joined(items: Iterable[T], key: Callable[[T], Hashable], join: Callable[[T, T], T]) -> list[T]:
    joined: dict[Hashable, T] = {}
    for item in items:
        known = joined.get(key(item))
        joined[key(item)] = item if known is None else join(known, item)
    return list(joined.values())


def _merit(group: SourceGroup) -> float:
    readings = min(group.readings, SETTLED_READINGS)
    ratio = {"fast": 1.0, "copied": 0.0}.get(group.travels, group.ratio)
    return ratio * readings / (readings + DOUBT_READINGS)


def _better_group(*two: SourceGroup) -> SourceGroup:
    weight, pause = max(g.weight for g in two), max(g.longest_pause for g in two)
    alike = (structs.replace(group, weight=weight, longest_pause=pause) for group in two)
    return max(alike, key=lambda group: (_merit(group), group.readings, json.encode(group)))


def _recency(outlet: Outlet) -> tuple[bool, float, int, bytes]:
    """Only what comes from one side whole breaks a tie, so that a merged outlet ranks as it did."""
    fast = [stack for stack in outlet.stacks if stack.moved == "fast"]
    own = outlet.release, outlet.usual_ratio, outlet.rate, outlet.cpu_ms_per_gib
    rest = outlet.toolchain, outlet.tls, outlet.port
    named = sum(map(bool, outlet.release.identity))  # a version may be marked late
    return bool(fast), outlet.released_at, named, json.encode([own, rest, fast])


def _group_rank(group: SourceGroup) -> tuple[bool, float, bytes]:
    return group.travels != "copied", group.weight, json.encode(source_of(group))


def _copier_key(copier: Copier) -> Hashable:
    return copier.route, copier.how, copier.chunk_bytes


def _copier_rank(copier: Copier) -> tuple[float, bytes]:
    return copier.rate, json.encode(copier)


def _stack_key(stack: Stack) -> Hashable:
    return stack.side, stack.moved, stack.unit, stack.frames


def _stack_rank(stack: Stack) -> tuple[bool, int, bytes]:
    return stack.moved == "fast", stack.weight, json.encode(stack)
