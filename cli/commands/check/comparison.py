"""A run of `check` against its baseline, program by program. Pure."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from fastpath.cli.commands.check.demand import Demand
from fastpath.cli.output.findings import Finding
from fastpath.monitor.accounting.usage import sum_of
from fastpath.monitor.records import FlowKey

Programs = Mapping[str, Finding]


def by_name(demand: Demand, run: Sequence[Finding]) -> Programs:
    """The judged flows of the busiest program of each name."""
    return {f.program: _narrowed(demand, f) for f in reversed(run) if demand.names(f.program)}


def fallen(demand: Demand, good: Programs, judged: Sequence[Finding]) -> list[Finding]:
    return [
        finding
        for finding in _comparable(demand, good, judged)
        if _fast_share(good[finding.program]) - _fast_share(finding) > demand.max_drop
    ]


def covers(demand: Demand, good: Programs, judged: Sequence[Finding]) -> bool:
    """Whether the comparison proves anything. A client alone does not stand for its server."""
    compared = {finding.program for finding in _comparable(demand, good, judged)}
    fast = {name for name, f in good.items() if _is_enough(demand, sum_of(f.flows).fast)}
    return bool(compared & fast if fast else compared)


def best_of(demand: Demand, baseline: Sequence[Finding], run: Sequence[Finding]) -> list[Finding]:
    """The next baseline. Only a program's run that is at least as good replaces its old one."""
    good, now = by_name(demand, baseline), by_name(demand, run)

    def is_replaced(name: str) -> bool:
        if name not in now:
            return False
        if not _sets_a_bar(demand, good[name]):
            return True
        return _sets_a_bar(demand, now[name]) and _fast_share(now[name]) >= _fast_share(good[name])

    kept = [f for f in baseline if _sets_a_bar(demand, f) and not is_replaced(f.program)]
    names = {finding.program for finding in kept}
    return kept + [finding for finding in run if finding.program not in names]


def _comparable(demand: Demand, good: Programs, judged: Sequence[Finding]) -> list[Finding]:
    def is_comparable(finding: Finding) -> bool:
        then, now = good.get(finding.program), sum_of(finding.flows)
        has_bar = then is not None and _sets_a_bar(demand, then)
        return has_bar and _is_enough(demand, now.weight + now.other)

    return list(filter(is_comparable, judged))


def _narrowed(demand: Demand, good: Finding) -> Finding:
    """A server may have had another port then, but its routes are the same."""
    flows = [flow for flow in good.flows if demand.covers(FlowKey(flow.route, demand.port))]
    same_port = [flow for flow in flows if demand.port and flow.port == demand.port]
    return structs.replace(good, flows=same_port or flows)


def _sets_a_bar(demand: Demand, finding: Finding) -> bool:
    return _is_enough(demand, sum_of(finding.flows).weight)


def _is_enough(demand: Demand, count: int) -> bool:
    return count >= max(demand.min_bytes, 1)


def _fast_share(finding: Finding) -> float:
    return sum_of(finding.flows).untouched
