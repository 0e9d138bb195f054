"""Made-up services and changes to them, as the readings that the probes would give."""

import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import accumulate

from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import Activity, SourceSample, Tally
from tests.support.synthetic import TASK

KIB, MIB = 1 << 10, 1 << 20
CHUNKS = (4 * KIB, 8 * KIB, 16 * KIB, 32 * KIB, 64 * KIB, 256 * KIB)
FILES = 300
FOLDERS = ("docs", "images", "iso", "media", "music", "pkgs", "static", "video")
ENDINGS = (".bin", ".gz", ".jpg", ".mp4", ".zip")
CLIENT_BYTES_A_SECOND = 25 * MIB
SAMPLES = 16  # of each tally in a second
_POPULARITY = list(accumulate(1 / rank for rank in range(1, FILES + 1)))  # Zipf
_DRAWN = 24  # requests a second that are drawn one by one; more are scaled up from these
# What was always copied has sources of its own: a location, a kind of file, or an upstream.
_BESIDE = {"bounce": ("export", ".zip"), "gzip": (None, ".html"), "small": (None, None)}


@dataclass(frozen=True)
class Stream:
    """Requests of one kind. `way` is how they are answered, and `share` scales their number."""

    way: str
    share: float
    chunk: int = 0
    downloads: bool = False  # these come in the service's bursts
    only: frozenset[int] | None = None  # the files that it answers, if not all


@dataclass(frozen=True)
class Change:
    kind: str
    by: str  # restart, reload, rolling or nothing
    streams: tuple[Stream, ...]


class Service:
    """A file server: slow or busy, steady or in bursts, with or without other traffic beside."""

    def __init__(self, dice):
        self.dice = dice
        self.requests = _log_uniform(dice, 0.5, 500)
        largest = _log_uniform(dice, 2 * MIB, 400 * MIB)
        self.sizes = [max(100 * KIB, int(largest / rank)) for rank in range(1, FILES + 1)]
        dice.shuffle(self.sizes)
        self.files = [
            (dice.choice(FOLDERS), dice.choice("abc"), dice.choice(ENDINGS)) for _ in range(FILES)
        ]
        self.period = dice.choice([None, None, dice.randint(10, 60)])
        self.duty = dice.uniform(0.15, 0.35)
        self.history = dice.randint(180, 600)
        streams = [Stream("fast", 1, downloads=True)]
        for way, odds in ("bounce", 0.35), ("gzip", 0.15), ("memory", 0.3), ("small", 0.3):
            if dice.random() < odds:
                streams.append(Stream(way, _log_uniform(dice, 0.02, 0.2), dice.choice(CHUNKS)))
        self.streams = tuple(streams)
        self._level, self._due = 1.0, defaultdict(lambda: defaultdict(Counter))

    def second(self, streams, clock, instance=0, part=1.0):
        """What one instance does in a second, with that part of the requests."""
        dice = self.dice
        if not instance:  # the day's drift
            self._level = min(3, max(1 / 3, self._level * math.exp(dice.gauss(0, 0.01))))
        for stream in streams:
            rate = self.requests * self._level * stream.share * part
            if self.period and stream.downloads:
                on = clock % self.period < self.duty * self.period
                rate *= 1 / self.duty if on else 0.02
            count = _poisson(dice, rate)
            drawn = min(count, _DRAWN)
            for file in dice.choices(range(FILES), cum_weights=_POPULARITY, k=drawn):
                if stream.only is None or file in stream.only:
                    size, source = self.sizes[file], self._source(stream, file)
                    seconds = size // CLIENT_BYTES_A_SECOND + 1
                    for later in range(seconds):
                        due = self._due[instance, clock + later][stream.way, stream.chunk]
                        due[source] += size * count // drawn // seconds
        return _activity(dice, self._due.pop((instance, clock), {}))

    def harmless(self):
        dice, (downloads, *beside) = self.dice, self.streams
        grown = dice.uniform(2, 10)
        choices = {
            "nothing": self.streams,
            "more or less traffic": _scaled(self.streams, _log_uniform(dice, 0.2, 5)),
            "fewer downloads": (replace(downloads, share=dice.uniform(0.1, 0.7)), *beside),
            "downloads stop": tuple(beside),
            "other downloads": (replace(downloads, share=grown, only=self._part()), *beside),
            "a known copier grows": (downloads, *_scaled(beside, grown)),
            **{
                f"{name} begin": (*self.streams, Stream(way, _log_uniform(dice, 0.1, 3), CHUNKS[3]))
                for name, way in (("uploads", "upload"), ("replies", "memory"), ("scans", "scan"))
            },
            "a cold cache": (replace(downloads, way="fill", chunk=CHUNKS[3]), *beside),
        }
        kind = dice.choice([k for k in choices if beside or k != "a known copier grows"])
        return Change(kind, dice.choice(["restart", "reload", "rolling", "nothing"]), choices[kind])

    def regression(self):
        """Of all downloads, of some folders or endings, or of some requests for any file."""
        dice, (downloads, *beside) = self.dice, self.streams
        way = dice.choice(["bounce", "bounce", "bounce", "tls", "gzip", "mmap", "proxy"])
        by = dice.choice(["restart", "restart", "reload", "rolling", "nothing"])
        bad = replace(downloads, way=way, chunk=dice.choice(CHUNKS))
        kind = dice.choice(["all", "all", "some files", "some requests"])
        streams = (bad,)
        if kind == "some files":
            part = self._part()
            streams = (
                replace(bad, only=part),
                replace(downloads, only=frozenset(range(FILES)) - part),
            )
        elif kind == "some requests":
            share = dice.uniform(0.1, 1)
            streams = replace(bad, share=share), replace(downloads, share=1 - share)
        return Change(f"{kind} to {way}", by, (*streams, *beside))

    def _part(self):
        """The files of some folders, or of some endings, with a tenth of the bytes or more."""
        column, names = self.dice.choice([(0, FOLDERS), (2, ENDINGS)])
        weights = [size / rank for rank, size in enumerate(self.sizes, 1)]
        least, part = self.dice.uniform(0.1, 0.8) * sum(weights), set()
        for name in self.dice.sample(names, len(names)):
            if sum(weights[file] for file in part) < least:
                part |= {file for file in range(FILES) if self.files[file][column] == name}
        return frozenset(part)

    def _source(self, stream, file):
        folder, below, ending = self.files[file]
        own_folder, own_ending = (None, None)
        if not stream.downloads:
            own_folder, own_ending = _BESIDE.get(stream.way, (None, None))
        return ("srv", own_folder or folder, below), own_ending or ending


