"""Labelled lines, for the commands that ask a daemon."""

from collections.abc import Iterable
from datetime import datetime

from fastpath.monitor.records import Alert

Fact = tuple[str, object]


def labelled(facts: Iterable[Fact]) -> list[str]:
    """An empty fact is left out."""
    return [f"{label:<10} {fact}" for label, fact in facts if fact]


def evidence(alert: Alert) -> list[Fact]:
    """What changed, who is at fault, and the fix."""
    culprit, diagnosis = alert.evidence.culprit, alert.diagnosis
    changed = alert.evidence.what_changed
    return [
        *(("Source", source.describe()) for source in alert.evidence.sources),
        *(("Gone", source.describe()) for source in alert.evidence.gone),
        ("Changed", ", ".join(alert.evidence.changed)),
        *(changed.describe() if changed else ()),
        ("Last good", changed and changed.last_good.describe()),
        ("Running", alert.running and alert.running.describe()),
        ("Copier", diagnosis and diagnosis.copier),
        ("Cost", diagnosis and diagnosis.cost),
        ("Stacks", diagnosis and diagnosis.stack_note),
        *(culprit.describe() if culprit else ()),
        *(("Fix", fix) for fix in (diagnosis.fixes if diagnosis else ())),
        *(("Possibly", each.check) for each in (diagnosis.possible_causes if diagnosis else ())),
    ]


def clock(time: float) -> str:
    return datetime.fromtimestamp(time).astimezone().isoformat(timespec="seconds")


def duration(seconds: float) -> str:
    """In its two largest units."""
    left, parts = round(seconds), list[str]()
    for unit, length in ("d", 86400), ("h", 3600), ("m", 60), ("s", 1):
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"
