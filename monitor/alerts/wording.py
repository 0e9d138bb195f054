"""An alert and its words, from an answer. Pure."""

import hashlib

from fastpath.base.quantities import size
from fastpath.monitor.detection.tracks import Case
from fastpath.monitor.diagnosis.regressions import Answer
from fastpath.monitor.records import Alert, AlertName, Evidence, SourceShare

MAX_NAMED = 3  # sources in a summary

_CHANGES = {
    "image": "new image",
    "binary": "new binary",
    "toolchain": "new toolchain",
    "arguments": "new arguments",
    "restart": "a restart",
    "reload": "a reload",
}


def raise_alert(case: Case, wall: float) -> Alert:
    """Who it is about. `describe` fills in the rest."""
    service, place = case.track.service.record, case.track.place
    name: AlertName = "BounceRegression" if case.evidence.is_bounce else "FastPathLost"
    name = name if case.before else "RatioBelowMinimum"
    return Alert(
        id=hashlib.sha256(repr((name, service.id, place, wall)).encode()).hexdigest()[:16],
        name=name,
        service_id=service.id,
        service_name=service.name,
        unit=service.unit,
        workload=service.workload,
        namespace=service.namespace,
        route=place.route,
        port=None,
        started_at=wall,
        summary="",
    )


def describe(alert: Alert, answer: Answer, ports: int) -> None:
    track, before = answer.case.track, answer.case.before
    record = track.deployment.record
    alert.route, alert.port = track.place.key
    alert.deployment_id, alert.deployment_number = record.id, record.number
    alert.version, alert.image = record.version, record.image
    alert.baseline_deployment_id = before.deployment_id if before else None
    alert.baseline_port = before.port if before else None
    alert.diagnosis, alert.evidence = answer.diagnosis, answer.evidence
    alert.summary = " ".join(filter(None, [_sentence(answer, ports), _sources(answer.evidence)]))


def describe_acceptance(name: str, alerts: list[Alert]) -> str:
    """What it will no longer catch."""
    resolved = "its alert is" if len(alerts) == 1 else f"{len(alerts)} alerts are"
    lines = [f"{name}'s present traffic is its baseline now, and {resolved} resolved."]
    for alert in alerts[:MAX_NAMED]:
        place = f" on port {alert.port}" if alert.port else ""
        what = _listed(alert.evidence.sources) or f"{alert.evidence.share or 1:.0%} of the bytes"
        lines.append(f"It will no longer alert on this copying{place}: {what}.")
    return " ".join([*lines, "Anything worse than that still fires"])


def _listed(sources: list[SourceShare]) -> str:
    listed = "; ".join(source.describe() for source in sources[:MAX_NAMED])
    return f"{listed}; and {len(sources) - MAX_NAMED} more" if sources[MAX_NAMED:] else listed


def _sources(evidence: Evidence) -> str | None:
    return f"Copied: {_listed(evidence.sources)}." if evidence.sources else None


def _sentence(answer: Answer, ports: int) -> str:
    case, evidence = answer.case, answer.evidence
    service, place = case.track.service.record, case.track.place
    name = f"{service.name} ({service.label})" if service.label else service.name
    traffic = f"{place.route.replace('_', '-')} traffic"
    if place.port is not None:
        traffic += (
            f" on port {place.port}" if place.key.port else " on its short-lived or minor ports"
        )
        traffic += f" and {ports - 1} more" if ports > 1 else ""
    now = f"{evidence.ratio_now or 0:.0%}"
    if not case.before:
        return f"{name} keeps only {now} of its {traffic} fast, below its minimum."

    before, elsewhere = f"{evidence.ratio_before or 0:.0%}", _elsewhere(case)
    part = "" if (evidence.share or 0) > 0.9 else f"{evidence.share:.0%} of "
    if answer.route == place.route and case.evidence.is_bounce:
        chunk = f" through a {size(evidence.chunk_bytes)} buffer" if evidence.chunk_bytes else ""
        sentence = f"{name} bounces {part}its {traffic}{chunk} {_cause(case)}"
        if elsewhere:
            return f"{sentence}: the fast-path ratio is {now}, and was {before}{elsewhere}."
        fell = (evidence.ratio_now or 0) < (evidence.ratio_before or 0) and now != before
        return (
            f"{sentence}: the fast-path ratio fell from {before} to {now}."
            if fell
            else f"{sentence}."
        )
    how = "rebuffered" if answer.route else "written from memory"
    if answer.route not in (None, place.route):
        how = f"copied from a {str(answer.route).partition('_')[0]} instead"
    rest = f"{part}it " if part else ""
    return f"{name}'s {traffic} was {before} fast{elsewhere}, and {rest}is {how} {_cause(case)}."


def _elsewhere(case: Case) -> str:
    """Whose baseline it is held to, if not its own at this port."""
    before = case.before
    if before and before.inherited_from:
        return f" under {before.inherited_from}"
    if before and before.port != case.track.place.key.port:
        return f" on port {before.port}" if before.port else " on its short-lived ports"
    return ""


def _cause(case: Case) -> str:
    if case.before and case.before.inherited_from:
        return "since the program on that port changed"
    if not case.deployed:
        return "with no deployment to explain it"
    record = case.track.deployment.record
    details = ", ".join(filter(None, [record.version, *map(_CHANGES.get, record.changed)]))
    return f"since deployment {record.number}" + (f" ({details})" if details else "")
