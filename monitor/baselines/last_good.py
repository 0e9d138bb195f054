"""What a baseline keeps of its last good deployment: its release, ratio, cost and stacks. Pure."""

from collections import Counter

from msgspec import structs

from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.baselines.places import POOL, Place, deployment_number
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Baseline, Bytes, Release, Stack, ratio_of
from fastpath.monitor.symbols.stack_table import StackTable

MAX_STACKS_A_KIND = 12


def with_last_good(
    old: Baseline, deployment: LiveDeployment, usage: Usage, seconds: float, with_copiers: bool
) -> Baseline:
    """`with_copiers` says that the stacks of its copies may count as healthy ones."""
    return structs.replace(
        old,
        deployment_id=deployment.record.id,
        proved_by=old.proved_by or old.deployment_id,
        inherited_from=None,
        imported_from=None,
        usual_ratio=usage.ratio or 0.0,
        rate=Bytes(*(round(count / seconds) for count in structs.astuple(usage.bytes))),
        cpu_ms_per_gib=usage.cpu_ms_per_gib or old.cpu_ms_per_gib,
        toolchain=deployment.record.toolchain,
        release=deployment.record.release,
        tls=deployment.tls.get(old.port),
        stacks=_kept_stacks(deployment, Place.of(old), old.stacks, with_copiers),
    )


def last_good(baseline: Baseline, service: LiveService) -> Release | None:
    """The deployment's own record comes first, since a version may have been marked late."""
    if deployment := service.deployment(baseline.deployment_id):
        return deployment.record.release
    number = deployment_number(baseline) or None  # another service's number means nothing here
    if baseline.release:
        return structs.replace(baseline.release, number=number)
    return Release(number=number) if number else None


def usual_ratio(baseline: Baseline) -> float:
    """An earlier format has only the weights to work it out from."""
    if baseline.usual_ratio is not None:
        return baseline.usual_ratio
    copied = sum(copier.rate for copier in baseline.copiers or () if copier.route == baseline.route)
    return min(ratio_of(baseline.rate.fast, copied) or 0.0, baseline.ratio)


def essence(baseline: Baseline) -> object:
    """What a crash must not lose."""
    travel = {(group.ending, group.travels) for group in baseline.sources}
    copiers = {(copier.route, copier.how, copier.chunk_bytes) for copier in baseline.copiers or ()}
    identity = baseline.deployment_id, baseline.proved_by, baseline.accepted, baseline.release
    return identity, travel, copiers, bool(baseline.stacks)


def _kept_stacks(
    deployment: LiveDeployment, place: Place, earlier: list[Stack], with_copiers: bool
) -> list[Stack]:
    """The deployment's own fast stacks, and those of every copier that is known."""
    key = None if place.port == POOL else place.key
    fast = [s for s in deployment.fast_stacks.stacks(key) if s.frames and not s.trouble]
    fast = fast or [stack for stack in earlier if stack.moved == "fast"]
    copying = deployment.stacks.stacks(key) if with_copiers else []
    seen = {stack.frames for stack in copying}
    copying += [stack for stack in earlier if stack.moved != "fast" and stack.frames not in seen]
    kinds: Counter[tuple[bool, str]] = Counter()
    kept = []
    for stack in StackTable([*fast, *(s for s in copying if s.frames and not s.trouble)]).stacks():
        kinds[kind := (stack.moved == "fast", stack.unit)] += 1
        if kinds[kind] <= MAX_STACKS_A_KIND:
            kept.append(stack)
    return kept
