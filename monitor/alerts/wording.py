"""An alert and its words, from an answer. Pure."""

import hashlib

from msgspec import structs

from fastpath.base.quantities import cores, size
from fastpath.monitor.detection.tracks import Case
from fastpath.monitor.diagnosis.regressions import Answer
from fastpath.monitor.records import Alert, AlertName, Evidence, SourceShare, WhatChanged

MAX_NAMED = 3  # sources, or changes, in a summary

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
    """Its figures are the answer's, but it keeps the deployment that began it."""
    track, before = answer.case.track, answer.case.before
    record, earlier = track.deployment.record, alert.evidence
    alert.route, alert.port = track.place.key
    alert.baseline_port = before.port if before else None
    alert.diagnosis, alert.evidence = answer.diagnosis, answer.evidence
    if alert.deployment_id in (None, record.id):
        alert.deployment_id, alert.deployment_number = record.id, record.number
        alert.version, alert.image = record.version, record.image
        alert.baseline_deployment_id = before.deployment_id if before else None
        alert.running_id = alert.running = None
        alert.evidence = _with_known_files(alert.evidence, earlier.what_changed)
    else:
        alert.running_id, alert.running = record.id, record.release.without_modules()
        alert.evidence = _with_origin(alert.evidence, earlier)
        if began := track.service.deployment(alert.deployment_id):
            alert.version = began.record.version
    alert.lead = _sentence(alert, answer, ports)
    alert.summary = " ".join([alert.lead, *(f"{label}: {fact}." for label, fact in _facts(alert))])


def take_origin(alert: Alert, earlier: Alert) -> None:
    alert.deployment_id, alert.deployment_number = earlier.deployment_id, earlier.deployment_number
    alert.version, alert.image = earlier.version, earlier.image
    alert.evidence = _with_origin(alert.evidence, earlier.evidence)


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


def _with_origin(evidence: Evidence, origin: Evidence) -> Evidence:
    what_changed = origin.what_changed or evidence.what_changed
    return structs.replace(evidence, changed=origin.changed, what_changed=what_changed)


def _with_known_files(evidence: Evidence, known: WhatChanged | None) -> Evidence:
    """A monitor that was restarted did not see the deployment start."""
    changed = evidence.what_changed
    if not known or not changed or changed.files or changed.more_files:
        return evidence
    changed = structs.replace(changed, files=known.files, more_files=known.more_files)
    return structs.replace(evidence, what_changed=changed)


def _facts(alert: Alert) -> list[tuple[str, str]]:
    """The most needed first, since a receiver may cut a long summary."""
    evidence, changed = alert.evidence, alert.evidence.what_changed
    facts = [
        ("Estimated", "from part of the time, under max_overhead" if evidence.estimated else None),
        ("Cost", _cost(evidence)),
        ("Last good", changed.last_good.describe() if changed else None),
        ("Running now", alert.running.describe() if alert.running else None),
        ("Changed", _differences(changed) if changed else None),
        ("Copied", _listed(evidence.sources)),
        ("No longer fast", _listed(evidence.gone)),
    ]
    return [(label, fact) for label, fact in facts if fact]


def _cost(evidence: Evidence) -> str:
    before, now = evidence.cpu_ms_per_gib_before, evidence.cpu_ms_per_gib_now
    parts = []
    # Where it fell, the requests differ from the baseline's, and the two do not compare.
    if now and before and now >= before:
        parts.append(f"{now / before:.1f}\N{MULTIPLICATION SIGN} the CPU per GiB")
    elif now:
        parts.append(f"{now:,.0f} CPU ms per GiB")
    if evidence.cores_wasted:
        parts.append(cores(evidence.cores_wasted))
    return ", ".join(parts) or "not measured yet"


def _differences(changed: WhatChanged) -> str:
    named = [module.describe() for module in changed.modules]
    named += [file.path for file in changed.files]
    more = len(named[MAX_NAMED:]) + changed.more_modules
    more += changed.more_files if changed.files else 0
    commits = changed.commits and f"commit {changed.commits}"
    return "; ".join(
        filter(None, [*named[:MAX_NAMED], commits, f"and {more} more" if more else ""])
    )


def _sentence(alert: Alert, answer: Answer, ports: int) -> str:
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
    cause = _cause(alert, case)
    part = "" if (evidence.share or 0) > 0.9 else f"{evidence.share:.0%} of "
    if answer.route == place.route and case.evidence.is_bounce:
        chunk = f" through a {size(evidence.chunk_bytes)} buffer" if evidence.chunk_bytes else ""
        sentence = f"{name} bounces {part}its {traffic}{chunk} {cause}"
        if elsewhere:
            return f"{sentence}: the fast-path ratio is {now}, and was {before}{elsewhere}."
        fell = (evidence.ratio_now or 0) < (evidence.ratio_before or 0) and now != before
        return (
            f"{sentence}: the fast-path ratio fell from {before} to {now}."
            if fell
            else f"{sentence}."
        )
    how = "rebuffered" if answer.route else "written from memory"
    if not answer.route and evidence.sources:
        how = "written from memory-mapped files"
    if answer.route not in (None, place.route):
        how = f"copied from a {str(answer.route).partition('_')[0]} instead"
    rest = f"{part}it " if part else ""
    return f"{name}'s {traffic} was {before} fast{elsewhere}, and {rest}is {how} {cause}."


def _elsewhere(case: Case) -> str:
    """Whose baseline it is held to, if not its own at this port."""
    before = case.before
    if before and before.inherited_from:
        return f" under {before.inherited_from}"
    if before and before.imported_from:
        return f" in the baseline from {before.imported_from}"
    if before and before.port != case.track.place.key.port:
        return f" on port {before.port}" if before.port else " on its short-lived ports"
    return ""


def _cause(alert: Alert, case: Case) -> str:
    if case.before and case.before.inherited_from:
        return "since the program on that port changed"
    deployed = alert.evidence.changed if alert.running else case.deployed
    imported = case.before and case.before.imported_from
    if imported and case.deployed and alert.deployment_number == 1:
        name = alert.version or alert.image
        return "since its first deployment on this host" + (f" ({name})" if name else "")
    if not deployed:
        return "with no deployment to explain it"
    details = ", ".join(filter(None, [alert.version, *map(_CHANGES.get, alert.evidence.changed)]))
    return f"since deployment {alert.deployment_number}" + (f" ({details})" if details else "")
