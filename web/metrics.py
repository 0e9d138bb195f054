"""`/metrics`. Every name, label and meaning is in the table below."""

import threading
import time
from collections import Counter
from collections.abc import Iterable

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector as Source

from fastpath.monitor.errors import MonitorError
from fastpath.monitor.records import Alert, Flow, Overview, ServiceSummary, Status
from fastpath.web.bodies import Body
from fastpath.web.collector import Collector
from fastpath.web.series import OVERFLOW_SERIES, SeriesBudget, classes_of

# Two services may share a name; `service_id` tells them apart. An unknown label is empty.
_SERVICE = "service_name service_id"
_FLOW = f"{_SERVICE} route port"

# Each name follows "fastpath_". Those that end in "_total" are counters, and the rest gauges.
METRICS = {
    "bytes_total": (f"{_FLOW} class", "Bytes delivered to sockets and files."),
    "calls_total": (f"{_FLOW} class", "System calls that delivered those bytes."),
    "copied_weight_bytes_total": (_FLOW, "Each copy weighs the larger of its bytes read and sent."),
    "read_bytes_total": (_FLOW, "Bytes read into user space for that route and port."),
    "service_read_bytes_total": (_SERVICE, "All bytes read from sockets and large files."),
    "tls_info": (f"{_SERVICE} port mode errno", "Where a port encrypts: user, kernel or refused."),
    "cpu_seconds_total": (_SERVICE, "CPU time of the service's processes."),
    "bounce_cpu_seconds_total": (_SERVICE, "The part of it that went into bounced bytes."),
    "copy_cpu_seconds_total": (
        _SERVICE,
        "The part of it that went into bounced and rebuffered bytes.",
    ),
    "service_info": (
        f"{_SERVICE} unit workload user namespace node",
        "What identifies the service. The last two are a pod's.",
    ),
    "deployment_info": (
        f"{_SERVICE} deployment version build_id runtime toolchain image",
        "The service's latest deployment.",
    ),
    "deployment_start_time_seconds": (_SERVICE, "When the latest deployment started."),
    "alert_firing": (
        f"{_FLOW} alert severity workload namespace node image",
        "Open alerts; absent once they resolve.",
    ),
    "accepted_ratio": (_FLOW, "The ratio of a baseline that was accepted; absent for any other."),
    "open_alerts": ("", "Open alerts on this host."),
    "healthy": ("", "1 while the collector answers and its readings are fresh."),
    "blind": ("", "1 while the monitor has lost sight of traffic; the status says why."),
    "monitor_info": ("host version kernel engine", "The monitor and its host."),
    "start_time_seconds": ("", "When the daemon started."),
    "reading_age_seconds": ("", "Time since the last reading."),
    "readings_total": ("", "Readings of the kernel's counters."),
    "late_readings_total": ("", "Readings that came late."),
    "dropped_total": ("cause", "What the monitor could not count or keep."),
    "map_entries": ("map", "Entries in use in a kernel map."),
    "map_max_entries": ("map", "The size of a kernel map."),
    "partly_unseen_processes": ("", "Live processes with a blind spot, such as io_uring."),
    "database_bytes": ("", "The size of the database."),
    "database_max_bytes": ("", "The cap on that size."),
    "database_failing": ("", "1 while writes to the database fail."),
    "baseline_store_failing": ("", "1 while the shared store of baselines is down or slow."),
    "baseline_store_requests_total": ("kind", "Reads and writes of the shared store."),
    "baseline_store_failures_total": ("", "Those that failed."),
    "baseline_store_waiting": ("", "Services that are yet to be looked up or published."),
    "baseline_store_refused_documents": ("", "Documents that are damaged, too large or too new."),
    "notifications_waiting": ("receiver", "Notifications that a receiver has yet to take."),
    "notifications_delivered_total": ("receiver", "Notifications that a receiver took."),
    "notification_failures_total": ("receiver", "Failed attempts at delivery."),
    "monitor_cpu_seconds_total": ("process", "CPU time of the collector and the web process."),
    "probe_cpu_seconds_total": ("", "An estimate of the CPU time that the probes took in all."),
    "probe_overhead_ratio": (
        _SERVICE,
        "An estimate of what the probes add to the CPU time of the services that pay most.",
    ),
    "max_overhead_ratio": ("", "The setting max_overhead; absent without it."),
    "watched_ratio": ("", "The share of the time watched. Below 1, all counts are estimates."),
    "collector_resident_memory_bytes": ("", "The collector's resident memory."),
    "folded_series": ("", 'Counters over dashboard.max_series, summed as "(overflow)".'),
}

