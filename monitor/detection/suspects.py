"""Which copied bytes of one reading are suspect. Pure.

Those whose source was fast are. So are those of a new copier after a deployment, and those that
stand in for fast bytes that have gone.
"""

import math
from dataclasses import dataclass, field

from fastpath.monitor.accounting.outlets import FROM_MEMORY, CopierKey, Portion
from fastpath.monitor.accounting.source_table import source_of
from fastpath.monitor.accounting.sources import MEMORY, UNKNOWN, Source
from fastpath.monitor.baselines.model import Expectation, TrafficModel, is_among
from fastpath.monitor.baselines.places import Traffic
from fastpath.monitor.detection import constants as c
from fastpath.monitor.detection.sightings import Sightings
from fastpath.monitor.records import SourceGroup

STAND_INS = Source("unknown", ("stand-ins",))  # they are weighed together
_CLEARED = -math.inf


@dataclass
class Suspects:
    excesses: dict[Source, float] = field(default_factory=dict)  # by the baseline's name for each
    sources: set[Source] = field(default_factory=set)  # those whose copies are suspect now
    provisional: set[Source] = field(default_factory=set)  # which may yet prove to go both ways
    undecided: set[Source] = field(default_factory=set)  # which may yet prove to be stand-ins
    patience: int = 0  # the longest known pause of what seems to have gone


