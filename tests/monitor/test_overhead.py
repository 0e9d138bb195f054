"""The budget of `max_overhead`, and what the later stages make of a sample. Pure."""

import random
from array import array

import pytest
from msgspec import structs

from fastpath.monitor.accounting.accounts import Accounting
from fastpath.monitor.health.overhead import AIM, Budget, Payer
from fastpath.probes.abi import Kind, Path
from fastpath.probes.duty_cycle import LEAST_SHARE
from fastpath.probes.overhead import Overhead, indirect_seconds
from fastpath.probes.progress import Advances, Send
from fastpath.probes.readings import Activity, Reading, Tally, unpack_calls
from tests.support.programs import MIB
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, traffic


def settle(budget, *services, seconds=30):
    """Each is a payer, its own cores, and what the probes add to that with no gaps."""
    for _ in range(seconds):
        share = max(budget.share, LEAST_SHARE)
        paid = [(payer, own, own * added * share) for payer, own, added in services]
        budget.note([(p, Overhead(1, "", True, n, own + n)) for p, own, n in paid], 1, share)
    return budget


def capped(limit=0.02):
    budget = Budget()
    budget.limit = limit
    return budget


@pytest.mark.parametrize("added", [0.021, 0.06, 0.135, 0.7])
def test_the_service_that_pays_most_is_kept_within_the_budget_until_it_rests(added):
    budget = settle(capped(), (Payer("files"), 4, 0.001), (Payer("cache"), 0.5, added))
    overheads = {service.name: service.overhead for service in budget.cost.services}
    assert overheads["cache"] == pytest.approx(max(AIM * 0.02, LEAST_SHARE * added), rel=0.05)
    assert not budget.warnings()
    assert settle(budget, (Payer("files"), 4, 0.001)).share == 1


@pytest.mark.parametrize(
    ("limit", "service"),
    [
        (None, (Payer("cache"), 1, 0.5)),
        (0.02, (Payer("under"), 1, 0.019)),
        (0.02, (Payer("idle"), 0.001, 0.5)),
        (0.02, (None, 1, 0.5)),  # outside the scope
    ],
)
def test_nothing_is_done_without_need(limit, service):
    budget = settle(capped(limit), service)
    assert budget.share == budget.cost.watched_share == 1
    assert budget.cost.cores == pytest.approx(service[1] * service[2])


def test_a_budget_that_cannot_be_met_is_said_to_be():
    assert "not met" in settle(capped(0.001), (Payer("cache"), 1, 0.2)).warnings()[0]


@pytest.mark.parametrize(("hooks", "is_met"), [(0.01, True), (0.05, False)])
def test_an_engine_that_stays_attached_saves_what_it_can(hooks, is_met):
    budget = capped()
    for _ in range(30):
        paid = hooks + 0.06 * budget.share
        budget.note(
            [(Payer("cache"), Overhead(1, "", True, paid, 1 + paid, hooks))], 1, budget.share
        )
    assert budget.share > 3 * LEAST_SHARE
    assert (budget.cost.services[0].overhead < 0.02) == is_met
    assert ["--engine tracepoint" in each for each in budget.warnings()] == [True] * (not is_met)


def account(accounting, share, *tallies, **counts):
    activity = Activity(TASK, tallies=list(tallies), **counts)
    return accounting.account(Reading(0, [activity], watched_share=share)).accounts[0]


def moved(path, size, calls):
    source = Kind.NONE if path == Path.LARGE else Kind.FILE
    return Tally(path, source, Kind.SOCKET, 80, False, size, calls)


def test_counts_are_scaled_but_a_long_calls_progress_is_not():
    found = account(Accounting(), 0.25, moved(Path.FAST, MIB, 3), moved(Path.FAST, 5 * MIB, 0))
    assert (found.usage.fast, found.usage.fast_calls) == (9 * MIB, 12)


def test_the_totals_of_system_calls_keep_what_was_scaled():
    accounting = Accounting()
    for share, seen, shown in (0.5, 10, 20), (0.1, 11, 30), (1, 16, 35):
        calls = array("Q", [seen, 0, 100 * seen, 22]).tobytes()
        found = unpack_calls(account(accounting, share, calls=calls).activity.calls)
        assert found == {"read": (shown, 0, 100 * shown, "EINVAL")}


