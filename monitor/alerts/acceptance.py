"""Making a regression's traffic the baseline, and undoing that. Pure."""

from collections.abc import Iterable

from msgspec import structs

from fastpath.monitor.accounting.source_names import covers
from fastpath.monitor.accounting.source_table import SourceTable, family_of, pooled, source_of
from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.baselines.last_good import with_last_good
from fastpath.monitor.baselines.lenders import moved
from fastpath.monitor.baselines.model import TrafficModel
from fastpath.monitor.baselines.observed import Observed
from fastpath.monitor.baselines.places import Place
from fastpath.monitor.baselines.releases import decision_time
from fastpath.monitor.baselines.table import Baselines
from fastpath.monitor.detection.tracks import Case
from fastpath.monitor.errors import MonitorError
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Baseline, Bytes, Deployment, Evidence, SourceGroup

MAX_UNDOABLE = 8  # acceptances on top of one another


def lowered(cases: list[Case]) -> Baseline:
    """The baseline of these cases' place, lowered as far as they show and no further."""
    track, shown = cases[-1].track, Observed()
    for case in cases:
        shown.add(case.evidence.shown())
    old = track.standard
    model = TrafficModel(moved(old.stored(), track.place))
    model.sources = SourceTable(_lower(old, shown))
    scale = shown.seconds / model.seconds
    model.copiers = {key: weight * scale for key, weight in model.copiers.items()} | shown.copiers
    model.seconds = shown.seconds
    usage = shown.usage.get(track.place.route) or Usage()
    record = with_last_good(
        model.stored(), track.deployment, usage, shown.seconds, with_copiers=True
    )
    return structs.replace(record, proved_by=record.deployment_id, ratio=usage.ratio or 0.0)


def lowered_by_name(
    old: Baseline | None, place: Place, deployment: Deployment, evidence: Evidence, wall: float
) -> Baseline:
    """For an alert that has had no traffic since the monitor started. The next fills it in."""

    def lower(group: SourceGroup) -> SourceGroup:
        if not any(covers(row, group) for row in evidence.sources):
            return group
        return structs.replace(group, weight=1, ratio=0, variance=0, readings=1, accepted=True)

    ratio = evidence.ratio_now or 0.0
    if old and evidence.sources and evidence.signal == "new_copier":
        return structs.replace(
            old,
            sources=[lower(group) for group in moved(old, place).sources],
            deployment_id=deployment.id,
            proved_by=deployment.id,
            release=deployment.release,
            ratio=ratio,
            usual_ratio=ratio,
        )
    rate = Bytes(fast=round(100 * ratio), bounced=100 - round(100 * ratio), rebuffered=1)
    return structs.replace(place.blank(deployment, wall), ratio=ratio, rate=rate, copiers=None)


def adopt(baselines: Baselines, accepted: Iterable[Baseline], alert_id: str, wall: float) -> None:
    for baseline in accepted:
        old = baselines.of(baseline.service_id).get(Place.of(baseline))
        history = _history(old)
        baseline.accepted, baseline.accepted_alert = True, alert_id
        baseline.decided_at = decision_time(old, wall)
        baseline.replaced = history[-1] if len(history) > MAX_UNDOABLE else old
        baselines.put(baseline)


def undo(
    baselines: Baselines, service: LiveService, alert_id: str | None, wall: float
) -> list[Place]:
    """One alert's acceptance, or all of a service's. Returns the outlets."""
    name, restored = service.record.name, {}
    for place, baseline in baselines.of(service.record.id).items():
        history = _history(baseline)
        accepted = [b for b in history if b and b.accepted]
        if alert_id is None and accepted:
            restored[place] = history[-1]
        elif accepted and baseline.accepted_alert == alert_id:
            restored[place] = baseline.replaced
        elif any(older.accepted_alert == alert_id for older in accepted):
            raise MonitorError(
                f"a later change of {name} was accepted on top of that one",
                f"undo alert {baseline.accepted_alert} first.",
            )
    if not restored:
        what = "no accepted change" if alert_id is None else "no acceptance of that alert"
        raise MonitorError(f"{name} has {what} to undo", "see `fastpath alerts`.")
    for place, old in restored.items():
        undone = baselines.of(service.record.id)[place]
        if old:
            baselines.put(structs.replace(old, decided_at=decision_time(undone, wall)))
        else:
            baselines.remove(undone)
    return list(restored)


def in_force(baselines: Iterable[Baseline]) -> set[str]:
    """The alerts whose acceptance holds, or lies under a later one."""
    layers = (layer for baseline in baselines for layer in _history(baseline))
    return {layer.accepted_alert or "" for layer in layers if layer and layer.accepted}


def _lower(old: TrafficModel, shown: Observed) -> list[SourceGroup]:
    """What was seen is taken as it was. What was not is lowered if all its neighbours are."""
    seen = shown.sources.copies()
    groups = []
    for group in seen:
        before = old.expected(source_of(group))
        accused = any(t.resolve(source_of(group)) in t.groups for t in shown.suspect.values())
        if before and before.own and not accused:
            group = structs.replace(before.own, path=group.path, weight=group.weight)
        group.accepted |= accused
        groups.append(group)
    # What was always copied says nothing of how far the change goes.
    witnesses = [group for group in groups if group.accepted or group.travels != "copied"]
    for group in old.sources.copies():
        if source_of(group) in shown.sources.groups:
            continue
        kind = [other for other in witnesses if other.kind == group.kind]
        nearest = old.nearest(source_of(group), family_of(group, kind) or kind, readings=1)
        near = pooled(nearest) if nearest and all(each.accepted for each in nearest) else group
        if near.travels != "fast" and near.ratio < group.ratio:
            group.ratio, group.variance, group.accepted = near.ratio, near.variance, True
        group.weight = 1.0
        groups.append(group)
    return groups


def _history(baseline: Baseline | None) -> list[Baseline | None]:
    """It and what each acceptance replaced, back to the last that was learned, or to None."""
    if baseline and baseline.accepted:
        return [baseline, *_history(baseline.replaced)]
    return [baseline]
