"""Which deployment of its service a program belongs to, and what changed with a new one. Pure."""

from collections.abc import Sequence
from itertools import chain

from fastpath.monitor.host.identity import Identity
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.records import Change, Deployment
from fastpath.probes.readings import Task

TOGETHER_SECONDS = 2  # instances that start or reload this close together are one deployment
ROLLOUT_SECONDS = 600


def place(
    service: LiveService, identity: Identity, task: Task, exited: bool, step: Step
) -> tuple[LiveDeployment, bool]:
    """The deployment that a process belongs to, and whether it has just begun."""
    service.record.label = identity.label or service.record.label
    origin, started = identity.origin, identity.origin.started
    found, begun = follow(service, identity, task, None, step)
    if found:
        return found, begun  # a fork
    if found := next((d for d in reversed(service.deployments) if d.is_inherited_by(origin)), None):
        return found, False
    if any(deployment.end_by_exec(origin) for deployment in service.deployments):
        started = step.now  # the process is older than its program
    elif found := _deployment_of(identity, exited, service.deployments):
        return found, False
    deployment = _begin(service, identity, started, step)
    note_changes(service, deployment)
    return deployment, True


def follow(
    service: LiveService, identity: Identity, task: Task, reloaded: float | None, step: Step
) -> tuple[LiveDeployment | None, bool]:
    """The deployment that holds the task's origin, and whether a reload has just begun it."""
    image = identity.origin.image
    old = next((d for d in reversed(service.deployments) if image in d.origins), None)
    if not old or not (reloaded := reloaded or old.signs.answered_by(task)):
        return old, False
    new = service.deployments[-1]
    joins = (
        new.record.changed == ["reload"]
        and abs(reloaded - new.started) <= TOGETHER_SECONDS
        and new.record.binary_digest == identity.binary
    )
    if not joins:
        new = _begin(service, identity, reloaded, step)
    if new is not old:
        new.take_over(old, image)
    return new, not joins


def note_changes(service: LiveService, deployment: LiveDeployment) -> None:
    """Called again once the binary has been inspected."""
    if deployment.record.changed == ["reload"]:
        return
    number = deployment.record.number
    earlier = (d for d in reversed(service.deployments) if d.record.number < number)
    if last := next(earlier, None):
        before = next((d for d in chain([last], earlier) if not d.brief), last)
        deployment.record.changed = _what_changed(before.record, deployment.record)


def _begin(service: LiveService, identity: Identity, started: float, step: Step) -> LiveDeployment:
    number = service.deployments[-1].record.number + 1 if service.deployments else 1
    record = Deployment(
        id=f"{service.record.id}-{number}",
        service_id=service.record.id,
        number=number,
        started_at=step.wall - (step.now - started),
        last_seen=step.wall,
        runtime=identity.runtime,
        binary_digest=identity.binary,
    )
    service.deployments.append(deployment := LiveDeployment(record, started))
    deployment.admit(identity)
    return deployment


def _deployment_of(
    identity: Identity, exited: bool, deployments: Sequence[LiveDeployment]
) -> LiveDeployment | None:
    """The deployment that a newly executed program belongs to, or None if it starts one."""
    origin = identity.origin
    alike = [
        deployment
        for deployment in deployments
        if deployment.record.binary_digest == identity.binary
        and not _differ(deployment.record.image, identity.container_image)
    ]
    for deployment in reversed(alike):
        together = abs(origin.started - deployment.started) <= TOGETHER_SECONDS
        earlier = origin.started < deployment.started  # and idle until now
        # One that is over already was a health check or the like, not a successor.
        if deployment.record.live and (identity.is_worker or exited or together or earlier):
            return deployment

    if not alike or alike[-1] is not deployments[-1]:
        return None
    latest = alike[-1]
    known = latest.record.arguments_digests
    if latest.brief and (not identity.arguments or not known or identity.arguments in known):
        return latest
    rolling_out = (
        latest.record.live
        and not {"binary", "image"}.isdisjoint(latest.record.changed)
        and origin.started - latest.started < ROLLOUT_SECONDS
        and any(deployment.record.live for deployment in deployments[:-1])
    )
    return latest if rolling_out else None


def _what_changed(before: Deployment, after: Deployment) -> list[Change]:
    changed: list[Change] = ["image"] if _differ(before.image, after.image) else []
    if before.build_id and after.build_id:
        if before.build_id != after.build_id:
            changed.append("binary")
    elif before.binary_digest != after.binary_digest:
        changed.append("binary")
    if _differ(before.toolchain, after.toolchain):
        changed.append("toolchain")
    if before.arguments_digests and set(after.arguments_digests) - set(before.arguments_digests):
        changed.append("arguments")
    return changed or ["restart"]


def _differ(one: str | None, other: str | None) -> bool:
    """What is not known is no difference."""
    return bool(one and other and one != other)
