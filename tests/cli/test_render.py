"""The judgement and the text, which are pure."""

import pytest
from markdown_it import MarkdownIt

from fastpath.cli.arguments.quantities import byte_count
from fastpath.cli.commands.check import comparison, gate
from fastpath.cli.commands.check.demand import Demand
from fastpath.cli.output import render
from fastpath.cli.output.findings import Finding
from fastpath.monitor.diagnosis.verdicts import diagnose
from fastpath.monitor.records import Bytes, Flow, Frame, Stack, ratio_of

MIB = 1 << 20
HOSTILE = "a`` \x1b[2J\n# <img src=x> [l](u);"


def finding(moved, program="app", stacks=()):
    flows = [Flow(route="file_to_socket", port=80, bytes=moved)]
    shared = {
        "runtime": "go",
        "flows": flows,
        "syscalls": [],
        "chunk_bytes": None,
        "stacks": stacks,
    }
    return Finding(
        program=program,
        pids=[1],
        toolchain=None,
        build_id=program,
        ratio=ratio_of(moved.fast, moved.bounced),
        bytes=moved,
        diagnosis=diagnose(**shared),
        unseen=[],
        **shared,
    )


@pytest.mark.parametrize(
    ("moved", "demand", "status", "code"),
    [
        (Bytes(fast=9 * MIB, bounced=MIB), {}, 0, 0),
        (Bytes(fast=9 * MIB, bounced=MIB + 1), {}, 0, 1),
        (Bytes(rebuffered=MIB), {}, 0, 1),
        (Bytes(fast=MIB), {}, 0, 0),
        (Bytes(fast=MIB - 1), {}, 0, 3),
        (Bytes(other=99 * MIB), {}, 0, 3),
        (Bytes(), {"min_bytes": 0, "min_ratio": 0}, 0, 3),
        (Bytes(fast=2 * MIB, other=99 * MIB), {"min_fast_bytes": 50 * MIB}, 0, 1),
        (Bytes(other=99 * MIB), {"min_fast_bytes": 50 * MIB}, 0, 1),
        (Bytes(other=9), {"min_fast_bytes": 50 * MIB}, 0, 3),
        (Bytes(fast=MIB), {"program": "ap*"}, 0, 0),
        (Bytes(fast=MIB), {"program": "ap"}, 0, 3),
        (Bytes(fast=MIB), {}, 1, 4),
        (Bytes(bounced=MIB), {}, -9, 4),
    ],
)
def test_exit_codes(moved, demand, status, code):
    demand = Demand(**{"min_ratio": 0.9, "min_bytes": MIB} | demand)
    outcome = gate.judge(demand, [finding(moved)], status, {"lost_stacks": 3, "unused": 0})
    assert outcome.exit_code == code
    assert "Not everything was recorded: lost_stacks 3." in gate.text(outcome)


def test_whatever_fails_is_explained():
    slightly = finding(Bytes(fast=99 * MIB, bounced=MIB))
    assert slightly.diagnosis.verdict == "fast"
    outcome = gate.judge(Demand(min_ratio=1, min_bytes=MIB), [slightly], 0, {})
    assert (outcome.failing, outcome.programs[0].diagnosis.verdict) == (["app"], "bouncing")


def test_too_few_fast_bytes_accuse_no_program_that_is_fast():
    demand = Demand(min_ratio=0.9, min_bytes=MIB, min_fast_bytes=9 * MIB)
    outcome = gate.judge(demand, [finding(Bytes(fast=2 * MIB, other=300))], 0, {})
    assert (outcome.exit_code, outcome.programs[0].diagnosis.fixes) == (1, [])


