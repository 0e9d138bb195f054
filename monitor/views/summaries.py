"""The inventory as the records that the API and the terminal show."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import structs

from fastpath.monitor.accounting.usage import total
from fastpath.monitor.diagnosis.symptoms import FAST_RATIO
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.inventory import Inventory
from fastpath.monitor.inventory.processes import LiveProcess
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.window import Figures
from fastpath.monitor.records import (
    Alert,
    BlindSpot,
    Deployment,
    Overview,
    Process,
    ServiceSummary,
)
from fastpath.probes.abi import Unseen

OPPORTUNITY_BYTES = 64 << 20
_BLIND_SPOTS: dict[int, BlindSpot] = {
    Unseen.IO_URING: "io_uring",
    Unseen.COMPAT: "32-bit",
    Unseen.SECCOMP: "seccomp",
}


def overview(inventory: Inventory, alerts: Sequence[Alert] = ()) -> Overview:
    """`alerts` are the open ones."""
    alive = Counter(process.service.record.id for process in inventory.processes.values())
    firing = Counter(alert.service_id for alert in alerts)
    services = [
        summary(inventory, service, alive[name], firing[name])
        for name, service in inventory.services.items()
    ]
    return structs.replace(
        host(inventory, [(s, recent(inventory, s)) for s in inventory.services.values()]),
        services=services,
        processes=[
            process_view(inventory, process)
            for process in (*inventory.processes.values(), *reversed(inventory.exited))
        ],
        alerts=list(alerts),
    )


def host(inventory: Inventory, services: Sequence[tuple[LiveService, Figures]]) -> Overview:
    """The totals alone, from each service's recent figures."""
    whole = inventory.recent.figures(inventory.readings, inventory.window_seconds)
    return Overview(
        ratio=whole.ratio,
        rate=whole.rate,
        bounce_cores=_sum_of_known(_bounce_cores(figures) for _, figures in services),
        copy_cores=_sum_of_known(figures.copy_cores for _, figures in services),
        services=[],
        processes=[],
        alerts=[],
    )


def recent(inventory: Inventory, subject: LiveService | LiveProcess) -> Figures:
    return subject.recent.figures(inventory.readings, inventory.window_seconds)


def blind_spots(process: LiveProcess) -> list[BlindSpot]:
    return [name for flag, name in _BLIND_SPOTS.items() if process.unseen & flag]


def is_opportunity(service: LiveService) -> bool:
    """What a fast service copied before a fix or a rollback is over."""
    flows = service.current.flows if service.record.was_fast else service.flows
    usage = total(flows.values())
    return usage.copied >= OPPORTUNITY_BYTES and usage.fast < FAST_RATIO * usage.weight


def process_view(inventory: Inventory, process: LiveProcess) -> Process:
    exited = process.exited_at is not None
    figures = process.recent.figures(inventory.readings, inventory.window_seconds, frozen=exited)
    return Process(
        pid=process.task.pid,
        service=process.service.record.name,
        service_id=process.service.record.id,
        deployment_id=process.deployment.record.id,
        deployment_number=process.deployment.record.number,
        exited=exited,
        first_seen=process.first_seen,
        bytes=process.total.bytes,
        ratio=figures.ratio,
        rate=figures.rate,
        chunk_bytes=None if figures.ratio == 1 else process.chunk,
        cpu_ms_per_gib=figures.cpu_ms_per_gib,
        cpu_cores=figures.cpu_cores,
        unseen=blind_spots(process),
        sparkline=process.recent.sparkline(inventory.readings),
        read_bytes=process.read_bytes,
        sending=process in inventory.sending,
    )


def summary(
    inventory: Inventory,
    service: LiveService,
    processes: int,
    open_alerts: int,
    brief: bool = False,
) -> ServiceSummary:
    """If `brief`, it has no flows, and only the latest deployment."""
    figures = recent(inventory, service)
    latest = service.deployments[: -2 if brief else -6 : -1]
    return ServiceSummary(
        service=structs.replace(service.record),
        processes=processes,
        ratio=figures.ratio,
        rate=figures.rate,
        chunk_bytes=None if figures.ratio in (1, None) else service.chunk,
        cpu_ms_per_gib=figures.cpu_ms_per_gib,
        bounce_cores=_bounce_cores(figures),
        sparkline=service.recent.sparkline(inventory.readings),
        flows=[] if brief else service.flows.flows(service.tls),
        cpu_seconds=service.cpu_seconds,
        bounce_cpu_seconds=service.bounce_cpu_seconds,
        copy_cores=figures.copy_cores,
        copy_cpu_seconds=service.copy_cpu_seconds,
        opportunity=not open_alerts and is_opportunity(service),
        open_alerts=open_alerts,
        read_bytes=service.read_bytes,
        sending=service in inventory.sending_services,
        deployments=[_without_tables(deployment, brief) for deployment in latest],
        running=processes > 0 or service.live,
    )


def _without_tables(deployment: LiveDeployment, brief: bool) -> Deployment:
    return structs.replace(
        deployment.record,
        flows=[] if brief else deployment.flows.flows(deployment.tls),
        arguments_digests=[] if brief else deployment.record.arguments_digests,
        chunk_bytes=deployment.chunks.most_common,
        origins=[],
        chunks=[],
        sources=[],
        syscalls=[],
        stacks=[],
        fast_stacks=[],
        diagnosis=None,
    )


def _bounce_cores(figures: Figures) -> float | None:
    moved = figures.rate.fast + figures.copied + figures.rate.other
    if figures.cpu_cores is None or not moved:
        return None
    return figures.cpu_cores * figures.rate.bounced / moved


def _sum_of_known(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return sum(known) if known else None
