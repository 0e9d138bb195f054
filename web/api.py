"""The JSON API. One table of operations makes both the routes and the OpenAPI document."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

from msgspec.structs import asdict

from fastpath.base.memory import resident_bytes
from fastpath.monitor.records import AlertDetail, History, Silence, Verification, WasteReport
from fastpath.web.collector import Collector
from fastpath.web.documents import (
    AlertList,
    DaemonStatus,
    HostOverview,
    Label,
    Outcome,
    ProcessList,
    ServiceList,
    ServiceReport,
    SilenceList,
    SilenceRequest,
    host_overview,
    readings_of,
    service_entry,
)
from fastpath.web.errors import RequestError
from fastpath.web.queries import (
    MAX_ALERTS,
    AlertQuery,
    HistoryQuery,
    OverviewQuery,
    ReportQuery,
    ServiceQuery,
    VerifyQuery,
)

PREFIX = "/api/v1"


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Callable[..., Any]

    @property
    def types(self) -> dict[str, Any]:
        """The handler's annotations, among them `query`, `body` and `return`."""
        return get_type_hints(self.handler)


class Api:
    """Each docstring is its operation's summary in the OpenAPI document."""

    def __init__(self, collector: Collector, warnings: tuple[str, ...]) -> None:
        self._collector = collector
        self._client = collector.client
        self._warnings = warnings

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/overview", self.overview),
            Operation("GET", "/history", self.host_history),
            Operation("GET", "/processes", self.processes),
            Operation("GET", "/services", self.services),
            Operation("GET", "/services/<service>", self.service),
            Operation("GET", "/services/<service>/history", self.service_history),
            Operation("POST", "/services/<service>/mark", self.mark),
            Operation("DELETE", "/services/<service>/mark", self.withdraw_mark),
            Operation("POST", "/services/<service>/accept", self.accept_service),
            Operation("DELETE", "/services/<service>/accept", self.undo_acceptance),
            Operation("GET", "/alerts", self.alerts),
            Operation("GET", "/alerts/<alert>", self.alert),
            Operation("POST", "/alerts/<alert>/accept", self.accept_alert),
            Operation("DELETE", "/alerts/<alert>/accept", self.undo_alert_acceptance),
            Operation("GET", "/verify", self.verify),
            Operation("GET", "/report", self.report),
            Operation("GET", "/silences", self.silences),
            Operation("POST", "/silences", self.silence),
            Operation("DELETE", "/silences/<silence>", self.end_silence),
            Operation("GET", "/status", self.status),
        ]

    def overview(self, query: OverviewQuery) -> HostOverview:
        """The host's totals, open alerts, services and processes: all, or one page."""
        status, page = self._collector.status(), query.page()
        overview = self._client.overview(page) if page else self._collector.overview()
        return host_overview(overview, status)

    def host_history(self, query: HistoryQuery) -> History:
        """The history of all services together."""
        return self._client.history(None, query.seconds, query.start, query.end)

    def processes(self, query: ServiceQuery) -> ProcessList:
        """Each process's totals and recent ratio."""
        status = self._collector.status()
        processes = self._collector.overview().processes
        chosen = [p for p in processes if query.service in ("", p.service_id, p.service)]
        return ProcessList(**readings_of(status), processes=chosen)

    def services(self, query: ServiceQuery) -> ServiceList:
        """Services, with their latest deployments and recent history."""
        status = self._collector.status()
        entries = map(service_entry, self._collector.overview().services)
        chosen = [entry for entry in entries if query.service in ("", entry.id, entry.name)]
        return ServiceList(**readings_of(status), services=chosen)

    def service(self, service: str) -> ServiceReport:
        """One service in full."""
        detail = self._client.service(service)
        entry = asdict(service_entry(detail.summary))
        entry["deployments"] = detail.deployments
        return ServiceReport(
            **entry,
            baselines=detail.baselines,
            alerts=detail.alerts,
            recent_flows=detail.recent_flows,
            silences=detail.silences,
            undoable=detail.undoable,
            accepting_rule=detail.accepting_rule,
        )

    def service_history(self, service: str, query: HistoryQuery) -> History:
        """One service's history."""
        return self._client.history(service, query.seconds, query.start, query.end)

    def mark(self, service: str, body: Label) -> Outcome:
        """Label a deployment with a version."""
        return Outcome(self._client.mark(service, body.version, body.upcoming, body.seconds))

    def withdraw_mark(self, service: str) -> Outcome:
        """Withdraw the version that waits for the next deployment."""
        return Outcome(self._client.withdraw_mark(service))

    def accept_service(self, service: str) -> Outcome:
        """Make a service's present state its baseline, and resolve its alerts."""
        return Outcome(self._client.accept(service))

    def undo_acceptance(self, service: str) -> Outcome:
        """Restore the baselines that accepting replaced."""
        return Outcome(self._client.accept(service, undo=True))

    def alerts(self, query: AlertQuery) -> AlertList:
        """Open alerts, then past ones, newest first."""
        filtered = query.service or query.status == "resolved"
        alerts = [
            alert
            for alert in self._client.alerts(MAX_ALERTS if filtered else query.limit)
            if query.status in ("all", alert.status)
            and query.service
            in ("", alert.service_id, alert.service_name, alert.unit, alert.workload)
        ]
        return AlertList(alerts[: query.limit])

    def alert(self, alert: str) -> AlertDetail:
        """One alert, with its delivery attempts."""
        return self._client.alert(alert)

    def accept_alert(self, alert: str) -> Outcome:
        """Make the change behind one alert the baseline, and resolve it."""
        service = self._client.alert(alert).alert.service_id
        return Outcome(self._client.accept(service, alert=alert))

    def undo_alert_acceptance(self, alert: str) -> Outcome:
        """Restore the baselines that accepting this one alert replaced."""
        service = self._client.alert(alert).alert.service_id
        return Outcome(self._client.accept(service, undo=True, alert=alert))

    def verify(self, query: VerifyQuery) -> Verification:
        """Whether a service's newest deployment is as good as the one before."""
        if not query.service:
            raise RequestError(400, "service is missing; give a service's id or name.")
        return self._client.verify(query.service, query.version or None, query.max_cpu_increase)

    def report(self, query: ReportQuery) -> WasteReport:
        """Services by the CPU that they spend on copying, each with its cause and its fix."""
        return self._client.report(query.seconds, query.limit)

    def silences(self) -> SilenceList:
        """The maintenance windows that are under way."""
        return SilenceList(self._client.silences())

    def silence(self, body: SilenceRequest) -> Silence:
        """Hold back a service's new alerts for a time."""
        return self._client.silence(body.service, body.seconds, body.reason)

    def end_silence(self, silence: str) -> Outcome:
        """End a silence, and send what still fires."""
        return Outcome(self._client.end_silence(silence))

    def status(self) -> DaemonStatus:
        """The monitor's health, dropped counts and own cost."""
        status = self._collector.status()
        known = asdict(status)
        known["warnings"] = [*status.warnings, *self._warnings]
        return DaemonStatus(
            **known,
            now=time.time(),
            web_pid=os.getpid(),
            web_cpu_seconds=time.process_time(),
            web_rss_bytes=resident_bytes(),
        )
