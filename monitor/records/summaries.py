"""What the overview and a service's page show."""

from msgspec import Struct

from fastpath.monitor.records.alerts import Alert
from fastpath.monitor.records.deliveries import DecidingRule
from fastpath.monitor.records.marks_and_silences import Silence
from fastpath.monitor.records.pages import Page
from fastpath.monitor.records.services import Baseline, Deployment, Process, Service
from fastpath.monitor.records.traffic import Bytes, Flow, Route


class ServiceSummary(Struct, kw_only=True):
    service: Service
    processes: int  # alive now
    ratio: float | None  # this and the next four are recent
    rate: Bytes
    chunk_bytes: int | None
    cpu_ms_per_gib: float | None
    bounce_cores: float | None  # CPU cores in use, times the bounced share of the bytes
    sparkline: list[float | None]
    flows: list[Flow]  # since the daemon started: they only grow
    cpu_seconds: float  # likewise
    bounce_cpu_seconds: float  # likewise
    opportunity: bool  # it copies much, and has not regressed
    open_alerts: int
    deployments: list[Deployment]  # the latest five, newest first, without their tables
    read_bytes: int = 0  # into user space, from sockets and large files, since the daemon started
    sending: bool = False  # a process is inside one long fast call
    copy_cores: float | None = None  # as `bounce_cores`, with the rebuffered bytes too
    copy_cpu_seconds: float = 0.0  # and as `bounce_cpu_seconds`
    running: bool = False  # also while `processes` is 0, if none has sent since the daemon started


class ServiceDetail(Struct, kw_only=True):
    summary: ServiceSummary
    deployments: list[Deployment]  # newest first
    baselines: list[Baseline]
    alerts: list[Alert]
    # For each running deployment, by its id: the last 10 to 20 readings in which it had traffic.
    recent_flows: dict[str, list[Flow]] = {}
    silences: list[Silence] = []
    undoable: bool = False  # it has an acceptance that no rule would make again
    accepting_rule: DecidingRule | None = None


class AcceptedFlow(Struct, kw_only=True):
    """A route and port whose baseline was lowered on purpose."""

    service_id: str
    route: Route
    port: int | None
    ratio: float


class Overview(Struct, kw_only=True):
    ratio: float | None
    rate: Bytes
    bounce_cores: float | None
    services: list[ServiceSummary]
    processes: list[Process]
    alerts: list[Alert]  # the open ones
    copy_cores: float | None = None
    page: Page | None = None  # if one was asked for: the lists are then only that page's
    accepted: list[AcceptedFlow] = []  # not on a page
