"""Ranks services by the CPU that they spend on copying, and says why each one copies."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import structs

from fastpath.monitor.diagnosis import answers
from fastpath.monitor.diagnosis.catalogue import FAMILIES
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.lookup import Services
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import (
    Alert,
    Diagnosis,
    ServiceWaste,
    WasteCause,
    WasteReport,
    ratio_of,
)
from fastpath.monitor.store.history import Totals

LEAST_BYTES = 1 << 20
MAX_CAUSES = 3
LEAST_SHARE = 0.1

_FIXABLE: Mapping[str | None, bool] = {
    cause.id: cause.fixable for family in FAMILIES for cause in family.CAUSES
}


def rank(totals: Totals, services: Services, alerts: Sequence[Alert], limit: int) -> WasteReport:
    rows = [
        ServiceWaste(
            service=structs.replace(services[service_id].record),
            copy_cpu_seconds=total.copy_cpu_seconds,
            cpu_seconds=total.cpu_seconds,
            bytes=total.bytes,
            copied_weight=total.copied_weight,
            ratio=ratio_of(total.bytes.fast, total.copied_weight),
        )
        for service_id, total in totals.services.items()
        if service_id in services
        if total.copied_weight >= LEAST_BYTES or total.copy_cpu_seconds >= 0.1
    ]
    rows.sort(key=lambda row: (-row.copy_cpu_seconds, -row.copied_weight))
    for row in rows[:limit]:
        row.causes = _causes(services[row.service.id], totals.start, alerts)
    return WasteReport(
        start=totals.start,
        end=totals.end,
        watched_seconds=totals.watched_seconds,
        copy_cpu_seconds=sum(row.copy_cpu_seconds for row in rows),
        services=rows[:limit],
        omitted=len(rows[limit:]),
    )


def _causes(service: LiveService, start: float, alerts: Sequence[Alert]) -> list[WasteCause]:
    """For each port that copies much, from the latest deployment that did much of it."""
    ports: dict[int | None, dict[LiveDeployment, float]] = defaultdict(dict)
    for deployment in service.deployments:
        if part := _part_since(deployment, start):
            for flow in deployment.flows.flows():
                shares = ports[flow.port]
                shares[deployment] = shares.get(deployment, 0) + part * flow.copied_weight
    weights = {port: sum(shares.values()) for port, shares in ports.items()}
    everything, causes = sum(weights.values()), list[WasteCause]()
    for port in sorted(weights, key=lambda port: -weights[port])[:MAX_CAUSES]:
        if not weights[port] or (causes and weights[port] < LEAST_SHARE * everything):
            break
        least = LEAST_SHARE * max(ports[port].values())
        deployment = [d for d, weight in ports[port].items() if weight >= least][-1]
        record, diagnosis = deployment.record, _diagnose(service, deployment, port, alerts)
        causes.append(
            WasteCause(
                deployment=record.number,
                version=record.version,
                running=record.live,
                port=port,
                share=weights[port] / everything,
                fixable=_FIXABLE.get(diagnosis.cause),
                diagnosis=diagnosis,
            )
        )
    return causes


def _part_since(deployment: LiveDeployment, start: float) -> float:
    """A deployment's bytes are totals, so they are taken as spread evenly over its life."""
    first, last = deployment.record.started_at, deployment.record.last_seen
    return 1.0 if first >= start else max(last - start, 0) / max(last - first, 1)


def _diagnose(
    service: LiveService, deployment: LiveDeployment, port: int | None, alerts: Iterable[Alert]
) -> Diagnosis:
    # An alert's has the benefit of a healthy run to compare with.
    for alert in alerts:
        if alert.diagnosis and (alert.latest_id, alert.port) == (deployment.record.id, port):
            return alert.diagnosis
    return answers.of_port(service, deployment, port)
