"""What copying costs in CPU, and the words for it."""

from collections.abc import Container, Mapping, Sequence

from fastpath.base.quantities import cores, size
from fastpath.monitor.accounting.charges import method_of
from fastpath.monitor.accounting.outlets import CopierKey
from fastpath.monitor.accounting.usage import sum_of
from fastpath.monitor.diagnosis.savings import beside_encryption, saving, without_work
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.records import GIB, Cost, Fix, Flow

FEWEST_TICKS = 5  # for an alert's cost
RECENT_SECONDS = 30
_VERBS = {"socket_to_socket": "proxies", "socket_to_file": "stores"}


def cores_saved(
    deployment: LiveDeployment, ports: Container[int | None], rates: Mapping[CopierKey, float]
) -> float | None:
    """By fixing these copiers, at their weights a second. None until the clock can tell."""
    spent = deployment.costs.since(deployment.record.last_seen - RECENT_SECONDS)
    if not spent or not spent.tick_seconds:
        return None
    saved, measured = 0.0, 0.0
    for way in {(copier.route, method_of(copier)) for copier in rates}:
        cost, is_tls = Cost(), False
        for key, each in spent.costs.items():
            if key.port in ports and (key.route, key.method) == way:
                cost.add(each)
                is_tls |= key.port in deployment.tls and deployment.tls[key.port].mode != "kernel"
        measured += cost.seconds
        if is_tls:
            cost = beside_encryption(cost) or without_work(cost)
        rate = sum(r for copier, r in rates.items() if (copier.route, method_of(copier)) == way)
        seconds = saving(cost, *way, spent.tick_seconds).likely * spent.calibration
        saved += seconds * rate / max(cost.weight, 1)
    return saved if measured >= FEWEST_TICKS * spent.tick_seconds else None


def cores_wasted(
    cpu_ms_per_gib_before: float | None, cpu_ms_per_gib: float | None, rate: float | None
) -> float | None:
    """The extra CPU at `rate` bytes a second."""
    if cpu_ms_per_gib_before is None or cpu_ms_per_gib is None or rate is None:
        return None
    return max(cpu_ms_per_gib - cpu_ms_per_gib_before, 0) / 1000 * rate / GIB


def cpu_ms_per_gib(flows: Sequence[Flow]) -> float | None:
    """Of the processes as a whole, while they served these flows."""
    return sum_of(flows).cpu_ms_per_gib or None


def cost_of(
    now: float | None, before: float | None, rate: float | None, wasted: float | None = None
) -> str | None:
    """From CPU ms per GiB. Unless it is given, the waste is the difference from `before`."""
    wasted = cores_wasted(before, now, rate) if wasted is None else wasted
    waste = f"{cores(wasted)} wasted at {size(rate)}/s" if wasted and rate else None
    if not now:
        return waste
    cost = f"{now:,.0f} CPU ms per GiB"
    if before is not None:
        cost += f", against {before:,.0f} before"
    if not rate:
        return cost
    in_use = f"{cores(now / 1000 * rate / GIB)} in use at {size(rate)}/s"
    return f"{cost}: {waste or in_use}"


def what_of(fix: Fix) -> str:
    """Only what was measured: that bytes shrink does not prove a compressor."""
    verb, after = _VERBS.get(fix.route or "", "copies"), ""
    kept = fix.delivered_bytes / max(fix.copied_weight, 1)
    if fix.method == "mapped":
        verb = "maps and writes"
    elif fix.method == "cache_fill":
        verb = "fills a cache from"
    elif fix.diagnosis.tls:
        verb = "encrypts"
    elif fix.method == "rebuffered" and kept < 0.9:
        verb, after = "shrinks", f" to {kept:.0%}"
    names = [source.title.removeprefix("from ") for source in fix.sources]
    port = f" on port {fix.port}" if fix.port else ""
    return f"{fix.service_name} {verb} {', '.join(names) or 'bytes'}{after}{port}"


def advice_of(fix: Fix) -> list[str]:
    if fix.method == "cache_fill":
        return ["A cache has to read what it stores. Fewer misses make fewer copies."]
    checks = [possible.check for possible in fix.diagnosis.possible_causes]
    return fix.diagnosis.fixes or checks or ["None is known. `fastpath explain` shows its stacks."]
