"""`fastpath report`: what to fix first and what that saves, as text, Markdown or CSV."""

import argparse
import csv
import io
import math
import textwrap

from msgspec import structs

from fastpath.base.quantities import size
from fastpath.base.text import printable
from fastpath.cli.arguments import connection
from fastpath.cli.arguments.quantities import integer_between, seconds_between
from fastpath.cli.output import savings
from fastpath.cli.output.facts import clock, duration
from fastpath.cli.output.render import code, columns, ratio
from fastpath.monitor.records import (
    ESTIMATED,
    MAX_HISTORY_SECONDS,
    MAX_RANKED,
    Fix,
    ServiceWaste,
    WasteReport,
)

_HEADER = ["Service", "Copy CPU s", "Cores", "All CPU s", "Bounced", "Rebuffered", "Ratio"]
_CSV_HEADER = (
    "service service_id user unit workload copy_cpu_seconds cpu_seconds fast_bytes bounced_bytes "
    "rebuffered_bytes other_bytes deployment version running port cause fixable summary culprit "
    "fix possible_causes what sources saves_cores saves_cores_low saves_cores_high saves_share "
    "saves_share_low saves_share_high fixed_in estimated"
)
_OF_A_FIX = (
    "service_id deployment version running port cause fixable what saves_cores saves_share fixed_in"
)
_CAVEAT = (
    "A saving is an estimate: the CPU time that a clock measured for the copy, less what the fast "
    "path would take. Its percentage is of that service's CPU."
)
_NO_CLOCK = "It is unknown where there was no clock: `fastpath doctor` says why."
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
        help="how many fixes and services to list; 20 by default",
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
    blocks = [textwrap.fill(_headline(found), _WIDTH)]
    for _, headings, fixes in _sections(found):
        blocks += savings.text(headings, fixes)
    if found.services:
        rows = [[printable(_name(row)), *_figures(row, found)] for row in found.services]
        blocks.append("\n".join(columns([[title.upper() for title in _HEADER], *rows])))
        blocks.append(textwrap.fill(_caveat(found), _WIDTH))
    return "\n\n".join(blocks) + "\n"


def markdown(found: WasteReport) -> str:
    parts = ["# Where copying costs CPU", _headline(found)]
    for title, headings, fixes in _sections(found):
        parts += [f"## {title}", savings.markdown(headings, fixes)]
    if found.services:
        rows = [[code(_name(row)), *_figures(row, found)] for row in found.services]
        table = [_HEADER, ["---", *["---:"] * (len(_HEADER) - 1)], *rows]
        parts += ["## Services", savings.markdown_table(table), _caveat(found)]
    return "\n\n".join(parts) + "\n"


def comma_separated(found: WasteReport) -> str:
    """One row a fix. A service's totals are in its first row only, so that the columns add up."""
    writer = csv.DictWriter(output := io.StringIO(), _CSV_HEADER.split())
    writer.writeheader()
    services = {row.service.id: row for row in found.services}
    rows = [_fix_cells(fix) for _, _, fixes in _sections(found) for fix in fixes]
    with_fixes = {row["service_id"] for row in rows}
    rows += [{"service_id": key} for key in services if key not in with_fixes]
    counted = set()
    for cells in rows:
        if row := services.get(key := str(cells["service_id"])):
            service = row.service
            cells |= {"service": service.name, "user": service.user, "unit": service.unit}
            cells |= {"workload": service.workload, **({} if key in counted else _totals(row))}
            cells["estimated"] = (service.estimated_at or 0) > found.start
            counted.add(key)
        writer.writerow({name: _inert(cell) for name, cell in cells.items()})
    return output.getvalue()


FORMATS = {"text": text, "markdown": markdown, "csv": comma_separated}


def _headline(found: WasteReport) -> str:
    span = f"Since {clock(found.start)}, with {duration(found.watched_seconds)} watched"
    if not found.services:
        return f"{span}, no service copied much."
    more = f" {found.omitted} more services are not listed." if found.omitted else ""
    more += f" {ESTIMATED}" if found.estimated else ""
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


def _sections(found: WasteReport) -> list[tuple[str, savings.Headings, list[Fix]]]:
    sections = [
        ("What to fix first", savings.TO_DO, found.fixes),
        ("Unavoidable", savings.UNAVOIDABLE, found.unavoidable),
        ("Fixed", savings.FIXED, found.fixed),
    ]
    return [section for section in sections if section[2]]


def _caveat(found: WasteReport) -> str:
    is_unknown = any(fix.saves_cores is None for fix in found.fixes)
    return f"{_CAVEAT} {_NO_CLOCK}" if is_unknown else _CAVEAT


def _totals(row: ServiceWaste) -> dict[str, object]:
    return {
        "copy_cpu_seconds": row.copy_cpu_seconds,
        "cpu_seconds": row.cpu_seconds,
        **{f"{name}_bytes": count for name, count in structs.asdict(row.bytes).items()},
    }


def _fix_cells(fix: Fix) -> dict[str, object]:
    diagnosis = fix.diagnosis
    cells: dict[str, object] = {name: getattr(fix, name) for name in _OF_A_FIX.split()}
    for name, bounds in ("cores", fix.saves_cores_range), ("share", fix.saves_share_range):
        if bounds:
            cells[f"saves_{name}_low"], cells[f"saves_{name}_high"] = bounds.low, bounds.high
    return cells | {
        "service": fix.service_name,
        "summary": diagnosis.summary,
        "culprit": savings.culprit_of(fix),
        "fix": " ".join(diagnosis.fixes),
        "possible_causes": " ".join(possible.check for possible in diagnosis.possible_causes),
        "sources": "; ".join(source.title for source in fix.sources),
    }


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(cell, float):
        return round(cell, 4)
    if not isinstance(cell, str):
        return str(cell).lower() if isinstance(cell, bool) else cell
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) else cell
