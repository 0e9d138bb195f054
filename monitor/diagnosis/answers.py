"""The stage's entry: why a deployment copies. Whatever shows a diagnosis asks here."""

from collections.abc import Iterable, Sequence
from typing import Any

from fastpath.monitor.accounting.usage import Flows, Usage
from fastpath.monitor.baselines.places import deployment_number
from fastpath.monitor.diagnosis.verdicts import diagnose
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Baseline, Cost, CostKey, Diagnosis, FlowKey, Stack
from fastpath.monitor.symbols.stack_table import StackTable


def of_deployment(
    service: LiveService, deployment: LiveDeployment, baselines: Iterable[Baseline] = ()
) -> Diagnosis:
    """Of its recent traffic. Without any, the stored one stands."""
    recent = deployment.recent_flows()
    if deployment.record.diagnosis and not recent:
        return deployment.record.diagnosis
    return of_flows(
        service,
        deployment,
        recent,
        None,
        f"In its last {deployment.recent_readings} s with traffic",
        chunk_bytes=deployment.chunks.most_common,
        cpu_ms_per_gib_before=_cost_before(deployment, baselines),
        read_bytes=deployment.recent_read_bytes,
    )


def of_copy(
    service: LiveService, deployment: LiveDeployment, key: CostKey, cost: Cost, is_tls: bool
) -> Diagnosis:
    """Of one way of copying on one port, whatever else happens there."""
    weight, flow = round(cost.weight), FlowKey(key.route, key.port)
    usage = Usage(bounced=weight, copied=weight)
    if key.method == "rebuffered":
        usage = Usage(rebuffered=round(cost.delivered), copied=weight)
    elif key.method == "mapped":
        usage = Usage(other=weight)
    return of_flows(
        service,
        deployment,
        Flows({flow: usage}),
        [flow],
        "In the report's span",
        chunk_bytes=deployment.chunks_of([flow]).most_common if usage.bounced else None,
        tls=deployment.tls.get(key.port) if is_tls else None,
        regressed=True,
    )


def of_flows(
    service: LiveService,
    deployment: LiveDeployment,
    flows: Flows,
    keys: Sequence[FlowKey] | None,
    period: str,
    **more: Any,
) -> Diagnosis:
    """With the stacks of `keys`, or with all. `period` says when the `flows` were counted."""
    record = deployment.record
    heaviest = max(flows, key=lambda key: flows[key].copied, default=None)
    more.setdefault("tls", deployment.tls.get(heaviest.port) if heaviest else None)
    diagnosis = diagnose(
        runtime=record.runtime,
        program=service.record.name,
        toolchain=record.toolchain,
        changed=record.changed,
        flows=flows.flows(),
        syscalls=deployment.syscalls(),
        stacks=_sampled(deployment.stacks, keys),
        fast_stacks=_sampled(deployment.fast_stacks, keys),
        **more,
    )
    if flows and diagnosis.verdict != "sending":
        diagnosis.summary = f"{period}, {diagnosis.summary[0].lower()}{diagnosis.summary[1:]}"
    return diagnosis


def _cost_before(deployment: LiveDeployment, baselines: Iterable[Baseline]) -> float | None:
    """Of its busiest flow, in an earlier deployment that nobody had to accept."""
    flows = deployment.flows
    busiest = max(flows, key=lambda key: flows[key].weight, default=None)
    baseline = next((b.replaced or b for b in baselines if (b.route, b.port) == busiest), None)
    if baseline and deployment_number(baseline) < deployment.record.number:
        return baseline.cpu_ms_per_gib
    return None


def _sampled(table: StackTable, keys: Sequence[FlowKey] | None) -> list[Stack]:
    wanted: Sequence[FlowKey | None] = keys or [None]
    found = (stack for key in wanted for stack in table.stacks(key))
    return list({(s.side, s.moved, s.frames): s for s in found}.values())
