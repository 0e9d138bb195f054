"""Sorts one process's tallies into the four classes, and credits its reads to outlets. Pure."""

from collections import defaultdict

from fastpath.monitor.accounting.charges import charge_flows, charge_ticks
from fastpath.monitor.accounting.outlets import (
    FROM_MEMORY,
    ROUTES,
    CopierKey,
    Exemption,
    Outlet,
    Output,
    chunk_class,
    outlet_of,
)
from fastpath.monitor.accounting.sources import MEMORY, Naming, Source
from fastpath.monitor.accounting.usage import Flows
from fastpath.monitor.records import FlowKey
from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import Activity, StackSample, Tally

_FRAMING = 1.05  # record headers and tags; also the skew between reading two maps
_BEST_COMPRESSION = 1200  # past deflate's best, the reply may be a checksum of what was read
# Across threads, rebuffering is a guess: reads and writes take turns, and their volumes are alike.
_MIN_TURNS = 2
_MIN_BYTES = 64 << 10
_LIKE_VOLUME = 20  # a greater shrinkage is believed only of a socket that gets nothing fast
_MAX_GROWTH = 4  # beyond this the output is generated, and the reads are beside the point
_PREFIX_BYTES = 1 << 10
_STORED_SHARE = 0.8  # of what a cache passes on while it fills, this much also goes to disk

Outputs = dict[Outlet, Output]
Shares = list[tuple[Source, float, int]]


def flow_key(moved: Tally | StackSample) -> FlowKey:
    return FlowKey(ROUTES.get((moved.source, moved.target)), moved.port)


def flows_of(outputs: Outputs) -> Flows:
    flows = Flows()
    for outlet, output in outputs.items():
        for route, usage in output.usage.items():
            flows[FlowKey(route, outlet.port)].add(usage)
    return flows


