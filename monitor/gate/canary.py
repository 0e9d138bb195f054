"""The canary gate: is a service's newest deployment as good as the one before?"""

from collections import Counter
from typing import Literal, NamedTuple

from fastpath.monitor.accounting.usage import Usage, total
from fastpath.monitor.baselines.last_good import usual_ratio
from fastpath.monitor.baselines.releases import describe_import
from fastpath.monitor.collector import Collector
from fastpath.monitor.errors import NotFoundError
from fastpath.monitor.gate.rollouts import why_superseded
from fastpath.monitor.inventory import lookup
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import FAST_BYTES, LiveService
from fastpath.monitor.records import ESTIMATED, Alert, CpuComparison, FlowKey, Verification

# Each side of a comparison of CPU needs both.
CPU_BYTES = 64 << 20
CPU_SECONDS = 10
WARM_UP_SECONDS = 30  # in which a cold cache or a JIT may explain a higher cost
MIX_SHIFT = 0.1  # of the bytes, from one port to another


class _Ruling(NamedTuple):
    verdict: Literal["good", "regressed", "unknown"]
    reason: str
    settled: bool = False
    cpu: CpuComparison | None = None


def verify(
    collector: Collector,
    name: str,
    version: str | None,
    max_cpu_increase: float | None,
    blind: list[str],
) -> Verification:
    """Hold the turn. `blind` says why the monitor may be missing bytes."""
    inventory = collector.watch.inventory
    try:
        service = lookup.find(inventory.services, name)
    except NotFoundError as error:  # its first byte may be yet to come
        return Verification(verdict="unknown", settled=False, reason=str(error), service=name)
    answer = Verification(
        verdict="unknown",
        settled=False,
        reason=_why_wait(collector, service, version) or "",
        service=service.record.name,
        service_id=service.record.id,
    )
    if answer.reason:
        return answer

    latest = service.deployments[-1]
    answer.deployment, answer.version = latest.record.number, latest.record.version
    alerts = collector.alerts.open_alerts(service.record.id)
    answer.alerts = [alert for alert in alerts if latest.record.id in alert.offenders]
    ruling = _rule(collector, service, max_cpu_increase, answer.alerts)
    # An alert rests on copies that were seen. The other verdicts rest on having seen all.
    if ruling.verdict != "unknown" and not answer.alerts and (gap := _gap(collector, latest)):
        ruling = _Ruling("unknown", gap, ruling.settled)
    elif ruling.verdict == "good" and blind:
        ruling = _Ruling("unknown", f"the monitor cannot see everything: {blind[0]}")
    answer.verdict, answer.reason, answer.settled, answer.cpu = ruling
    answer.ratio_before, answer.ratio_now = _ratios(collector, latest, answer.alerts)
    if answer.verdict == "good":
        answer.notes = _not_covered(collector, service, len(alerts))
    if latest.record.estimated:
        answer.estimated = True
        answer.notes.append(ESTIMATED)
    return answer


def _why_wait(collector: Collector, service: LiveService, version: str | None) -> str | None:
    if not service.deployments:
        return "no deployment of it is known"
    sign = why_superseded(collector, service)
    record = service.deployments[-1].record
    if pending := service.record.pending_version:
        return f"the next deployment is marked as {pending}, and has sent nothing yet"
    if version and record.version != version:
        marked = f"is {record.version}" if record.version else "has no mark"
        return f"the newest deployment, {record.number}, {marked}; waiting for {version}"
    return sign and f"{sign}, and no newer deployment has sent a byte"


def _gap(collector: Collector, deployment: LiveDeployment) -> str | None:
    """Why its counts may be short, however long one waits."""
    if deployment.partly_unseen:
        return "some of its io_uring, 32-bit or seccomp calls are not counted"
    if causes := ", ".join(collector.health.losses.since(deployment.started)):
        return f"counts were dropped while it ran ({causes}); remove the cause, and deploy it again"
    return None


def _rule(
    collector: Collector, service: LiveService, max_increase: float | None, alerts: list[Alert]
) -> _Ruling:
    *earlier, latest = service.deployments
    detector, fast_ratio = collector.detector, collector.settings.detection.fast_ratio
    if alerts:
        return _Ruling("regressed", alerts[0].summary, settled=True)
    health = detector.health_of(latest)
    if health == "suspect":
        return _Ruling(
            "unknown", "it copies more than before, but too little or too briefly to say"
        )
    if not earlier and collector.sharer.is_looking_up(service) and health != "good":
        return _Ruling("unknown", "the shared store has yet to answer; see `fastpath status`")
    imported = [b for b in detector.baselines.of(service.record.id).values() if b.imported_from]
    if not earlier and not imported and not detector.compared(latest):
        return _Ruling("unknown", "it is the first deployment seen, so there is no baseline", True)
    too_little = _Ruling("unknown", "too little traffic has been compared with a fast baseline")
    kept = _kept(*_ratios(collector, latest, alerts))
    if held := [t.inherited for t in detector.compared(latest) if t.inherited.imported_from]:
        kept += f", by {describe_import(held[0])}"
    if max_increase is None:
        if health == "good":
            return _Ruling("good", kept, settled=True)
        if any(b.ratio >= fast_ratio for b in detector.baselines.of(service.record.id).values()):
            return too_little
        reason = "it has no fast baseline; --max-cpu-increase compares its CPU instead"
        return _Ruling("unknown", reason, settled=True)

    if not (before := _reference(collector, service)):
        reason = "no earlier deployment relayed enough for its CPU to be compared"
        return _Ruling("unknown", reason, settled=True)
    ruling = _compare_cpu(before, latest, max_increase)
    if ruling.verdict != "good":
        return ruling
    if health == "good":
        return ruling._replace(reason=f"{kept}, and {ruling.reason}")
    return too_little._replace(cpu=ruling.cpu) if _fast_flows(before, fast_ratio) else ruling


