"""One page of the overview's table, filtered and sorted. Hold the turn.

Only the rows on the page are made into records, so a page costs little however many there are.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec import structs

from fastpath.monitor.inventory.inventory import Inventory
from fastpath.monitor.inventory.processes import LiveProcess
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.window import Figures
from fastpath.monitor.records import (
    Alert,
    Group,
    Opportunity,
    Overview,
    Page,
    PageRequest,
    ServiceSummary,
    Silence,
)
from fastpath.monitor.views import summaries

OPEN_UP_TO = 8  # processes; a larger service starts folded, as does one that runs only one
MAX_ALERTS = 5
MAX_OPPORTUNITIES = 4

T = TypeVar("T")


class _Entry(NamedTuple):
    service: LiveService
    figures: Figures
    members: list[LiveProcess]  # those that have exited lately too
    alive: int


class _Match(NamedTuple):
    entry: _Entry
    members: list[LiveProcess]  # those that the filter lets through
    unfolded: bool

    @property
    def rows(self) -> int:
        return 1 + self.unfolded * len(self.members)


class Listing:
    """Of one reading, for every request until the next."""

    def __init__(self, inventory: Inventory, alerts: Sequence[Alert]) -> None:
        self._inventory, self._alerts = inventory, alerts
        self._firing = Counter(alert.service_id for alert in alerts)
        members: dict[LiveService, list[LiveProcess]] = defaultdict(list)
        for process in *inventory.processes.values(), *inventory.exited:
            members[process.service].append(process)
        alive = Counter(process.service for process in inventory.processes.values())
        entries = (
            _Entry(s, summaries.recent(inventory, s), members[s], alive[s])
            for s in inventory.services.values()
        )
        self._entries = sorted(entries, key=self._attention)
        self._host = summaries.host(inventory, [(e.service, e.figures) for e in self._entries])
        self._opportunities = self._best_opportunities()

    def page(self, request: PageRequest, silences: Sequence[Silence]) -> Overview:
        matches = list(_matching(self._sorted_services(request.sort), request))
        rows = sum(match.rows for match in matches)
        # The table may have shrunk since its address was made.
        last_page = max(rows - 1, 0) // request.limit * request.limit
        offset = request.offset if request.offset < rows else last_page
        silenced = {silence.service for silence in silences}
        services, processes, groups = [], [], []
        for match, first, stop in _cut(matches, offset, request.limit):
            entry = match.entry
            members = self._sorted_members(match.members, request.sort) if stop > first else []
            services.append(self._summary(entry))
            processes += [summaries.process_view(self._inventory, p) for p in members[first:stop]]
            groups.append(_group(match, first, silenced))
        page = Page(
            offset=offset,
            limit=request.limit,
            rows=rows,
            groups=groups,
            services=len(self._entries),
            processes=len(self._inventory.processes),
            matching_services=len(matches),
            matching_processes=sum(p.exited_at is None for m in matches for p in m.members),
            open_alerts=len(self._alerts),
            critical_alerts=sum(alert.severity == "critical" for alert in self._alerts),
            silences=len(silences),
            opportunities=self._opportunities,
        )
        alerts = list(self._alerts[:MAX_ALERTS])
        held = {alert_id for silence in silences for alert_id in silence.held}
        page.held_alerts = [alert.id for alert in alerts if alert.id in held]
        return structs.replace(
            self._host, services=services, processes=processes, alerts=alerts, page=page
        )

    def _attention(self, entry: _Entry) -> tuple[int, str, str]:
        """The default order ignores how much traffic there is, so that rows hold still."""
        record = entry.service.record
        if self._firing[record.id]:
            rank = 0
        elif not (entry.alive or entry.service.live):
            rank = 3
        else:
            rank = 2 if entry.figures.ratio is None else 1
        return rank, record.name.lower(), record.id

    def _sorted_services(self, sort: str) -> list[_Entry]:
        column = sort.removeprefix("-")
        if column == "name":
            return sorted(
                self._entries, key=lambda e: e.service.record.name.lower(), reverse=sort != column
            )
        return _by(self._entries, sort, lambda e: _figure(column, e.figures, e.service.chunk))

    def _sorted_members(self, members: list[LiveProcess], sort: str) -> list[LiveProcess]:
        column = sort.removeprefix("-")

        def value(process: LiveProcess) -> float | None:
            if column == "name":
                return process.task.pid
            return _figure(column, summaries.recent(self._inventory, process), process.chunk)

        ordered = _by(sorted(members, key=lambda process: process.task.pid), sort, value)
        return sorted(ordered, key=lambda process: process.exited_at is not None)

    def _summary(self, entry: _Entry) -> ServiceSummary:
        """Without the flows, of which a service may have hundreds."""
        firing = self._firing[entry.service.record.id]
        return summaries.summary(self._inventory, entry.service, entry.alive, firing, brief=True)

    def _best_opportunities(self) -> list[Opportunity]:
        """By the CPU spent since the daemon started, which does not flicker as a rate would."""
        found = (
            service
            for service in self._inventory.services.values()
            if summaries.is_opportunity(service) and not self._firing[service.record.id]
        )
        return [
            Opportunity(
                s.record.id, s.record.name, s.bounce_cpu_seconds, s.chunk, s.copy_cpu_seconds
            )
            for s in heapq.nlargest(MAX_OPPORTUNITIES, found, key=lambda s: s.copy_cpu_seconds)
        ]


def _matching(entries: list[_Entry], request: PageRequest) -> Iterator[_Match]:
    """A word that is not in what names a service must begin one of its PIDs."""
    words = request.filter.lower().split()
    for entry in entries:
        record, members = entry.service.record, entry.members
        text = _searchable(entry.service) if words else ""
        if rest := [word for word in words if word not in text]:
            members = [p for p in members if all(map(str(p.task.pid).startswith, rest))]
            if not members:
                continue
        few = entry.alive > 1 and len(members) <= OPEN_UP_TO
        wanted = few or bool(rest) or record.id in request.unfold
        unfolded = wanted and len(entry.members) > 1 and record.id not in request.fold
        yield _Match(entry, members, unfolded)


def _searchable(service: LiveService) -> str:
    record = service.record
    version = service.deployments[-1].record.version if service.deployments else None
    return " ".join(filter(None, (*service.names, record.user, version))).lower()


def _cut(matches: list[_Match], offset: int, limit: int) -> Iterator[tuple[_Match, int, int]]:
    """The services that reach into the page, each with the slice of its processes that does."""
    row = 0
    for match in matches:
        if row >= offset + limit:
            return
        if row + match.rows > offset:
            yield match, max(offset - row - 1, 0), min(offset + limit - row, match.rows) - 1
        row += match.rows


def _figure(column: str, figures: Figures, chunk: int | None) -> float | None:
    """As the table shows it: what describes relaying is unknown while nothing is relayed."""
    if column == "throughput":
        return figures.rate.relayed + figures.rate.other
    if not figures.rate.relayed:
        return None
    if column == "chunk":
        return None if figures.ratio == 1 else chunk
    return figures.ratio if column == "ratio" else figures.cpu_ms_per_gib


def _by(items: list[T], sort: str, value: Callable[[T], float | None]) -> list[T]:
    """Stable, with the unknown last in either direction."""
    sign = -1 if sort.startswith("-") else 1

    def key(item: T) -> tuple[bool, float]:
        figure = value(item)
        return figure is None, sign * (figure or 0)

    return sorted(items, key=key) if sort else items


def _group(match: _Match, first: int, silenced: set[str]) -> Group:
    service, members = match.entry.service, match.entry.members
    running = [process for process in members if process.exited_at is None]
    return Group(
        listed=len(members),
        unfolded=match.unfolded,
        skipped=first,
        pid=running[0].task.pid if len(running) == 1 else None,
        unseen=sorted({spot for process in running for spot in summaries.blind_spots(process)}),
        silenced=not silenced.isdisjoint((service.record.id, *service.names)),
    )
