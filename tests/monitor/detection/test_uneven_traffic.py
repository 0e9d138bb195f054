"""Uneven traffic, and the ways that services are really deployed. Pure."""

import random

import pytest
from msgspec import structs

from fastpath.monitor.config.settings import Rule, Settings, Thresholds
from fastpath.monitor.inventory.service_table import MAX_SERVICES
from fastpath.probes.abi import Path
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, second, tally, traffic


def deploy(replay, old=None, **changes):
    if old:
        replay.stop(old)
    return replay.start(TASK, IDENTITY, **changes)


def downloads(replay, task, seconds, bouncing, dice, every=1):
    for _ in range(seconds // every):
        replay.play(1, (task, traffic(0, 20) if dice.random() < bouncing else traffic(20)))
        replay.play(every - 1)


@pytest.mark.parametrize("every", [1, 3])
def test_half_of_the_downloads_bouncing_is_one_alert(replay, every):
    dice, task = random.Random(1), deploy(replay)
    downloads(replay, task, 300, 0, dice, every)
    downloads(replay, deploy(replay, task, binary="2"), 3600, 0.5, dice, every)
    assert replay.heard == ["firing"]


@pytest.mark.parametrize("seed", range(3))
def test_a_service_that_always_bounced_now_and_then_is_silent(replay, seed):
    dice, task = random.Random(seed), None
    for _ in range(10):
        downloads(replay, task := deploy(replay, task), 360, 0.1, dice)
    assert replay.heard == []


@pytest.mark.parametrize(("downloads_go_on", "heard"), [(True, []), (False, ["firing"])])
def test_new_replies_that_drown_the_trickle_between_bursts_are_no_stand_ins(
    replay, downloads_go_on, heard
):
    def cycles(task, fast, *beside):
        for _ in range(4):
            replay.play(10, (task, second(tally(Path.FAST, 100 * fast), *beside)))
            replay.play(30, (task, second(tally(Path.FAST, fast), *beside)))

    cycles(task := deploy(replay), 1)
    cycles(deploy(replay, task, binary="2"), downloads_go_on, tally(Path.LARGE, 50, None))
    assert replay.heard == heard


def test_a_quiet_night_is_not_a_recovery(replay):
    def mix(fast, regressed, exported):
        export = tally(Path.BOUNCED, exported, "/srv/export/a.csv")
        return second(tally(Path.FAST, fast), tally(Path.BOUNCED, regressed), export)

    replay.play(120, (task := deploy(replay), mix(90, 0, 10)))
    task = deploy(replay, task, binary="2")
    for _ in range(3):
        replay.play(100, (task, mix(45, 45, 10)))
        replay.play(100, (task, mix(9, 9, 2)))
    assert replay.heard == ["firing"]


def test_traffic_goes_back_to_a_blue_that_kept_running(replay):
    replay.play(30, (green := deploy(replay), traffic(50, port=8081)))
    replay.play(30, (blue := deploy(replay, green, binary="2"), traffic(50, port=8080)))
    replay.play(30, (green := deploy(replay, binary="3"), traffic(0, 50, port=8081)))
    replay.stop(green)
    replay.play(15, (blue, traffic(50, port=8080)))
    assert replay.heard == ["firing", "recovered"]


def test_a_canary_does_not_make_the_regression_normal(replay):
    replay.play(120, (stable := deploy(replay), traffic(95, 5, 8080)))
    canary = deploy(replay, binary="2")
    replay.play(10, (stable, traffic(90, 5, 8080)), (canary, traffic(0, 5, 8081)))
    replay.stop(stable)
    replay.play(30, (canary, traffic(0, 100, 8081)))
    assert replay.heard == ["firing"]


def test_a_restart_between_downloads_does_not_accuse_api_replies(replay):
    task = deploy(replay)
    for _ in range(5):
        replay.play(10, (task, traffic(20)))
        replay.play(60, (task, traffic(large=2)))
    replay.play(60, (deploy(replay, task), traffic(large=4)))
    assert replay.heard == []


def test_a_few_bounced_bytes_beside_api_replies_are_no_evidence(replay):
    replay.play(100, (task := deploy(replay), traffic(100)))
    replay.play(60, (task, traffic(0, 0.001, large=1)))
    assert replay.heard == []


def test_rare_downloads_add_up(replay):
    task = None
    for download in (traffic(50), traffic(0, 50)):
        task = deploy(replay, task)
        for _ in range(4):
            replay.play(1, (task, download))
            replay.play(360)
    assert replay.heard == ["firing"]


def test_a_bad_instance_that_is_seldom_used_does_not_flap(replay):
    replay.play(30, (good := deploy(replay), traffic(50)))
    bad = deploy(replay, binary="2")
    for _ in range(10):
        replay.play(4, (good, traffic(5)), (bad, traffic(0, 50)))
        replay.play(90, (good, traffic(5)))
    assert replay.heard == ["firing"]


def test_a_reboot_is_a_deployment_and_not_a_crash_loop(replay):
    replay.now = 11.0
    replay.play(100, (task := deploy(replay), traffic(50)))
    replay.stop(task)
    replay.now, replay.skew = 13.0, replay.skew + 200
    replay.restart()
    replay.play(20, (deploy(replay), traffic(large=50)))
    assert [event[1:] for event in replay.events] == [("FastPathLost", "firing")]


def test_a_health_check_is_not_a_deployment(replay):
    replay.play(30, (task := deploy(replay), traffic(50)))
    replay.stop(deploy(replay, arguments=None))
    replay.play(10, (task, traffic(50)))
    replay.play(10, (deploy(replay, task, arguments="new"), traffic(50)))
    assert [g.record.changed for g in replay.service.deployments] == [[], ["arguments"]]


def test_a_process_that_executes_itself_anew_is_a_deployment(replay):
    replay.play(30, (task := deploy(replay), traffic(50)))
    origin = structs.replace(replay.identify(task, False, 0).origin, image="another")
    replay.play(3, (deploy(replay, task, origin=origin), traffic(0, 50)))
    assert [g.record.live for g in replay.service.deployments] == [False, True]
    assert replay.heard == ["firing"]


def test_services_that_are_long_gone_make_room(replay):
    tasks = [deploy(replay, service_id=str(number)) for number in range(MAX_SERVICES)]
    replay.play(6, *((task, traffic(5)) for task in tasks))
    for task in tasks:
        replay.stop(task)
    replay.play(10, (task := deploy(replay), traffic(50)))
    replay.play(10, (deploy(replay, task), traffic(0, 50)))
    assert replay.heard == ["firing"]


def bursts(replay, task, count, on, period, mode):
    for _ in range(count):
        replay.play(on, (task, traffic(0.01, 500) if mode == "bad" else traffic(500)))
        replay.play(period - on, (task, traffic(0.2)))


@pytest.mark.parametrize(("on", "period"), [(2, 10), (10, 60), (5, 300)])
@pytest.mark.parametrize("redeployed", [False, True])
def test_bursts_fire_by_the_third_and_are_never_learned(replay, on, period, redeployed):
    bursts(replay, task := deploy(replay), 7, on, period, "good")
    task = deploy(replay, task, binary="2") if redeployed else task
    bursts(replay, task, 3, on, period, "bad")
    assert replay.heard == ["firing"]
    bursts(replay, task, 1800 // period, on, period, "bad")
    assert replay.heard == ["firing"]
    assert [(b.ratio, b.copiers) for b in replay.detector.baselines] == [(1, [])]


def test_one_second_of_large_writes_does_not_hide_mmap_an_hour_later(replay):
    replay.play(30, (task := deploy(replay), traffic(50)))
    replay.play(1, (task, traffic(50, large=5000)))
    replay.play(3600, (task, traffic(50)))
    replay.play(4, (deploy(replay, task, binary="2"), traffic(large=50)))
    assert [event[1:] for event in replay.events] == [("FastPathLost", "firing")]


@pytest.mark.parametrize(
    ("limits", "heard"),
    [
        ({}, ["firing"]),
        ({"ratio_drop": 0.3}, []),
        ({"ratio_drop": 0.3, "new_copier_share": 0.05}, ["firing"]),
        ({"new_copier_share": 0.2}, []),
        ({"hold_seconds": 90}, []),
    ],
)
@pytest.mark.parametrize("by_rule", [False, True])
def test_thresholds_that_a_user_set_hold_for_a_new_copier(limits, heard, by_rule):
    rules = (Rule(service="app", thresholds=limits),)
    replay = Replay(Settings(rules=rules) if by_rule else Settings(detection=Thresholds(**limits)))
    replay.play(30, (task := deploy(replay), traffic(50)))
    replay.play(60, (deploy(replay, task, binary="2"), traffic(45, 5)))
    assert replay.heard == heard


def test_a_known_copier_that_changes_its_chunk_is_not_new(replay):
    replay.play(100, (task := deploy(replay), traffic(90, 10)))
    replay.play(100, (deploy(replay, task, binary="2"), traffic(90, 10, chunk=262144)))
    assert replay.heard == []


def test_frequent_reloads_do_not_hide_a_partial_regression(replay):
    replay.play(30, (task := deploy(replay), traffic(50)))
    for _ in range(4):
        replay.reload(task)
        replay.play(6, (task, traffic(45, 5)))
    assert replay.heard == ["firing"]


def workers(replay, master, apart):
    started = []
    for _ in range(3):
        started.append(replay.fork(master))
        replay.now += apart
    return started


@pytest.mark.parametrize(("apart", "changed"), [(0.01, [[], ["reload"]]), (0.5, [[]])])
def test_a_whole_new_set_of_workers_is_a_reload_and_recycling_is_not(replay, apart, changed):
    master = deploy(replay)
    for _ in range(2):
        present = workers(replay, master, apart)
        replay.play(20, *((worker, traffic(10)) for worker in present))
        for worker in present:
            replay.stop(worker)
    assert [d.record.changed for d in replay.service.deployments] == changed


def test_a_baseline_of_the_first_release_knows_its_copier(replay):
    replay.play(100, (task := deploy(replay), traffic(90, 10)))
    for baseline in replay.detector.baselines:
        baseline.copiers = baseline.proved_by = None
        baseline.seconds, baseline.sources = 0, []
    replay.restart()
    replay.play(60, (task := deploy(replay, task, binary="2"), traffic(90, 10)))
    assert replay.heard == []
    replay.play(4, (deploy(replay, task, binary="3"), traffic(0, 100)))
    assert replay.heard == ["firing"]


def test_an_instance_is_not_taken_for_the_successor_of_one_that_was_stopped(replay):
    first, second = deploy(replay), deploy(replay)
    replay.play(30, (first, traffic(50, port=1)), (second, traffic(50, port=2)))
    first = deploy(replay, first, binary="2")
    replay.play(10, (first, traffic(0, 50, port=1)), (second, traffic(50, port=2)))
    replay.stop(first)
    replay.play(4, (deploy(replay, second, binary="3"), traffic(0, 50, port=2)))
    assert sorted(alert.port for alert in replay.alerts.open_alerts()) == [1, 2]


def test_api_replies_that_speed_up_once_the_downloads_stop_are_not_mmap(replay):
    replay.play(20, (task := deploy(replay), traffic(8, large=0.1)))
    replay.play(60, (deploy(replay, task), traffic(large=0.6)))
    assert replay.heard == []