def _ratios(
    collector: Collector, latest: LiveDeployment, alerts: list[Alert]
) -> tuple[float | None, float | None]:
    """Before and now, over the flows that have a baseline, each at its present weight."""
    if alerts:
        return alerts[0].evidence.ratio_before, alerts[0].evidence.ratio_now
    before, now = 0.0, Usage()
    for track in collector.detector.compared(latest):
        usage = latest.flows.get(track.place.key) or track.healthy
        before += usage.weight * usual_ratio(track.inherited)
        now.add(usage)
    return (before / now.weight, now.ratio) if now.weight else (None, None)


def _kept(before: float | None, now: float | None) -> str:
    shares = f"{now or 0:.0%} of its bytes stay in the kernel"
    if f"{now or 0:.0%}" == f"{before or 0:.0%}":
        return f"{shares}, as before"
    shares += f", against {before or 0:.0%} before"
    if (now or 0) > (before or 0):
        return shares
    return f"{shares}, but too little of what was fast is copied for an alert"


def _reference(collector: Collector, service: LiveService) -> LiveDeployment | None:
    """The latest that relayed enough, but for a regression, or another try at this version."""
    *earlier, latest = service.deployments
    alerts = (*collector.alerts.past, *collector.alerts.open_alerts(service.record.id))
    bad = {d for alert in alerts if alert.resolution != "accepted" for d in alert.offenders}
    usable = [d for d in reversed(earlier) if d.record.id not in bad and _cost(d)]
    version = latest.record.version
    others = [d for d in usable if not version or d.record.version != version]
    return next(iter(others or usable), None)


def _compare_cpu(before: LiveDeployment, latest: LiveDeployment, allowed: float) -> _Ruling:
    was, now, number = _cost(before), _cost(latest), before.record.number
    if not was or not now:
        return _Ruling("unknown", "it has relayed too little for its CPU to be compared")
    cpu = CpuComparison(
        before_deployment=number,
        cpu_ms_per_gib_before=was,
        cpu_ms_per_gib_now=now,
        increase=now / was - 1,
        allowed=allowed,
    )
    if _mix_shift(before, latest) > MIX_SHIFT:
        reason = f"its ports' shares of the bytes differ from deployment {number}'s"
        return _Ruling("unknown", f"{reason}, so their CPU cannot be compared", cpu=cpu)
    reason = (
        f"it takes {now:,.0f} CPU ms per GiB, against {was:,.0f} in deployment {number} "
        f"({cpu.increase:+.0%}, where {allowed:+.0%} is allowed)"
    )
    if cpu.increase <= allowed:
        return _Ruling("good", reason, True, cpu)
    return _Ruling("regressed", reason, _lasted(latest) >= WARM_UP_SECONDS, cpu)


def _cost(deployment: LiveDeployment) -> float | None:
    """Of all ports together: the kernel times a process, so a port's own figure is a guess."""
    usage = total(deployment.flows.values())
    enough = usage.timed >= CPU_BYTES and _lasted(deployment) >= CPU_SECONDS
    return usage.cpu_ms_per_gib if enough else None


def _lasted(deployment: LiveDeployment) -> float:
    return deployment.record.last_seen - deployment.record.started_at


def _mix_shift(before: LiveDeployment, latest: LiveDeployment) -> float:
    """The share of the bytes that has moved between ports. A move of all of them is none."""
    was, now = _shares(before), _shares(latest)
    if not was.keys() & now.keys() - {None}:
        return 0.0
    return sum(max(0.0, share - was.get(port, 0)) for port, share in now.items())


def _shares(deployment: LiveDeployment) -> dict[int | None, float]:
    ports: Counter[int | None] = Counter()
    for key, usage in deployment.flows.items():
        ports[key.port] += usage.weight
    return {port: relayed / ports.total() for port, relayed in ports.items() if relayed}


def _fast_flows(deployment: LiveDeployment, fast_ratio: float) -> list[FlowKey]:
    flows = deployment.flows.items()
    return [key for key, u in flows if u.fast >= max(FAST_BYTES, fast_ratio * u.weight)]


def _not_covered(collector: Collector, service: LiveService, open_alerts: int) -> list[str]:
    *earlier, latest = service.deployments
    idle = [
        str(key.port)
        for before in earlier[-1:]
        for key in _fast_flows(before, collector.settings.detection.fast_ratio)
        if key.port and key not in latest.flows
    ]
    notes = []
    if idle:
        notes.append(f"Fast before, and without traffic since: port {', '.join(idle[:10])}.")
    if open_alerts:
        notes.append("An alert about an earlier deployment is still open.")
    return notes