@dataclass
class Judge:
    """Of one reading of one deployment."""

    model: TrafficModel
    sightings: Sightings
    deployment: int
    on_probation: bool
    seconds: float
    found: Suspects = field(default_factory=Suspects)

    def weigh(self, traffic: Traffic, suspected: bool) -> Suspects:
        """While something is `suspected`, fast bytes matter too, since they may clear it."""
        newcomers: dict[Source, float] = {}
        for source, portion in traffic.items():
            if not (portion.copies or suspected or self.sightings.leads):
                continue
            expected = None if source in (MEMORY, UNKNOWN) else self.model.expected(source)
            own = expected.own if expected else None
            key = source_of(own) if own else source.family
            excess = self._excess(source, key, portion, expected)
            self.found.excesses[key] = self.found.excesses.get(key, 0.0) + excess
            if excess > 0:
                self.found.sources.add(source)
            elif self._is_newcomer(source, expected):
                newcomers[source] = self._may_stand_in(portion)
        if suspected or self.sightings.all_gone or any(newcomers.values()):
            self._weigh_stand_ins({source: n for source, n in newcomers.items() if n}, suspected)
        return self.found

    def _is_newcomer(self, source: Source, expected: Expectation | None) -> bool:
        """To the baseline, or to the route: the upstream of a cache's misses may take over."""
        if not expected or not (expected.own or expected.travels == "copied"):
            return True
        foreign = (source.kind == "file") != self.model.record.route.startswith("file")
        return foreign and self.on_probation and self.sightings.all_gone

    def _excess(
        self, source: Source, key: Source, portion: Portion, expected: Expectation | None
    ) -> float:
        """Its copied bytes beyond what the baseline allows it."""
        by_new_copiers = self._by_new_copiers(portion) if self.on_probation else 0.0
        if not expected:
            return by_new_copiers
        own, copied = expected.own, portion.copied
        beyond = self.sightings.beyond_chance(key, portion, expected)
        if not own:
            if self.on_probation and expected.travels == "fast" and beyond > 0:
                self.sightings.doubted.add(key)
            inherits = key in self.sightings.doubted and expected.travels == "fast"
            return beyond if inherits else min(beyond, by_new_copiers)
        if own.since > self.deployment and not self.sightings.was_fast(own):
            return 0.0  # an instance owes nothing of what a later one achieved

        fast_now = self.sightings.is_fast_now(own)
        if expected.young and not (self.on_probation and own.since < self.deployment):
            if fast_now:
                return _CLEARED
            self.found.provisional.add(source)
        if own.travels != "copied" and not fast_now and self.sightings.has_gone(own):
            beyond_usual = self._in_place_of(own, copied)
            if expected.travels != "fast":
                self.found.patience = max(self.found.patience, own.longest_pause)
                return max(beyond_usual, min(beyond, by_new_copiers))
            return max(beyond_usual, beyond)
        if expected.travels == "fast" or own.accepted:
            return beyond
        return _CLEARED if self.sightings.is_back(own) else min(beyond, by_new_copiers)

    def _in_place_of(self, own: SourceGroup, copied: float) -> float:
        """Of a source that is no longer fast at all."""
        if self.on_probation and not self.sightings.was_fast(own):
            return copied * own.ratio
        # With no deployment, downloads may merely have stopped while the copies go on.
        usual = own.weight / self.model.seconds * self.seconds
        return copied - usual * (1 - own.ratio + c.STAND_IN_SHARE * own.ratio)

    def _by_new_copiers(self, portion: Portion) -> float:
        return sum(
            weight
            for copier, weight in portion.copies.items()
            if _is_certain(copier) and self._counts(copier)
            if not is_among(copier, self.sightings.first_copiers)
        )

    def _may_stand_in(self, portion: Portion) -> float:
        """What only looks like a copy stands in for all the fast bytes, unless it replaces some."""

        def may(copier: CopierKey) -> bool:
            if _is_certain(copier):
                return self.on_probation or not is_among(copier, self.model.copiers)
            return self.sightings.all_gone or self._replaces(copier)

        return sum(
            n for copier, n in portion.copies.items() if self._counts(copier) and may(copier)
        )

    def _weigh_stand_ins(self, newcomers: dict[Source, float], suspected: bool) -> None:
        model, all_gone = self.model, self.sightings.all_gone
        gone = self.sightings.gone()
        lost = sum(group.weight * group.ratio for group in gone)
        if self.sightings.awaits_any():
            self.found.undecided.update(newcomers)
        if not lost:
            self.found.excesses[STAND_INS] = _CLEARED
            return
        sourceless = [group for group in model.sources if group.ending is None]
        kinds = {source.kind for source in newcomers}
        usual = sum(g.weight * (1 - g.ratio) for g in sourceless if g.kind in kinds or not kinds)
        known = [g for g in map(model.group, newcomers) if g and g.ending is not None]
        usual += sum(group.weight for group in known)
        per_reading = self.seconds / model.seconds
        may_be_compressed = MEMORY in newcomers and self._replaces(FROM_MEMORY)
        least = lost * (c.COMPRESSED_SHARE if may_be_compressed else c.STAND_IN_SHARE)
        excess = sum(newcomers.values()) - (usual + least) * per_reading
        if may_be_compressed and excess > 0:  # or better compression would hide it
            excess = max(excess, c.STAND_IN_SHARE * lost * per_reading)
        if all_gone and (kinds <= {"memory", "unknown"} or len(known) == len(newcomers)):
            # What was always there comes in lumps, so it must have kept up ever since.
            excess -= self.sightings.deficit
            self.sightings.deficit = 0.0 if suspected else max(-excess, 0.0)
        # The bound keeps a small loss from vouching for any amount of new traffic.
        self.found.excesses[STAND_INS] = excess if all_gone else min(excess, 2 * lost * per_reading)
        if excess > 0:
            self.found.sources.update(newcomers)
            pause = model.longest_pause if all_gone else min(g.longest_pause for g in gone)
            self.found.patience = max(self.found.patience, pause)

    def _replaces(self, copier: CopierKey) -> bool:
        """Whether it came with a deployment that has never sent one of the common sources."""
        is_new = self.on_probation and not is_among(copier, self.model.copiers)
        return is_new and not all(map(self.sightings.was_fast, self.sightings.gone()))

    def _counts(self, copier: CopierKey) -> bool:
        """What servers often copy on purpose counts only where such bytes were fast."""
        record = self.model.record
        fast = {None: True, "small_file": record.small_files_fast, "upload": record.uploads_fast}
        return fast.get(copier.exemption, False)


def _is_certain(copier: CopierKey) -> bool:
    return copier.how in ("bounced", "rebuffered")
