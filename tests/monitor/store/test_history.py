"""History: its steps, its gaps, its size, and clocks that misbehave."""

import bisect
import itertools
import math
import random
import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastpath.monitor.errors import MonitorError
from fastpath.monitor.records import GIB, Bytes, Gap, Point
from fastpath.monitor.store import gaps, series
from fastpath.monitor.store.series import DAY, HOUR
from tests.support.programs import MIB, wait_for
from tests.support.records import T0, service
from tests.support.store import opened

ONE_BYTE = {"s1": (Bytes(fast=1), 0.0)}


def live(path, times, usage=ONE_BYTE, mib=500):
    """One run of the daemon, which leaves everything on disk."""
    with opened(path, mib) as store:
        for time in times:
            store.record(time, usage)
    assert store.status().dropped["history_seconds"] == 0


def fast_bytes(store, seconds, now, service_id="s1"):
    return sum(point.bytes.fast for point in store.history(service_id, seconds, now).points)


def test_idle_is_a_zero_and_a_stopped_monitor_is_a_gap(tmp_path):
    busy = {"s1": (Bytes(fast=GIB // 2, bounced=GIB // 2), 0.25), "s2": (Bytes(other=5), 0.5)}
    live(tmp_path, [T0], busy)
    with opened(tmp_path) as store:
        store.record(T0 + 3, {})
        assert store.history("s1", 60, T0 + 5).points == [
            Point(T0, busy["s1"][0], 0.25, 0.5, 250, 1, GIB // 2),
            Point(T0 + 3, Bytes(), 0, None, None, 1),
        ]
        host = store.history(None, 60, T0 + 5).points[0]
        assert (host.bytes, host.cpu_seconds) == (Bytes(GIB // 2, GIB // 2, 0, 5), 0.75)
        assert fast_bytes(store, 60, T0 + 5, "never seen") == 0
        store.record(T0 + 4, ONE_BYTE)
        assert store.history("s1", 60, T0 + 5).points[-1].cpu_ms_per_gib is None


@pytest.mark.parametrize(
    ("seconds", "step"),
    [
        (720, 1),
        (HOUR, 5),
        (HOUR + 1, 60),
        (DAY, 120),
        (7 * DAY, 900),
        (30 * DAY, HOUR),
        (9**20, HOUR),
    ],
)
def test_every_span_has_every_byte_in_few_points(tmp_path, seconds, step):
    live(tmp_path, range(T0 - 300, T0 + 100))
    with opened(tmp_path) as store:
        for time in range(T0 + 100, T0 + 105):
            store.record(time, ONE_BYTE)
        for service_id in "s1", None:
            history = store.history(service_id, seconds, T0 + 105.5)
            assert history.step == step
            assert (history.end - history.start) / step <= 722
            assert all(point.bytes.fast == point.seconds <= step for point in history.points)
            assert sum(point.bytes.fast for point in history.points) == 405


def test_a_second_is_counted_once_while_it_is_being_written(tmp_path):
    with opened(tmp_path) as store:
        wrong = []

        def read():
            while not done.is_set():
                points = store.history("s1", 700, T0 + 600).points
                if [(p.time - T0, p.bytes.fast) for p in points] != [
                    (n, 1) for n in range(len(points))
                ]:
                    wrong.append(points)

        done, reader = threading.Event(), threading.Thread(target=read)
        reader.start()
        try:
            for count in range(1, 301):
                store.record(T0 + count - 1, ONE_BYTE)
                assert fast_bytes(store, DAY, T0 + 600) == count
        finally:
            done.set()
            reader.join()
        assert not wrong


def test_readings_that_jitter_across_a_boundary_leave_no_gap(tmp_path):
    jitter = random.Random(1)
    live(tmp_path, [T0 + n + jitter.uniform(-0.2, 0.2) for n in range(100)])
    with opened(tmp_path) as store:
        times = [point.time for point in store.history("s1", 200, T0 + 101).points]
        assert times == list(range(times[0], times[0] + 100))


def test_seconds_are_kept_for_an_hour_and_hours_for_30_days(tmp_path):
    live(tmp_path, range(T0, T0 + 32 * DAY, HOUR))
    end = T0 + 32 * DAY
    live(tmp_path, range(end, end + HOUR + 100))
    with opened(tmp_path) as store:
        assert fast_bytes(store, HOUR, end + HOUR + 99) == HOUR
        assert fast_bytes(store, 60, end + 60) == 0
        assert len(store.history("s1", 30 * DAY, end + HOUR + 99).points) == 721
        assert store.history("s1", 30 * DAY, T0 + DAY).points == []


def test_a_clock_that_jumps_a_year_ahead_and_back_loses_nothing(tmp_path):
    year = T0 + 365 * DAY
    live(tmp_path, [*range(T0, T0 + 100), *range(year, year + 100), *range(T0 + 200, T0 + 300)])
    with opened(tmp_path) as store:
        for seconds in 600, DAY, 30 * DAY:
            assert fast_bytes(store, seconds, T0 + 300) == 200


def test_recording_goes_on_after_the_clock_was_ahead_for_longer_than_is_kept(tmp_path, monkeypatch):
    monkeypatch.setitem(series.RETENTION, 1, 60)
    live(tmp_path, [*range(T0 + DAY, T0 + DAY + 100), *range(T0, T0 + 30)])
    with opened(tmp_path) as store:
        assert fast_bytes(store, 60, T0 + 30) == 30


def test_seconds_lived_twice_show_no_false_peak(tmp_path):
    live(tmp_path, [*range(T0, T0 + 100), *range(T0 + 50, T0 + 150)])
    with opened(tmp_path) as store:
        assert [p.bytes.fast for p in store.history("s1", 600, T0 + 150).points] == [1] * 150


def test_a_deleted_service_takes_its_history_but_not_the_hosts(tmp_path):
    live(tmp_path, [T0])
    with opened(tmp_path) as store:
        store.record(T0 + 1, ONE_BYTE)
        store.delete([service()])
    live(tmp_path, [T0 + 2])
    with opened(tmp_path) as store:
        assert (fast_bytes(store, 60, T0 + 2), fast_bytes(store, 60, T0 + 2, None)) == (1, 3)


def test_the_cap_holds_and_costs_the_finest_detail_first(tmp_path):
    big = Bytes(1 << 40, 1 << 40, 1 << 40, 1 << 40)
    usage = {f"s{n}": (big, 0.5) for n in range(1000)}
    for start in range(T0, T0 + 240, 40):
        live(tmp_path, range(start, start + 40), usage)
    with opened(tmp_path) as store:
        assert store.status().bytes > 8 * MIB
        store.resize(8 * MIB)
        wait_for(lambda: store.status().bytes < 7 * MIB, "the history to shrink")
        for time in range(T0 + 240, T0 + 270):
            store.record(time, usage)
            assert fast_bytes(store, 1, time) == big.fast
            assert store.status().bytes <= 8 * MIB
        assert store.status().dropped["history_steps"] > 0
        assert store.status().dropped["history_seconds"] == 0
        assert fast_bytes(store, 600, T0 + 300) == 270 * big.fast
        steps = [
            store.history(*query, T0 + 300).step for query in (("s1", 40), ("s1", 600), (None, 600))
        ]
        assert steps == [1, 60, 1]


@pytest.mark.parametrize("knows_elapsed", [True, False])
def test_a_stall_is_spread_over_its_seconds_and_loses_nothing(tmp_path, knows_elapsed):
    """After a stall the loop reads at once, and then again without a pause."""
    gaps = [1] + ([1] * 10 + [5.99, 0.01]) * 3 + [1] * 5
    now = T0 + 0.4

    def check(store):
        for service_id in "s1", None:
            points = store.history(service_id, 600, now + 1).points
            assert [point.time for point in points] == list(range(T0 + 1, T0 + 55))
            assert sum(point.bytes.fast for point in points) == 54_000
            assert all(990 <= point.bytes.fast <= 1010 for point in points)

    with opened(tmp_path) as store:
        for gap in gaps:
            now += gap
            usage = {"s1": (Bytes(fast=round(gap * 1000)), 0.0)}
            store.record(now, usage, gap if knows_elapsed else None)
        check(store)
    with opened(tmp_path) as store:
        check(store)


def test_a_clock_that_is_set_ahead_is_a_gap_and_no_stall(tmp_path):
    with opened(tmp_path) as store:
        for time in T0, T0 + 1, T0 + 30, T0 + 31:
            store.record(time, ONE_BYTE, 1.0)
        points = store.history("s1", 60, T0 + 31).points
        assert [(p.time - T0, p.bytes.fast) for p in points] == [(0, 1), (1, 1), (30, 1), (31, 1)]


def test_history_adds_up_at_every_step_through_a_month_of_roll_up_and_expiry(tmp_path):
    """Each span is checked against the running totals at its ends, as a scraper would see them."""
    dice, now = random.Random(3), T0
    times, totals = [now + 1], [0]  # by the end of each reading

    def total_at(time):
        index = min(bisect.bisect_left(times, time), len(times) - 1)
        if not index or time >= times[index]:
            return totals[index]
        length = times[index] - times[index - 1]
        rate = (totals[index] - totals[index - 1]) // length
        return totals[index] - rate * (times[index] - time)

    for _ in range(4):
        with opened(tmp_path) as store:
            for gap in dice.sample([1] * 200 + [6, 59, 61, 901, 3601] * 2 + [2 * DAY + 7] * 4, 214):
                now += gap
                moved = gap * dice.randrange(1 << 30)
                store.record(now + 0.5, {"s1": (Bytes(fast=moved), 0.0), "s2": ONE_BYTE["s1"]}, gap)
                times.append(now + 1)
                totals.append(totals[-1] + moved)
            for seconds in 60, 720, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY:
                history = store.history("s1", seconds, now)
                first = max(history.start, T0) // history.step * history.step
                assert history.points[0].time in (first, T0 + 1)
                assert len(history.points) == (now - history.points[0].time) // history.step + 1
                for point in history.points:
                    expected = total_at(point.time + history.step) - total_at(point.time)
                    assert point.bytes.fast == expected, (seconds, point)
        assert not any(store.status().dropped.values())
    assert now - T0 > 32 * DAY


@given(st.integers(0, 1 << 50), st.integers(0, 5000), st.integers(0, 500), st.integers(1, 70))
def test_the_shares_of_a_reading_add_up_however_it_is_cut(amount, time, seconds, width):
    reading = series.Second(0, time, seconds, [amount], b"")
    pieces = list(reading.pieces(width))
    assert sum(reading.share([amount], piece)[0] for piece in pieces) == amount
    assert sum(map(reading.watched, pieces)) == seconds


def test_a_long_span_fits_a_young_history(tmp_path):
    with opened(tmp_path) as store:
        assert store.history_between("s1", T0 - DAY, T0).points == []
        for count in range(1, 31):  # in memory alone, and then on disk too
            store.record(T0 + 100 + count, ONE_BYTE)
            history = store.history_between("s1", T0 - 30 * DAY, T0 + 100 + count)
            assert (history.start, history.step, len(history.points)) == (T0 + 101, 1, count)
        assert store.history_between("s1", 0, T0).points == []
        for start, end in (T0, T0), (T0, T0 - 1), (-1, T0), (T0, 1e30), (math.nan, T0):
            with pytest.raises(MonitorError, match="no span of time"):
                store.history_between("s1", start, end)


def test_any_span_comes_in_the_finest_steps_kept_and_shows_a_short_outage(tmp_path):
    def watch(start, end):
        with opened(tmp_path) as store:
            store.record(end - 1, {"s1": (Bytes(fast=end - start), 0.0)}, end - start)

    now = T0 + 10 * DAY
    outages = [now - age for age in (9 * DAY, 3 * DAY, 5 * HOUR, 1000)]
    for start, end in zip([T0, *(time + 7 for time in outages)], [*outages, now], strict=True):
        watch(start, end)
    with opened(tmp_path) as store:
        for outage, step in zip(outages, (HOUR, 900, 60, 1), strict=True):
            history = store.history_between("s1", outage - 120, outage + 119)
            assert history.step == step
            assert history.points[0].time == history.start <= outage - 120
            whole = history.points[-1].time + step - history.start
            assert history.gaps == [Gap(outage, outage + 7, 7)]
            assert whole - sum(point.seconds for point in history.points) == 7
            assert all(point.bytes.fast == point.seconds for point in history.points)
        history = store.history_between("s1", 0, now - 1)
        assert (history.start, history.step) == (T0, HOUR)
        assert [HOUR - point.seconds for point in history.points if point.seconds < HOUR] == [7] * 4


def test_bytes_that_waited_for_their_turn_are_spread_over_their_seconds(tmp_path):
    def points(store):
        return [(p.bytes.fast, p.seconds) for p in store.history("s1", 60, T0 + 9).points]

    with opened(tmp_path) as store:
        for second in range(10):
            usage = {"s1": (Bytes(fast=35), 0.0)} if second % 5 == 4 else {}
            store.record(T0 + second, usage, spans={"s1": 5})
        assert points(store) == [(7, 1)] * 10
    with opened(tmp_path) as store:
        assert points(store) == [(7, 1)] * 10


def test_an_outage_older_than_the_runs_that_are_kept_is_somewhere_in_its_step(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(gaps, "MAX_RUNS", 1)
    for start in range(T0, T0 + 180, 60):
        live(tmp_path, range(start, start + 50))
    with opened(tmp_path) as store:
        store.record(T0 + 180, ONE_BYTE)
        found = store.history("s1", 2 * HOUR, T0 + 182).gaps
        assert found[1:] == [
            Gap(T0, T0 + 60, 10),
            Gap(T0 + 110, T0 + 120, 10),
            Gap(T0 + 170, T0 + 180, 10),
        ]
        assert store.history("s1", 2 * HOUR, T0 + 190).gaps[-1] == Gap(T0 + 181, T0 + 191, 10)


@given(st.sets(st.integers(0, 119)), st.sampled_from([1, 5, 60]))
def test_gaps_are_exactly_the_seconds_that_were_not_watched(watched, step):
    runs = [range(second, second + 1) for second in sorted(watched)]
    found = gaps.find(range(120), step, Counter(s // step * step for s in watched), runs)
    assert [s for gap in found for s in range(gap.start, gap.end)] == sorted(
        set(range(120)) - watched
    )
    assert all(gap.is_exact for gap in found)
    assert all(one.end < other.start for one, other in itertools.pairwise(found))
