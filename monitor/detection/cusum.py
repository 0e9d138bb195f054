"""The rule that fires an alert, a CUSUM of suspect bytes. Pure."""

from collections.abc import Mapping
from typing import NamedTuple

from fastpath.monitor.accounting.sources import Source
from fastpath.monitor.baselines.model import LEAST_READINGS
from fastpath.monitor.detection import constants as c

JITTER = 0.25  # readings are a second apart, give or take


class Balance(NamedTuple):
    """One reading of one track, in bytes."""

    suspect: float = 0.0
    fast: float = 0.0
    total: float = 0.0
    allowance: float = 0.0  # the share of the total that may be suspect
    seen: float = 1.0  # the share of these bytes that was counted; the rest is an estimate

    @property
    def excess(self) -> float:
        return self.suspect - self.allowance * self.total


class Suspicion:
    """S = max(0, S + suspect - allowance * total), for as long as S stays above 0."""

    def __init__(self, evidence: float, now: float) -> None:
        self.excess = 0.0  # S
        self.accused: dict[Source, float] = {}  # each source's part of the suspect bytes
        self.fast = self.total = 0.0
        self.bad_readings = 0
        self.since = self.last_bad = now
        self.longest_pause = 0.0  # between two bad readings
        self.is_sampled = False
        self._needed, self._evidence = evidence, 0.0

    @property
    def suspect(self) -> float:
        return sum(self.accused.values())

    @property
    def is_whole(self) -> bool:
        """Whether most of what should be fast is not."""
        return self.suspect >= self.fast

    @property
    def burst(self) -> float:
        """The bytes that come with each bad reading."""
        return self.total / max(self.bad_readings, 1)

    def add(self, excesses: Mapping[Source, float], reading: Balance, now: float) -> Balance:
        """A source with a negative excess takes back what it added, and no other's."""
        before = self.suspect
        for source, excess in excesses.items():
            self.accused[source] = max(0.0, self.accused.get(source, 0.0) + excess)
        reading = reading._replace(suspect=self.suspect - before)
        self.excess = max(0.0, self.excess + reading.excess)
        self.fast += reading.fast
        self.total += reading.total
        if reading.excess > 0:
            # Capped, so that no single transfer makes the case.
            self._evidence += min(reading.suspect * reading.seen, self._needed / LEAST_READINGS)
            self.is_sampled |= reading.seen < 1
            self.bad_readings += 1
            self.longest_pause = max(self.longest_pause, now - self.last_bad)
            self.last_bad = now
        return reading

    def fires(self, hold: float) -> bool:
        high = self.excess >= self._needed / 2
        # A sample makes the case sooner if it is seen again and again, at twice the allowance.
        persists = self.bad_readings >= c.SAMPLED_READINGS and self.excess >= self.suspect / 2
        believed = self._evidence + 1 >= self._needed or (self.is_sampled and persists)
        proven = believed and self.suspect >= self._needed
        return high and proven and self.last_bad - self.since >= hold - JITTER

    def fires_at_once(self, hold: float, now: float) -> bool:
        """For a whole regression of a new deployment, which need not go on to be believed."""
        if self.is_sampled and self.bad_readings < LEAST_READINGS:
            return False  # one transfer, scaled up, may look like any number of bytes
        needed = self._needed * (1 if self.bad_readings > 1 else c.LONE_READING_EVIDENCE)
        return self.is_whole and self.suspect >= needed and now - self.since >= hold - JITTER
