"""What takes hours, replayed from a few seconds of real readings."""

import time
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest
from msgspec import structs

from fastpath.monitor.config.settings import Rule, Settings
from fastpath.monitor.errors import MonitorError
from fastpath.monitor.host.identity import Host
from fastpath.probes.loader import Probes
from fastpath.probes.scope import Scope
from tests.support.programs import Children
from tests.support.replay import Replay
from tests.support.traffic import Copier, Load, make_file

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("replays")]

HOUR, DAY = 3600, 86400


@pytest.fixture(scope="module")
def tape(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tape")
    recorded = {}
    with Children() as children:
        service = Copier(children.spawn, folder, "files", "-file", make_file(folder / "file"))
        with Probes(Scope((service.deploy("raw").process.pid,))) as probes:
            for mode in ("raw", "wrapped"):
                probes.watch(service.deploy(mode).process.pid)
                activities = []
                with Load(service, 32):
                    while len(activities) < 4:
                        time.sleep(1)
                        activities += [a for a in probes.read().activities if not a.exited]
                task = activities[0].task
                identity = Host(b"secret").identify(task, False, 0)
                recorded[mode] = SimpleNamespace(task=task, identity=identity, of=activities[1:])
    return recorded


def deploy(replay, tape, mode, old=None, **changes):
    if old:
        replay.stop(old[0])
    return replay.start(tape[mode].task, tape[mode].identity, **changes), tape[mode].of


def regressed(tape, *rules):
    replay = Replay(Settings(rules=rules))
    fast = deploy(replay, tape, "raw")
    replay.play(60, fast)
    slow = deploy(replay, tape, "wrapped", fast)
    replay.play(30, slow)
    return replay, slow


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seconds", [2 * HOUR, pytest.param(DAY, marks=pytest.mark.full)])
def test_long_bouncing_is_one_alert_and_never_the_baseline(tape, seconds):
    replay, slow = regressed(tape)
    for _ in range(4):
        replay.play(seconds // 4, slow)
        replay.restart()
        slow = deploy(replay, tape, "wrapped", slow)
    assert replay.heard == ["firing"]
    assert [baseline.ratio for baseline in replay.detector.baselines] == [1.0]
    replay.play(15, deploy(replay, tape, "raw", slow))
    assert replay.heard == ["firing", "recovered"]


def test_an_idle_service_stays_open_even_across_a_restart_and_a_gone_one_ends(tape):
    replay, slow = regressed(tape)
    replay.play(2 * HOUR)
    replay.restart()
    replay.play(2 * HOUR)
    assert replay.heard == ["firing"]
    replay = regressed(tape)[0]
    replay.stop(slow[0])
    stopped = replay.now
    replay.play(2 * HOUR)
    assert replay.heard == ["firing", "gone"]
    assert replay.events[-1][0] - stopped == pytest.approx(HOUR, abs=2)


@pytest.mark.parametrize("step", [-400 * DAY, -HOUR, HOUR, 400 * DAY])
def test_a_clock_step_changes_nothing(tape, step):
    replay = Replay()
    fast = deploy(replay, tape, "raw")
    replay.play(60, fast)
    replay.skew += step
    replay.play(2 * HOUR, fast)
    assert replay.heard == []
    slow = deploy(replay, tape, "wrapped", fast)
    replay.play(4, slow)
    replay.skew += step
    replay.play(60, slow)
    assert replay.heard == ["firing"]


def test_another_user_cannot_move_the_baseline(tape):
    replay = Replay()
    fast = deploy(replay, tape, "raw")
    replay.play(60, fast)
    identity = Host(b"secret").identify(structs.replace(tape["wrapped"].task, uid=1234), True, 0)
    stranger = replay.start(tape["wrapped"].task, identity), tape["wrapped"].of
    replay.play(HOUR, fast, stranger)
    assert replay.heard == []
    assert {s.record.name for s in replay.inventory.services.values()} == {"files"}
    assert sorted(baseline.ratio for baseline in replay.detector.baselines) == [0.0, 1.0]


@pytest.mark.parametrize("restart", [False, True])
def test_accepting_resolves_and_undoing_fires_again(tape, restart):
    replay, slow = regressed(tape)
    if restart:
        replay.restart()
    [alert] = replay.accept()
    assert alert.resolution == "accepted"
    slow = deploy(replay, tape, "wrapped", slow)
    replay.play(HOUR, slow)
    assert replay.heard == ["firing"]
    with pytest.raises(MonitorError, match="no open alert"):
        replay.accept()

    replay.restart()
    replay.alerts.undo_acceptance(replay.service, None, 0)
    replay.play(20, slow)
    assert replay.heard == ["firing", "firing"]


def test_a_service_that_is_fast_again_after_accepting_is_guarded_again(tape):
    replay, slow = regressed(tape)
    replay.accept()
    fast = deploy(replay, tape, "raw", slow)
    replay.play(10, fast)
    replay.play(10, deploy(replay, tape, "wrapped", fast))
    assert replay.heard == ["firing", "firing"]


def expiring(year):
    return {"accept": True, "reason": "TLS", "expires": datetime(year, 1, 1, tzinfo=timezone.utc)}


@pytest.mark.parametrize(
    ("rule", "heard"),
    [
        (Rule(service="fil*", ignore=True), []),
        (Rule(service="another", ignore=True), ["firing"]),
        (Rule(service="files", route="file_to_file", ignore=True), ["firing"]),
        (Rule(service="files", port=1, ignore=True), ["firing"]),
        (Rule(service="files", route="file_to_socket", **expiring(2100)), []),
        (Rule(service="files", **expiring(2000)), ["firing"]),
        (Rule(service="files", thresholds={"deployment_hold_seconds": 45}), []),
        (Rule(service="files", thresholds={"evidence_mib": 1500}), []),
    ],
)
def test_rules(tape, rule, heard):
    assert regressed(tape, rule)[0].heard == heard


@pytest.mark.parametrize(
    ("rule", "resolution"), [({"ignore": True}, "ignored"), (expiring(2100), "accepted")]
)
def test_a_new_rule_ends_an_open_alert(tape, rule, resolution):
    replay, slow = regressed(tape)
    replay.detector.reconfigure(Settings(rules=(Rule(service="files", **rule),)))
    replay.play(60, slow)
    assert replay.heard == ["firing", resolution]


def test_a_minimum_ratio_needs_no_baseline(tape):
    replay = Replay(Settings(rules=(Rule(service="files", min_ratio=0.9),)))
    slow = deploy(replay, tape, "wrapped")
    replay.play(60, slow)
    with pytest.raises(MonitorError, match="min_ratio"):
        replay.accept()
    replay.play(15, deploy(replay, tape, "raw", slow))
    assert [event[1:] for event in replay.events] == [
        ("RatioBelowMinimum", "firing"),
        ("RatioBelowMinimum", "recovered"),
    ]


@pytest.mark.parametrize(("cores", "severity"), [(1e-6, "critical"), (100, "warning")])
def test_severity_follows_the_waste(tape, cores, severity):
    replay, _ = regressed(tape, Rule(service="*", thresholds={"critical_cores": cores}))
    assert [alert.severity for alert in replay.alerts.open_alerts()] == [severity]
