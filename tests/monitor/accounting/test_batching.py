from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from fastpath.monitor.accounting.batching import Batcher
from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import Activity, Reading, StackSample, Tally
from tests.support.synthetic import TASK

moves = st.dictionaries(st.integers(0, 3), st.tuples(st.integers(1, 1 << 20), st.booleans()))


def activity(serial, size, exited):
    tally = Tally(Path.LARGE, Kind.NONE, Kind.SOCKET, 443, False, size, 1)
    stack = StackSample(False, Kind.FILE, Kind.SOCKET, 443, (1,), size)
    task = structs.replace(TASK, serial=serial)
    return Activity(task, exited, 1.0, [tally], size, size, 1, stacks=[stack])


def counts(readings):
    found = [a for reading in readings for a in reading.activities]
    return (
        sum((Counter({a.task.serial: t.bytes}) for a in found for t in a.tallies), Counter()),
        sum(a.bulk_file_bytes + a.bulk_socket_bytes + a.turns for a in found),
        sum(a.cpu_seconds or 0 for a in found),
    )


def urgent(reading):
    return [(a.task, a.exited, a.stacks) for a in reading.activities if a.stacks]


@given(st.lists(moves, max_size=12))
def test_no_count_is_lost_and_no_stack_or_exit_waits(steps):
    readings = [
        Reading(number * 0.3, [activity(serial, *move) for serial, move in step.items()])
        for number, step in enumerate(steps)
    ]
    batcher = Batcher()
    passed = [batcher.pass_on(reading) for reading in readings]
    assert list(map(urgent, passed)) == list(map(urgent, readings))
    batcher.drain()
    passed.append(batcher.pass_on(Reading(len(steps) * 0.3, [])))
    assert counts(passed) == counts(readings)


def test_counts_arrive_once_a_second():
    batcher = Batcher()
    passed = [batcher.pass_on(Reading(n / 4, [activity(1, 10, False)])) for n in range(9)]
    assert [r.activities[0].bulk_file_bytes for r in passed] == [10, 0, 0, 0, 40, 0, 0, 0, 40]
