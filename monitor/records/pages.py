"""One page of the overview's table. A row is a service, or a process of one that is unfolded."""

from typing import Literal

from msgspec import Struct

from fastpath.monitor.records.traffic import BlindSpot

MAX_PAGE_ROWS = 100

Order = Literal[
    "",
    "name",
    "-name",
    "ratio",
    "-ratio",
    "throughput",
    "-throughput",
    "chunk",
    "-chunk",
    "cpu",
    "-cpu",
]


class PageRequest(Struct, frozen=True, kw_only=True):
    filter: str = ""
    sort: Order = ""  # "-" is descending; without one, services with an alert come first
    offset: int = 0
    limit: int = MAX_PAGE_ROWS
    fold: frozenset[str] = frozenset()  # service ids
    unfold: frozenset[str] = frozenset()


class Group(Struct, kw_only=True):
    """A service on the page, with what its processes have in common."""

    listed: int  # its processes, with those that exited lately
    unfolded: bool
    skipped: int  # its processes on earlier pages
    pid: int | None  # if only one runs
    unseen: list[BlindSpot]
    silenced: bool


class Opportunity(Struct):
    """A service that copies much, and has not regressed."""

    id: str
    name: str
    bounce_cpu_seconds: float
    chunk_bytes: int | None
    copy_cpu_seconds: float = 0.0


class Page(Struct, kw_only=True):
    """Where a page lies in the table, and the counts that its lists no longer show."""

    offset: int
    limit: int
    rows: int  # that match the filter
    groups: list[Group]  # one for each of the page's services, in their order
    services: int
    processes: int  # alive
    matching_services: int
    matching_processes: int
    open_alerts: int
    critical_alerts: int
    silences: int
    opportunities: list[Opportunity]
    held_alerts: list[str] = []  # of those listed, the ones that a silence keeps from receivers