def test_heavy_compression_fails_and_is_not_too_little_traffic():
    packed = finding(Bytes(rebuffered=MIB // 10))
    packed.flows[0].copied_weight = packed.read_bytes = 100 * MIB
    outcome = gate.judge(Demand(min_ratio=0.9, min_bytes=MIB), [packed], 0, {})
    assert outcome.result == "below_minimum"
    assert "100 MiB read into user space, 102 KiB delivered" in gate.text(outcome)


@pytest.mark.parametrize(
    ("now", "code"),
    [(Bytes(fast=96 * MIB, bounced=4 * MIB), 0), (Bytes(fast=93 * MIB, other=7 * MIB), 1)],
)
def test_a_drop_from_the_baseline_fails(now, code):
    demand, good = Demand(min_ratio=0.9, min_bytes=MIB), finding(Bytes(fast=9 * MIB))
    assert gate.judge(demand, [finding(now)], 0, {}, [good]).exit_code == code


@pytest.mark.parametrize(
    ("moved", "dropped", "unseen", "demand", "result"),
    [
        (Bytes(fast=MIB), {"missed_calls": 1}, [], {}, "counts_lost"),
        (Bytes(fast=MIB), {"unidentified_processes": 1}, [], {}, "counts_lost"),
        (Bytes(fast=MIB), {}, ["io_uring"], {}, "counts_lost"),
        (Bytes(fast=MIB), {"unnamed_ports": 1}, [], {"port": 80}, "counts_lost"),
        (Bytes(fast=MIB), {"unnamed_ports": 1}, [], {}, "pass"),
        (Bytes(fast=MIB), {"tallies_full": 1}, [], {"min_fast_bytes": 2 * MIB}, "counts_lost"),
        (Bytes(bounced=MIB), {"tallies_full": 1}, ["32-bit"], {}, "below_minimum"),
    ],
)
def test_lost_counts_spoil_a_pass_and_excuse_no_copy(moved, dropped, unseen, demand, result):
    found = finding(moved)
    found.unseen = unseen
    demand = Demand(min_ratio=0.9, min_bytes=MIB, **demand)
    assert gate.judge(demand, [found], 0, dropped).result == result


FAST, CLIENT = Bytes(fast=99 * MIB), finding(Bytes(bounced=MIB), "curl")


@pytest.mark.parametrize(
    "baseline",
    [[], [finding(FAST, "old")], [finding(Bytes(fast=9))], [finding(FAST, "old"), CLIENT]],
)
def test_a_baseline_that_is_not_of_this_workload_is_no_pass(baseline):
    demand = Demand(min_ratio=0.9, min_bytes=MIB)
    outcome = gate.judge(demand, [finding(FAST), CLIENT], 0, {}, baseline)
    assert (outcome.result, outcome.exit_code) == ("nothing_compared", 3)


def test_the_best_run_of_each_program_is_kept():
    def run(**shares):
        return [finding(Bytes(fast=n * MIB, other=(100 - n) * MIB), p) for p, n in shares.items()]

    before = run(better=90, worse=99, absent=80, idle=70)
    now = [*run(better=95, worse=96, new=50), finding(Bytes(fast=9), "idle")]
    kept = comparison.best_of(Demand(min_ratio=0, min_bytes=MIB), before, now)
    shares = sorted((f.program, f.bytes.fast // MIB) for f in kept)
    assert shares == [("absent", 80), ("better", 95), ("idle", 70), ("new", 50), ("worse", 99)]


def test_a_port_and_a_route_narrow_the_flows():
    demand = Demand(min_ratio=1, min_bytes=1, route="file_to_socket", port=80)
    flows = [("file_to_socket", 80), (None, 80), ("file_to_socket", 81), ("socket_to_file", 80)]
    assert list(map(demand.covers, flows)) == [True, True, False, False]


def test_a_ratio_is_never_rounded_up_to_the_limit():
    assert list(map(render.ratio, [0.89999, 0.9, 1, None])) == ["0.899", "0.900", "1.000", "-"]


def test_sizes():
    sizes = "7", "1k", "1.5MiB", "2 GB"
    assert list(map(byte_count, sizes)) == [7, 1024, 3 * MIB // 2, 2 * 10**9]


def test_hostile_names_stay_text():
    frames = Frame(f"{HOSTILE}.Read", "a.go", 1), Frame(HOSTILE, f"{HOSTILE}.go", 2)
    found = finding(Bytes(bounced=MIB), HOSTILE, [Stack(side="read", frames=frames, weight=5)])
    assert found.diagnosis.culprit.caller == HOSTILE
    outcome = gate.judge(Demand(min_ratio=1, min_bytes=1), [found], 0, {})
    markdown, folded = render.markdown([found], 1), render.folded([found])
    for text in render.text(found), gate.text(outcome), markdown, folded:
        assert "\x1b" not in text
        assert "\n# " not in text
    html = MarkdownIt().render(markdown)
    assert "<img" not in html
    assert "<a " not in html
    assert (folded.count("\n"), folded.count(";"), folded.split()[-1]) == (1, 2, "5")
