"""Ranked fixes as a table, for a terminal and for Markdown."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from fastpath.base.quantities import cores
from fastpath.base.text import printable
from fastpath.cli.output.render import code
from fastpath.monitor.records import Fix

TO_DO = ("Saves", "What", "Fix")
UNAVOIDABLE = ("Would save", "What", "Why it cannot be avoided")
FIXED = ("Saved", "What", "Fixed")
_WIDTHS = (22, 34, 40)

Headings = tuple[str, str, str]


def text(headings: Headings, fixes: Sequence[Fix]) -> list[str]:
    """One block a fix, the first with the headings."""
    rows = [(_saves(fix), _what(fix), _advice(fix)) for fix in fixes]
    table = [[[heading.upper()] for heading in headings], *map(_wrapped, rows)]
    widths = [
        max([width, *(len(line) for row in table for line in row[at])])
        for at, width in enumerate(_WIDTHS)
    ]
    heading, *blocks = (_side_by_side(row, widths) for row in table)
    return [f"{heading}\n{blocks[0]}", *blocks[1:]] if blocks else []


def markdown(headings: Headings, fixes: Sequence[Fix]) -> str:
    rows = [
        (" ".join(_saves(fix)), " ".join(map(code, _what(fix))), " ".join(_advice(fix)))
        for fix in fixes
    ]
    return markdown_table([headings, ("---",) * 3, *rows])


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    # A table is cut into cells before its code spans are read.
    escaped = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in escaped)


def culprit_of(fix: Fix) -> str:
    culprit = fix.diagnosis.culprit
    if not culprit or culprit.found_by == "undecided":
        return ""
    site = culprit.caller or culprit.wrapped_in, culprit.location or culprit.wrapped_at
    called = " at ".join(filter(None, site))
    return ", in ".join(filter(None, (culprit.wrapper, called)))


def _saves(fix: Fix) -> list[str]:
    if fix.saves_cores is None or fix.saves_share is None:
        return ["unknown"]
    if fix.fixed_in and fix.saves_cores <= 0:
        return ["nothing"]
    lines = [f"{cores(fix.saves_cores)}, {fix.saves_share:.0%}"]
    if bounds := fix.saves_share_range:
        lines.append(f"({bounds.low:.0%} to {bounds.high:.0%})")
    return lines


def _what(fix: Fix) -> list[str]:
    version = f" ({fix.version})" if fix.version else ""
    has_ended = not fix.running and not fix.fixed_in
    ended = f"Deployment {fix.deployment}{version} has ended." if has_ended else ""
    return list(filter(None, [fix.what, culprit_of(fix), ended]))


def _advice(fix: Fix) -> list[str]:
    return [f"In deployment {fix.fixed_in}."] if fix.fixed_in else fix.advice


def _wrapped(cells: Sequence[Sequence[str]]) -> list[list[str]]:
    """A path or a function is never broken, so that it can be searched for."""
    return [
        [
            line
            for paragraph in cell
            for line in textwrap.wrap(
                printable(paragraph), width, break_long_words=False, break_on_hyphens=False
            )
        ]
        for cell, width in zip(cells, _WIDTHS, strict=True)
    ]


def _side_by_side(cells: Sequence[Sequence[str]], widths: Sequence[int]) -> str:
    return "\n".join(
        "  ".join(part.ljust(width) for part, width in zip(line, widths, strict=True)).rstrip()
        for line in zip_longest(*cells, fillvalue="")
    )
