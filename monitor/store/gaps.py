"""When the monitor did not watch. A step only counts its seconds, so the runs are kept beside."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fastpath.monitor.records import Gap

MAX_RUNS = 1000


def append(connection: sqlite3.Connection, watched: Iterable[range]) -> None:
    """The latest run is in `progress`, whose page every batch writes anyway."""
    start, stop = connection.execute("SELECT run_start, run_stop FROM progress").fetchone()
    *ended, latest = _joined([range(start, stop), *watched]) or [range(0)]
    for run in ended:
        insert = "INSERT INTO runs (start, stop) VALUES (?, ?)"
        newest = connection.execute(insert, (run.start, run.stop)).lastrowid
        connection.execute("DELETE FROM runs WHERE id <= ? - ?", (newest, MAX_RUNS))
    update = "UPDATE progress SET run_start = ?, run_stop = ?"
    connection.execute(update, (latest.start, latest.stop))


def read(connection: sqlite3.Connection, span: range, buffered: Iterable[range]) -> list[range]:
    """In order: the runs that reach into the span, and the latest."""
    rows = connection.execute(
        """SELECT start, stop FROM runs WHERE start < ? AND stop > ?
           UNION ALL SELECT run_start, run_stop FROM progress""",
        (span.stop, span.start),
    )
    runs = [*(range(*row) for row in rows), *buffered]
    return _joined(sorted(runs, key=lambda run: run.start))


def find(span: range, step: int, seconds: Mapping[int, int], runs: Sequence[range]) -> list[Gap]:
    """`seconds` says how much of each step was watched, by the step's start."""
    gaps: list[Gap] = []
    for time in span[::step]:
        whole = range(time, min(time + step, span.stop))
        missing = len(whole) - seconds.get(time, 0)
        if missing <= 0:
            continue
        holes = list(_outside(whole, runs)) if time in seconds else [whole]
        if sum(map(len, holes)) != missing:  # it is older than the runs that are kept
            gaps.append(Gap(whole.start, whole.stop, missing))
            continue
        for hole in holes:
            start = hole.start
            if gaps and gaps[-1].end == start and gaps[-1].is_exact:
                start = gaps.pop().start
            gaps.append(Gap(start, hole.stop, hole.stop - start))
    return gaps


def _outside(whole: range, runs: Sequence[range]) -> Iterator[range]:
    start = whole.start
    for run in runs:
        if start < run.start < whole.stop:
            yield range(start, run.start)
        if run.start < whole.stop:
            start = max(start, run.stop)
    if start < whole.stop:
        yield range(start, whole.stop)


def _joined(runs: Iterable[range]) -> list[range]:
    joined: list[range] = []
    for run in filter(None, runs):
        if joined and joined[-1].start <= run.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, run.stop))
        else:
            joined.append(run)
    return joined
