"""`fastpath check`: run a command under the probes, and fail if it leaves the fast path."""

import argparse
import itertools
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import get_args

from fastpath.base.text import printable
from fastpath.cli.arguments import quantities, watching
from fastpath.cli.commands.check import bisection, comparison, formats, gate, good_run
from fastpath.cli.commands.check.demand import MAX_DROP, Demand
from fastpath.cli.commands.check.launch import CannotExecuteError, HeldCommand, user_for
from fastpath.cli.errors import CANNOT_RUN, CommandError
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
    parser.add_argument(
        "--format",
        choices=("text", "json", "markdown", "github", "junit"),
        help="how to print the result (default: text)",
    )
    parser.add_argument(
        "--bisect",
        action="store_true",
        help="exit as `git bisect run` expects: 125 where nothing is proved, 128 if it cannot run",
    )
    watching.add_arguments(parser)
    parser.add_argument("command", metavar="COMMAND", nargs=argparse.REMAINDER, help="what to run")


def cannot_run_code(arguments: Sequence[str]) -> int:
    """From the words as typed, since git must not blame a commit for a mistyped flag."""
    flags = itertools.takewhile(lambda word: word != "--", arguments)
    return bisection.ABORT if "--bisect" in flags else CANNOT_RUN


def run(args: argparse.Namespace) -> int:
    if args.json and args.format not in (None, "json"):
        raise CommandError(f"--json and --format {args.format} disagree", "give only one.")
    args.format = "json" if args.json else args.format or "text"
    try:
        outcome = _check(args)
    except CannotExecuteError as error:
        if not args.bisect:
            raise
        print(f"fastpath: {printable(str(error))}", file=sys.stderr)
        return bisection.SKIP
    return bisection.exit_code(outcome) if args.bisect else outcome.exit_code


def _check(args: argparse.Namespace) -> gate.CheckResult:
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
    stdout = 1 if args.format in ("text", "github") else 2  # the others make one document
    with (
        HeldCommand(arguments, user_for(args.user), stdout) as command,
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
    _report(args.format, outcome, comparison.by_name(demand, good or ()))
    if args.save and outcome.result == "pass":
        programs = outcome.programs
        if good and good_run.is_same_file(args.save, args.baseline):
            programs = comparison.best_of(demand, good, programs)
        good_run.save(args.save, programs, user_for(None))
    elif args.save:
        print(f"Only a pass is saved: {args.save} is left as it was.", file=sys.stderr)
    return outcome


def _report(format: str, outcome: gate.CheckResult, good: comparison.Programs) -> None:
    match format:
        case "text":
            print(gate.text(outcome))
        case "json":
            print(watching.as_json(outcome))
        case "markdown":
            print(formats.markdown(outcome, good))
        case "junit":
            print(formats.junit(outcome, good))
        case "github":
            print(formats.github(outcome, good))
            formats.add_to_job_summary(outcome, good)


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
