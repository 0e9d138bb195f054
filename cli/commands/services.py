"""`fastpath services`: lists the services that a daemon has seen."""

import argparse

from fastpath.base.quantities import size
from fastpath.base.text import printable
from fastpath.cli.arguments import connection
from fastpath.cli.output import render
from fastpath.monitor.records import ESTIMATED, ServiceSummary
from fastpath.web.documents import ServiceList, readings_of, service_entry

_HEADER = ["ID", "SERVICE", "USER", "UNIT", "DEPLOYMENT", "PROCESSES", "RATIO", "RATE", "ALERTS"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="also those that have relayed nothing")
    connection.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with connection.connect(args) as client:
        status, everyone = client.status(), client.overview().services
    shown = [summary for summary in everyone if args.all or _relays(summary)]
    shown.sort(key=lambda s: (-s.open_alerts, -s.rate.relayed, s.service.name))
    lines = render.columns([_HEADER, *map(_row, shown)], 5) if shown else ["No services."]
    if hidden := len(everyone) - len(shown):
        lines.append(f"--all adds {hidden} that relayed nothing.")
    if not status.healthy:
        lines.append(f"These figures are stale: {status.reason}.")
    if status.estimated:
        lines.append(ESTIMATED)
    entries = [service_entry(summary) for summary in shown]
    listing = ServiceList(**readings_of(status), services=entries)
    connection.print_result(args, listing, lines)
    return 0


def _relays(summary: ServiceSummary) -> bool:
    flows = [*summary.flows, *(flow for d in summary.deployments for flow in d.flows)]
    return bool(summary.open_alerts) or any(flow.bytes.relayed for flow in flows)


def _row(summary: ServiceSummary) -> list[str]:
    service = summary.service
    latest = [f"{d.number} {d.version or ''}".strip() for d in summary.deployments[:1]]
    waiting = [f"next {service.pending_version}"] if service.pending_version else []
    cells = [
        service.id,
        f"{service.name} ({service.label})" if service.label else service.name,
        service.user or str(service.uid),
        service.unit or service.workload or "-",
        ", ".join(latest + waiting) or "-",
        str(summary.processes),
        render.ratio(summary.ratio),
        f"{size(summary.rate.relayed)}/s",
        str(summary.open_alerts),
    ]
    return list(map(printable, cells))
