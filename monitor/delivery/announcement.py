"""An alert as receivers are told of it."""

import hashlib
import os
import socket
import time
from datetime import datetime, timezone
from typing import Literal
from urllib.parse import quote, urlsplit

import msgspec
from msgspec.structs import replace

from fastpath.monitor.config.settings import Settings
from fastpath.monitor.records import Alert, Culprit, Diagnosis, Evidence

MAX_LABEL_CHARACTERS = 256
MAX_ANNOTATION_CHARACTERS = 2000


class Announcement(msgspec.Struct, frozen=True, kw_only=True):
    """Stored, so fields are only ever added, with a default."""

    alert_id: str
    status: Literal["firing", "resolved"]
    labels: dict[str, str]
    annotations: dict[str, str]
    started_at: float
    ended_at: float | None
    link: str  # empty where the dashboard has no address that a reader could open
    evidence: Evidence
    lead: str = ""  # the start of the summary

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode(sorted(self.labels.items()))).hexdigest()[:16]

    @property
    def headline(self) -> str:
        labels = self.labels
        state = labels["severity"] if self.status == "firing" else "resolved"
        port = f" port {labels['port']}" if labels["port"] else ""
        place = labels.get("unit") or labels.get("workload")
        unit = f" ({place})" if place else ""
        subject = f"{labels['service_name']}{unit}{port} on {labels['host']}"
        return f"[{state.upper()}] {labels['alertname']}: {subject}"

    @property
    def links(self) -> dict[str, str]:
        links = {"Open the alert": self.link, "Runbook": self.annotations.get("runbook_url")}
        return {title: url for title, url in links.items() if url}


def link_base(settings: Settings, dashboard_url: str) -> str:
    """Empty in a pod that has no `external_url`, since no browser can resolve a pod's name."""
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    by_own_name = urlsplit(dashboard_url).hostname == socket.gethostname().lower()
    fallback = "" if in_pod and by_own_name else dashboard_url
    return (settings.dashboard.external_url or fallback).rstrip("/")


def announce(
    alert: Alert, settings: Settings, host: str, base_url: str, earlier: Announcement | None
) -> Announcement:
    """Receivers know an alert by its labels, so those of an `earlier` announcement are kept."""
    return Announcement(
        alert_id=alert.id,
        status=alert.status,
        labels=earlier.labels if earlier else _labels(alert, settings, host),
        annotations=_annotations(alert, settings),
        started_at=alert.started_at,
        # Alertmanager refuses an end before the start, which a step of the clock can cause.
        ended_at=max(alert.ended_at or 0, alert.started_at) if alert.status == "resolved" else None,
        link=base_url and f"{base_url}/alerts/{quote(alert.id, safe='')}",
        # A copy, since the detector goes on changing its own.
        evidence=msgspec.json.decode(msgspec.json.encode(alert.evidence), type=Evidence),
        lead=alert.lead or "",
    )


def escalation(told: Announcement, alert: Alert) -> tuple[Announcement, Announcement] | None:
    """Severity is a label, so a warning that turns critical ends, and a critical alert begins."""
    if alert.status != "firing" or told.labels["severity"] == alert.severity:
        return None
    notes = told.annotations | {"resolution": "escalated"}
    ended_at = max(time.time(), told.started_at)
    return (
        replace(told, status="resolved", ended_at=ended_at, annotations=notes),
        replace(told, labels=told.labels | {"severity": alert.severity}),
    )


def timestamp(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _labels(alert: Alert, settings: Settings, host: str) -> dict[str, str]:
    labels = {
        "alertname": alert.name,
        "service_name": alert.service_name,
        "service_id": alert.service_id,  # two users' services may share everything else
        "route": alert.route or "",
        "port": str(alert.port or ""),
        "host": host,
        "severity": alert.severity,
    }
    place = {
        "unit": alert.unit,
        "workload": alert.workload,
        "image": alert.image,
        "namespace": alert.namespace,
        "node": alert.namespace and host,
    }
    labels |= {name: value for name, value in place.items() if value}
    labels |= settings.labels
    names = alert.service_name, alert.unit, alert.workload
    for rule in settings.rules if alert.service_id else ():
        if rule.labels and rule.matches(names, alert.route, alert.port):
            labels |= rule.labels
    return {name: value[:MAX_LABEL_CHARACTERS] for name, value in labels.items()}


def _annotations(alert: Alert, settings: Settings) -> dict[str, str]:
    diagnosis, changed = alert.diagnosis, alert.evidence.what_changed
    annotations = {
        "summary": alert.summary,
        "description": diagnosis and _description(diagnosis),
        "culprit": _culprit(alert.evidence.culprit) or (diagnosis and diagnosis.stack_note),
        "culprit_notes": _culprit_notes(alert.evidence.culprit),
        "cause": diagnosis and diagnosis.cause,
        "fix": diagnosis and _joined(" ", *diagnosis.fixes),
        "possible_causes": diagnosis
        and _joined("\n", *(possible.check for possible in diagnosis.possible_causes)),
        "version": alert.version,
        "last_good": changed and changed.last_good.describe(),
        "changed": changed and "\n".join(": ".join(fact) for fact in changed.describe()),
        "resolution": alert.resolution,
        "runbook_url": settings.runbook_url,
        "alert_id": alert.id,
    }
    return {
        name: text[:MAX_ANNOTATION_CHARACTERS]
        for name, text in annotations.items()
        if isinstance(text, str) and text
    }


def _description(diagnosis: Diagnosis) -> str:
    copier = diagnosis.copier and f"Copier: {diagnosis.copier}"
    return _joined("\n", diagnosis.summary, copier, diagnosis.cost and f"Cost: {diagnosis.cost}")


def _culprit(culprit: Culprit | None) -> str | None:
    if not culprit:
        return None
    functions = _joined(", called from ", culprit.wrapper, culprit.caller) or culprit.wrapped_in
    return _joined(" at ", functions, culprit.location or culprit.wrapped_at) or "undecided"


def _culprit_notes(culprit: Culprit | None) -> str:
    """What the culprit's own line leaves out, such as how it was found."""
    facts = culprit.describe() if culprit else []
    told = ("Wrapper", "Caller", "Location")
    return "\n".join(f"{label}: {fact}" for label, fact in facts if label not in told)


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