class Accountant:
    """Holds the little that one process carries from a reading to the next."""

    __slots__ = ("_owed", "_streaming", "_undelivered", "naming")

    def __init__(self, naming: Naming | None = None) -> None:
        self.naming = naming or Naming()
        self._owed = 0  # pieces that were reported before they proved to be a bounce
        self._streaming = False
        self._undelivered = 0.0  # CPU seconds in the readings since its last delivery

    def sort(self, activity: Activity) -> Outputs:
        outputs: Outputs = defaultdict(Output)
        spent = [0] * len(Kind)  # the reads that a class has accounted for, by source
        fed, unmatched = [], []
        for tally in activity.tallies:
            if tally.path == Path.REBUFFERED:
                fed.append(tally)
            elif tally.path > Path.BOUNCED:
                unmatched.append(tally)
            else:
                shares = [] if _is_prefix(tally, activity) else self.naming.shares_of(tally)
                spent[tally.source] += _add_exact(outputs[outlet_of(tally)], tally, shares)
                self._owed += tally.reclaimed
        if fed:
            unmatched += self._sort_fed(activity, fed, spent, outputs)
        if unmatched:
            self._sort_unmatched(activity, unmatched, spent, outputs)
        if len(outputs) > 1:
            _exempt_cache_fills(outputs)
        self._charge(activity, outputs)
        return outputs

    def _charge(self, activity: Activity, outputs: Outputs) -> None:
        seconds, tick = activity.cpu_seconds, activity.tick_seconds
        if not outputs:
            self._undelivered += seconds or 0.0
            return
        if tick:
            charge_ticks(activity, outputs, self.naming, tick)
        if tick and seconds is not None and self._undelivered:
            # Of the time before this reading, only the work on these very bytes is theirs.
            seconds += min(self._undelivered, tick * sum(t.working for t in activity.tallies))
        self._undelivered = 0.0
        charge_flows(outputs, seconds, has_clock=bool(tick))

    def _sort_fed(
        self, activity: Activity, tallies: list[Tally], spent: list[int], outputs: Outputs
    ) -> list[Tally]:
        """Returns those that only stood between a read and its bounce or fast call: headers."""
        claimed = sum(tally.read for tally in tallies)
        unspent = claimed
        if any(spent):
            # A run claims all that it read, though a later write may bounce most of that.
            read = activity.read_bytes + activity.small_file_bytes
            unspent = min(claimed, read - sum(spent))
            if 2 * unspent <= min(claimed, sum(tally.bytes for tally in tallies)):
                return tallies
        credits = _credits(tallies, claimed - unspent)
        for tally, credit in zip(tallies, credits, strict=True):
            repaid = self._repay(tally.bytes)
            if repaid == tally.bytes > 0:
                continue
            written, read = tally.bytes - repaid, max(0, credit - repaid)
            spent[tally.source] += read
            copier = CopierKey(flow_key(tally).route, "rebuffered", 0, _exemption(tally))
            shares = self.naming.shares_of(tally)
            if read > written * _BEST_COMPRESSION:
                copier = copier._replace(how="estimated")
            _add_rebuffered(outputs[outlet_of(tally)], copier, shares, read, written, tally.calls)
        return []

    def _sort_unmatched(
        self, activity: Activity, tallies: list[Tally], spent: list[int], outputs: Outputs
    ) -> None:
        files = max(0.0, activity.bulk_file_bytes - spent[Kind.FILE] * _FRAMING)
        sockets = max(0.0, activity.bulk_socket_bytes - spent[Kind.SOCKET] * _FRAMING)
        source = Kind.FILE if files >= sockets else Kind.SOCKET
        small = source == Kind.FILE and activity.small_file_bytes > activity.bulk_file_bytes / 2
        streaming = activity.turns / activity.readings >= (1 if self._streaming else _MIN_TURNS)
        reads = int(files + sockets) if streaming else 0
        self._streaming = False

        # The busiest outlet has the first claim on the reads, so a log beside a stream has none.
        for outlet, (written, calls, large) in _busiest_first(tallies):
            output, repaid = outputs[outlet], self._repay(written)
            own = [tally for tally in tallies if outlet_of(tally) == outlet]
            written -= repaid
            rebuffered = 0
            if _may_be_fed(outlet, output, reads, written, _MIN_BYTES * activity.readings):
                rebuffered = min(written, int(reads * _FRAMING))
                read = reads if written * _FRAMING < reads / 2 else min(reads, rebuffered)
                reads -= read
                self._streaming = True
                route = ROUTES[source, Kind.SOCKET if outlet.to_socket else Kind.FILE]
                copier = CopierKey(route, "estimated", 0, "small_file" if small else None)
                fed_calls = calls * rebuffered // written
                _add_rebuffered(
                    output, copier, self.naming.hints_of(own), read, rebuffered, fed_calls
                )
                calls -= fed_calls
            if written > rebuffered or calls:
                output.usage[None].other += written - rebuffered
                output.usage[None].other_calls += calls
            mapped = self._add_mapped(output, own, written - rebuffered)
            if outlet.to_socket and (generated := large - repaid - rebuffered - mapped) > 0:
                output.sources[MEMORY].copies[FROM_MEMORY] += generated

    def _add_mapped(self, output: Output, tallies: list[Tally], unclaimed: int) -> float:
        """Writes from a mapped file are `other` bytes, but they have a source. Returns how many."""
        mapped = 0.0
        for tally in (tally for tally in tallies if tally.sources):
            shares = [each for each in self.naming.shares_of(tally) if each[0].kind == "file"]
            weight = min(tally.bytes, unclaimed - mapped)
            _share_out(output, shares, weight, FROM_MEMORY)
            mapped += weight * sum(share for _, share, _ in shares)
        return mapped

    def _repay(self, written: int) -> int:
        repaid = min(self._owed, written)
        self._owed -= repaid
        return repaid


def _credits(tallies: list[Tally], excess: int) -> list[int]:
    """Each one's reads, less its part of the excess, which is by how far they exceed its bytes."""
    surpluses = [max(0, tally.read - tally.bytes) for tally in tallies]
    share = min(1.0, excess / (sum(surpluses) or 1))
    return [t.read - int(share * surplus) for t, surplus in zip(tallies, surpluses, strict=True)]


