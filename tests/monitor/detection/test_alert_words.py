"""An alert is enough by itself: its cost, its severity and where to roll back to. Replayed."""

import pytest
from msgspec import structs

from fastpath.probes.abi import Path
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, second, tally


def traffic(path, mib, ms_per_gib):
    [activity] = second(tally(path, mib, "/srv/a.bin", 80))
    return [structs.replace(activity, cpu_seconds=mib / 1024 * ms_per_gib / 1000)]


GOOD = traffic(Path.FAST, 256, 250)
NIGHT, PEAK = (traffic(Path.BOUNCED, mib, 900) for mib in (256, 2048))


def deploy(replay, version, activity, seconds=10):
    if replay.inventory.services:
        replay.stop(replay.task)
    replay.task = replay.start(TASK, IDENTITY, binary=version)
    replay.play(1, (replay.task, activity))
    replay.service.deployments[-1].record.version = version
    replay.play(seconds, (replay.task, activity))


@pytest.fixture
def replay():
    deploy(replay := Replay(), "v1", GOOD, 70)
    deploy(replay, "v2", NIGHT)
    return replay


def test_the_first_lines_say_what_where_the_cost_and_the_last_good_version(replay):
    [alert] = replay.alerts.open_alerts()
    assert "on port 80" in alert.lead
    cost = "Cost: 3.6\N{MULTIPLICATION SIGN} the CPU per GiB, 0.16 cores."
    assert alert.summary.startswith(f"{alert.lead} {cost} Last good: v1 (deployment 1).")


def test_a_regression_is_never_said_to_be_cheaper():
    deploy(replay := Replay(), "v1", GOOD, 70)
    deploy(replay, "v2", traffic(Path.BOUNCED, 256, 100))
    assert "Cost: 100 CPU ms per GiB." in replay.alerts.open_alerts()[0].summary


def test_the_last_good_version_outlives_its_deployment(replay):
    del replay.service.deployments[0]
    replay.restart()
    replay.play(40, (replay.task, NIGHT))
    assert "Last good: v1 (deployment 1)." in replay.alerts.open_alerts()[0].summary


def test_severity_rises_once_with_the_cost_and_never_falls(replay):
    [alert] = replay.alerts.open_alerts()
    replay.play(600, (replay.task, NIGHT))
    assert (alert.severity, replay.escalated) == ("warning", [])
    replay.play(60, (replay.task, PEAK))
    assert (alert.severity, replay.escalated) == ("critical", [alert.id])
    replay.play(120, (replay.task, NIGHT))
    replay.play(60, (replay.task, PEAK))
    assert (alert.severity, replay.escalated, replay.heard) == ("critical", [alert.id], ["firing"])


@pytest.mark.parametrize("restarts_monitor", [False, True])
def test_a_restart_or_a_reload_keeps_the_deployment_that_began_it(replay, restarts_monitor):
    if restarts_monitor:
        replay.restart()
    deploy(replay, "v2", NIGHT)
    replay.reload(replay.task)
    replay.play(10, (replay.task, NIGHT))
    [alert] = replay.alerts.open_alerts()
    assert (alert.deployment_number, alert.evidence.changed) == (2, ["binary"])
    assert "since deployment 2 (v2, new binary)" in alert.summary
    assert "Last good: v1 (deployment 1). Running now: deployment 4" in alert.summary
    deploy(replay, "v1", GOOD, 60)
    assert replay.heard == ["firing", "recovered"]


def test_after_undo_and_a_restart_the_new_alert_resumes_the_old(replay):
    [old] = replay.accept()
    deploy(replay, "v2", NIGHT, 70)
    replay.alerts.undo_acceptance(replay.service, None, replay.now + replay.skew)
    deploy(replay, "v2", NIGHT, 30)
    [new] = replay.alerts.open_alerts()
    assert new.resumes(old)
    assert "since deployment 2 (v2, new binary)" in new.summary
    assert "Last good: v1 (deployment 1). Running now: v2 (deployment 4)." in new.summary
