"""What a host takes from a document, and what it gives to one. Pure."""

from typing import NamedTuple

from msgspec import structs

from fastpath.monitor.accounting.source_table import source_of
from fastpath.monitor.accounting.sources import Naming
from fastpath.monitor.alerts.ledger import Ledger
from fastpath.monitor.baselines import portable
from fastpath.monitor.baselines.document import Entry, Name, Outlet
from fastpath.monitor.baselines.last_good import last_good
from fastpath.monitor.baselines.merging import busiest, expectations, falls_short, merge_outlets
from fastpath.monitor.baselines.places import Place
from fastpath.monitor.detection.detector import Detector
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Alert, Baseline

STORE = "the shared store"


class Adoption(NamedTuple):
    """Its methods return the alerts that they end."""

    detector: Detector
    ledger: Ledger
    naming: Naming

    def export(self, service: LiveService, hide_folders: bool) -> Entry:
        models = self.detector.baselines.models(service.record.id).values()
        stored = [model.stored() for model in models]
        records = (structs.replace(each, release=last_good(each, service)) for each in stored)
        outlets = list(map(portable.outlet_of, records))
        if hide_folders:
            outlets = [portable.renamed(outlet, portable.without_folders) for outlet in outlets]
        name, reset_at = Name.of(service.record), service.record.reset_at
        return Entry(**name._asdict(), reset_at=reset_at, outlets=busiest(outlets))

    def adopt(self, service: LiveService, entry: Entry, origin: str, wall: float) -> list[Alert]:
        ended = []
        for outlet in entry.outlets:
            named = portable.renamed(outlet, self.naming.hide_path)
            ended += self._adopt(service, named, origin, wall)
        return ended

    def note_shared(self, service: LiveService) -> None:
        """Its baselines have been held against the store's."""
        baselines = self.detector.baselines
        for model in baselines.models(service.record.id).values():
            if not model.record.shared:
                model.record = structs.replace(model.stored(), shared=True, provisional=False)
                baselines.note_change(model, urgent=False)

    def note_provisional(self, service: LiveService, asked_at: float) -> None:
        """What it has learned since the store was asked may be a bad release."""
        baselines = self.detector.baselines
        for model in baselines.models(service.record.id).values():
            record = model.record
            if record.established_at >= asked_at and not (record.provisional or record.shared):
                model.record = structs.replace(model.stored(), provisional=True)
                baselines.note_change(model, urgent=True)

    def drop_provisional(self, service: LiveService) -> bool:
        """So that a late answer judges as a prompt one would have. Returns whether any went."""
        if self.ledger.open_alerts(service.record.id):
            return False  # they have told a good release from a bad one
        records = self.detector.baselines.of(service.record.id)
        places = [place for place, record in records.items() if _is_provisional(record)]
        for place in places:
            self.detector.baselines.remove(records[place])
        self.detector.watchlist.start_over(service, places)
        return bool(places)

    def has_provisional(self, service: LiveService) -> bool:
        return any(map(_is_provisional, self.detector.baselines.of(service.record.id).values()))

    def reset(self, service: LiveService, reset_at: float, wall: float) -> list[Alert]:
        """Its present traffic founds its baselines anew."""
        service.record.reset_at = reset_at
        self.detector.baselines.forget(service.record.id)
        self.detector.watchlist.start_over(service, self._tracked(service))
        return self.ledger.end_regressions(service.record.id, None, wall)

    def _tracked(self, service: LiveService) -> list[Place]:
        return [t.place for d in service.deployments for t in self.detector.watchlist.tracks(d)]

    def _adopt(self, service: LiveService, theirs: Outlet, origin: str, wall: float) -> list[Alert]:
        baselines, service_id = self.detector.baselines, service.record.id
        before_all = min((d.record.started_at for d in service.deployments), default=wall) - 1
        new = portable.baseline_of(theirs, service_id, origin, before_all)
        place, overruled = Place.of(new), False
        if model := baselines.models(service_id).get(place):
            ours = portable.outlet_of(own := model.stored())
            merged = merge_outlets(ours, theirs)
            if expectations(merged) == expectations(ours) and not falls_short(ours, merged):
                return []
            new = portable.baseline_of(merged, service_id, origin, before_all)
            overruled = merged.decided_at > ours.decided_at
            if not overruled and not falls_short(ours, merged):
                baselines.put(_enriched(own, new))
                return []
            if not overruled and origin == STORE and _awaits_its_turn(service, own, theirs):
                return []
        baselines.put(new)
        # A port that has no baseline yet may be where this one has moved to.
        unfounded = [p for p in self._tracked(service) if p not in baselines.models(service_id)]
        self.detector.watchlist.start_over(service, [place, *unfounded])
        accepted = new.accepted and (overruled or not model)
        return self.ledger.end_regressions(service_id, place, wall) if accepted else []


def _is_provisional(baseline: Baseline) -> bool:
    return baseline.provisional and not baseline.decided_at


def _enriched(own: Baseline, merged: Baseline) -> Baseline:
    """It agrees with the others, so it keeps its own history and learns from theirs."""
    since = {source_of(group): group.since for group in own.sources}
    return structs.replace(
        own,
        sources=[structs.replace(g, since=since.get(source_of(g), 0)) for g in merged.sources],
        seconds=merged.seconds,
        copiers=merged.copiers,
        stacks=merged.stacks,
        ratio=merged.ratio,
        lull_seconds=merged.lull_seconds,
        small_files_fast=merged.small_files_fast,
        uploads_fast=merged.uploads_fast,
    )


def _awaits_its_turn(service: LiveService, own: Baseline, theirs: Outlet) -> bool:
    """A fix is being rolled out. What agreed with the store before it has not regressed."""
    newest = max((deployment.record.started_at for deployment in service.deployments), default=0)
    return own.shared and newest < theirs.released_at
