"""`fastpath status`: shows a daemon's health. It exits with 1 if it is stale or blind."""

import argparse
import time

from msgspec import structs

from fastpath.base.quantities import size
from fastpath.cli.arguments import connection
from fastpath.cli.output.facts import Fact, clock, duration, labelled
from fastpath.monitor.records import (
    ProbeCost,
    ReceiverStatus,
    ServiceCost,
    SharingStatus,
    Silence,
    Status,
)

UNHEALTHY = 1

_MAX_ALERTS = 10_000
_IO_URING: dict[bool | None, str] = {True: "counted", False: "not counted"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    connection.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with connection.connect(args) as client:
        status = client.status()
        # A collector that is stuck in a reading answers only for its health.
        alerts = client.alerts(_MAX_ALERTS) if status.healthy else None
        silences = client.silences() if status.healthy else None
    firing = None if alerts is None else sum(alert.status == "firing" for alert in alerts)
    result = structs.asdict(status) | {"open_alerts": firing, "silences": silences}
    connection.print_result(args, result, labelled(_facts(status, firing, silences or [])))
    return 0 if status.healthy and not status.blind else UNHEALTHY


def _facts(status: Status, firing: int | None, silences: list[Silence]) -> list[Fact]:
    store, cores = status.store, status.collector_cpu_cores
    dropped, skipped = store.dropped | status.dropped, status.skipped_share
    sight = "partly blind" if status.blind else "healthy"
    cpu = "" if cores is None else f", {cores:.1%} of a core"
    return [
        ("Health", sight if status.healthy else f"unhealthy: {status.reason}"),
        *(("Blind", reason) for reason in status.blind),
        (
            "Daemon",
            f"{status.version} on {status.host}, up {duration(time.time() - status.started_at)}",
        ),
        ("Watching", ", ".join(status.scope) or "the whole host"),
        ("Excluded", ", ".join(status.excluded)),
        ("Probes", f"{status.engine}, on Linux {status.kernel}"),
        *(_probe_cost(status.probe_cost) if status.probe_cost else ()),
        ("Loads", status.loads),
        ("io_uring", _IO_URING.get(status.counts_io_uring)),
        ("Readings", f"{status.readings:,}, of which {status.late_readings:,} came late"),
        ("Alerts", firing is not None and f"{firing} open"),
        *(("Silence", f"{s.title} until {clock(s.ends_at)}: {s.reason}") for s in silences),
        *(("Receiver", _receiver(receiver)) for receiver in status.receivers),
        ("Receivers", not status.receivers and "none, so nobody is told of an alert"),
        ("Database", f"{size(store.bytes)} of {size(store.limit_bytes)}"),
        ("Failing", store.error),
        ("Baselines", status.baseline_store and _shared(status.baseline_store)),
        ("Collector", f"pid {status.collector_pid}{cpu}"),
        ("Memory", _memory(status)),
        ("Unseen", status.partly_unseen and f"some calls of {status.partly_unseen} processes"),
        ("Dropped", ", ".join(f"{cause} {count:,}" for cause, count in dropped.items() if count)),
        ("Skipped", skipped and f"{skipped:.3%} of the last minute's calls"),
        *(("Unmatched", rule) for rule in status.unmatched_rules),
        *(("Warning", warning) for warning in status.warnings),
    ]


def _probe_cost(cost: ProbeCost) -> list[Fact]:
    cap = "not in force, so counts are exact"
    if cost.watched_share < 1:
        cap = f"in force: watching {cost.watched_share:.0%} of the time, so figures are estimates"
    return [
        ("Overhead", f"an estimated {cost.cores:.2%} of a core in all"),
        *(("Paid by", _payer(service)) for service in cost.services),
        ("Cap", cost.max_overhead and f"{100 * cost.max_overhead:g}%, {cap}"),
    ]


def _payer(service: ServiceCost) -> str:
    added = "" if service.overhead is None else f", or +{service.overhead:.1%} on its CPU time"
    return f"{service.name}: about {service.cores:.2%} of a core{added}"


def _shared(store: SharingStatus) -> str:
    counts = f"{store.reads:,} reads, {store.writes:,} writes, {store.waiting} waiting"
    return f"{'not shared' if store.error else 'shared'} at {store.url}: {counts}"


def _memory(status: Status) -> str:
    parts = {
        "the collector": status.collector_rss_bytes,
        "its helpers": status.helper_rss_bytes,
        "the kernel": status.kernel_bytes,
    }
    return ", ".join(f"{size(held)} in {name}" for name, held in parts.items() if held)


def _receiver(receiver: ReceiverStatus) -> str:
    counts = f"{receiver.delivered} delivered, {receiver.waiting} waiting"
    error = f"; last error: {receiver.last_error}" if receiver.last_error else ""
    return f"{receiver.name} ({receiver.format}): {counts}{error}"
