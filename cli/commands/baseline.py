"""`fastpath baseline`: what the daemon expects of a service, as words and as a file."""

import argparse
import json
from pathlib import Path

from fastpath.cli.arguments import connection
from fastpath.cli.errors import CommandError
from fastpath.cli.output.expectations import sentences
from fastpath.monitor.baselines import document
from fastpath.monitor.sharing import files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    for name, action, summary in (
        ("show", _show, "say what is expected of a service"),
        ("export", _export, "print a service's baseline as a document for other hosts"),
        ("import", _import, "hold services to an exported baseline, or to a saved run"),
        ("reset", _reset, "drop a service's baseline, and learn it anew from its next traffic"),
    ):
        subparser = actions.add_parser(name, help=summary, description=summary)
        if action is _import:
            subparser.add_argument("file", metavar="FILE", help="or - for standard input")
        else:
            connection.add_service(subparser)
        connection.add_arguments(subparser)
        subparser.set_defaults(action=action)


def run(args: argparse.Namespace) -> int:
    args.action(args)
    return 0


def _show(args: argparse.Namespace) -> None:
    with connection.connect(args) as client:
        detail = client.service(args.service)
    connection.print_result(args, {"baselines": detail.baselines}, sentences(detail))


def _export(args: argparse.Namespace) -> None:
    with connection.connect(args) as client:
        connection.print_json(json.loads(client.export_baseline(args.service)))


def _import(args: argparse.Namespace) -> None:
    entries = files.read(Path("/dev/stdin" if args.file == "-" else args.file))
    if not any(entry.outlets for entry in entries):
        raise CommandError(f"{args.file} has no baseline in it", "save a run with fast traffic.")
    texts = [document.encode([entry]) for entry in entries]
    for entry, text in zip(entries, texts, strict=True):
        document.decode(text, f"{entry.program}'s baseline in {args.file}")  # before any is used
    with connection.connect(args) as client:
        done = [client.import_baseline(text.decode()) for text in texts]
    connection.print_result(args, {"message": "; ".join(done)}, done)


def _reset(args: argparse.Namespace) -> None:
    with connection.connect(args) as client:
        connection.print_done(args, client.reset_baseline(args.service))
