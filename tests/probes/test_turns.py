"""In a crowd, light and steady tasks take turns: who waits, how long, and that nothing is lost."""

import random
from collections import Counter

import pytest

from fastpath.probes.readings import unpack_calls
from fastpath.probes.tallies import Pending
from fastpath.probes.turns import EAGER_REPORTS, LIGHT_BYTES, Turns
from tests.support.programs import build_c, wait_for

MANY, TURN_READINGS = set(range(100)), 5
USUAL = Pending({b"fast": None}, 1000)


def settled(tasks):
    turns = Turns()
    for _ in range(EAGER_REPORTS):
        assert turns.due(tasks, dict.fromkeys(tasks, USUAL), ()) == dict.fromkeys(tasks, 1)
    return turns


def test_no_one_waits_outside_a_crowd():
    few = set(range(49))
    assert settled(few).due(few, dict.fromkeys(few, USUAL), ()).keys() == few


def test_a_crowd_is_spread_evenly_and_each_reading_is_covered_once():
    turns, covered = settled(MANY), Counter()
    for _ in range(3 * TURN_READINGS):
        due = turns.due(MANY, dict.fromkeys(MANY, USUAL), ())
        assert len(due) == len(MANY) // TURN_READINGS
        covered.update(due)
    covered.update(turns.due(MANY, {}, None))
    assert covered == dict.fromkeys(MANY, 3 * TURN_READINGS + 1)


@pytest.mark.parametrize(
    ("counts", "urgent"),
    [
        (Pending({b"fast": None}, LIGHT_BYTES), ()),
        (Pending({b"fast": None, b"bounced": None}, 1), ()),
        (USUAL, MANY),
    ],
    ids=["heavy", "copying in a new way", "urged"],
)
def test_what_could_be_a_regression_does_not_wait(counts, urgent):
    assert settled(MANY).due(MANY, dict.fromkeys(MANY, counts), urgent).keys() == MANY


def test_no_task_waits_longer_than_a_turn_even_if_it_falls_silent():
    turns, chance, first_heard = settled(MANY), random.Random(1), {}
    for reading in range(200):
        heard = set(chance.sample(sorted(MANY), chance.randrange(len(MANY))))
        first_heard = dict.fromkeys(heard, reading) | first_heard
        for serial, readings in turns.due(heard, dict.fromkeys(heard, USUAL), ()).items():
            assert readings == reading - first_heard.pop(serial) + 1
        assert all(reading - since < TURN_READINGS - 1 for since in first_heard.values())


@pytest.mark.kernel
@pytest.mark.xdist_group("probes")
def test_a_real_crowd_takes_turns_and_every_byte_has_its_source(probes, start):
    count, tallied, sampled, latest, waited = 211, Counter(), Counter(), {}, set()
    master = start([build_c("writers"), count, 2])

    def read():
        for activity in probes.read(urgent=set()).activities:
            if activity.task.origin_pid == master.pid:
                serial = activity.task.serial
                latest[serial] = activity
                tallied[serial] += sum(tally.bytes for tally in activity.tallies)
                sampled.update(s.folders for tally in activity.tallies for s in tally.sources)
                waited.update([serial] if activity.readings > 1 else [])

    wait_for(lambda: read() or len(waited) == count, "all to take turns", 90, interval=0.25)
    master.kill()
    wait_for(lambda: read() or all(each.exited for each in latest.values()), "their ends")
    for serial, activity in latest.items():
        calls = unpack_calls(activity.calls)
        assert tallied[serial] == (calls.get("sendfile") or calls["write"]).bytes
    assert sampled.keys() == {("memfd:",)}
