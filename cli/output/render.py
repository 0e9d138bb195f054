"""Findings as text: for a terminal, for a bug tracker and for a flame graph."""

import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from fastpath.base.quantities import size
from fastpath.base.text import printable
from fastpath.cli.output.findings import Finding
from fastpath.monitor.records import Frame, SourceShare, Stack, Tls

_STACKS_A_SIDE = 2
_PORTS = 4
_WIDTH = 100
_LABEL_WIDTH = 12


def text(finding: Finding, *, details: bool = True) -> str:
    diagnosis = finding.diagnosis
    head = [f"{_title(finding)}: {diagnosis.verdict}", *_wrap("", diagnosis.summary)]
    facts = [line for label, fact in _facts(finding) for line in _fact(label, fact)]
    blocks = [head, facts, source_table(finding.sources)]
    if details:
        blocks += [_flow_table(finding), _call_table(finding), *_stacks(finding.stacks)]
    if diagnosis.fixes:
        blocks.append(["Fix:", *(line for fix in diagnosis.fixes for line in _wrap("- ", fix))])
    if checks := [possible.check for possible in diagnosis.possible_causes]:
        blocks.append(["Possible causes:", *(line for c in checks for line in _wrap("- ", c))])
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def markdown(findings: Sequence[Finding], seconds: float) -> str:
    parts = [] if findings else ["Nothing was written to a socket or a file."]
    for finding in findings:
        parts += markdown_sections(finding)
    system = os.uname()
    parts.append(
        f"Measured in the kernel for {seconds:.1f} s by `fastpath explain`, "
        f"on Linux {system.release} ({system.machine})."
    )
    return "\n\n".join(filter(None, parts)) + "\n"


def markdown_sections(finding: Finding, *, details: bool = True) -> list[str]:
    diagnosis = finding.diagnosis
    parts = [f"## {code(finding.program)}: {diagnosis.verdict}", diagnosis.summary]
    built = [("Toolchain", finding.toolchain), ("Build id", finding.build_id)]
    facts = [(label, fact) for label, fact in (*_facts(finding), *built) if fact]
    parts.append("\n".join(_bullet(label, fact) for label, fact in facts))
    stacks = [line for stack in _stacks(finding.stacks) for line in (*stack, "")][:-1]
    tables = [("Sources", source_table(finding.sources))]
    if details:
        tables.append(("Bytes delivered", _flow_table(finding)))
        tables += ("System calls", _call_table(finding)), ("Stacks", stacks)
    for title, lines in tables:
        if lines:
            parts += [f"### {title}", "\n".join(f"    {printable(line)}" for line in lines)]
    if diagnosis.fixes:
        parts += ["### Suggested fix", "\n".join(f"- {fix}" for fix in diagnosis.fixes)]
    if checks := [possible.check for possible in diagnosis.possible_causes]:
        parts += ["### Possible causes", "\n".join(f"- {check}" for check in checks)]
    return parts


def folded(findings: Sequence[Finding]) -> str:
    """One line a stack, outermost first, as flamegraph.pl and speedscope read them."""
    weights: Counter[str] = Counter()
    for finding in findings:
        for stack in _usable(finding.stacks):
            names = (finding.program, *map(_name, reversed(stack.frames)))
            weights[";".join(printable(name).replace(";", ":") for name in names)] += stack.weight
    return "".join(f"{line} {weight}\n" for line, weight in weights.most_common())


def drops(dropped: Mapping[str, int]) -> list[str]:
    counts = ", ".join(f"{cause} {count}" for cause, count in dropped.items() if count)
    return [f"Not everything was recorded: {counts}."] if counts else []


