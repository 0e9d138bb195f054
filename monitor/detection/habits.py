"""What is normal for one route to one outlet, as sums that fade. Pure."""

import math
from collections import Counter

from msgspec import structs

from fastpath.monitor.accounting.outlets import Output, Way
from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.detection import constants as c
from fastpath.monitor.records import Baseline, Bytes, Copier, Route


class Pace:
    """Bytes a second, and how far a stretch of time strays from that by chance."""

    def __init__(self, rate: float = 0, spread: float = 0, seconds: float = 0) -> None:
        self.seconds, self._bytes = seconds, rate * seconds
        # Of a smoothed rate, since one download or burst lasts for many readings.
        self._level = rate
        self._squares = spread**2 / (2 * c.SMOOTHING_SECONDS) * seconds

    @property
    def rate(self) -> float:
        return self._bytes / (self.seconds or 1)

    @property
    def spread(self) -> float:
        return math.sqrt(2 * c.SMOOTHING_SECONDS * self._squares / (self.seconds or 1))

    def chance(self, seconds: float) -> float:
        return c.SIGMAS * self.spread * math.sqrt(1 / seconds + 1 / (self.seconds or 1))

    def add(self, moved: float, seconds: float) -> None:
        self.seconds += seconds
        self._bytes += moved
        step = max(1 - math.exp(-seconds / c.SMOOTHING_SECONDS), seconds / self.seconds)
        self._level += step * (moved / seconds - self._level)
        self._squares += (self._level - self.rate) ** 2 * seconds

    def halve(self) -> None:
        self.seconds, self._bytes, self._squares = (
            self.seconds / 2,
            self._bytes / 2,
            self._squares / 2,
        )


class Habits:
    """They begin as the baseline's, and drift with the healthy traffic that they are given."""

    def __init__(self, route: Route, baseline: Baseline | None) -> None:
        self.route = route
        self.fast, self.slow = Pace(), Pace()  # the fast bytes are those of every deployment
        self.peak = self.lull = self.lulled = 0.0
        self.copied: dict[Way, float] = {}
        self.known: dict[Way, float] = {}  # each copier's largest share
        self.was_fast: set[str | None] = {None}  # and which of the asides were
        self.own = Usage()  # the route's bytes and CPU, without the baseline's
        if baseline:
            seconds = min(baseline.seconds, c.MEMORY_SECONDS / 2) or 1
            copied = sum(copier.rate for copier in baseline.copiers or ())
            self.fast = Pace(baseline.rate.fast, baseline.spread, seconds)
            self.slow = Pace(copied, baseline.copied_spread, seconds)
            self.peak, self.lull = baseline.peak_bytes, baseline.lull_seconds
            for copier in baseline.copiers or ():
                way = Way(copier.route, copier.how, copier.chunk_bytes or 0)
                self.copied[way], self.known[way] = copier.rate * seconds, copier.share
            self.was_fast |= {"small_file"} if baseline.small_files_fast else set()
            self.was_fast |= {"upload"} if baseline.uploads_fast else set()

    @property
    def lump(self) -> float:
        """The size in which the fast bytes come: next to nothing if they are steady."""
        return min(self.peak, self.fast.spread**2 / (self.fast.rate or 1))

    def share(self, weight: float) -> float:
        return weight / ((self.fast.rate + self.slow.rate) * self.fast.seconds or 1)

    def knows(self, way: Way) -> bool:
        """A chunk of 0 stands for any."""
        share = self.known.get(way) or self.known.get(way._replace(chunk=0), 0)
        return share >= c.KNOWN_SHARE

    def weigh(self, output: Output) -> tuple[int, Counter[Way]]:
        """The route's fast bytes, and the outlet's copied ones that count."""
        fast, copied = 0, Counter[Way]()
        for way, weight in output.ways.items():
            if way.how == "fast":
                fast += weight * (way.route == self.route)
            elif way.aside in self.was_fast:
                copied[way._replace(aside=None)] += weight
        return fast, copied

    def learn(self, output: Output, seconds: float, proved: bool, peers: int = 0) -> None:
        """`seconds` includes the quiet before it. Only a proved deployment's copiers are known."""
        fast, copied = self.weigh(output)
        fast += peers
        stopped = fast < c.PAUSED_PACE * self.fast.rate
        self.lulled += seconds - (not stopped)
        if stopped and self.lulled > c.MEMORY_SECONDS:
            return  # a night without downloads says nothing about their pace
        self.lull = max(self.lull * _faded(seconds, c.LULL_HALF_LIFE_SECONDS), self.lulled)
        self.lull, self.lulled = min(self.lull, c.MEMORY_SECONDS), self.lulled * stopped
        self.peak = max(self.peak * _faded(seconds, c.PEAK_HALF_LIFE_SECONDS), fast)
        self.fast.add(fast, seconds)
        self.slow.add(copied.total(), seconds)
        self.own.add(output.usage.get(self.route) or Usage())
        for way, weight in copied.items():
            self.copied[way] = self.copied.get(way, 0) + weight
        for way, weight in output.ways.items():
            if way.aside and way.how == "fast" and way.route == self.route:
                alike = sum(w for other, w in output.ways.items() if other.aside == way.aside)
                self.was_fast |= {way.aside} if proved and 2 * weight > alike else set()
        if proved and (self.known or copied):
            kept = _faded(seconds, c.COPIER_HALF_LIFE_SECONDS)
            self.known = {way: share * kept for way, share in self.known.items()}
            for way in copied:
                self.known[way] = max(self.known.get(way, 0), self.share(self.copied[way]))
        if self.fast.seconds > c.MEMORY_SECONDS:
            self._halve(proved)

    def written_into(self, baseline: Baseline) -> Baseline:
        rates = {way: weight / self.fast.seconds for way, weight in self.copied.items()}
        own = self.own.bytes
        scale = self.fast.rate / own.fast if own.fast else 1 / self.fast.seconds
        memory = rates.get(Way(None, "memory"), 0)
        return structs.replace(
            baseline,
            rate=Bytes(
                *map(round, (self.fast.rate, own.bounced * scale, own.rebuffered * scale, memory))
            ),
            seconds=self.fast.seconds,
            spread=self.fast.spread,
            copied_spread=self.slow.spread,
            peak_bytes=round(self.peak),
            lull_seconds=self.lull,
            small_files_fast="small_file" in self.was_fast,
            uploads_fast="upload" in self.was_fast,
            cpu_ms_per_gib=self.own.cpu_ms_per_gib or baseline.cpu_ms_per_gib,
            copiers=[
                Copier(way.route, way.how, way.chunk or None, rate, self.known.get(way, 0))
                for way, rate in (dict.fromkeys(self.known, 0.0) | rates).items()
                if way.how != "fast" and (rate >= 1 or self.knows(way))
            ],
        )

    def _halve(self, proved: bool) -> None:
        self.fast.halve()
        self.slow.halve()
        self.copied = {way: weight / 2 for way, weight in self.copied.items() if weight >= 1}
        self.own = self.own.halved()
        if proved:  # by now each real chunk has been seen, so "any chunk" can go
            self.known = {w: s for w, s in self.known.items() if w.chunk or w.how != "bounced"}


def _faded(seconds: float, half_life: float) -> float:
    return math.pow(0.5, seconds / half_life)
