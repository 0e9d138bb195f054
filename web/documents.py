"""The JSON that the API takes and gives, where it is more than one of the monitor's records."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

from fastpath.monitor.records import (
    MARK_SECONDS,
    MAX_PLAN_SECONDS,
    MAX_REASON,
    Alert,
    Baseline,
    Bytes,
    DecidingRule,
    Deployment,
    Flow,
    Overview,
    Page,
    Process,
    ServiceSummary,
    Silence,
    Status,
)


class Readings(Struct, kw_only=True):
    read_at: float | None
    stale: bool  # the figures are the last ones read, not the present
    estimated: bool = False  # the recent ones were scaled up under `max_overhead`


class ProcessList(Readings, kw_only=True):
    """Processes that have delivered bytes. One that exited stays listed for a few minutes."""

    processes: list[Process]


class RecentHistory(Struct, kw_only=True):
    """The ratio in each of the last readings, oldest first."""

    ratios: list[float | None]


class ServiceEntry(Struct, kw_only=True):
    """A service: who it is, how it is doing, and its deployments, newest first."""

    id: str
    name: str
    uid: int
    user: str | None
    unit: str | None
    workload: str | None
    first_seen: float
    last_seen: float
    pending_version: str | None
    processes: int
    ratio: float | None
    rate: Bytes
    chunk_bytes: int | None
    cpu_ms_per_gib: float | None
    bounce_cores: float | None
    flows: list[Flow]
    cpu_seconds: float
    bounce_cpu_seconds: float
    opportunity: bool
    open_alerts: int
    deployments: list[Deployment]
    history: RecentHistory
    label: str | None = None
    read_bytes: int = 0
    sending: bool = False
    copy_cores: float | None = None
    copy_cpu_seconds: float = 0.0
    running: bool = False
    estimated_at: float | None = None


class ServiceList(Readings, kw_only=True):
    services: list[ServiceEntry]


class ServiceReport(ServiceEntry, kw_only=True):
    """A service with its baselines, its alerts, and each deployment's tables and stacks."""

    baselines: list[Baseline]
    alerts: list[Alert]
    recent_flows: dict[str, list[Flow]] = {}  # of each running deployment, by its id
    silences: list[Silence] = []
    undoable: bool = False
    accepting_rule: DecidingRule | None = None


class HostOverview(Readings, kw_only=True):
    """Everything that is live, from one reading."""

    ratio: float | None
    rate: Bytes
    bounce_cores: float | None
    alerts: list[Alert]
    services: list[ServiceEntry]
    processes: list[Process]
    copy_cores: float | None = None
    warnings: list[str] = []  # the monitor's own, as in its status
    page: Page | None = None


class SilenceList(Struct):
    silences: list[Silence]


class SilenceRequest(Struct, forbid_unknown_fields=True):
    """A maintenance window that begins now."""

    service: Annotated[str, Meta(min_length=1, max_length=256)]
    seconds: Annotated[float, Meta(ge=1, le=MAX_PLAN_SECONDS)]
    reason: Annotated[str, Meta(min_length=1, max_length=MAX_REASON)]


class AlertList(Struct):
    alerts: list[Alert]


class DaemonStatus(Status, kw_only=True):
    """The collector's health, and the cost of both processes."""

    now: float
    web_pid: int
    web_cpu_seconds: float
    web_rss_bytes: int


class Health(Struct):
    healthy: bool
    reason: str | None = None


class Label(Struct, forbid_unknown_fields=True):
    """A version for the latest deployment or, if `upcoming`, for the next within `seconds`."""

    version: Annotated[str, Meta(min_length=1, max_length=100)]
    upcoming: bool = False
    seconds: Annotated[float, Meta(ge=1, le=MAX_PLAN_SECONDS)] = MARK_SECONDS


class Outcome(Struct):
    message: str


class Problem(Struct):
    error: str


def readings_of(status: Status) -> dict[str, Any]:
    return {"read_at": status.read_at, "stale": not status.healthy, "estimated": status.estimated}


def service_entry(summary: ServiceSummary) -> ServiceEntry:
    known = asdict(summary) | asdict(summary.service)
    known["history"] = RecentHistory(ratios=summary.sparkline)
    return ServiceEntry(**{name: known[name] for name in ServiceEntry.__struct_fields__})


def host_overview(overview: Overview, status: Status) -> HostOverview:
    return HostOverview(
        **readings_of(status),
        ratio=overview.ratio,
        rate=overview.rate,
        bounce_cores=overview.bounce_cores,
        copy_cores=overview.copy_cores,
        warnings=status.warnings,
        alerts=overview.alerts,
        services=[service_entry(summary) for summary in overview.services],
        processes=overview.processes,
        page=overview.page,
    )