def _scaled(streams, factor):
    return tuple(replace(stream, share=stream.share * factor) for stream in streams)


def _log_uniform(dice, low, high):
    return math.exp(dice.uniform(math.log(low), math.log(high)))


def _poisson(dice: random.Random, mean):
    if mean > 30:
        return max(0, round(dice.gauss(mean, math.sqrt(mean))))
    count, left = 0, mean - dice.expovariate(1)
    while left > 0:
        count, left = count + 1, left - dice.expovariate(1)
    return count


def _samples(dice, way, sources):
    if way in ("proxy", "fill"):
        return [SourceSample(None, upstream="10.0.0.7:8080", weight=1, samples=SAMPLES)]
    if way in ("memory", "upload"):
        return [SourceSample(None, weight=1, samples=SAMPLES)]
    drawn = Counter(dice.choices(list(sources), list(sources.values()), k=SAMPLES))
    return [SourceSample(*source, weight=count, samples=count) for source, count in drawn.items()]


def _activity(dice, moved):
    activity = Activity(TASK, cpu_seconds=0.01, tallies=[])
    file, socket = Kind.FILE, Kind.SOCKET

    def deliver(path, source, size, chunk=0, target=socket, port=80, small=False, **more):
        activity.tallies.append(Tally(path, source, target, port, small, size, 1, chunk, **more))

    for (way, chunk), sources in moved.items():
        size, samples = sources.total(), _samples(dice, way, sources)
        if way == "fast":
            deliver(Path.FAST, file, size, sources=samples)
        elif way in ("bounce", "small"):
            deliver(Path.BOUNCED, file, size, chunk, small=way == "small", sources=samples)
        elif way in ("tls", "gzip"):
            written = size if way == "tls" else size // 40
            deliver(Path.REBUFFERED, file, written, read=size, sources=samples)
        elif way in ("memory", "mmap"):
            deliver(Path.LARGE, Kind.NONE, size, sources=samples)
        elif way in ("proxy", "upload", "fill"):
            deliver(Path.BOUNCED, socket, size, chunk, inbound=way == "upload", sources=samples)
        if way == "fill":
            deliver(Path.LARGE, Kind.NONE, size, target=file, port=None)
        if way in ("fast", "scan"):
            deliver(Path.UNMATCHED, Kind.NONE, 200 + size // 5000 * (way == "fast"))  # headers
        from_file = way in ("bounce", "small", "tls", "gzip", "scan")
        from_socket = way in ("proxy", "upload", "fill")
        activity.bulk_file_bytes += size * from_file
        activity.bulk_socket_bytes += size * from_socket
        activity.small_file_bytes += size * (way == "small")
        activity.read_bytes += size * (from_socket or (from_file and way != "small"))
        activity.turns += 10 * (way in ("tls", "gzip", "scan"))
    return activity
