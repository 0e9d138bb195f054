"""Each service's sums over a span, for the report."""

import sqlite3
from contextlib import closing

import pytest

from fastpath.monitor.records import Bytes
from fastpath.monitor.store.database import Store

START = 1_800_000_000  # on the hour
USAGE = {"zip": (Bytes(fast=30, rebuffered=10), 0.5), "idle": (Bytes(), 0.0)}


def record(store, seconds):
    for second in seconds:
        store.record(START + second, USAGE, 1, {"zip": (270, 0.45)})


@pytest.mark.parametrize(("span", "seconds"), [(20, 20), (7200, 25), (7 * 86400, 25)])
def test_written_and_buffered_seconds_each_count_once(tmp_path, span, seconds):
    with closing(Store(tmp_path, 100 << 20)) as store:
        record(store, range(22))
    with closing(Store(tmp_path, 100 << 20)) as store:
        record(store, range(22, 25))
        totals = store.totals(span, START + 24.5)
    assert totals.watched_seconds == seconds
    moved = Bytes(fast=30 * seconds, rebuffered=10 * seconds)
    assert totals.services["zip"] == (
        moved,
        0.5 * seconds,
        pytest.approx(0.45 * seconds),
        270 * seconds,
    )


def test_the_ratio_of_a_point_is_by_weight(tmp_path):
    with closing(Store(tmp_path, 100 << 20)) as store:
        record(store, range(20))
        assert {point.ratio for point in store.history("zip", 20, START + 19).points} == {0.1}


def test_points_of_the_first_release_are_split_by_bytes(tmp_path):
    with closing(Store(tmp_path, 100 << 20)) as store:
        record(store, range(8))
    with closing(sqlite3.connect(tmp_path / "history.db")) as connection, connection:
        connection.execute("UPDATE points SET copy_cpu_us = NULL")
    with closing(Store(tmp_path, 100 << 20)) as store:
        services = store.totals(60, START + 8).services
    assert (services["zip"].copy_cpu_seconds, services["idle"].copy_cpu_seconds) == (1.0, 0)
