"""An alert and its words, from the evidence. Pure."""

import hashlib

from fastpath.base.quantities import size
from fastpath.monitor.accounting.usage import Flows, total
from fastpath.monitor.detection.baselines import POOL
from fastpath.monitor.detection.signals import Spell, is_bounce
from fastpath.monitor.detection.tracks import Track
from fastpath.monitor.diagnosis import answers
from fastpath.monitor.diagnosis.verdicts import Before, cores_wasted
from fastpath.monitor.records import Alert, AlertName, Deployment, Evidence, FlowKey

_CHANGES = {
    "image": "new image",
    "binary": "new binary",
    "toolchain": "new toolchain",
    "arguments": "new arguments",
    "restart": "a restart",
    "reload": "a reload",
}


def raise_alert(track: Track, spell: Spell, wall: float) -> Alert:
    """Who it is about. `describe` fills in the rest."""
    service = track.service.record
    name: AlertName = "BounceRegression" if is_bounce(spell) else "FastPathLost"
    name = "RatioBelowMinimum" if spell.signal == "minimum" else name
    return Alert(
        id=hashlib.sha256(repr((name, service.id, track.place, wall)).encode()).hexdigest()[:16],
        name=name,
        service_id=service.id,
        service_name=service.name,
        unit=service.unit,
        workload=service.workload,
        namespace=service.namespace,
        route=track.place.route,
        port=None,
        started_at=wall,
        summary="",
    )


def describe(alert: Alert, track: Track, spell: Spell, ports: int) -> None:
    baseline, deployment, port = track.baseline, track.deployment, track.place.key.port
    record, shown = deployment.record, spell.shown()
    routes = {track.place.route, None, *(way.route for way in spell.blamed)}
    flows = Flows({FlowKey(r, port): usage for r, usage in shown.usage.items() if r in routes})
    present, seconds = total(flows.values()), spell.shown_seconds
    deployed = baseline is not None and spell.signal != "minimum"
    deployed &= spell.fresh or (spell.signal == "new_copier" and bool(track.from_the_start))
    before = baseline.cpu_ms_per_gib if baseline else None
    chunks = (way.chunk for way, _ in (spell.blamed or spell.copied).most_common() if way.chunk)
    chunk = deployment.chunks.size_of(next(chunks, 0)) if is_bounce(spell) else None

    alert.route, alert.port, alert.version = track.place.route, port, record.version
    alert.deployment_id, alert.deployment_number = record.id, record.number
    alert.image = record.image
    alert.baseline_deployment_id = baseline.deployment_id if baseline else None
    alert.baseline_port = baseline.port if baseline else None
    alert.diagnosis = answers.of_flows(
        track.service,
        deployment,
        flows,
        None if track.place.port == POOL else list(flows),
        chunk_bytes=chunk,
        cpu_ms_per_gib_before=before,
        bytes_per_second=present.weight / seconds,
        before=baseline
        and Before(
            stacks=baseline.stacks,
            toolchain=baseline.toolchain,
            route=baseline.route,
            tls=baseline.tls,
        ),
        regressed=True,
    )
    alert.evidence = Evidence(
        ratio_before=_rounded(baseline.ratio if baseline else None, 4),
        ratio_now=_rounded(present.ratio, 4),
        chunk_bytes=chunk,
        cpu_ms_per_gib_before=_rounded(before, 1),
        cpu_ms_per_gib_now=_rounded(present.cpu_ms_per_gib, 1),
        cores_wasted=_rounded(
            cores_wasted(before, present.cpu_ms_per_gib, present.weight / seconds), 3
        ),
        changed=list(record.changed) if deployed else [],
        culprit=alert.diagnosis.culprit,
        signal=spell.signal,
        share=round(min(1.0, spell.share), 4),
    )
    alert.summary = _summary(alert, track, spell, record if deployed else None, ports)


def _rounded(figure: float | None, digits: int) -> float | None:
    return None if figure is None else round(figure, digits)


def _summary(
    alert: Alert, track: Track, spell: Spell, deployment: Deployment | None, ports: int
) -> str:
    evidence, label = alert.evidence, track.service.record.label
    name = f"{alert.service_name} ({label})" if label else alert.service_name
    traffic = f"{track.place.route.replace('_', '-')} traffic"
    if track.place.port is not None:
        traffic += f" on port {alert.port}" if alert.port else " on its short-lived or minor ports"
        traffic += f" and {ports - 1} more" if ports > 1 else ""
    before, now = f"{evidence.ratio_before or 0:.0%}", f"{evidence.ratio_now or 0:.0%}"
    if spell.signal == "minimum":
        return f"{name} keeps only {now} of its {traffic} fast, below its minimum."

    cause = "with no deployment to explain it"
    if deployment:
        details = filter(None, [deployment.version, *map(_CHANGES.get, deployment.changed)])
        cause = f"since deployment {deployment.number} ({', '.join(details)})".removesuffix(" ()")
    way = spell.blamed.most_common(1)[0][0]
    part = "" if spell.share > 0.9 else f"{spell.share:.0%} of "
    how = "rebuffered" if way.route else "written from memory"
    moved = way.route not in (None, track.place.route)
    if moved or not is_bounce(spell):
        how = f"copied from a {str(way.route).partition('_')[0]} instead" if moved else how
        return f"{name}'s {traffic} was {before} fast, and {part and part + 'it '}is {how} {cause}."
    chunk = f" through a {size(evidence.chunk_bytes)} buffer" if evidence.chunk_bytes else ""
    return (
        f"{name} bounces {part}its {traffic}{chunk} {cause}: "
        f"the fast-path ratio fell from {before} to {now}."
    )
