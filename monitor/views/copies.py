"""Sorts a service's copies into those that it still makes, and those that were fixed. Pure."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastpath.monitor.accounting.costs import Spending, combined
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Cost, CostKey

LEAST_BYTES = 1 << 20
LEAST_SECONDS = 0.1
ALIKE = 2  # deployments are pooled while a copy's share of their bytes is within this factor
FALL = 4  # and it has been fixed once that has fallen by this one


class Era(NamedTuple):
    """Deployments in a row that made one copy to much the same extent."""

    deployments: list[LiveDeployment]  # newest first
    spending: Spending

    def maker_of(self, key: CostKey, start: float) -> LiveDeployment:
        """The latest to make much of that copy."""
        spans = {d: d.costs.since(start) for d in self.deployments}
        weights = {d: s.costs.get(key, Cost()).weight for d, s in spans.items() if s}
        return next(d for d, weight in weights.items() if weight >= max(weights.values()) / 10)


class Copy(NamedTuple):
    key: CostKey
    now: Era
    before: Era | None  # if it was far heavier then, and its bytes have gone fast


def copies_of(service: LiveService, start: float) -> Iterator[Copy]:
    newest_first = sorted(service.deployments, key=lambda d: d.record.live)[::-1]
    eras = [Era([d], span) for d in newest_first if (span := d.costs.since(start))]
    for key in dict.fromkeys(key for era in eras for key in era.spending.costs):
        serving = [era for era in eras if traffic(era.spending, key.port).weight]
        if key.method == "fast" or not serving:
            continue
        now, older = _first_era(serving, key)
        before = _first_era(older, key)[0] if older else None
        yield Copy(key, now, before if before and _was_fixed(key, before, now) else None)


def is_notable(cost: Cost | None) -> bool:
    return bool(
        cost and cost.weight and (cost.weight >= LEAST_BYTES or cost.seconds >= LEAST_SECONDS)
    )


def traffic(spending: Spending, port: int | None) -> Cost:
    whole = Cost()
    for key, cost in spending.costs.items():
        if key.port == port:
            whole.add(cost)
    return whole


def _share(key: CostKey, era: Era) -> float:
    whole = traffic(era.spending, key.port).weight
    return era.spending.costs.get(key, Cost()).weight / whole if whole else 0.0


def _first_era(eras: Sequence[Era], key: CostKey) -> tuple[Era, Sequence[Era]]:
    """And the rest. It takes in whatever still runs, or served too little to tell."""
    first = eras[0]
    for at, era in enumerate(eras[1:], 1):
        shares = _share(key, first), _share(key, era)
        differs = max(shares) > ALIKE * min(shares)
        can_tell = all(traffic(e.spending, key.port).weight >= LEAST_BYTES for e in (first, era))
        if differs and can_tell and not era.deployments[0].record.live:
            return first, eras[at:]
        spending = combined([first.spending, era.spending]) or first.spending
        first = Era([*first.deployments, *era.deployments], spending)
    return first, []


def _was_fixed(key: CostKey, before: Era, now: Era) -> bool:
    fast = CostKey(key.port, key.route or "file_to_socket", "fast")
    has_fallen = _share(key, before) > FALL * _share(key, now)
    was_notable = is_notable(before.spending.costs.get(key))
    return was_notable and has_fallen and _share(fast, now) > _share(fast, before)
