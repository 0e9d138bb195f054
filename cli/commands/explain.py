"""`fastpath explain`: watch one process for a few seconds, and say why it copies."""

import argparse
import contextlib
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from fastpath.cli.arguments import quantities, watching
from fastpath.cli.errors import CommandError
from fastpath.cli.output import render, savings
from fastpath.cli.output.findings import STACK_SECONDS, Finding, Survey
from fastpath.monitor.records import Fix
from fastpath.monitor.views import fixes
from fastpath.probes.clock import HURRIED_TICKS
from fastpath.probes.scope import Scope

_INTERVAL = 0.5
_SHOWN = 3


class Explanation(Struct, kw_only=True):
    pid: int
    seconds: float
    verdict: str  # the busiest program's
    ratio: float | None  # likewise
    programs: list[Finding]  # busiest first
    dropped: dict[str, int]
    fixes: list[Fix] = []  # the largest saving first
    unavoidable: list[Fix] = []


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pid", metavar="PID", type=quantities.process_id, help="watched with its descendants"
    )
    parser.add_argument(
        "--seconds",
        type=quantities.seconds_between(0.1, 3600),
        default=3,
        help="how long to watch; Ctrl-C reports early (default: %(default)s)",
    )
    parser.add_argument(
        "--markdown", metavar="FILE", help="write a report for a bug tracker; - is standard output"
    )
    parser.add_argument(
        "--folded", metavar="FILE", help="write stacks for a flame graph; - is standard output"
    )
    watching.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    on_stdout = [args.json, args.markdown == "-", args.folded == "-"].count(True)
    if on_stdout > 1:
        raise CommandError("only one report fits on standard output", "give the other a file name.")
    explanation = _observe(args)
    if not on_stdout:
        print(_text(explanation))
    elif args.json:
        print(watching.as_json(explanation))
    if args.markdown:
        body = render.markdown(explanation.programs[:_SHOWN], explanation.seconds)
        tables = [savings.markdown(*ranking) + "\n" for ranking in _rankings(explanation)]
        _write(args.markdown, "\n".join([body, *tables, *render.drops(explanation.dropped)]))
    if args.folded:
        _write(args.folded, render.folded(explanation.programs))
    return 0


def _observe(args: argparse.Namespace) -> Explanation:
    with watching.start(Scope(pids=(args.pid,)), args) as watch:
        survey = Survey(watch.inventory)
        watch.probes.clock.start(HURRIED_TICKS)
        started = time.monotonic()
        with _until_interrupted() as interrupted:
            print(f"Watching {args.pid} for {args.seconds:g} s...", file=sys.stderr, flush=True)
            # An early first reading starts the CPU clock of processes that were already running.
            pause, left = 0.1, args.seconds
            while left > 0 and not interrupted and not watch.probes.warnings():
                time.sleep(min(pause, left))
                watch.read()
                survey.note()
                pause, left = _INTERVAL, started + args.seconds - time.monotonic()
        watch.read()
        survey.note()
        seconds = time.monotonic() - started
        span = fixes.Span(0, time.time(), seconds)
        watch.finish_stacks(STACK_SECONDS)
        programs = survey.findings(seconds)
        verdict = programs[0].diagnosis.verdict if programs else "idle"
        services = watch.inventory.services.values()
        found = [each for service in services for each in fixes.candidates(service, span)]
        to_do, unavoidable, _ = fixes.sorted_out(fixes.diagnosed(found, span))
        return Explanation(
            pid=args.pid,
            seconds=seconds,
            verdict=verdict,
            ratio=programs[0].ratio if programs else None,
            programs=programs,
            dropped=watch.dropped(),
            fixes=to_do,
            unavoidable=unavoidable,
        )


@contextlib.contextmanager
def _until_interrupted() -> Iterator[list[int]]:
    """Ctrl-C is only noted, since an exception could lose half a reading."""
    interrupted: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: interrupted.append(number))
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)


def _text(explanation: Explanation) -> str:
    programs = explanation.programs
    shown = [finding for finding in programs if finding.diagnosis.verdict != "idle"][:_SHOWN]
    shown = shown or programs[:1]
    blocks = [render.text(finding) for finding in shown] or [
        f"idle: process {explanation.pid} and its descendants wrote to no socket or file in "
        f"{explanation.seconds:.1f} s. Send it traffic, or raise --seconds."
    ]
    for headings, rows in _rankings(explanation):
        blocks += savings.text(headings, rows)
    if hidden := len(programs) - len(shown):
        blocks.append(f"Quieter programs not shown: {hidden}. --json lists them.")
    return "\n\n".join(blocks + render.drops(explanation.dropped))


def _rankings(explanation: Explanation) -> list[tuple[savings.Headings, list[Fix]]]:
    both = (savings.TO_DO, explanation.fixes), (savings.UNAVOIDABLE, explanation.unavoidable)
    return [(headings, rows) for headings, rows in both if rows]


def _write(path: str, text: str) -> None:
    if path == "-":
        print(text, end="")
        return
    try:
        Path(path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise CommandError(
            f"cannot write {path} ({error.strerror})", "name another file."
        ) from error
