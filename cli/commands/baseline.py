"""`fastpath baseline`: what the daemon expects of a service."""

import argparse

from fastpath.cli.arguments import connection
from fastpath.cli.output.expectations import sentences


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    summary = "say what is expected of a service"
    show = actions.add_parser("show", help=summary, description=summary)
    connection.add_service(show)
    connection.add_arguments(show)
    show.set_defaults(action=_show)


def run(args: argparse.Namespace) -> int:
    args.action(args)
    return 0


def _show(args: argparse.Namespace) -> None:
    with connection.connect(args) as client:
        detail = client.service(args.service)
    connection.print_result(args, {"baselines": detail.baselines}, sentences(detail))
