"""Whenever the readings fall, each byte of a long call is counted once, and never early."""

import random
from collections import Counter

import pytest

from fastpath.probes.abi import Kind, Path
from fastpath.probes.progress import RETURN_SECONDS, Advances, Send
from fastpath.probes.readings import Tally


def fast(port, size):
    return Tally(Path.FAST, Kind.FILE, Kind.SOCKET, port, False, size, 0)


def count(advances, sends, results, now):
    progress = advances.advance(sends, now)
    advances.deduct(lambda _: results, now)
    return [*results, *(tally for each in progress.values() for tally in each.tallies)]


@pytest.mark.parametrize("seed", range(20))
def test_totals_are_exact_for_each_port(seed):
    rng, advances = random.Random(seed), Advances()
    calls, sent, counted, late = {}, Counter(), Counter(), []
    for now in range(100):
        results, late = late, []
        for thread in range(5):
            number, port, size = calls.pop(thread, (now, rng.choice([80, 81]), 0))
            sent[port] += (more := rng.randrange(1 << 27) * (now < 99))
            if rng.random() < 0.8 and now < 98:
                calls[thread] = number, port, size + more
            else:  # it may return between the reading of the tallies and the look at the threads
                rng.choice([results, late]).append(fast(port, size + more))
        sends = [
            Send(1, thread, number, fast(port, size // rng.choice([1, 16])), port, size % (1 << 32))
            for thread, (number, port, size) in calls.items()
        ]
        for tally in count(advances, sends, results, now):
            counted[tally.port] += tally.bytes
        assert counted <= sent
    assert counted == sent


def test_a_result_that_never_comes_is_not_taken_from_later_calls():
    advances = Advances()
    count(advances, [Send(1, 1, 1, fast(80, 1000))], [], 0)
    for now in range(1, RETURN_SECONDS + 2):
        count(advances, [], [], now)
    assert count(advances, [], [fast(80, 500)], 9) == [fast(80, 500)]


def test_a_call_whose_return_no_probe_sees_owes_nothing():
    advances, send = Advances(), Send(1, 1, 1, fast(80, 1000))
    advances.start_from([send], unseen=[send])
    assert count(advances, [send._replace(tally=fast(80, 1200))], [], 0) == [fast(80, 200)]
    assert count(advances, [], [fast(80, 500)], 1) == [fast(80, 500)]
