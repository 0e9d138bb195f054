"""`fastpath check`: run a command under the probes, and fail if it leaves the fast path."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from typing import get_args

from fastpath.cli.arguments import quantities, watching
from fastpath.cli.commands.check import comparison, gate, good_run
from fastpath.cli.commands.check.demand import MAX_DROP, Demand
from fastpath.cli.commands.check.launch import HeldCommand, user_for
from fastpath.cli.errors import CommandError
from fastpath.cli.output.findings import STACK_SECONDS, Survey
from fastpath.monitor.accounting.batching import Batcher
from fastpath.monitor.inventory.identification import LATE_SECONDS
from fastpath.monitor.records import Route
from fastpath.monitor.watch import Watch
from fastpath.probes.scope import Scope

# Stacks can be resolved only while their process lives, and a test's processes are brief.
# So readings come quickly after a process starts, and then slow down.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
_LOOK_PAUSE = 0.01  # between looks for a new process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND..."
    parser.epilog = (
        "Exit codes: 0 pass, 1 below a minimum, 2 cannot run, 3 no proof either way, "
        "4 COMMAND failed."
    )
    parser.add_argument(
        "--min-ratio",
        metavar="R",
        type=quantities.number_between(0, 1),
        default=0.9,
        help="the lowest fast-path ratio that passes (default: %(default)s)",
    )
    parser.add_argument(
        "--min-bytes",
        metavar="SIZE",
        type=quantities.byte_count,
        default="1MiB",
        help="less relayed traffic than this is never a pass (default: %(default)s)",
    )
    parser.add_argument(
        "--min-fast-bytes",
        metavar="SIZE",
        type=quantities.byte_count,
        default=0,
        help="fail unless this much took the fast path",
    )
    parser.add_argument("--save", metavar="FILE", help="if it passes, keep this run for --baseline")
    parser.add_argument(
        "--baseline", metavar="FILE", help="compare with a saved run, to name what changed"
    )
    parser.add_argument(
        "--max-drop",
        metavar="R",
        type=quantities.number_between(0, 1),
        default=MAX_DROP,
        help="how far a program's fast share may fall below --baseline (default: %(default)s)",
    )
    parser.add_argument("--program", metavar="NAME", help="judge only this program; may be a glob")
    parser.add_argument("--route", choices=get_args(Route), help="judge only this route")
    parser.add_argument(
        "--port", type=quantities.port_number, help="judge only this listening port"
    )
    parser.add_argument(
        "--pid",
        type=quantities.process_id,
        action="append",
        default=[],
        help="judge this running process and its descendants instead, while COMMAND runs",
    )
    parser.add_argument("--user", help="run COMMAND as this user (default: whoever ran sudo)")
    watching.add_arguments(parser)
    parser.add_argument("command", metavar="COMMAND", nargs=argparse.REMAINDER, help="what to run")


def run(args: argparse.Namespace) -> int:
    arguments = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not arguments:
        raise CommandError("there is nothing to run", "put a command after --.")
    demand = Demand(
        min_ratio=args.min_ratio,
        min_bytes=args.min_bytes,
        min_fast_bytes=args.min_fast_bytes,
        program=args.program,
        route=args.route,
        port=args.port,
        max_drop=args.max_drop,
    )
    good = good_run.load(args.baseline) if args.baseline else None
    if args.save:
        good_run.require_room(args.save)
    # With --json, standard output is kept for the result.
    with (
        HeldCommand(arguments, user_for(args.user), stdout=2 if args.json else 1) as command,
        watching.start(Scope(pids=tuple(args.pid or [command.pid])), args) as watch,
    ):
        if args.pid:
            watch.probes.leave_out(command.pid)
        watch.symbolizer.inspect(os.getpid()).result()  # starts the worker before it is needed
        watch.symbolizer.eager = True
        survey, batcher = Survey(watch.inventory, good or ()), Batcher()
        watch.probes.note_files_since(survey.good_since)
        command.release()
        for _ in _moments(command):
            watch.read(batcher)
            survey.note()
        _read_the_rest(watch, batcher, survey)
        watch.finish_stacks(STACK_SECONDS)
        findings = survey.findings(wanted=demand.covers)
        dropped = watch.dropped() | {"unidentified_processes": watch.identification.waiting}
        outcome = gate.judge(demand, findings, command.wait(), dropped, good)
    print(watching.as_json(outcome) if args.json else gate.text(outcome))
    if args.save and outcome.result == "pass":
        programs = outcome.programs
        if good and good_run.is_same_file(args.save, args.baseline):
            programs = comparison.best_of(demand, good, programs)
        good_run.save(args.save, programs, user_for(None))
    elif args.save:
        print(f"Only a pass is saved: {args.save} is left as it was.", file=sys.stderr)
    return outcome.exit_code


def _read_the_rest(watch: Watch, batcher: Batcher, survey: Survey) -> None:
    deadline = time.monotonic() + LATE_SECONDS
    while True:
        batcher.drain()
        watch.read(batcher)
        survey.note()
        if not watch.identification.waiting or time.monotonic() > deadline:
            return
        time.sleep(_LOOK_PAUSE)


def _moments(command: HeldCommand) -> Iterator[None]:
    """Yields whenever a reading is due, until the command has ended."""
    pause, read_at, family = _FIRST_PAUSE, time.monotonic(), {command.pid}
    while not command.has_ended(min(pause, _LOOK_PAUSE)):
        before, family = family, command.family()
        if family - before:
            pause = _FIRST_PAUSE
        if time.monotonic() >= read_at + pause:
            pause, read_at = min(pause * 1.05, _LONGEST_PAUSE), time.monotonic()
            yield