def test_writes_whose_reads_fell_in_a_gap_are_not_taken_for_generated_ones():
    chunk = 32 << 10
    copies = moved(Path.BOUNCED, 40 * chunk, 40)
    few = account(Accounting(), 0.5, copies, moved(Path.LARGE, 3 * chunk, 3)).usage
    assert (few.bounced, few.rebuffered, few.other) == (80 * chunk, 0, 0)
    many = account(Accounting(), 0.5, copies, moved(Path.LARGE, 900 * chunk, 900)).usage
    assert many.other == pytest.approx(1800 * chunk, rel=0.01)
    assert account(Accounting(), 0.5, moved(Path.LARGE, chunk, 1)).usage.other == 2 * chunk


@pytest.mark.parametrize(("returned", "left"), [(11, 1), (3, 3), (100, 99)])
def test_a_long_call_is_taken_off_the_results_as_far_as_its_own_may_be_there(returned, left):
    advances, result = Advances(), moved(Path.FAST, returned * MIB, 1)
    advances.watched_share = 0.1
    advances.advance([Send(1, 1, 1, moved(Path.FAST, 10 * MIB, 0))], 0)
    advances.advance([], 1)
    advances.deduct(lambda _: [result], 1)
    assert result.bytes == left * MIB


@pytest.mark.parametrize("late", [0, 1])
def test_long_calls_that_end_together_leave_only_the_tails_of_those_seen(late):
    advances, result = Advances(), moved(Path.FAST, 3 * 11 * MIB, 3)
    advances.watched_share = 0.1
    advances.advance([Send(1, thread, 1, moved(Path.FAST, 10 * MIB, 0)) for thread in range(8)], 0)
    advances.advance([], 1)
    for second, results in enumerate([[]] * late + [[result]], 1):
        advances.deduct(lambda _, results=results: results, second)
    assert result.bytes == 3 * MIB


def redeployed(share):
    replay = Replay()
    old = replay.start(TASK, IDENTITY)
    replay.play(60, (old, traffic(fast=2)))
    replay.stop(old)
    replay.watched_share = share
    return replay, replay.start(TASK, structs.replace(IDENTITY, binary="new"))


def test_a_whole_regression_alerts_as_an_estimate_within_ten_seconds():
    replay, new = redeployed(0.1)
    replay.play(5, (new, traffic(bounced=0.2)))
    [alert] = replay.alerts.open_alerts()
    assert alert.evidence.estimated
    assert "Estimated" in alert.summary


@pytest.mark.parametrize("readings", [1, 2])
def test_one_transfer_is_no_evidence_however_far_it_is_scaled(readings):
    replay, new = redeployed(0.02)
    replay.play(readings, (new, traffic(bounced=1.5)))
    replay.play(30, (new, [Activity(TASK)]))
    assert replay.heard == []


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("copied", "share", "requests", "mib"), [(0.01, 0.05, 20, 0.2), (0.02, 0.02, 100, 0.02)]
)
def test_a_sample_of_rare_copies_alerts_no_more_than_all_of_them(
    seed, copied, share, requests, mib
):
    """The allowance covers the requests that are copied."""
    dice, (replay, new) = random.Random(seed), redeployed(share)
    replay.play(5, (new, traffic(fast=mib)))
    for _ in range(600):
        seen = [dice.random() < copied for _ in range(requests) if dice.random() < share]
        replay.play(1, (new, traffic(fast=mib * seen.count(False), bounced=mib * sum(seen))))
    assert replay.heard == []


@pytest.mark.parametrize("copied", [1, 0.3])
def test_a_thin_sample_of_a_lasting_regression_needs_no_longer_than_the_hold(copied):
    """Of 2 MiB a second, 40 KiB are seen."""
    replay, new = redeployed(0.02)
    replay.play(60, (new, traffic(fast=0.04)))
    replay.play(17, (new, traffic(fast=0.04 * (1 - copied), bounced=0.04 * copied)))
    assert replay.heard == ["firing"]


@pytest.mark.parametrize(
    ("direct", "spent", "indirect"), [(0.05, 1, 0.05), (0.35, 1, 0.1), (0.05, None, 0.05)]
)
def test_a_server_loses_as_much_again_and_a_tight_loop_does_not(direct, spent, indirect):
    assert indirect_seconds(direct, spent) == indirect