_OVERFLOW = ("(overflow)", "overflow")
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Scrape(Source):
    def __init__(self) -> None:
        self.series = 0
        self._families = {
            name: Metric(
                f"fastpath_{name.removesuffix('_total')}",
                meaning,
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, (_, meaning) in METRICS.items()
        }

    def add(self, name: str, value: float | None, *labels: object) -> None:
        if value is not None:
            texts = ("" if label is None else str(label) for label in labels)
            pairs = dict(zip(METRICS[name][0].split(), texts, strict=True))
            self._families[name].add_sample(f"fastpath_{name}", pairs, value)
            self.series += 1

    def collect(self) -> Iterable[Metric]:
        return [family for family in self._families.values() if family.samples]


class Metrics:
    def __init__(self, collector: Collector, max_series: int) -> None:
        self._collector = collector
        self._max_series = max_series
        self._budget = SeriesBudget()
        self._lock = threading.Lock()

    def render(self) -> Body:
        scrape = _Scrape()
        with self._lock:
            try:
                status, overview = self._collector.status(), self._collector.overview()
            except MonitorError:
                scrape.add("healthy", 0)
            else:
                _add_health(scrape, status)
                scrape.add("open_alerts", len(overview.alerts))
                self._add_services(scrape, overview.services, status.host)
                room = self._max_series - scrape.series
                _add_alerts(scrape, overview.alerts, status.host, room)
                _add_acceptances(scrape, overview, self._max_series - scrape.series)
        return Body(generate_latest(scrape), _CONTENT_TYPE)

    def _add_services(self, scrape: _Scrape, services: list[ServiceSummary], host: str) -> None:
        kept_for_alerts = self._max_series // 10
        room = self._max_series - scrape.series - OVERFLOW_SERIES - kept_for_alerts
        selection = self._budget.select(services, room)
        scrape.add("folded_series", selection.folded_series)
        for summary, flows in selection.services:
            _add_service(scrape, summary, flows, host)
        for (counter, kind), value in self._budget.overflow.items():
            if kind:
                scrape.add(f"{counter}_total", value, *_OVERFLOW, None, None, kind)
            else:
                scrape.add(f"{counter}_seconds_total", value, *_OVERFLOW)


def _add_service(scrape: _Scrape, summary: ServiceSummary, flows: list[Flow], host: str) -> None:
    service = summary.service
    who = (service.name, service.id)
    for flow in flows:
        for kind in classes_of(flow):
            scrape.add("bytes_total", getattr(flow.bytes, kind), *who, flow.route, flow.port, kind)
            scrape.add("calls_total", getattr(flow.calls, kind), *who, flow.route, flow.port, kind)
        if flow.route:
            scrape.add("copied_weight_bytes_total", flow.copied_weight, *who, flow.route, flow.port)
            scrape.add("read_bytes_total", flow.read_bytes, *who, flow.route, flow.port)
    for port, tls in {flow.port: flow.tls for flow in flows if flow.tls}.items():
        scrape.add("tls_info", 1, *who, port, tls.mode, tls.errno)
    scrape.add("service_read_bytes_total", summary.read_bytes, *who)
    scrape.add("cpu_seconds_total", summary.cpu_seconds, *who)
    scrape.add("bounce_cpu_seconds_total", summary.bounce_cpu_seconds, *who)
    scrape.add("copy_cpu_seconds_total", summary.copy_cpu_seconds, *who)
    user = service.user or service.uid
    pod = service.namespace, service.namespace and host
    scrape.add("service_info", 1, *who, service.unit, service.workload, user, *pod)
    # Only the latest, so that a join on the service always matches one series.
    for latest in summary.deployments[:1]:
        build = (latest.version, latest.build_id, latest.runtime, latest.toolchain)
        scrape.add("deployment_info", 1, *who, latest.number, *build, latest.image)
        scrape.add("deployment_start_time_seconds", latest.started_at, *who)


def _add_alerts(scrape: _Scrape, alerts: list[Alert], host: str, room: int) -> None:
    firing = Counter(
        (
            *(a.service_name, a.service_id, a.route, a.port, a.name, a.severity),
            *(a.workload, a.namespace, a.namespace and host, a.image),
        )
        for a in alerts
    )
    for labels, count in list(firing.items())[: max(room, 0)]:
        scrape.add("alert_firing", count, *labels)


def _add_acceptances(scrape: _Scrape, overview: Overview, room: int) -> None:
    names = {summary.service.id: summary.service.name for summary in overview.services}
    for flow in overview.accepted[: max(room, 0)]:
        who = names.get(flow.service_id), flow.service_id
        scrape.add("accepted_ratio", flow.ratio, *who, flow.route, flow.port)


def _add_health(scrape: _Scrape, status: Status) -> None:
    scrape.add("healthy", status.healthy)
    scrape.add("blind", bool(status.blind))
    scrape.add("monitor_info", 1, status.host, status.version, status.kernel, status.engine)
    scrape.add("start_time_seconds", status.started_at)
    scrape.add("reading_age_seconds", status.reading_age_seconds)
    scrape.add("readings_total", status.readings)
    scrape.add("late_readings_total", status.late_readings)
    for cause, count in (status.store.dropped | status.dropped).items():
        scrape.add("dropped_total", count, cause)
    for name, usage in status.maps.items():
        scrape.add("map_entries", usage.entries, name)
        scrape.add("map_max_entries", usage.limit, name)
    scrape.add("partly_unseen_processes", status.partly_unseen)
    if cost := status.probe_cost:
        scrape.add("probe_cpu_seconds_total", cost.cpu_seconds)
        scrape.add("max_overhead_ratio", cost.max_overhead)
        scrape.add("watched_ratio", cost.watched_share)
        for payer in cost.services:
            scrape.add("probe_overhead_ratio", payer.overhead, payer.name, payer.service_id)
    scrape.add("database_bytes", status.store.bytes)
    scrape.add("database_max_bytes", status.store.limit_bytes)
    scrape.add("database_failing", status.store.error is not None)
    if shared := status.baseline_store:
        scrape.add("baseline_store_failing", shared.error is not None)
        scrape.add("baseline_store_requests_total", shared.reads, "read")
        scrape.add("baseline_store_requests_total", shared.writes, "write")
        scrape.add("baseline_store_failures_total", shared.failures)
        scrape.add("baseline_store_waiting", shared.waiting)
        scrape.add("baseline_store_refused_documents", len(shared.refused))
    for receiver in status.receivers:
        scrape.add("notifications_waiting", receiver.waiting, receiver.name)
        scrape.add("notifications_delivered_total", receiver.delivered, receiver.name)
        scrape.add("notification_failures_total", receiver.failures, receiver.name)
    scrape.add("monitor_cpu_seconds_total", status.collector_cpu_seconds, "collector")
    scrape.add("monitor_cpu_seconds_total", time.process_time(), "web")
    scrape.add("collector_resident_memory_bytes", status.collector_rss_bytes)
