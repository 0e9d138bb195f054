"""Every engine on Debian's kernels. A kernel boots once for many tests, which judge what it saw."""

import json
import sys

import pytest

from fastpath.probes.abi import Unseen
from tests.support import guest
from tests.support.kernels import SERIES
from tests.support.movements import (
    BY_RING,
    DELIVERED,
    READ,
    SMALL,
    TOTAL,
    TURNS,
    UNDECODED,
    WORKERS,
    build_contenders,
    build_mover,
)
from tests.support.programs import FASTPATH, build_go
from tests.support.sources import NAMED
from tests.support.stacks import CALLERS, build_stacked
from tests.support.start_files import FILES_READ

pytestmark = [pytest.mark.full, pytest.mark.guest, pytest.mark.timeout(1500)]

KERNELS = [pytest.param(s, marks=pytest.mark.xdist_group(f"guest-{s}")) for s in SERIES]
FAST = {"fast file socket": TOTAL}


def observe(series, folder, *parts):
    movers = build_mover(), build_mover("ringer"), build_stacked("-static")
    build_contenders()
    script = [sys.executable, "-m", "tests.guest.inside", folder, *movers, *parts]
    done = guest.run(series, [*guest.unpreempted(series), *script], share=folder, timeout=1200)
    assert done.returncode == 0, done.stderr
    print(done.stderr)
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


@pytest.fixture(scope="module", params=KERNELS)
def series(request):
    return request.param


@pytest.fixture(scope="module")
def seen(series, tmp_path_factory):
    return observe(series, tmp_path_factory.mktemp("guest"), "killed", "kprobe", "tracepoint")


@pytest.fixture(scope="module")
def seen_by_fexit(series, tmp_path_factory):
    return observe(series, tmp_path_factory.mktemp("guest"), "fexit")


@pytest.fixture(params=["tracepoint", "kprobe", "fexit"])
def engine(request, series):
    """What one engine saw."""
    boot = request.getfixturevalue("seen_by_fexit" if request.param == "fexit" else "seen")
    assert boot[request.param]["engine"] == request.param
    return boot[request.param]


def test_every_way_is_exact_host_wide(engine):
    assert "blocked_readers" in DELIVERED
    assert engine["ways"] == {
        way: {"delivered": delivered, "dropped": {}} for way, delivered in DELIVERED.items()
    }


def test_each_kernel_gets_the_best_that_it_has(series, engine):
    loads = {"6.1": "portable", "6.12": "direct", "7": "direct"}[series]
    assert engine["features"] == [loads, True, []]


def test_bytes_read_are_exact(engine):
    assert engine["read"] == {way: list(expected) for way, expected in READ.items()}


def test_stacks_unwind(engine):
    assert engine["stacks"] == {way: [functions] for way, functions in CALLERS.items()}


def test_the_changed_files_that_a_program_starts_with_are_named(engine):
    assert engine["start_files"] == FILES_READ


def test_sources_are_named(engine):
    assert engine["sources"] == NAMED


def test_either_clock_charges_the_work_on_a_copy_and_no_other(engine):
    assert set(engine["ticks"]) == {"perf", "scheduler"}
    for shares in engine["ticks"].values():
        assert min(shares.pop("/*.html"), shares.pop("/*.iso")) > 1 / 6
        assert sum(shares.values()) < 2 / 15


def test_io_uring_is_exact_or_marked(engine):
    assert engine["rings"] == {
        "ways": {way: {"delivered": sent, "dropped": {}} for way, sent in BY_RING.items()},
        "unseen": [Unseen.IO_URING] * len(UNDECODED),
    }


def test_fexit_runs_no_program_for_an_unrelated_call(seen, seen_by_fexit):
    unrelated, reads = seen_by_fexit["fexit"]["runs"]
    assert abs(unrelated) < 20
    assert abs(reads - 1000) < 20
    assert seen["tracepoint"]["runs"][0] > 980


def test_a_reused_pid_is_a_new_process(engine):
    assert engine["reuse"] == [[20000, FAST], [20000, {"bounced file socket": TOTAL}]]


def test_verification_stays_well_under_the_limit_of_a_million(series, engine):
    # Linux 7 takes 700,000 for fexit, which only runs where it is asked for.
    most = 750_000 if (series, engine["engine"]) == ("7", "fexit") else 500_000
    assert engine["instructions"] < most


def test_a_cgroup_is_followed_when_it_is_made_again(seen):
    assert "holds no process" in seen["cgroup"]["warnings"][0]
    assert seen["cgroup"]["outside"]["delivered"] == {}
    assert seen["cgroup"]["inside"] == [FAST, FAST]


