"""The full-screen form of `top`."""

import contextlib
import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator, Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from fastpath.base.quantities import size
from fastpath.base.text import printable
from fastpath.cli.commands.top import process_table
from fastpath.cli.commands.top.process_table import COLUMNS, Column
from fastpath.cli.output import render
from fastpath.cli.unwinding import raise_on
from fastpath.monitor.diagnosis.verdicts import FAST_RATIO
from fastpath.monitor.records import Overview, Process

_KEYS = "←/→ or an underlined letter: sort   R: reverse   q: quit"
_ARROWS = {"\x1b[D": "<", "\x1bOD": "<", "\x1b[C": ">", "\x1bOC": ">"}


class Screen:
    def __init__(self, live: Live, column: Column, reverse: bool) -> None:
        self._live, self._column, self._reverse = live, column, reverse

    def draw(self, overview: Overview, notes: Sequence[str]) -> None:
        # rich would believe LINES and COLUMNS, which may be inherited from another window.
        width, height = os.get_terminal_size()
        width, height = self._live.console.size = width or 80, height or 24
        room = max(height - len(notes) - 4, 1)
        shown = process_table.ordered(overview.processes, self._column, self._reverse)[:room]
        header, *rows = process_table.lines(shown)
        titles = Text(header.ljust(width), style="reverse")
        titles.highlight_words([self._column.title], "bold cyan")
        for column in COLUMNS:
            letter = header.index(column.title) + column.title.lower().index(column.key)
            titles.stylize("underline", letter, letter + 1)
        body = [Text(row, style=_style(p)) for row, p in zip(rows, shown, strict=True)]
        body = body or [
            Text("Nothing in scope has written to a socket or a file yet.", style="dim")
        ]
        order = "descending" if self._column.descending != self._reverse else "ascending"
        rate = overview.rate
        lines = [
            Text(
                f"fastpath  ratio {render.ratio(overview.ratio)}  fast {size(rate.fast)}/s  "
                f"bounced {size(rate.bounced)}/s  ~rebuffered {size(rate.rebuffered)}/s",
                style="bold",
            ),
            Text(
                f"{len(shown)} of {len(overview.processes)} processes, "
                f"by {self._column.name}, {order}; ~ is an estimate"
            ),
            *(Text(printable(note), style="yellow") for note in notes),
            titles,
            *body,
            *[Text()] * (room - len(body)),
            Text(_KEYS, style="dim"),
        ]
        for line in lines:
            line.no_wrap, line.overflow = True, "crop"
        self._live.update(Group(*lines), refresh=True)

    def take_keys(self, timeout: float) -> bool:
        """Wait for a key press. False means that the user is done."""
        if not select.select([sys.stdin], [], [], timeout)[0]:
            return True
        typed = os.read(sys.stdin.fileno(), 64).decode(errors="ignore")
        keys = typed
        for sequence, key in _ARROWS.items():
            keys = keys.replace(sequence, key)
        for key in keys.partition("\x1b")[0]:
            self._press(key)
        return bool(typed) and "q" not in typed

    def _press(self, key: str) -> None:
        if key in "<>":
            step = 1 if key == ">" else -1
            key = COLUMNS[(COLUMNS.index(self._column) + step) % len(COLUMNS)].key
        if key == "R":
            self._reverse = not self._reverse
        for column in COLUMNS:
            if key == column.key:
                self._column, self._reverse = column, False


@contextlib.contextmanager
def full_screen(column: Column, reverse: bool) -> Iterator[Screen]:
    """Puts the terminal back as it was, also on SIGTERM."""
    raise_on([signal.SIGTERM])
    saved = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        signal.signal(signal.SIGCONT, lambda *_: tty.setcbreak(sys.stdin))
        with Live(console=Console(), screen=True, auto_refresh=False) as live:
            yield Screen(live, column, reverse)
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, saved)


def _style(process: Process) -> str:
    if process.exited or process.ratio is None:
        return "dim"
    if process.ratio >= FAST_RATIO:
        return "green"
    return "red" if process.bytes.bounced >= process.bytes.rebuffered else "yellow"
