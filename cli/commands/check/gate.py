"""The judgement of `check`: from findings to an exit code and its reason. Pure."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct, structs

from fastpath.base.quantities import size
from fastpath.base.text import printable
from fastpath.cli.commands.check import comparison
from fastpath.cli.commands.check.demand import Demand
from fastpath.cli.output import render
from fastpath.cli.output.findings import Finding, diagnosed
from fastpath.monitor.accounting.usage import Usage, sum_of
from fastpath.monitor.diagnosis.symptoms import BULK_BYTES, FAST_RATIO
from fastpath.monitor.records import Bytes

Result = Literal[
    "pass",
    "below_minimum",
    "too_little_traffic",
    "counts_lost",
    "nothing_compared",
    "command_failed",
]
EXIT_CODES: dict[Result, int] = {
    "pass": 0,
    "below_minimum": 1,
    "too_little_traffic": 3,
    "counts_lost": 3,
    "nothing_compared": 3,
    "command_failed": 4,
}
# The drops that can hide a copy. The others cost a stack, a deployment's start or a port.
_HIDING_DROPS = (
    "processes_full",
    "tallies_full",
    "fills_full",
    "scope_full",
    "missed_calls",
    "skipped_calls",
    "closed_descriptors",
    "unmatched_vectors",
    "services_full",
    "unidentified_processes",
)
_SHOWN = 10  # programs in the table
_EXPLAINED = 3


class CheckResult(Struct, kw_only=True):
    result: Result
    exit_code: int
    reason: str
    ratio: float | None
    bytes: Bytes
    demand: Demand
    command_status: int  # its exit code, or minus the signal that ended it
    programs: list[Finding]  # those that were judged
    other_programs: list[str]
    dropped: dict[str, int]
    read_bytes: int = 0
    failing: list[str] = []  # the programs that a `below_minimum` is due to, the worst first
    compared: list[str] | None = None  # the programs that the baseline has too, if there is one


def judge(
    demand: Demand,
    findings: Sequence[Finding],
    command_status: int,
    dropped: dict[str, int],
    baseline: Sequence[Finding] | None = None,
) -> CheckResult:
    judged = [f for f in findings if demand.names(f.program) and (f.flows or f.unseen)]
    good = comparison.by_name(demand, baseline or ())
    gap = _gap(demand, judged, dropped)
    result, reason, guilty = _decide(demand, judged, good, command_status, gap)
    if result == "pass" and baseline is not None and not comparison.covers(demand, good, judged):
        result = "nothing_compared"
        reason = (
            f"no program that matters in the baseline moved {size(demand.min_bytes)} in both runs;"
            " run the same workload under the same names, or save a new baseline."
        )
    moved = sum_of(flow for finding in judged for flow in finding.flows)
    return CheckResult(
        result=result,
        exit_code=EXIT_CODES[result],
        reason=reason,
        ratio=moved.ratio,
        bytes=moved.bytes,
        demand=demand,
        command_status=command_status,
        programs=[diagnosed(f, regressed=f in guilty, good=good.get(f.program)) for f in judged],
        other_programs=sorted({f.program for f in findings} - {f.program for f in judged}),
        dropped=dropped,
        read_bytes=sum(finding.read_bytes for finding in judged),
        failing=list(dict.fromkeys(finding.program for finding in guilty)),
        compared=None if baseline is None else [f.program for f in judged if f.program in good],
    )


def text(outcome: CheckResult) -> str:
    rows = [["program", "ratio", "fast", "bounced", "rebuffered (est.)", "other", "read"]]
    for finding in outcome.programs[:_SHOWN]:
        sizes = map(size, (*structs.astuple(finding.bytes), finding.read_bytes))
        rows.append([printable(finding.program), render.ratio(finding.ratio), *sizes])
    blocks = ["\n".join(render.columns(rows))] if outcome.programs else []
    explained = [f for name in outcome.failing for f in outcome.programs if f.program == name]
    # What passes may still be worth a look, as when every byte is read before it is sent.
    explained = explained or [f for f in outcome.programs if f.diagnosis.verdict == "inefficient"]
    blocks += [render.text(finding, details=False) for finding in explained[:_EXPLAINED]]
    sources = [s for f in outcome.programs[:_SHOWN] if f not in explained for s in f.sources]
    blocks += ["\n".join(map(printable, render.source_table(sources)))] if sources else []
    ending = [*notes(outcome), f"{verdict(outcome)}: {outcome.reason}"]
    return "\n\n".join([*blocks, "\n".join(map(printable, ending))])


def verdict(outcome: CheckResult) -> str:
    return "PASS" if outcome.result == "pass" else "FAIL"


def notes(outcome: CheckResult) -> list[str]:
    """What the figures leave out."""
    notes = render.drops(outcome.dropped)
    notes += [
        f"{f.program} is partly unseen: its {' and '.join(f.unseen)} calls are not counted."
        for f in outcome.programs
        if f.unseen
    ]
    if outcome.result == "too_little_traffic" and outcome.other_programs:
        notes.append(f"Seen but not judged: {', '.join(outcome.other_programs[:_SHOWN])}.")
    return notes


def _gap(demand: Demand, judged: Sequence[Finding], dropped: Mapping[str, int]) -> str | None:
    """Why the judged bytes may not be all. A drop names no process, so any may be theirs."""
    hiding = (*_HIDING_DROPS, "unnamed_ports") if demand.port else _HIDING_DROPS
    if causes := ", ".join(cause for cause in hiding if dropped.get(cause)):
        return f"counts were dropped ({causes}), so a copy may be hidden; run a smaller workload."
    if unseen := ", ".join([f.program for f in judged if f.unseen][:_SHOWN]):
        return (
            f"some calls of {unseen} are not counted, so a copy may be hidden;"
            " judge only other programs with --program, or run it without those calls."
        )
    return None


def _decide(
    demand: Demand,
    judged: Sequence[Finding],
    good: Mapping[str, Finding],
    status: int,
    gap: str | None,
) -> tuple[Result, str, list[Finding]]:
    if status:
        how = f"exited with {status}" if status > 0 else f"was ended by signal {-status}"
        return "command_failed", f"the command {how}.", []
    moved = sum_of(flow for finding in judged for flow in finding.flows)
    enough = moved.weight >= demand.min_bytes
    measured = f"the fast-path ratio is {render.ratio(moved.ratio)} over {size(moved.weight)}"
    if moved.weight > 1.01 * moved.relayed:
        measured += " before compression"
    fallen = comparison.fallen(demand, good, judged)
    if enough and _is_below(demand, moved):
        below = _worst(
            [f for f in judged if _is_below(demand, sum_of(f.flows))], lambda w: w.copied
        )
        reason = f"{measured}, below the minimum of {demand.min_ratio:g}."
        return "below_minimum", reason, below + fallen
    # Output from mmap or a cache is outside the ratio, and only these two demands catch it.
    too_few_fast = moved.fast < demand.min_fast_bytes and not gap  # lost bytes may have been fast
    if too_few_fast and moved.weight + moved.other >= demand.min_bytes:
        reason = (
            f"{size(moved.fast)} took the fast path, "
            f"below the minimum of {size(demand.min_fast_bytes)}."
        )
        slow = [f for f in judged if sum_of(f.flows).untouched < FAST_RATIO]
        return "below_minimum", reason, _worst(slow, lambda w: w.copied + w.other) + fallen
    if fallen:
        name = fallen[0].program
        then, now = (render.ratio(sum_of(f.flows).untouched) for f in (good[name], fallen[0]))
        reason = f"{name} kept {now} of its bytes in the kernel, against {then} in the baseline."
        return "below_minimum", reason, fallen
    if gap:
        return "counts_lost", gap, []
    if not enough or moved.ratio is None:
        narrowed = demand.program or demand.route or demand.port
        reason = (
            f"only {size(moved.weight)} was relayed, and a verdict needs {size(demand.min_bytes)};"
            f" move more data{', or check --program, --route and --port' if narrowed else ''}."
        )
        if moved.other >= max(demand.min_bytes, 1):
            reason += (
                f" {size(moved.other)} was written from memory, which --min-fast-bytes and"
                " --baseline can fail."
            )
        return "too_little_traffic", reason, []
    return "pass", f"{measured}, at or above the minimum of {demand.min_ratio:g}.", []


def _is_below(demand: Demand, weights: Usage) -> bool:
    return weights.ratio is not None and weights.ratio < demand.min_ratio


def _worst(findings: Sequence[Finding], slow: Callable[[Usage], int]) -> list[Finding]:
    """The slowest first. A line of output beside the copying is not what failed."""
    counts = [(slow(sum_of(finding.flows)), finding) for finding in findings]
    floor = min(sum(count for count, _ in counts) // 100, BULK_BYTES)
    return [f for count, f in sorted(counts, key=lambda pair: -pair[0]) if count > floor]