def test_contention_loses_nothing_unless_the_engine_can_be_preempted(series, engine):
    seen, sizes = engine["contended"], [3 * (SMALL + worker) for worker in range(WORKERS)]
    if series != "7" or engine["engine"] == "kprobe":
        assert seen["dropped"] == {}
        assert seen["delivered"] == [
            dict.fromkeys(("fast file file", "bounced file file"), TURNS * size) for size in sizes
        ]
        return
    lost = 3 * TURNS * WORKERS - sum(sum(calls.values()) for calls in seen["calls"])
    skipped = seen["dropped"].get("skipped_calls", 0)
    print(f"{lost} calls were lost; {skipped} runs were skipped, and {seen['runs']} were not")
    assert lost <= skipped
    assert seen["runs"] + skipped >= 3 * TURNS * WORKERS
    # No worker's scratch room was written by another.
    for delivered, calls, size in zip(seen["delivered"], seen["calls"], sizes, strict=True):
        assert delivered.pop("fast file file") == calls["sendfile"] * size
        assert sum(delivered.values()) == calls["pwritev"] * size


def test_missed_returns_are_reported_and_fprobes_miss_none(series, seen):
    counted = seen["starved"]["delivered"].get("bounced socket socket", 0) // SMALL
    assert counted == 200 if series == "7" else counted <= 64
    assert seen["starved"]["dropped"].get("missed_calls", 0) >= 200 - counted


def test_the_kprobes_of_a_killed_monitor_are_cleared(series, seen):
    for monitor in seen["killed"], seen["kprobe"]:
        assert monitor["owners"] == ([] if series == "7" else [monitor["pid"]])
    assert seen["kprobe"]["owners_after"] == []


def test_sendfile_over_ktls_is_fast(engine):
    assert engine["ktls"] == {"delivered": FAST, "dropped": {}}


@pytest.mark.xdist_group("guest-6.12")
def test_fexit_needs_the_fix_for_preemption_unless_the_kernel_is_known_not_to_preempt(tmp_path):
    seen = observe("6.12", tmp_path, "preempting")["preempting"]
    assert seen["voluntary"] is seen["built voluntary"] is None
    for refusal in seen["full"], seen["hidden"]:
        assert refusal is None if seen["fixed"] else "CVE-2026-98800" in refusal


@pytest.mark.xdist_group("guest-6.1")
def test_auto_falls_back_to_kprobes(tmp_path):
    engine, reason, moved = observe("6.1", tmp_path, "fallback")["fallback"]
    assert (engine, moved) == ("kprobe", {"delivered": FAST, "dropped": {}})
    assert "refused to attach" in reason


@pytest.mark.xdist_group("guest-6.1")
def test_the_demo_alerts_on_kprobes():
    demo = [FASTPATH, "demo", "--once", "--engine=kprobe", "--listen=127.0.0.1:0"]
    done = guest.run("6.1", demo, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("received BounceRegression") == 2
    assert done.stdout.count("alert is resolved") == 2


@pytest.mark.xdist_group("guest-6.1")
def test_on_kprobes_a_program_can_be_excluded_and_a_regression_alerts_under_the_cap(tmp_path):
    script = [sys.executable, "-m", "tests.guest.every_command", tmp_path, build_go("copier")]
    done = guest.run("6.1", [*script, "capped"], share=tmp_path, timeout=1200)
    assert done.returncode == 0, done.stderr
    seen = json.loads((tmp_path / "capped.json").read_text())
    (alert,) = seen["alerts"]
    assert alert["evidence"].items() >= {"estimated": True, "ratio_now": 0}.items()
    assert seen["wrapper"] == "main.(*countingReader).Read"
    assert "dd" not in seen["services"]
    assert any("this engine stays attached" in warning for warning in seen["warnings"])


@pytest.mark.xdist_group("guest-6.12")
def test_nginx_with_ktls_is_fast_and_losing_it_fires_an_alert_that_says_so(tmp_path):
    script = [sys.executable, "-m", "tests.guest.losing_ktls", tmp_path]
    done = guest.run("6.12", script, share=tmp_path, timeout=1200)
    assert done.returncode == 0, done.stderr
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["doctor"] == ["ENOENT: the tls module is not loaded", None]
    assert seen["healthy"]["ratio"] > 0.99
    (alert,) = seen["alerts"]
    assert alert["diagnosis"]["cause"] == "ktls-lost"
