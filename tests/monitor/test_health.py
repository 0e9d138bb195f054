"""Any loss of sight is loud, and one process cannot cause it for another."""

import os
import signal
import subprocess
import threading
from types import SimpleNamespace

import pytest

from fastpath.monitor.health.alarm import BlindAlarm
from fastpath.monitor.health.losses import Losses
from fastpath.monitor.health.watchdog import Watchdog
from fastpath.monitor.host import lookups
from fastpath.monitor.host.lookups import Lookup, Lookups
from fastpath.monitor.inventory.service_table import MAX_SERVICES_A_USER, SPARE_SERVICES
from fastpath.probes.abi import Drop
from fastpath.probes.readings import Runs
from tests.support.commands import fastpath
from tests.support.daemon import Daemon
from tests.support.programs import FASTPATH, MIB, peer, wait_for
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, traffic
from tests.support.traffic import Copier, Load, make_file


def test_a_look_up_that_hangs_delays_no_other_and_is_answered_later():
    runner, release = Lookups(), threading.Event()
    hanging = [Lookup(f"stuck {n}", 1000, release.wait) for n in range(100)]
    before = threading.active_count()
    for _ in range(5):
        assert runner.run([*hanging, Lookup("well", 1001, lambda: 7)]) == {"well": 7}
    assert threading.active_count() - before <= lookups.MAX_STUCK_A_USER
    release.set()
    wait_for(lambda: len(runner.run(hanging)) == 100, "the answers")


def test_a_one_off_command_never_costs_a_restarting_service_its_baseline():
    replay = Replay()

    def start(name):
        return replay.start(TASK, IDENTITY, service_id=name, uid=1000)

    others = [(start(str(n)), traffic(large=1)) for n in range(MAX_SERVICES_A_USER - 1)]
    replay.play(6, (files := start("files"), traffic(50)), *others)
    replay.stop(files)
    for number in range(2 * SPARE_SERVICES):
        replay.play(1, (command := start(f"command {number}"), traffic(large=1)))
        replay.stop(command)
    replay.play(4, (start("files"), traffic(0, 50)))
    assert replay.heard == ["firing"]
    assert replay.inventory.dropped == {"services_full": 0, "baselines_evicted": 0}


WELL = SimpleNamespace(reason=None, store=SimpleNamespace(error=None))


def losses(*totals):
    """After readings with these dropped counts, a second apart."""
    found = Losses()
    for second, dropped in enumerate(totals):
        found.note(dropped, second)
    return found.current(WELL, [], len(totals)).keys()


def test_every_drop_in_the_kernel_is_a_loss_unless_its_bytes_are_still_judged():
    causes = {cause.name.lower() for cause in Drop}
    harmless = {"lost_sources", "lost_start_files", "lost_stacks", "unmatched_vectors"}
    harmless.add("lost_timings")
    assert losses(dict.fromkeys(causes, 1000)) == causes - harmless


def test_stray_closed_descriptors_never_add_up_to_a_loss():
    assert not losses(*({"closed_descriptors": 50 * second} for second in range(100)))


def test_skipped_calls_blind_the_monitor_only_beyond_a_share_of_some_programs_runs():
    found, calls, completions = Losses(), Runs(0, 0), Runs(0, 0)

    def minutes(first, skipped_calls, skipped_completions):
        nonlocal calls, completions
        for second in range(first * 60, first * 60 + 120):
            calls = Runs(calls.done + 100_000 - skipped_calls, calls.skipped + skipped_calls)
            completions = Runs(completions.done + 90, completions.skipped + skipped_completions)
            skipped = {"skipped_calls": calls.skipped + completions.skipped}
            found.note(skipped, second, [calls, completions])
        return list(found.current(WELL, [], second)), found.skipped_share

    assert minutes(0, 300, 0) == ([], pytest.approx(0.003))
    assert found.since(0) == []
    assert minutes(2, 20_000, 0) == (["skipped_calls"], pytest.approx(0.2))
    assert minutes(4, 0, 0) == ([], 0)
    assert minutes(6, 0, 10) == (["skipped_calls"], pytest.approx(0.1))


def heard(is_dropping, seconds):
    found, alarm, lost, changes = Losses(), BlindAlarm(), 0, []
    for second in range(seconds):
        lost += is_dropping(second)
        found.note({"tallies_full": lost, "lost_stacks": second}, second)
        if alert := alarm.update(found.current(WELL, [], second), second, second):
            changes.append((second, alert.status))
    return changes


def test_a_loss_that_lasts_is_one_alert_which_ends():
    changes = heard(lambda second: second < 20 or 100 <= second <= 1000, 2000)
    assert changes == [(160, "firing"), (1000 + 15 + 60, "resolved")]


