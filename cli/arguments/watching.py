"""The flags that `explain`, `check` and `top` share, and their JSON."""

import argparse
import json
import secrets

import msgspec

from fastpath.cli.arguments import options
from fastpath.cli.errors import CommandError
from fastpath.monitor.symbols import pyspy
from fastpath.monitor.watch import Watch
from fastpath.probes.scope import Scope


def add_arguments(parser: argparse.ArgumentParser, *, stacks: bool = True) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options.add_engine(parser)
    parser.set_defaults(python_stacks=False, java_stacks=False, hide_folders=False)
    if stacks:
        parser.add_argument(
            "--hide-folders", action="store_true", help="show only a digest of each folder's name"
        )
        parser.add_argument(
            "--python-stacks",
            action="store_true",
            help="sample CPython's own stacks with py-spy, which needs ptrace rights",
        )
        parser.add_argument(
            "--java-stacks",
            action="store_true",
            help="sample Java's own stacks from thread dumps, each a short pause of the JVM",
        )


def start(scope: Scope, args: argparse.Namespace) -> Watch:
    if args.python_stacks and pyspy.program() is None:
        raise CommandError("--python-stacks needs py-spy", "run `pip install py-spy`.")
    watch = Watch(scope, args.engine, args.python_stacks, java_stacks=args.java_stacks)
    watch.accounting.naming.hide_with(secrets.token_bytes() if args.hide_folders else None)
    return watch


def as_json(record: object) -> str:
    """In ASCII, so that no name in it can drive a terminal."""
    return json.dumps(msgspec.to_builtins(record), indent=2)
