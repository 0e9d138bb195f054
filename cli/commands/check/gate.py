"""The judgement of `check`: from findings to an exit code and its reason. Pure."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct, structs

from fastpath.base.quantities import size
from fastpath.base.text import printable
from fastpath.cli.output import render
from fastpath.cli.output.findings import Finding, diagnosed
from fastpath.monitor.accounting.usage import Usage, sum_of
from fastpath.monitor.diagnosis.symptoms import BULK_BYTES, FAST_RATIO
from fastpath.monitor.records import Bytes, FlowKey, Route

Result = Literal["pass", "below_minimum", "too_little_traffic", "command_failed"]
EXIT_CODES: dict[Result, int] = {
    "pass": 0,
    "below_minimum": 1,
    "too_little_traffic": 3,
    "command_failed": 4,
}
MAX_DROP = 0.05
_SHOWN = 10  # programs in the table
_EXPLAINED = 3


class Demand(Struct, kw_only=True):
    min_ratio: float
    min_bytes: int
    min_fast_bytes: int = 0
    program: str | None = None
    route: Route | None = None
    port: int | None = None
    max_drop: float = MAX_DROP

    def covers(self, key: FlowKey) -> bool:
        """`other` bytes have no route, and are covered by any."""
        route, port = key
        return (route is None or self.route in (None, route)) and self.port in (None, port)

    def names(self, program: str) -> bool:
        return self.program in (None, program) or fnmatchcase(program, self.program or "")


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
    good = {f.program: _narrowed(demand, f) for f in reversed(baseline or ())}
    result, reason, guilty = _decide(demand, judged, good, command_status)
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
    notes = render.drops(outcome.dropped)
    notes += [
        f"{f.program} is partly unseen: its {' and '.join(f.unseen)} calls are not counted."
        for f in outcome.programs
        if f.unseen
    ]
    if outcome.result == "too_little_traffic" and outcome.other_programs:
        notes.append(f"Seen but not judged: {', '.join(outcome.other_programs[:_SHOWN])}.")
    if outcome.compared == []:
        notes.append("Nothing was compared: the baseline has no program of the same name.")
    notes.append(f"{'PASS' if outcome.result == 'pass' else 'FAIL'}: {outcome.reason}")
    return "\n\n".join([*blocks, "\n".join(map(printable, notes))])


def _narrowed(demand: Demand, good: Finding) -> Finding:
    """A server may have had another port then, but its routes are the same."""
    flows = [flow for flow in good.flows if demand.covers(FlowKey(flow.route, demand.port))]
    same_port = [flow for flow in flows if demand.port and flow.port == demand.port]
    return structs.replace(good, flows=same_port or flows)


def _decide(
    demand: Demand, judged: Sequence[Finding], good: Mapping[str, Finding], status: int
) -> tuple[Result, str, list[Finding]]:
    if status:
        how = f"exited with {status}" if status > 0 else f"was ended by signal {-status}"
        return "command_failed", f"the command {how}.", []
    moved = sum_of(flow for finding in judged for flow in finding.flows)
    enough = moved.weight >= demand.min_bytes
    measured = f"the fast-path ratio is {render.ratio(moved.ratio)} over {size(moved.weight)}"
    if moved.weight > 1.01 * moved.relayed:
        measured += " before compression"
    fallen = [f for f in judged if f.program in good and _has_fallen(demand, good[f.program], f)]
    if enough and _is_below(demand, moved):
        below = _worst(
            [f for f in judged if _is_below(demand, sum_of(f.flows))], lambda w: w.copied
        )
        reason = f"{measured}, below the minimum of {demand.min_ratio:g}."
        return "below_minimum", reason, below + fallen
    # Output from mmap or a cache is outside the ratio, and only these two demands catch it.
    if moved.fast < demand.min_fast_bytes and moved.weight + moved.other >= demand.min_bytes:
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


def _has_fallen(demand: Demand, good: Finding, finding: Finding) -> bool:
    then, now = sum_of(good.flows), sum_of(finding.flows)
    enough = min(then.weight, now.weight + now.other) >= max(demand.min_bytes, 1)
    return enough and then.untouched - now.untouched > demand.max_drop


def _worst(findings: Sequence[Finding], slow: Callable[[Usage], int]) -> list[Finding]:
    """The slowest first. A line of output beside the copying is not what failed."""
    counts = [(slow(sum_of(finding.flows)), finding) for finding in findings]
    floor = min(sum(count for count, _ in counts) // 100, BULK_BYTES)
    return [f for count, f in sorted(counts, key=lambda pair: -pair[0]) if count > floor]
