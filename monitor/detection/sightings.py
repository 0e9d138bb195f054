"""How one deployment has sent each of a baseline's sources, and which have gone. Pure."""

from dataclasses import dataclass

from fastpath.monitor.accounting.outlets import CopierKey, Portion
from fastpath.monitor.accounting.source_table import source_of
from fastpath.monitor.accounting.sources import Source
from fastpath.monitor.baselines.model import (
    LEAST_READINGS,
    SETTLED_READINGS,
    Expectation,
    TrafficModel,
)
from fastpath.monitor.baselines.places import Traffic
from fastpath.monitor.detection import constants as c
from fastpath.monitor.records import FAST_SHARE, SourceGroup


@dataclass(slots=True)
class _Sighting:
    expected: float  # its ratio in the baseline, at first sight
    fast: float = 0.0
    weight: float = 0.0
    readings: int = 0
    last: int = 0  # the reading in which it last had bytes
    last_fast: int = 0
    pause: int = 0  # the longest that the baseline has yet to learn
    absence: int = 0  # the readings before `last_fast` in which it was not fast


class Sightings:
    """An absence is counted in readings with traffic, so an idle night is none."""

    def __init__(self, model: TrafficModel) -> None:
        self._model = model
        self._reading = 0
        self._outlet = _Sighting(0)
        self._lull = 0.0  # seconds, so far
        self._seen: dict[Source, _Sighting] = {}
        self._untaught: set[Source] = set()
        self._copiers: set[CopierKey] = set()
        self.first_copiers = set(model.copiers)  # without those that this deployment has taught
        self.doubted: set[Source] = set()  # endings that were fast, and are copied in new folders
        self.leads: dict[Source, float] = {}  # of a source's copies over its usual share
        self.deficit = 0.0  # by how much would-be stand-ins have fallen short during this absence

    @property
    def absence(self) -> int:
        """For how many readings next to nothing has been fast."""
        return self._reading - self._outlet.last_fast

    @property
    def all_gone(self) -> bool:
        return self.absence > self._model.longest_pause

    def note(self, traffic: Traffic, seconds: float) -> None:
        self._reading += 1
        fast = weight = 0.0
        for source, portion in traffic.items():
            fast += portion.fast
            weight += (own := portion.fast + portion.copied)
            self._copiers.update(key._replace(exemption=None) for key in portion.copies)
            if group := self._model.group(source):
                self._untaught.add(known := source_of(group))
                sighting = self._seen.setdefault(known, _Sighting(group.ratio))
                self._add(sighting, portion.fast, own, group.ratio)
        self._add(self._outlet, fast, weight, self._model.fast_share)
        if not self.absence:
            self.deficit = 0.0
        # An idle spell or a trickle is a pause too: other traffic could have drowned it.
        self._lull = min(self._lull + seconds, SETTLED_READINGS)
        if fast > (1 - FAST_SHARE) * self._model.record.rate.fast:
            self._outlet.pause, self._lull = max(self._outlet.pause, round(self._lull) - 1), 0.0

    def beyond_chance(self, key: Source, portion: Portion, expected: Expectation) -> float:
        """A CUSUM of one source, so that its usual lumps pass and a lasting rise does not."""
        weight = portion.fast + portion.copied
        beyond = portion.copied - (1 - expected.ratio + expected.deviation) * weight
        lead = self.leads.pop(key, 0.0)
        room = max(c.DEVIATIONS * expected.deviation * weight - lead, 0.0)
        if (lead := lead + min(beyond, room)) > 0:
            self.leads[key] = lead
        return max(beyond - room, min(beyond, 0.0))

    def is_fast_now(self, group: SourceGroup) -> bool:
        return self._last_fast(group) == self._reading

    def is_back(self, group: SourceGroup) -> bool:
        """Whether it is fast now, after it seemed to have gone."""
        if not self.is_fast_now(group):
            return False
        return self._seen[source_of(group)].absence > group.longest_pause

    def was_fast(self, group: SourceGroup) -> bool:
        return self._last_fast(group) > 0

    def has_gone(self, group: SourceGroup) -> bool:
        """Whether its fast bytes are overdue. Those of a rare source never are by themselves."""
        if self._reading - self._last_fast(group) <= group.longest_pause:
            return False
        return self.all_gone or self._is_common(group)

    def gone(self) -> list[SourceGroup]:
        return [g for g in self._fast() if self.all_gone or (g.samples and self.has_gone(g))]

    def awaits_any(self) -> bool:
        """Whether it is too soon to say that this deployment sends each common source."""
        soon = (group for group in self._fast() if self._reading <= group.longest_pause)
        return any(not self.was_fast(group) and self._is_common(group) for group in soon)

    def teach(self, deployment: int, on_probation: bool) -> bool:
        """Gives the model the pauses and the improvements seen. Returns whether there were any."""
        model, improved = self._model, False
        model.longest_pause = max(model.longest_pause, self._outlet.pause)
        self._outlet.pause = 0
        groups, untaught, self._untaught = model.sources.groups, self._untaught, set()
        if max(len(self._seen), len(self.leads), len(self.doubted)) > 2 * len(groups):
            self._keep_only({*groups, *(source.family for source in groups)})
        for source in untaught & groups.keys() & self._seen.keys():
            group, seen = groups[source], self._seen[source]
            group.longest_pause, seen.pause = max(group.longest_pause, seen.pause), 0
            ratio = seen.fast / seen.weight
            if ratio > group.ratio and _has_improved(seen, group, on_probation):
                model.improve(group, ratio, seen.readings, deployment)
                improved = True
            if seen.readings > c.PROBATION_READINGS:
                self._seen[source] = _Sighting(group.ratio, ratio, 1, last_fast=seen.last_fast)
        if improved:
            model.retire_copiers(self._copiers)
        return improved

    def forget_pauses(self) -> None:
        """Those of a regression teach nothing."""
        self._lull = 0.0
        for seen in self._outlet, *self._seen.values():
            seen.pause, seen.last_fast = 0, self._reading

    def _keep_only(self, known: set[Source]) -> None:
        """So the limit on the baseline's sources holds here too."""
        self._seen = {source: seen for source, seen in self._seen.items() if source in known}
        self.leads = {source: lead for source, lead in self.leads.items() if source in known}
        self.doubted &= known

    def _fast(self) -> list[SourceGroup]:
        return [group for group in self._model.sources if group.travels != "copied"]

    def _is_common(self, group: SourceGroup) -> bool:
        commonest = max(g.readings for g in self._fast())
        return group.readings >= max(commonest / 2, LEAST_READINGS)

    def _last_fast(self, group: SourceGroup) -> int:
        seen = self._seen.get(source_of(group))
        return seen.last_fast if seen else 0

    def _add(self, seen: _Sighting, fast: float, weight: float, usual_ratio: float) -> None:
        seen.fast += fast
        seen.weight += weight
        seen.readings += seen.last < self._reading
        seen.last = self._reading
        if fast > (1 - FAST_SHARE) * usual_ratio * weight and seen.last_fast < self._reading:
            seen.absence = self._reading - seen.last_fast - 1
            if seen.last_fast:
                seen.pause = max(seen.pause, min(seen.absence, c.PROBATION_READINGS))
            seen.last_fast = self._reading


def _has_improved(seen: _Sighting, group: SourceGroup, on_probation: bool) -> bool:
    if seen.fast < c.STAND_IN_SHARE * group.burst * seen.readings:
        return False  # the copies have only stopped, as at night, and a health check goes on
    evidence = seen.readings * max(seen.fast / seen.weight - seen.expected, 0) ** 2
    if group.travels == "copied" or (group.accepted and on_probation):
        return evidence >= (c.IMPROVEMENT if on_probation else SETTLED_READINGS)
    # With no deployment, or not for long, a source that goes both ways has only other visitors.
    return on_probation and seen.readings >= SETTLED_READINGS and evidence >= c.IMPROVEMENT
