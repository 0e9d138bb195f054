"""Charges one process's ticks and CPU time to its copiers, sources and flows. Pure."""

from collections.abc import Callable, Mapping

from msgspec import structs

from fastpath.monitor.accounting.outlets import ROUTES, CopierKey, Outlet, Output, outlet_of
from fastpath.monitor.accounting.sources import Naming
from fastpath.monitor.records import Cost, Method, Route
from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import Activity, Tally

_ALONE_SHARE = 0.95  # of a process's bytes; the rest may be headers, requests and logs
_SHORT_BYTES = 4 << 10  # a write, of what came from a socket
_CALL_BYTES = 14 << 10  # a write takes as long as sending this many bytes more

Outputs = Mapping[Outlet, Output]


def method_of(copier: CopierKey) -> Method:
    if copier.exemption == "cache_fill":
        return "cache_fill"
    if copier.how == "memory":
        return "mapped"
    return "bounced" if copier.how == "bounced" else "rebuffered"


def charge_ticks(activity: Activity, outputs: Outputs, naming: Naming, tick: float) -> None:
    for tally in activity.tallies:
        if tally.sending or tally.working:
            _charge_tally(tally, outputs, naming, tick)
    files, sockets, helping, _ = (ticks * tick for ticks in activity.ticks)
    if files:
        read = max(activity.bulk_file_bytes, activity.small_file_bytes)
        _spread(Cost(reading=files), outputs, lambda c: _is_from(c, "file"), read)
    if sockets:
        read = activity.bulk_socket_bytes
        _spread(Cost(reading=sockets), outputs, lambda c: _is_from(c, "socket"), read)
    if helping:
        _spread(Cost(helping=helping), outputs, lambda copier: copier.how == "estimated")


def _is_from(copier: CopierKey, kind: str) -> bool:
    return bool(copier.route and copier.route.startswith(kind))


def _charge_tally(tally: Tally, outputs: Outputs, naming: Naming, tick: float) -> None:
    if not (output := outputs.get(outlet := outlet_of(tally))):
        return
    writing, overhead = tally.sending * tick, _CALL_BYTES * tally.calls
    calling = writing * overhead / (overhead + tally.bytes or 1)
    cost = Cost(working=tally.working * tick, sending=writing - calling, calling=calling)
    route = ROUTES.get((tally.source, tally.target))
    if tally.path == Path.FAST:
        output.costs[route, "fast"].add(cost)
        return
    copiers = {copier for portion in output.sources.values() for copier in portion.copies}
    if tally.path in (Path.UNMATCHED, Path.LARGE):
        # Those that proved to be copies share the time with the headers and generated replies.
        usages = output.usage.values()
        written = sum(usage.other for usage in usages) + sum(_estimated(output))
        _spread(cost, {outlet: output}, lambda c: c.how in ("estimated", "memory"), written)
        return
    is_bounce = tally.path == Path.BOUNCED
    if _is_short(tally):
        cost = (
            Cost(replying=cost.seconds)
            if is_bounce
            else Cost(working=cost.working, replying=writing)
        )
    on_route = [copier for copier in copiers if copier.route == route]
    # Writes that looked rebuffered may have proved to be the pieces of a bounce.
    own = [copier for copier in on_route if (copier.how == "bounced") == is_bounce] or on_route
    if not own:
        return
    if not tally.ticked:
        _spread(cost, {outlet: output}, own.__contains__)
        return
    way = route, method_of(own[0])
    output.costs[way].add(cost)
    for source, share, _ in naming.shares_of(structs.replace(tally, sources=tally.ticked)):
        output.costly[way][source] += share * cost.seconds


def _is_short(tally: Tally) -> bool:
    if tally.source == Kind.FILE:
        return tally.small
    return tally.bytes < _SHORT_BYTES * tally.calls


def _estimated(output: Output) -> list[float]:
    copies = (each for portion in output.sources.values() for each in portion.copies.items())
    return [weight for copier, weight in copies if copier.how == "estimated"]


def _spread(
    cost: Cost, outputs: Outputs, is_wanted: Callable[[CopierKey], bool], whole: float = 0
) -> None:
    """By weight, among the wanted copiers and whatever else makes up the `whole`."""
    copies = [
        (output, source, copier, weight)
        for output in outputs.values()
        for source, portion in output.sources.items()
        for copier, weight in portion.copies.items()
        if weight and source.kind != "memory" and is_wanted(copier)
    ]
    whole = max(whole, sum(weight for *_, weight in copies))
    for output, source, copier, weight in copies:
        way = copier.route, method_of(copier)
        # A small file's one read only gives way to a call of sendfile.
        stays = cost.reading and copier.exemption == "small_file"
        output.costs[way].add(Cost(replying=cost.reading) if stays else cost, weight / whole)
        output.costly[way][source] += cost.seconds * weight / whole


def charge_flows(outputs: Outputs, seconds: float | None, has_clock: bool) -> None:
    """Each flow has its ticks' time, and by weight a part of the process's other `seconds`.

    The parts add up to `seconds`. One part is exact only if its route was alone.
    """
    flows = [
        (usage, _seconds_of(output, route) if output.costs else {})
        for output in outputs.values()
        for route, usage in output.usage.items()
    ]
    weight = sum(usage.weight for usage, _ in flows)
    for usage, spent in flows:
        usage.bounce_cpu = spent.get("bounced", 0.0)
        usage.copy_cpu = sum(spent.values()) - spent.get("fast", 0.0) - spent.get("mapped", 0.0)
    if seconds is None or not weight:
        return
    other = sum(usage.other for usage, _ in flows)
    ticked = sum(sum(spent.values()) for usage, spent in flows if usage.weight)
    scale, rest = min(1.0, seconds / (ticked or 1)), max(0.0, seconds - ticked)
    for usage, spent in flows:
        if not usage.weight:
            continue
        usage.timed = usage.weight
        usage.shared = usage.timed if usage.timed < _ALONE_SHARE * (weight + other) else 0
        usage.cpu_seconds = scale * sum(spent.values()) + rest * usage.weight / weight
        if not has_clock:
            usage.copy_cpu = seconds * usage.copied / (weight + other)
            usage.bounce_cpu = seconds * usage.bounced / (weight + other)


def _seconds_of(output: Output, route: Route | None) -> dict[Method, float]:
    return {method: cost.seconds for (on, method), cost in output.costs.items() if on == route}
