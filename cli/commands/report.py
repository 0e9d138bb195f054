"""`fastpath report`: where copying costs CPU, as text, Markdown or CSV."""

import argparse
import csv
import io
import math
import textwrap

from fastpath.base.quantities import size
from fastpath.base.text import printable
from fastpath.cli.arguments import connection
from fastpath.cli.arguments.quantities import integer_between, seconds_between
from fastpath.cli.output.facts import clock, duration
from fastpath.cli.output.render import code, columns, ratio
from fastpath.monitor.records import (
    MAX_HISTORY_SECONDS,
    MAX_RANKED,
    ServiceWaste,
    WasteCause,
    WasteReport,
)

_HEADER = ["Service", "Copy CPU s (est.)", "Cores", "All CPU s", "Bounced", "Rebuffered", "Ratio"]
_CSV_HEADER = (
    "service service_id user unit workload copy_cpu_seconds cpu_seconds fast_bytes bounced_bytes "
    "rebuffered_bytes other_bytes deployment version running port cause fixable summary culprit "
    "fix possible_causes"
)
_CAVEAT = (
    "Copy CPU is an estimate: a service's whole CPU time, times the share of its bytes that were "
    "bounced or rebuffered. It includes whatever was done to those bytes, such as compression."
)
_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--since",
        type=seconds_between(1, MAX_HISTORY_SECONDS),
        default=7 * 86400,
        metavar="TIME",
        help="how far back to look, up to 30d; 7d by default",
    )
    add("--format", choices=list(FORMATS), default="text", help="text by default")
    add(
        "--limit",
        type=integer_between(1, MAX_RANKED),
        default=20,
        metavar="N",
        help="how many services to list; 20 by default",
    )
    connection.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with connection.connect(args) as client:
        found = client.report(math.ceil(args.since), args.limit)
    if args.json:
        connection.print_json(found)
    else:
        print(FORMATS[args.format](found), end="")
    return 0


def text(found: WasteReport) -> str:
    blocks = [_wrap("", _headline(found))]
    if found.services:
        rows = [[printable(_name(row)), *_figures(row, found)] for row in found.services]
        blocks.append(columns([[title.upper() for title in _HEADER], *rows]))
    for row in found.services:
        for cause in row.causes:
            version = f" ({cause.version})" if cause.version else ""
            lines = [printable(f"{_name(row)}, {_where(cause, version)}")]
            for label, fact, _ in _facts(cause):
                lines += _wrap(f"  {label + ':':<13}", fact)
            blocks.append(lines)
    blocks += [_wrap("", _CAVEAT)] if found.services else []
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def markdown(found: WasteReport) -> str:
    parts = ["# Where copying costs CPU", _headline(found)]
    if found.services:
        # A table is cut into cells before its code spans are read.
        rows = [[code(_name(r)).replace("|", r"\|"), *_figures(r, found)] for r in found.services]
        table = [_HEADER, ["---", *["---:"] * (len(_HEADER) - 1)], *rows]
        parts += ["\n".join(f"| {' | '.join(cells)} |" for cells in table), _CAVEAT]
    for row in found.services:
        for cause in row.causes:
            version = f" ({code(cause.version)})" if cause.version else ""
            bullets = (
                f"- **{label}:** {fact if ours else code(fact)}"
                for label, fact, ours in _facts(cause)
            )
            parts += [f"## {code(_name(row))}, {_where(cause, version)}", "\n".join(bullets)]
    return "\n\n".join(parts) + "\n"


def comma_separated(found: WasteReport) -> str:
    """One row a service, so that its columns add up, with the heaviest of its causes."""
    writer = csv.writer(output := io.StringIO())
    writer.writerow(header := _CSV_HEADER.split())
    for row in found.services:
        service, moved = row.service, row.bytes
        cells: list[object] = [service.name, service.id, service.user, service.unit]
        cells += service.workload, round(row.copy_cpu_seconds, 3), round(row.cpu_seconds, 3)
        cells += moved.fast, moved.bounced, moved.rebuffered, moved.other
        for cause in row.causes[:1]:
            diagnosis = cause.diagnosis
            cells += cause.deployment, cause.version, cause.running, cause.port, diagnosis.cause
            cells += cause.fixable, diagnosis.summary, _culprit(cause), " ".join(diagnosis.fixes)
            cells.append(" ".join(possible.check for possible in diagnosis.possible_causes))
        writer.writerow([*map(_inert, cells), *[""] * (len(header) - len(cells))])
    return output.getvalue()


FORMATS = {"text": text, "markdown": markdown, "csv": comma_separated}


def _headline(found: WasteReport) -> str:
    span = f"Since {clock(found.start)}, with {duration(found.watched_seconds)} watched"
    if not found.services:
        return f"{span}, no service copied much."
    more = f" {found.omitted} more services are not listed." if found.omitted else ""
    return f"{span}, copying took an estimated {found.copy_cpu_seconds:,.1f} CPU seconds.{more}"


def _name(row: ServiceWaste) -> str:
    service = row.service
    place = service.unit or service.workload or service.user
    return f"{service.name} ({place})" if place else service.name


def _figures(row: ServiceWaste, found: WasteReport) -> list[str]:
    cores = row.copy_cpu_seconds / max(found.watched_seconds, 1)
    times = [f"{row.copy_cpu_seconds:,.1f}", f"{cores:.3f}", f"{row.cpu_seconds:,.1f}"]
    sizes = [size(row.bytes.bounced), size(row.bytes.rebuffered)]
    return [*(times if row.cpu_seconds else "---"), *sizes, ratio(row.ratio)]


def _where(cause: WasteCause, version: str) -> str:
    port = f"port {cause.port}, " if cause.port else ""
    ended = "" if cause.running else ", which has ended"
    return f"{port}deployment {cause.deployment}{version}{ended}"


def _facts(cause: WasteCause) -> list[tuple[str, str, bool]]:
    """Each with its label, and whether its words are ours."""
    label = "Unavoidable" if cause.fixable is False else "Fix"
    facts = [("Cause", cause.diagnosis.summary, True), ("Culprit", _culprit(cause), False)]
    advice = [(label, fix, True) for fix in cause.diagnosis.fixes]
    advice += [("Possibly", possible.check, True) for possible in cause.diagnosis.possible_causes]
    unknown = label, "None is known. `fastpath explain` shows its stacks.", True
    return [fact for fact in facts if fact[1]] + (advice or [unknown])


def _culprit(cause: WasteCause) -> str:
    culprit = cause.diagnosis.culprit
    if not culprit or culprit.found_by == "undecided":
        return ""
    site = culprit.caller or culprit.wrapped_in, culprit.location or culprit.wrapped_at
    called = " at ".join(filter(None, site))
    return ", in ".join(filter(None, (culprit.wrapper, called)))


def _wrap(lead: str, words: str) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, lead, " " * len(lead), break_long_words=False)
    wrapper.break_on_hyphens = False
    return wrapper.wrap(printable(words))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(cell, str):
        return str(cell).lower() if isinstance(cell, bool) else cell
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) else cell
