"""The newest seconds of history, in memory, and the thread that writes them in batches."""

import contextlib
import math
import secrets
import sqlite3
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from fastpath.monitor.records import Bytes, Gap, History, Point, per_gib, ratio_of
from fastpath.monitor.store import gaps, series
from fastpath.monitor.store.series import IDLE, RETENTION, Amounts, Second
from fastpath.monitor.store.sqlite_file import (
    CHECK_SECONDS,
    WRITE_ERRORS,
    SqliteFile,
    release_pages,
)

FLUSH_SECONDS = 15
FLUSH_SPANS = 3  # of late counts, whose seconds are written again
MAX_BUFFER_BYTES = 2 << 20
# A batch, and so the log, stays within the headroom. Each one rewrites the pages of the seconds
# that late counts are spread over, so a larger cap gets fewer of them.
BATCH_BYTES, BATCHES_IN_LIMIT = 896 << 10, 128
SPARE_BYTES = 512 << 10  # of free pages, kept for the next batch
MAX_POINTS = 720
MAX_GUESSED_STALL_SECONDS = 60
UNREAD_SECONDS = 2  # the newest may only wait for their reading

_SECOND_BYTES = 400  # of objects around the packed amounts


class Total(NamedTuple):
    bytes: Bytes
    cpu_seconds: float
    copy_cpu_seconds: float
    copied_weight: int

    @classmethod
    def of(cls, amounts: Amounts) -> "Total":
        fast, bounced, rebuffered, other, compressed_away, cpu_us, copy_cpu_us = amounts
        weight = bounced + rebuffered + compressed_away
        return cls(Bytes(fast, bounced, rebuffered, other), cpu_us / 1e6, copy_cpu_us / 1e6, weight)


class Totals(NamedTuple):
    start: float
    end: float
    watched_seconds: int
    services: dict[str, Total]


class _Snapshot(NamedTuple):
    connection: sqlite3.Connection
    buffered: list[Second]  # the readings that the disk does not have yet
    unread: int | None  # the second after this run's latest reading