def columns(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The first `left` columns are text, and the rest numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def source_table(sources: Sequence[SourceShare]) -> list[str]:
    rows = [["source", "port", "travels", "share (est.)", "samples"]]
    for source in sources:
        travels = f"{source.ratio:.0%} fast" if source.travels == "both" else source.travels
        share = f"{source.share:.1%}"
        rows.append([source.title, str(source.port or "-"), travels, share, f"{source.samples:,}"])
    return columns(rows, left=3) if sources else []


def ratio(value: float | None) -> str:
    """Rounded down, so that a ratio just under a limit never looks equal to it."""
    return "-" if value is None else f"{int(value * 1000 + 1e-9) / 1000:.3f}"


def _title(finding: Finding) -> str:
    pids = f"pid {finding.pids[0]}" if len(finding.pids) == 1 else f"{len(finding.pids)} processes"
    about = [pids if finding.pids else None, finding.toolchain or finding.runtime]
    return f"{finding.program} ({', '.join(filter(None, about))})"


def _facts(finding: Finding) -> list[tuple[str, str]]:
    diagnosis, culprit = finding.diagnosis, finding.diagnosis.culprit
    delivered = finding.bytes.relayed + finding.bytes.other
    volume = f"{size(finding.read_bytes)} read into user space, {size(delivered)} delivered"
    facts = [("Bytes", volume), ("Copier", diagnosis.copier), ("Cost", diagnosis.cost)]
    ports = {flow.port: flow.tls for flow in finding.flows if flow.tls}
    facts.append(("TLS", "; ".join(_tls(port, tls) for port, tls in list(ports.items())[:_PORTS])))
    if culprit:
        facts += culprit.describe()
    if changed := finding.what_changed:
        facts += [*changed.describe(), ("Last good", changed.last_good.describe())]
    facts.append(("Culprit", diagnosis.stack_note))
    if finding.unseen:
        facts.append(("Unseen", f"its {' and '.join(finding.unseen)} calls are not counted"))
    return [(label, fact) for label, fact in facts if fact]


def _tls(port: int | None, tls: Tls) -> str:
    how = {
        "user": "in user space",
        "kernel": "in the kernel (kTLS)",
        "refused": f"in user space, since the kernel refused kTLS with {tls.errno}",
    }[tls.mode]
    return f"port {port} encrypts {how}" if port else f"its outgoing connections encrypt {how}"


def _fact(label: str, fact: str) -> list[str]:
    return _wrap(f"{label}:".ljust(_LABEL_WIDTH), fact)


def _wrap(lead: str, words: str) -> list[str]:
    return textwrap.wrap(
        printable(words),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _flow_table(finding: Finding) -> list[str]:
    rows = [["route", "port", "ratio", "fast", "bounced", "rebuffered (est.)", "other", "read"]]
    for flow in finding.flows:
        moved = flow.bytes
        sizes = map(size, (*structs.astuple(moved), flow.read_bytes))
        rows.append([flow.route or "-", str(flow.port or "-"), ratio(flow.ratio), *sizes])
    return columns(rows) if finding.flows else []


def _call_table(finding: Finding) -> list[str]:
    rows = [["syscall", "calls", "errors", "bytes", "bytes/call", "refused"]]
    for call in finding.syscalls:
        each = call.bytes // max(call.calls - call.errors, 1)
        counts = (f"{count:,}" for count in (call.calls, call.errors, call.bytes, each))
        rows.append([call.name, *counts, call.refusal or ""])
    if not any(call.refusal for call in finding.syscalls):
        rows = [row[:-1] for row in rows]
    return columns(rows) if finding.syscalls else []


def _usable(stacks: Sequence[Stack]) -> list[Stack]:
    """Python's own stacks, where there are any, say more than the interpreter's."""
    by_time = [stack for stack in stacks if stack.unit == "samples" and stack.frames]
    return by_time or [stack for stack in stacks if any(frame.function for frame in stack.frames)]


def _stacks(stacks: Sequence[Stack]) -> Iterator[list[str]]:
    usable = [stack for stack in _usable(stacks) if len(stack.frames) > 1 or stack.unit != "bytes"]
    for side in "read", "write":
        peers = sorted((s for s in usable if s.side == side), key=lambda stack: -stack.weight)
        total = sum(stack.weight for stack in peers) or 1
        for stack in peers[:_STACKS_A_SIDE]:
            of = (
                "the samples, taken by time" if stack.unit == "samples" else f"sampled {side} bytes"
            )
            rows = [[f"  {_name(frame)}", _position(frame)] for frame in stack.frames]
            yield [f"Stack for {stack.weight / total:.0%} of {of}:", *columns(rows, left=2)]


def _name(frame: Frame) -> str:
    return frame.function or "[unknown]"


def _position(frame: Frame) -> str:
    short = "/".join((frame.file or "").split("/")[-2:])
    return f"{short}:{frame.line}" if frame.line else short


def _bullet(label: str, fact: str) -> str:
    untrusted = label not in ("Bytes", "Copier", "Cost", "Found", "Culprit", "TLS", "Unseen")
    return f"- **{label}:** {code(fact) if untrusted else fact}"


def code(untrusted: str) -> str:
    """As a Markdown code span."""
    longest = max(map(len, re.findall("`+", untrusted)), default=0)
    fence, pad = "`" * (longest + 1), " " if longest else ""
    return f"{fence}{pad}{printable(untrusted)}{pad}{fence}"
