"""The release that a baseline was last good in, and which may raise it. Pure."""

from fastpath.base.text import printable
from fastpath.monitor.records import Baseline, Deployment


def predates_acceptance(baseline: Baseline, deployment: Deployment) -> bool:
    """Other hosts still run the release before an accepted one. Their speed is no fix of it."""
    if not (baseline.accepted and baseline.shared):
        return False
    before = baseline.replaced.release if baseline.replaced else None
    is_same = before is not None and before.identity == deployment.release.identity
    return is_same or deployment.started_at < baseline.decided_at


def decision_time(replaced: Baseline | None, wall: float) -> float:
    """Later than the decision that it overrules, even if that host's clock was ahead."""
    return max(wall, replaced.decided_at + 0.001) if replaced else wall


def describe_import(baseline: Baseline) -> str:
    """Such as "the baseline from the shared store, last good in 1.4"."""
    name = baseline.release.name if baseline.release else None
    last_good = f", last good in {printable(name)}" if name else ""
    return f"the baseline from {baseline.imported_from}{last_good}"
