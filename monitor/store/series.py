"""History on disk: every second is added to a step of each width, and old steps are retired."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec

from fastpath.monitor.store import gaps
from fastpath.monitor.store.sqlite_file import used_bytes

HOUR = 3600
DAY = 24 * HOUR
# How many seconds are kept at each width of step.
RETENTION = {1: HOUR, 60: DAY, 900: 7 * DAY, HOUR: 30 * DAY}

Amounts = Sequence[int]  # in the order of these columns
_COLUMNS = ("fast", "bounced", "rebuffered", "other", "compressed_away", "cpu_us", "copy_cpu_us")
IDLE = (0,) * len(_COLUMNS)
_ADD = ", ".join(f"{column} = {column} + excluded.{column}" for column in _COLUMNS)


class Second(NamedTuple):
    """One reading. After a stall it stands for several seconds, which share its amounts."""

    serial: int
    time: int  # the first of them
    seconds: int  # none for a reading that came early, whose amounts join the one before
    host: Amounts
    packed: bytes  # amounts by service id; a fifth of the size of the objects
    is_late: bool = False  # it only adds to seconds that other readings stand for

    def over(self, span: int) -> "Second":
        """For amounts that were gathered over so many readings, of which this is the last."""
        if span == 1:
            return self
        return self._replace(
            time=self.time - span + 1, seconds=self.seconds + span - 1, is_late=True
        )

    @property
    def run(self) -> range:
        """The seconds that it shows to have been watched."""
        return range(0) if self.is_late else range(self.time, self.time + self.seconds)

    def services(self) -> dict[str, Amounts]:
        return msgspec.msgpack.decode(self.packed, type=dict[str, Amounts])

    def of(self, service_id: str) -> Amounts:
        raw = msgspec.msgpack.decode(self.packed, type=dict[str, msgspec.Raw]).get(service_id)
        return msgspec.msgpack.decode(raw, type=list[int]) if raw else IDLE

    def pieces(self, width: int, span: range | None = None) -> Iterator[range]:
        """Its seconds within the span, cut where steps of that width begin."""
        start, stop = self.time, self.time + max(self.seconds, 1)
        if span is not None:
            start, stop = max(start, span.start), min(stop, span.stop)
        while start < stop:
            end = min(start - start % width + width, stop)
            yield range(start, end)
            start = end

    def watched(self, piece: range) -> int:
        return 0 if self.is_late else min(len(piece), self.seconds)

    def share(self, amounts: Amounts, piece: range) -> Amounts:
        """Rounded so that the shares add up exactly, however the seconds are cut."""
        if self.seconds <= len(piece):
            return amounts
        first, last = piece.start - self.time, piece.stop - self.time
        return [a * last // self.seconds - a * first // self.seconds for a in amounts]


class _Part(NamedTuple):
    """What one reading adds to one step."""

    second: Second
    piece: range
    points: dict[int, Amounts]  # the whole reading's, by series


def total(amounts: Collection[Amounts]) -> Amounts:
    if len(amounts) == 1:
        return next(iter(amounts))
    return tuple(map(sum, zip(IDLE, *amounts, strict=True)))


def append(connection: sqlite3.Connection, seconds: Sequence[Second]) -> None:
    series = {
        service_id.decode(): number
        for number, service_id in connection.execute("SELECT id, service_id FROM series")
    }
    steps: dict[tuple[int, int], list[_Part]] = defaultdict(list)
    for second in seconds:
        services = second.services()
        for service_id in services.keys() - series.keys():
            insert = "INSERT INTO series (service_id) VALUES (?)"
            series[service_id] = connection.execute(insert, (service_id,)).lastrowid
        points = {series[service_id]: amounts for service_id, amounts in services.items()}
        end = second.time + max(second.seconds, 1)
        for width, kept in RETENTION.items():
            for piece in second.pieces(width, range((end - kept) // width * width, end)):
                steps[width, piece.start // width * width].append(_Part(second, piece, points))
    # First, so that the pages which that frees are filled in this commit, and written only once.
    _expire(connection, Counter(key[0] for key in steps if not _find(connection, key)))
    for (width, time), parts in steps.items():
        _add(connection, width, time, parts)
    gaps.append(connection, (second.run for second in seconds))
    connection.execute("UPDATE progress SET serial = ?", (seconds[-1].serial,))


def _add(connection: sqlite3.Connection, width: int, time: int, parts: Sequence[_Part]) -> None:
    key = (width, time)
    seconds = sum(second.watched(piece) for second, piece, _ in parts)
    host = total([second.share(second.host, piece) for second, piece, _ in parts])
    shares = defaultdict(list)
    for second, piece, points in parts:
        for number, amounts in points.items():
            shares[number].append(second.share(amounts, piece))
    connection.execute(
        f"INSERT INTO steps (width, time, seconds, {', '.join(_COLUMNS)}) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
        f"ON CONFLICT (width, time) DO UPDATE SET seconds = seconds + excluded.seconds, {_ADD}",
        (*key, seconds, *host),
    )
    [(step, trimmed)] = _find(connection, key)
    if not trimmed:
        connection.executemany(
            f"INSERT INTO points (step, series, {', '.join(_COLUMNS)}) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) "
            f"ON CONFLICT (step, series) DO UPDATE SET {_ADD}",
            [(step, number, *total(shares[number])) for number in sorted(shares)],
        )


def _find(connection: sqlite3.Connection, key: tuple[int, int]) -> list[tuple[int, int]]:
    query = "SELECT id, trimmed FROM steps WHERE width = ? AND time = ?"
    return connection.execute(query, key).fetchall()


def _expire(connection: sqlite3.Connection, coming: Counter[int]) -> None:
    """By count and not by age, so that a clock that jumps a year ahead deletes nothing."""
    for width, seconds in RETENTION.items():
        old = connection.execute(
            "SELECT id FROM steps WHERE width = ? ORDER BY id DESC LIMIT -1 OFFSET ?",
            (width, max(seconds // width + 1 - coming[width], 0)),
        ).fetchall()
        connection.executemany("DELETE FROM points WHERE step = ?", old)
        connection.executemany("DELETE FROM steps WHERE id = ?", old)


def trim(connection: sqlite3.Connection, limit_bytes: int) -> int:
    """Over the limit, give up a few steps' points: the oldest of the width that has the most."""
    trimmed = 0
    while used_bytes(connection) > limit_bytes and trimmed < 20:
        oldest = connection.execute(
            "SELECT min(id) FROM steps WHERE NOT trimmed GROUP BY width ORDER BY count(*) DESC"
        ).fetchone()
        if not oldest:
            break
        connection.execute("DELETE FROM points WHERE step = ?", oldest)
        connection.execute("UPDATE steps SET trimmed = 1 WHERE id = ?", oldest)
        trimmed += 1
    return trimmed


