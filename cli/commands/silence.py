"""`fastpath silence`: begins, lists and ends maintenance windows."""

import argparse

from fastpath.base.text import printable
from fastpath.cli.arguments import connection
from fastpath.cli.arguments.quantities import seconds_between
from fastpath.cli.errors import CommandError
from fastpath.cli.output.facts import clock
from fastpath.cli.output.render import columns
from fastpath.monitor.records import MAX_PLAN_SECONDS, Silence


def add_arguments(parser: argparse.ArgumentParser) -> None:
    connection.add_service(parser, nargs="?")
    what = parser.add_mutually_exclusive_group().add_argument
    what(
        "--for",
        dest="seconds",
        type=seconds_between(1, MAX_PLAN_SECONDS),
        metavar="TIME",
        help="hold back its new alerts for this long, such as 2h",
    )
    what("--list", action="store_true", help="list the silences that are under way")
    what("--end", action="store_true", help="end the silence of SERVICE, or the one with that id")
    parser.add_argument("--reason", type=connection.text, metavar="TEXT", help="needed with --for")
    connection.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    _check(args)
    with connection.connect(args) as client:
        if args.end:
            connection.print_done(args, client.end_silence(args.service))
        elif args.seconds:
            begun = client.silence(args.service, args.seconds, args.reason)
            line = f"{begun.title} is silenced until {clock(begun.ends_at)} (silence {begun.id})"
            connection.print_result(args, begun, [line])
        else:
            silences = [
                s for s in client.silences() if args.service in (None, s.service, s.title, s.id)
            ]
            connection.print_result(args, {"silences": silences}, _table(silences))
    return 0


def _check(args: argparse.Namespace) -> None:
    if (args.end or args.seconds) and not args.service:
        raise CommandError("no service is named", "`fastpath services` lists them.")
    # A script that forgets --for must not go on in the belief that it is silenced.
    if not args.seconds and (args.reason or (args.service and not args.end and not args.list)):
        raise CommandError(
            "a silence needs a length", "add --for 2h, or use --list or --end alone."
        )
    if args.seconds and not args.reason:
        raise CommandError("a silence needs a reason", "add --reason, for whoever is on call.")


def _table(silences: list[Silence]) -> list[str]:
    header = ["ID", "SERVICE", "ENDS", "HELD", "REASON"]
    rows = [
        [s.id, printable(s.title), clock(s.ends_at), str(len(s.held)), s.reason] for s in silences
    ]
    return columns([header, *rows], len(header)) if rows else ["No silences."]
