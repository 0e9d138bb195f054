"""`fastpath top`: a live table of processes, or one plain table for a pipe."""

import argparse
import os
import sys
import time

from fastpath.base.text import printable
from fastpath.cli.arguments import options, quantities, watching
from fastpath.cli.commands.top import process_table
from fastpath.cli.commands.top.process_table import COLUMNS, Column
from fastpath.cli.output import render
from fastpath.monitor.inventory.window import WINDOW_READINGS
from fastpath.monitor.watch import Watch
from fastpath.probes.scope import Scope

_FIRST_READING = 0.2  # starts the CPU clock of processes that were already running


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_scope(parser)
    parser.add_argument(
        "--sort",
        choices=[column.name for column in COLUMNS],
        default="bounced",
        help="the column to sort by (default: %(default)s)",
    )
    parser.add_argument("--reverse", action="store_true", help="reverse the order")
    parser.add_argument(
        "--interval",
        metavar="SECONDS",
        type=quantities.seconds_between(0.2, 3600),
        default=1,
        help="between readings, and how long --once watches (default: %(default)s)",
    )
    parser.add_argument(
        "--once", action="store_true", help="print one plain table and exit, as in a pipe"
    )
    watching.add_arguments(parser, stacks=False)


def run(args: argparse.Namespace) -> int:
    column = next(column for column in COLUMNS if column.name == args.sort)
    interactive = sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    with watching.start(Scope(tuple(args.pid or ()), tuple(args.cgroup or ())), args) as watch:
        time.sleep(_FIRST_READING)
        watch.read()
        if interactive and not args.once and not args.json:
            _live(watch, column, args)
        else:
            _once(watch, column, args)
    return 0


def _once(watch: Watch, column: Column, args: argparse.Namespace) -> None:
    # Recent figures span a window of readings. Filling it leaves the first, untimed one out.
    for _ in range(WINDOW_READINGS):
        time.sleep(args.interval / WINDOW_READINGS)
        watch.read()
    processes = process_table.ordered(watch.overview().processes, column, args.reverse)
    if args.json:
        warnings = watch.probes.warnings()
        result = {"processes": processes, "dropped": watch.dropped(), "warnings": warnings}
        print(watching.as_json(result))
        return
    print("\n".join(process_table.lines(processes)))
    for note in _notes(watch):
        print(f"fastpath: {printable(note)}", file=sys.stderr)


def _live(watch: Watch, column: Column, args: argparse.Namespace) -> None:
    from fastpath.cli.commands.top.screen import full_screen  # Only this form needs rich.

    with full_screen(column, args.reverse) as screen:
        while True:
            overview, notes = watch.overview(), _notes(watch)
            due = time.monotonic() + args.interval
            while (left := due - time.monotonic()) > 0:
                screen.draw(overview, notes)
                if not screen.take_keys(left):
                    return
            watch.read()


def _notes(watch: Watch) -> list[str]:
    # The table shows none of these, so it is none the worse for those that were lost.
    unshown = ("stacks", "symbols", "sources")
    dropped = {c: n for c, n in watch.dropped().items() if not any(word in c for word in unshown)}
    return watch.probes.warnings() + render.drops(dropped)