class Recorder:
    def __init__(self, file: SqliteFile, limit_bytes: Callable[[], int]) -> None:
        self.dropped: Counter[str] = Counter()
        self._file = file
        self._limit_bytes = limit_bytes
        self._lock = threading.Lock()
        self._buffer: deque[Second] = deque()
        self._buffer_bytes = 0
        self._forgotten: set[str] = set()
        # Starts at random, so that an earlier run's progress is not taken for this one's.
        self._first_serial = self._serial = secrets.randbits(62)
        self._last = (-math.inf, 0)
        self._readings = 0  # since the last flush
        self._due = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._closing or self._thread.is_alive()

    def record(
        self,
        time: float,
        usage: Mapping[str, tuple[Bytes, float]],
        elapsed: float | None,
        copies: Mapping[str, tuple[int, float]],
        spans: Mapping[str, int],
    ) -> None:
        by_span: dict[int, dict[str, Amounts]] = {1: {}}
        for service_id, (delivered, cpu_seconds) in usage.items():
            amounts = _amounts(delivered, cpu_seconds, *copies.get(service_id, (0, 0.0)))
            by_span.setdefault(spans.get(service_id, 1), {})[service_id] = amounts
        with self._lock:
            first, count = self._place(time, elapsed)
            for span, services in by_span.items():
                host, packed = series.total(services.values()), msgspec.msgpack.encode(services)
                self._serial += 1
                self._buffer.append(Second(self._serial, first, count, host, packed).over(span))
                self._buffer_bytes += _SECOND_BYTES + len(packed)
            while self._buffer_bytes > MAX_BUFFER_BYTES:
                self.dropped["history_seconds"] += self._pop().seconds
            self._readings += 1
            if self._readings >= max(FLUSH_SECONDS, FLUSH_SPANS * max(by_span)):
                self._readings = 0
                self._due.set()

    def forget(self, service_id: str) -> None:
        with self._lock:
            self._forgotten.add(service_id)
        self.flush()

    def flush(self) -> None:
        self._due.set()

    def close(self, timeout: float) -> bool:
        """Whether the thread has ended."""
        self._closing = True
        self.flush()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def history(self, service_id: str | None, seconds: int, now: float) -> History:
        seconds = max(1, min(seconds, max(RETENTION.values())))
        end = math.floor(now)
        with self._snapshot() as snapshot:
            width = series.choose_width(snapshot.connection, service_id, end - seconds, end)
            return _read(snapshot, service_id, width, end - seconds + 1, now)

    def between(self, service_id: str | None, start: float, end: float) -> History:
        first, last = math.floor(start), math.floor(end)
        with self._snapshot() as snapshot:
            connection, buffered, _ = snapshot
            width, beginning = series.fit(connection, service_id, first, last)
            if beginning is None and buffered and series.is_empty(connection):
                beginning = buffered[0].time
            if beginning is not None and first < beginning <= last:
                first = beginning
            return _read(snapshot, service_id, width, first, end)

    def totals(self, start: float, end: float) -> Totals:
        first, last = math.floor(start), math.floor(end)
        with self._snapshot() as (connection, buffered, _):
            # Any name: it asks for steps that still have their services' points.
            width, _ = series.fit(connection, "", first, last)
            # A step that began before the span would bring older traffic into it.
            span = range(math.ceil(first / width) * width, last + 1)
            watched, sums = series.totals(connection, width, span)
        for second in buffered:
            for piece in second.pieces(span.stop, span):
                watched += second.watched(piece)
                for service_id, amounts in second.services().items():
                    more = second.share(amounts, piece)
                    sums[service_id] = series.total((sums.get(service_id, IDLE), more))
        services = {key: Total.of(amounts) for key, amounts in sums.items()}
        return Totals(span.start, end, watched, services)

    @contextlib.contextmanager
    def _snapshot(self) -> Iterator[_Snapshot]:
        # The buffer first: a second that leaves it meanwhile is then in the snapshot.
        with self._lock:
            buffered = list(self._buffer)
            unread = self._last[1] + 1 if self._serial > self._first_serial else None
        with self._file.reading() as connection:
            (written,) = connection.execute("SELECT serial FROM progress").fetchone()
            if not self._first_serial < written <= self._serial:
                written = 0
            yield _Snapshot(connection, [s for s in buffered if s.serial > written], unread)

    def _place(self, time: float, elapsed: float | None) -> tuple[int, int]:
        """The first second that a reading stands for, and how many.

        Each reading takes up where the last left off, even as they jitter across a boundary.
        """
        last_time, last_second = self._last
        gap, second = time - last_time, math.floor(time)
        if elapsed is None:
            elapsed = gap if 0 <= gap <= MAX_GUESSED_STALL_SECONDS else 1
        count = round(elapsed)
        if gap < 0 or abs(gap - elapsed) > 1:  # the first reading, or the clock was set
            count = max(count, 1)
        else:
            second = min(max(last_second + count, second - 1), second + 1)
            count = second - last_second
        self._last = time, second
        return second - max(count - 1, 0), count

    def _pop(self) -> Second:
        self._buffer_bytes -= _SECOND_BYTES + len(self._buffer[0].packed)
        return self._buffer.popleft()

    def _run(self) -> None:
        closing = False
        while not closing:
            due = self._due.wait(CHECK_SECONDS)
            if due:
                self._due.clear()
                closing = self._closing
            try:
                while due and self._write_batch():
                    self._fit()
                self._fit()  # which also notices files that have gone
            except Exception as error:  # a bug must not end the thread
                self._file.failed(error)

    def _fit(self) -> None:
        while not self._closing and self._shrink():
            pass

    def _write_batch(self) -> bool:
        """True if there is more to write."""
        most = max(BATCH_BYTES, self._limit_bytes() // BATCHES_IN_LIMIT)
        with self._lock:
            batch, size = [], 0
            for second in self._buffer:
                if size >= most:
                    break
                batch.append(second)
                size += len(second.packed) * max(second.seconds, 1)
            more = len(batch) < len(self._buffer)
            forgotten = set() if more else set(self._forgotten)
        if not batch and not forgotten:
            return False
        try:
            with self._file.writing() as connection:
                if batch:
                    series.append(connection, batch)
                connection.executemany(
                    "DELETE FROM series WHERE service_id = ?", [(each,) for each in forgotten]
                )
        except WRITE_ERRORS:
            raise
        except Exception:
            # It is the batch that is at fault, and it must not hold up those that follow.
            self.dropped["history_seconds"] += sum(second.seconds for second in batch)
            self._settle(batch, forgotten)
            raise
        self._settle(batch, forgotten)
        self._file.recovered()
        return more

    def _settle(self, batch: list[Second], forgotten: set[str]) -> None:
        with self._lock:
            self._forgotten -= forgotten
            while batch and self._buffer and self._buffer[0].serial <= batch[-1].serial:
                self._pop()

    def _shrink(self) -> bool:
        """True if there is more to do."""
        limit_bytes = self._limit_bytes()
        with self._file.writing() as connection:
            if trimmed := series.trim(connection, limit_bytes):
                self.dropped["history_steps"] += trimmed
            return release_pages(connection, limit_bytes + SPARE_BYTES) or trimmed > 0


def _amounts(b: Bytes, cpu_seconds: float, weight: int, copy_cpu_seconds: float) -> Amounts:
    compressed_away = max(weight - b.bounced - b.rebuffered, 0)
    cpu_us, copy_cpu_us = cpu_seconds * 1e6, copy_cpu_seconds * 1e6
    return (
        b.fast,
        b.bounced,
        b.rebuffered,
        b.other,
        compressed_away,
        round(cpu_us),
        round(copy_cpu_us),
    )


def _read(
    snapshot: _Snapshot, service_id: str | None, width: int, first: int, end: float
) -> History:
    connection, buffered, unread = snapshot
    stop = math.floor(end) + 1
    step = width * math.ceil((stop - first) / MAX_POINTS / width)
    span = range(first // step * step, math.ceil(stop / width) * width)  # as the disk has it
    steps = series.read(connection, service_id, width, step, span)
    for second in buffered:
        if pieces := list(second.pieces(step, span)):
            amounts = second.host if service_id is None else second.of(service_id)
            for piece in pieces:
                time = piece.start // step * step
                watched, earlier = steps.get(time, (0, IDLE))
                more = second.share(amounts, piece)
                steps[time] = watched + second.watched(piece), series.total((earlier, more))
    points = [_point(time, step, *steps[time]) for time in sorted(steps)]
    past = range(span.start, min(span.stop, unread or span.stop))
    runs = gaps.read(connection, past, (second.run for second in buffered))
    found = gaps.find(past, step, {time: watched for time, (watched, _) in steps.items()}, runs)
    if (stalled := stop - max(past.stop, past.start)) > UNREAD_SECONDS:
        found.append(Gap(stop - stalled, stop, stalled))
    found = [gap for gap in found if gap.start < stop]
    return History(start=span.start, end=end, step=step, points=points, gaps=found)


def _point(time: int, step: int, watched: int, amounts: Amounts) -> Point:
    if watched > step:
        # The clock went back, and this step was lived twice. Show the mean, not a false peak.
        amounts = [amount * step // watched for amount in amounts]
    moved, cpu_seconds, _, copied = Total.of(amounts)
    # No CPU time means that none was measured, as in a process's first second.
    cpu_ms_per_gib = per_gib(cpu_seconds * 1000, moved.fast + copied) or None
    ratio = ratio_of(moved.fast, copied)
    return Point(time, moved, cpu_seconds, ratio, cpu_ms_per_gib, min(watched, step), copied)