@pytest.mark.parametrize(
    ("dropping", "period", "fired_by"), [(31, 60, 420), (1, 16, 330), (1, 120, 2400), (50, 300, 60)]
)
def test_so_is_one_that_comes_and_goes(dropping, period, fired_by):
    changes = heard(lambda second: second < 7200 and second % period < dropping, 9000)
    assert changes[0][0] <= fired_by
    *_, (fired, _), (ended, last) = changes
    assert fired < 3600 and 7200 < ended <= 7200 + 15 + 600 and last == "resolved"


def test_a_drop_now_and_then_raises_nothing():
    assert not heard(lambda second: second % 300 == 0, 20_000)


def test_a_drop_is_remembered_against_whatever_ran_then():
    found = Losses()
    for second, total in (10, 0), (11, 1), (5000, 1):
        found.note({"missed_calls": total, "services_full": second}, second)
    assert (found.since(5), found.since(12)) == (["missed_calls"], [])


@pytest.mark.kernel
@pytest.mark.timeout(400)
@pytest.mark.parametrize("lasting", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_process_that_blocks_proc_blinds_the_monitor_to_no_other(tmp_path, spawn, lasting):
    blocker = spawn(
        ["bash", "-c", "read -r _; printf %1009s >out; read -r _"],
        stdin=subprocess.PIPE,
        cwd=tmp_path,
        bufsize=0,
    )
    # For the daemon alone, opening that process's command line waits for a writer.
    os.mkfifo(fifo := tmp_path / "fifo")
    mount = f'mount --bind {fifo} /proc/{blocker.pid}/cmdline && exec "$@"'
    with Daemon(tmp_path, wrapper=[peer("unshare"), "--mount", "sh", "-c", mount, "sh"]) as daemon:
        blocker.stdin.write(b"\n")
        [loss] = wait_for(lambda: daemon.client.status().blind, "a loss of sight")
        assert str(blocker.pid) in loss
        for page in "status", "overview":
            wait_for(lambda page=page: loss in daemon.get(f"/api/v1/{page}")["warnings"], page)
        assert daemon.metric("blind") == "fastpath_blind 1.0"
        assert str(blocker.pid) in wait_for(lambda: "identified" in daemon.log and daemon.log, "it")

        service = Copier(daemon.spawn, tmp_path, "files", "-file", make_file(tmp_path / "f", MIB))
        with Load(service.deploy("raw")):
            daemon.wait_for_baseline("files")
            assert loss in fastpath(daemon, "status", status=1)
            if lasting:
                service.deploy("limit")
                wait_for(lambda: loss in daemon.client.verify("files").reason, "the gate", 90)
                fastpath(daemon, "verify", "files", "--wait=0", status=3)
            service.deploy("wrapped")
            daemon.wait_for_alert("files")
        if lasting:
            assert (
                daemon.wait_for_alert("fastpath", timeout=120)["labels"]["alertname"]
                == "MonitorBlind"
            )

        fifo.write_bytes(b"bash\0")
        seen = wait_for(lambda: daemon.process_view(blocker.pid), "its bytes")
        assert seen["bytes"]["other"] == 1009
        wait_for(lambda: not daemon.client.status().blind, "sight")


@pytest.mark.kernel
def test_a_stream_of_sighups_stops_neither_readings_nor_sigterm(tmp_path):
    rules = "".join(f'[[rules]]\nservice = "job-{n}*"\nignore = true\n' for n in range(1000))
    with Daemon(tmp_path, config=rules) as daemon:
        done = threading.Event()

        def pester():
            while not done.wait(0.002):
                daemon.process.send_signal(signal.SIGHUP)

        threading.Thread(target=pester, daemon=True).start()
        try:
            daemon.wait_for_readings(5)
            assert "rules[1000] (job-999*)" in daemon.client.status().unmatched_rules
            assert daemon.stop() == 0
        finally:
            done.set()
    assert "settings reloaded" in daemon.log


@pytest.mark.kernel
def test_a_config_file_that_never_opens_stops_no_reading(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.config.unlink()
        os.mkfifo(daemon.config)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_readings(3)
        assert daemon.stop() == 0


@pytest.mark.kernel
@pytest.mark.parametrize("command", ["daemon --listen=127.0.0.1:0 --state-dir=state", "top"])
def test_too_few_open_files_are_refused(tmp_path, command):
    limits = ["prlimit", "--nofile=48", f"--as={4 << 30}", "--cpu=30"]
    arguments = [*limits, FASTPATH, *command.split(), f"--pid={os.getpid()}"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    [sentence] = done.stderr.splitlines()
    assert done.returncode == 2
    assert "ulimit -n" in sentence


def test_a_host_that_retires_ends_its_alert_of_blindness():
    alarm, told = BlindAlarm(), []
    alarm.update({"stale": "no reading"}, 0, 0)
    fired = alarm.update({"stale": "no reading"}, 600, 600)
    Watchdog(alarm, dict, told.append).stand_down(600)
    assert [(alert.id, alert.resolution) for alert in told] == [(fired.id, "gone")]
