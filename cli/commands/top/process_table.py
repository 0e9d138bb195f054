"""The rows of `top`, and their order."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastpath.base.quantities import size
from fastpath.base.text import printable
from fastpath.cli.output import render
from fastpath.monitor.records import Process

_NAME_WIDTH = 32


class Column(NamedTuple):
    name: str  # for --sort
    key: str  # on the keyboard
    title: str
    value: Callable[[Process], Any]
    show: Callable[[Any], str]
    descending: bool = True  # so that the most interesting rows come first


def _compact(count: int) -> str:
    """One word, so that awk can count columns."""
    return size(count).replace(" ", "").removesuffix("B").removesuffix("i")


def _word(name: str) -> str:
    return printable(name).replace(" ", "_")[:_NAME_WIDTH]


COLUMNS = (
    Column("pid", "p", "PID", lambda p: p.pid, str, descending=False),
    Column("name", "n", "NAME", lambda p: p.service, _word, descending=False),
    Column("ratio", "r", "RATIO", lambda p: p.ratio, render.ratio, descending=False),
    Column("fast", "f", "FAST/s", lambda p: p.rate.fast, _compact),
    Column("bounced", "b", "BOUNCED/s", lambda p: p.rate.bounced, _compact),
    Column("rebuffered", "e", "~REBUF/s", lambda p: p.rate.rebuffered, _compact),
    Column("other", "o", "OTHER/s", lambda p: p.rate.other, _compact),
    Column("chunk", "k", "CHUNK", lambda p: p.chunk_bytes, _compact),
    Column("cpu", "c", "CPU%", lambda p: p.cpu_cores, lambda cores: f"{100 * cores:.0f}"),
    Column("cost", "m", "ms/GiB", lambda p: p.cpu_ms_per_gib, "{:.0f}".format),
)


def ordered(processes: Sequence[Process], column: Column, reverse: bool = False) -> list[Process]:
    """Unknown values come last either way. Ties go to the busier process."""
    busiest = sorted(processes, key=lambda p: (-p.rate.relayed, -p.rate.other, p.pid))
    known = [process for process in busiest if column.value(process) is not None]
    known.sort(key=column.value, reverse=column.descending != reverse)
    return known + [process for process in busiest if column.value(process) is None]


def lines(processes: Sequence[Process]) -> list[str]:
    """The header, then one line a process."""
    rows = [[column.title for column in COLUMNS]]
    for process in processes:
        values = ((column, column.value(process)) for column in COLUMNS)
        rows.append(["-" if value is None else column.show(value) for column, value in values])
    notes = ["", *map(_note, processes)]
    return [
        f"{row}  {note}".rstrip() for row, note in zip(render.columns(rows, 2), notes, strict=True)
    ]


def _note(process: Process) -> str:
    return ",".join(["exited"] * process.exited + [f"unseen:{spot}" for spot in process.unseen])