def choose_width(
    connection: sqlite3.Connection, service_id: str | None, start: int, end: int
) -> int:
    """The finest width that is kept for as long as the span, which ends now."""
    long_enough = [width for width, seconds in RETENTION.items() if end - start <= seconds]
    return _finest_untrimmed(connection, service_id, long_enough, start, end)


def fit(
    connection: sqlite3.Connection, service_id: str | None, start: int, end: int
) -> tuple[int, int | None]:
    """The finest width that still has all of the span, and when the history begins, if known."""
    widths, beginning = [], None
    for width, seconds in RETENTION.items():
        query = "SELECT count(*), min(time) FROM steps WHERE width = ?"
        count, oldest = connection.execute(query, (width,)).fetchone()
        whole = count <= seconds // width  # none of its steps has expired yet
        if whole and beginning is None:
            beginning = oldest
        if whole or oldest <= start:
            widths.append(width)
    return _finest_untrimmed(connection, service_id, widths, start, end), beginning


def is_empty(connection: sqlite3.Connection) -> bool:
    return not connection.execute("SELECT 1 FROM steps").fetchone()


def _finest_untrimmed(
    connection: sqlite3.Connection, service_id: str | None, widths: list[int], start: int, end: int
) -> int:
    for width in widths:
        holes = "SELECT 1 FROM steps WHERE width = ? AND time BETWEEN ? AND ? AND trimmed"
        span = (width, start - start % width, end)
        if service_id is None or not connection.execute(holes, span).fetchone():
            return width
    return max(RETENTION)


def read(
    connection: sqlite3.Connection, service_id: str | None, width: int, step: int, span: range
) -> dict[int, tuple[int, Amounts]]:
    """The seconds watched and the amounts, for each `step` that starts in the span."""
    source, table = "steps", "steps"
    if service_id is not None:
        table = "points"
        source += """ LEFT JOIN points ON points.step = steps.id
            AND points.series = (SELECT id FROM series WHERE service_id = :service)"""
    sums = ", ".join(f"coalesce(sum({table}.{column}), 0)" for column in _COLUMNS)
    rows = connection.execute(
        f"""SELECT time - time % :step, sum(seconds), {sums} FROM {source}
            WHERE width = :width AND time >= :start AND time < :stop
            AND (:service IS NULL OR NOT trimmed) GROUP BY 1""",
        {
            "service": service_id,
            "width": width,
            "step": step,
            "start": span.start,
            "stop": span.stop,
        },
    )
    return {row[0]: (row[1], row[2:]) for row in rows}


def totals(
    connection: sqlite3.Connection, width: int, span: range
) -> tuple[int, dict[str, Amounts]]:
    """The seconds watched and each service's amounts, over the steps that start in the span."""
    within = "width = ? AND time >= ? AND time < ? AND NOT trimmed"
    bounds = (width, span.start, span.stop)
    query = f"SELECT coalesce(sum(seconds), 0) FROM steps WHERE {within}"
    (watched,) = connection.execute(query, bounds).fetchone()
    sums = ", ".join(f"total(p.{column})" for column in _COLUMNS[:-1])
    # The first release kept no such figure, so its points are split by the bytes delivered.
    copied = "(p.bounced + p.rebuffered)"
    split = f"1.0 * p.cpu_us * {copied} / (p.fast + {copied} + p.other)"
    rows = connection.execute(
        f"""SELECT service_id, {sums}, total(coalesce(p.copy_cpu_us, {split}))
            FROM steps JOIN points AS p ON p.step = steps.id JOIN series ON series.id = p.series
            WHERE {within} GROUP BY p.series""",
        bounds,
    )
    return watched, {row[0].decode(): tuple(map(round, row[1:])) for row in rows}
