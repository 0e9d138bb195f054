"""What must hold for any sequence of deployments and traffic."""

from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import verdicts
from benchmarks.synthetic_traffic import CHUNKS
from fastpath.monitor.inventory import service_table, services
from tests.support.programs import MIB
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, traffic


def phases(fast, bounced, ports=(80,)):
    """Each is: whether to redeploy, seconds, fast and bounced MiB a second, and the port."""
    phase = st.tuples(st.booleans(), st.integers(1, 40), fast, bounced, st.sampled_from(ports))
    return st.lists(phase, max_size=12)


def run(script, replay=None):
    replay, task = replay or Replay(), None
    for redeploy, seconds, fast, bounced, port in script:
        if redeploy or not task:
            if task:
                replay.stop(task)
            task = replay.start(TASK, IDENTITY)
        replay.play(seconds, (task, traffic(fast, bounced, port)))
    return replay


MIBS = st.integers(0, 200)
NONE = st.just(0)


@given(phases(MIBS, NONE, (80, 81)) | phases(NONE, MIBS, (80, 81)))
def test_a_service_that_never_changes_its_way_is_silent(script):
    assert run(script).heard == []


@given(phases(MIBS, MIBS))
def test_firing_and_resolving_alternate(script):
    heard = run(script).heard
    assert heard == (["firing", "recovered"] * len(heard))[: len(heard)]


@given(phases(MIBS, MIBS, (80, 81)))
def test_no_byte_is_lost_or_counted_twice(script):
    replay = run([(True, 1, 1, 0, 80), *script])
    expected = MIB + sum(
        seconds * (fast + bounced) * MIB for _, seconds, fast, bounced, _ in script
    )
    assert sum(usage.relayed for usage in replay.service.flows.values()) == expected
    deployments = [deployment.snapshot() for deployment in replay.service.deployments]
    assert sum(flow.bytes.relayed for d in deployments for flow in d.flows) == expected


@given(phases(MIBS, NONE), st.integers(2, 200), st.sampled_from([80, 81]))
def test_a_regression_after_any_healthy_past_fires_in_three_readings(past, mib, port):
    replay = run([*past, (True, 8, 10, 0, 80), (True, 3, 0, mib, port)])
    assert replay.heard == ["firing"]


@given(phases(MIBS, MIBS))
def test_enough_health_ends_every_alert_whatever_came_before(script):
    assert run([*script, (True, 15, 4000, 0, 80)]).alerts.open_alerts() == []


def test_many_small_steps_do_not_wear_the_baseline_down():
    replay = run([(True, 70, 100 - bounced, bounced, 80) for bounced in range(30)])
    assert replay.heard == ["firing"]
    assert [baseline.ratio for baseline in replay.detector.baselines] == [1.0]


def test_deployments_and_services_are_bounded():
    replay = run([(True, 5, 10, 0, 80)] * (services.MAX_DEPLOYMENTS + 5))
    assert len(replay.service.deployments) == services.MAX_DEPLOYMENTS

    crowd = service_table.MAX_SERVICES_A_USER + 7
    tasks = [replay.start(TASK, IDENTITY, service_id=str(n), uid=1000) for n in range(crowd)]
    replay.play(1, *((task, traffic(1, 0)) for task in tasks))
    assert len(replay.inventory.services) == 1 + service_table.MAX_SERVICES_A_USER
    assert replay.inventory.dropped["services_full"] == 7
    assert "id" in replay.inventory.services


@given(
    st.lists(st.tuples(st.integers(1, 100), st.integers(0, 400)), min_size=1, max_size=8),
    st.sampled_from([0, 0.01]),
    st.sampled_from(CHUNKS),
)
@settings(max_examples=40)
def test_enough_regressed_bytes_fire_however_they_are_spread(spread, trickle, chunk):
    """Each part is its weight and the pause after it. A trickle of sendfile may go on."""
    replay = run([(True, 30, 20, 0, 80)])
    replay.stop(replay.inventory.processes[1].task)
    task, whole = replay.start(TASK, IDENTITY), sum(weight for weight, _ in spread)
    between = [(task, traffic(trickle))] if trickle else []
    for weight, pause in [*spread, (0, 20)]:
        replay.play(1, (task, traffic(trickle, 80 * weight / whole, chunk=chunk)))
        replay.play(pause, *between)
    assert replay.heard == ["firing"]


@given(st.integers(0, 10_000))
@settings(max_examples=8)
def test_made_up_services_are_judged_rightly(number):
    assert verdicts.trial(0, "harmless", number)[1] is None
    assert verdicts.trial(0, "regression", number)[1]
