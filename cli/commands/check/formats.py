"""The result of `check` for a pull request: Markdown, GitHub's annotations and JUnit's XML."""

import os
import secrets
import sys
from pathlib import Path
from xml.etree import ElementTree

from fastpath.base.quantities import size
from fastpath.base.text import printable
from fastpath.cli.commands.check import gate
from fastpath.cli.commands.check.checkout import Checkout
from fastpath.cli.commands.check.comparison import Programs
from fastpath.cli.commands.check.gate import CheckResult
from fastpath.cli.output import render
from fastpath.cli.output.findings import Finding
from fastpath.monitor.accounting.usage import sum_of
from fastpath.monitor.diagnosis.cost import cpu_ms_per_gib

MAX_PROGRAMS = 10  # as many errors as GitHub shows for a step
_FIGURES = ("ratio", "fast share", "fast", "copied", "CPU ms per GiB")


def markdown(outcome: CheckResult, good: Programs) -> str:
    parts = [f"# fastpath check: {gate.verdict(outcome)}", render.code(outcome.reason)]
    header, *rows = _table(outcome, good)
    if rows:
        rows = [[render.code(name).replace("|", r"\|"), *cells] for name, *cells in rows]
        rule = ["---", *["---:"] * len(_FIGURES)]
        parts.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
    parts += map(render.code, gate.notes(outcome))
    for finding in _failing(outcome):
        parts += render.markdown_sections(finding, details=False)
    return "\n\n".join(filter(None, parts))


def github(outcome: CheckResult, good: Programs) -> str:
    """The log's text, in which no name can pass for a workflow command, and then annotations."""
    token = secrets.token_hex(16)
    lines = [f"::stop-commands::{token}", _text(outcome, good), f"::{token}::"]
    checkout = Checkout(Path.cwd()) if outcome.failing else None
    for finding in _failing(outcome):
        properties = {"title": printable(f"{finding.program} left the fast path")}
        if checkout and (line := checkout.guilty_line(finding)):
            properties |= {"file": line.file, "line": str(line.number)}
        lines.append(_error(_explanation(outcome, finding), properties))
    if outcome.result != "pass" and not outcome.failing:
        lines.append(_error(printable(outcome.reason), {"title": "fastpath check"}))
    return "\n".join(lines)


def add_to_job_summary(outcome: CheckResult, good: Programs) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as summary:
                print(markdown(outcome, good), file=summary)
        except OSError as error:
            print(f"fastpath: cannot write the job's summary ({error.strerror}).", file=sys.stderr)


def junit(outcome: CheckResult, good: Programs) -> str:
    """One test, whose name stays the same from run to run. No proof either way is an error."""
    problem = {"pass": None, "below_minimum": "failure"}.get(outcome.result, "error")
    counts = {f"{kind}s": str(int(kind == problem)) for kind in ("failure", "error")}
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", counts, name="fastpath check", tests="1")
    name = printable(f"{outcome.demand.program or 'the command'} stays on the fast path")
    case = ElementTree.SubElement(suite, "testcase", classname="fastpath", name=name)
    if outcome.failing and (line := Checkout(Path.cwd()).guilty_line(_failing(outcome)[0])):
        case.attrib |= {"file": printable(line.file), "line": str(line.number)}
    about = {"type": outcome.result, "message": printable(outcome.reason)} if problem else {}
    ElementTree.SubElement(case, problem or "system-out", about).text = _text(outcome, good)
    ElementTree.indent(suites)
    return str(ElementTree.tostring(suites, "us-ascii", xml_declaration=True), "ascii")


def _failing(outcome: CheckResult) -> list[Finding]:
    named = [f for name in outcome.failing for f in outcome.programs if f.program == name]
    return named[:MAX_PROGRAMS]


def _table(outcome: CheckResult, good: Programs) -> list[list[str]]:
    """With a baseline, each cell has the figure before and the figure after."""
    now = {finding.program: finding for finding in reversed(outcome.programs)}
    names = dict.fromkeys([*outcome.failing, *(f.program for f in outcome.programs), *good])
    rows = [["program", *_FIGURES]]
    for name in list(names)[:MAX_PROGRAMS]:
        cells = _figures(now.get(name))
        if good:
            pairs = zip(_figures(good.get(name)), cells, strict=True)
            cells = [f"{before} → {after}" for before, after in pairs]
        rows.append([printable(name), *cells])
    return rows


def _figures(finding: Finding | None) -> list[str]:
    if not finding or not finding.flows:
        return ["-"] * len(_FIGURES)
    moved, cpu = sum_of(finding.flows), cpu_ms_per_gib(finding.flows)
    shares = map(render.ratio, (moved.ratio, moved.untouched))
    return [*shares, size(moved.fast), size(moved.copied), "-" if cpu is None else f"{cpu:,.0f}"]


def _text(outcome: CheckResult, good: Programs) -> str:
    table = [*render.columns(_table(outcome, good)), ""] if good else []
    return "\n".join([*table, gate.text(outcome)])


def _explanation(outcome: CheckResult, finding: Finding) -> str:
    return f"{printable(outcome.reason)}\n\n{render.text(finding, details=False)}"


def _error(message: str, properties: dict[str, str]) -> str:
    pairs = ",".join(f"{name}={_escaped(text, ':,')}" for name, text in properties.items())
    return f"::error {pairs}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(c): f"%{ord(c):02X}" for c in f"%\r\n{also}"})
