"""The report: what to fix first, and what each service spends on copying."""

from collections.abc import Sequence

from msgspec import structs

from fastpath.monitor.inventory.lookup import Services
from fastpath.monitor.records import (
    Alert,
    Fix,
    ServiceWaste,
    WasteCause,
    WasteReport,
    ratio_of,
)
from fastpath.monitor.store.history import Totals
from fastpath.monitor.views import fixes
from fastpath.monitor.views.copies import LEAST_BYTES, LEAST_SECONDS

MAX_CAUSES = 3


def rank(totals: Totals, services: Services, alerts: Sequence[Alert], limit: int) -> WasteReport:
    known = {key: total for key, total in totals.services.items() if key in services}
    rows = [
        ServiceWaste(
            service=structs.replace(services[service_id].record),
            copy_cpu_seconds=min(total.copy_cpu_seconds, total.cpu_seconds),
            cpu_seconds=total.cpu_seconds,
            bytes=total.bytes,
            copied_weight=total.copied_weight,
            ratio=ratio_of(total.bytes.fast, total.copied_weight),
        )
        for service_id, total in known.items()
        if total.copied_weight >= LEAST_BYTES or total.copy_cpu_seconds >= LEAST_SECONDS
    ]
    rows.sort(key=lambda row: (-row.copy_cpu_seconds, -row.copied_weight))

    span = fixes.Span(totals.start, totals.end, totals.watched_seconds)
    candidates = [each for key in known for each in fixes.candidates(services[key], span)]
    candidates.sort(key=lambda candidate: candidate.rank)
    # The heaviest may prove unavoidable, or fixed, so more are diagnosed than can be shown.
    wanted = {row.service.id for row in rows[:limit]}
    wanted |= {candidate.service.record.id for candidate in candidates[: 2 * limit]}
    found = fixes.diagnosed((c for c in candidates if c.service.record.id in wanted), span, alerts)
    for row in rows[:limit]:
        row.causes = _causes([fix for fix in found if fix.service_id == row.service.id])
    to_do, unavoidable, fixed = fixes.sorted_out(found)
    return WasteReport(
        start=totals.start,
        end=totals.end,
        watched_seconds=totals.watched_seconds,
        copy_cpu_seconds=sum(row.copy_cpu_seconds for row in rows),
        services=rows[:limit],
        omitted=len(rows[limit:]),
        fixes=to_do[:limit],
        unavoidable=unavoidable[:limit],
        fixed=fixed[:limit],
        estimated=any((services[key].record.estimated_at or 0) > totals.start for key in known),
    )


def _causes(found: Sequence[Fix]) -> list[WasteCause]:
    """What has been fixed comes last."""
    everything = sum(fix.copied_weight for fix in found) or 1
    return [
        WasteCause(
            deployment=fix.deployment,
            version=fix.version,
            running=fix.running,
            port=fix.port,
            share=fix.copied_weight / everything,
            fixable=fix.fixable,
            diagnosis=fix.diagnosis,
        )
        for fix in sorted(found, key=lambda fix: fix.fixed_in is not None)[:MAX_CAUSES]
    ]