def _exemption(tally: Tally) -> Exemption | None:
    return "small_file" if tally.small else "upload" if tally.inbound else None


def _is_prefix(tally: Tally, activity: Activity) -> bool:
    """Servers sniff or send a file's first bytes before the fast call. That says nothing of it."""
    if tally.path != Path.BOUNCED or tally.source != Kind.FILE or tally.chunk >= _PREFIX_BYTES:
        return False
    fast = (each for each in activity.tallies if each.path == Path.FAST and each.port == tally.port)
    return tally.small or tally.calls <= 2 * sum(each.calls for each in fast)


def _add_exact(output: Output, tally: Tally, shares: Shares) -> int:
    """A fast call or a bounce. Returns the bytes that were read for it."""
    route = ROUTES.get((tally.source, tally.target))
    usage = output.usage[route]
    if tally.path == Path.FAST:
        usage.fast += tally.bytes
        usage.fast_calls += tally.calls
        usage.read_and_sent += 0 if tally.small else tally.read
        read, copier = tally.read, None
    else:
        usage.bounced += tally.bytes
        usage.bounced_calls += tally.calls
        usage.copied += tally.bytes
        read = tally.bytes
        copier = CopierKey(route, "bounced", chunk_class(tally.chunk), _exemption(tally))
    if route:
        usage.read += 0 if tally.small else read
        _share_out(output, shares, tally.bytes, copier)
    return read


def _add_rebuffered(
    output: Output, copier: CopierKey, shares: Shares, read: int, written: int, calls: int
) -> None:
    usage, weight = output.usage[copier.route], max(read, written)
    usage.rebuffered += written
    usage.rebuffered_calls += calls
    usage.read += 0 if copier.exemption == "small_file" else read
    usage.copied += weight
    _share_out(output, shares, weight, copier)


def _share_out(output: Output, shares: Shares, weight: float, copier: CopierKey | None) -> None:
    """Without a copier, the bytes are fast."""
    for source, share, samples in shares:
        if share * weight <= 0:
            continue
        portion = output.sources[source]
        portion.samples += samples
        if copier:
            portion.copies[copier] += share * weight
        else:
            portion.fast += share * weight


def _may_be_fed(outlet: Outlet, output: Output, reads: int, written: int, least: int) -> bool:
    if written * _LIKE_VOLUME >= reads:
        return least <= written <= reads * _MAX_GROWTH
    alone = outlet.to_socket and not any(usage.relayed for usage in output.usage.values())
    return alone and least * _LIKE_VOLUME <= reads <= written * _BEST_COMPRESSION


def _busiest_first(tallies: list[Tally]) -> list[tuple[Outlet, list[int]]]:
    """Bytes, calls and bytes in large writes for each outlet."""
    outlets: dict[Outlet, list[int]] = {}
    for tally in tallies:
        sums = outlets.setdefault(outlet_of(tally), [0, 0, 0])
        sums[0] += tally.bytes
        sums[1] += tally.calls
        sums[2] += tally.bytes * (tally.path == Path.LARGE)
    return sorted(outlets.items(), key=lambda outlet: outlet[1], reverse=True)


def _exempt_cache_fills(outputs: Outputs) -> None:
    """A cold cache passes on what it fetches, and also stores it. A proxy only passes it on."""
    disk = outputs.get(Outlet(to_socket=False, port=None))
    if not disk:
        return
    stored = sum(u.relayed + u.other for r, u in disk.usage.items() if r != "file_to_file")
    # Whichever write comes second finds its read spent, and looks like one from memory.
    for route in "socket_to_socket", None:
        passed = [
            (portion.copies, copier)
            for output in outputs.values()
            for portion in output.sources.values()
            for copier in portion.copies
            if copier.route == route and not copier.exemption
        ]
        weight = round(sum(copies[copier] for copies, copier in passed))
        if stored >= _STORED_SHARE * weight:
            stored -= weight
            for copies, copier in passed:
                copies[copier._replace(exemption="cache_fill")] = copies.pop(copier)
