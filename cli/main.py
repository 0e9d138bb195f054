"""Finds the subcommand, runs it, and turns an expected failure into one sentence.

A subcommand's module has `add_arguments(parser)` and `run(args) -> int`, and may have
`cannot_run_code(arguments) -> int`. Only the chosen one is imported, so that the server never loads
the monitor and the collector never loads Flask.
"""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from fastpath.base.errors import FastpathError
from fastpath.base.text import printable
from fastpath.cli.errors import CANNOT_RUN

COMMANDS = {
    "daemon": "watch processes, serve the dashboard and send alerts",
    "demo": "show a regression, its alert and the recovery on the bundled server and proxy",
    "open": "print a link that logs a browser in to the dashboard, once",
    "top": "show a live table of fast-path ratios",
    "explain": "say why a process copies, and how to fix it",
    "check": "run a command and fail if it leaves the fast path",
    "status": "show the daemon's health",
    "services": "list the services that the daemon has seen",
    "report": "rank services by the CPU that they spend on copying",
    "verify": "say whether the newest deployment is as good as the one before",
    "alerts": "list the daemon's alerts",
    "mark": "label a service's deployment with a version",
    "accept": "make a deliberate change the new baseline",
    "baseline": "show, export, import or reset what is expected of a service",
    "forget": "remove a service, and all that is known of it, from this host",
    "retire": "before a host goes, publish its baselines and resolve its alerts",
    "silence": "hold back a service's alerts during maintenance",
    "test-alert": "send a test alert to every receiver",
    "serve": "serve a folder over HTTP with sendfile",
    "proxy": "relay TCP with splice",
    "bench": "measure what bouncing costs on this machine",
    "doctor": "check that this host can run the monitor",
    "config": "check the settings, without privileges",
    "completion": "print the completion script for bash, zsh or fish",
    "man": "print the manual page",
    "engines": "measure what each engine adds to a system call on this host",
    "install": "install and start the systemd service",
    "uninstall": "remove the systemd service",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="fastpath", description="Catch sendfile and splice turning into bounce copying."
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    cannot_run = CANNOT_RUN
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:
            module = import_module(f"fastpath.cli.commands.{name.replace('-', '_')}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
            if hasattr(module, "cannot_run_code"):
                cannot_run = module.cannot_run_code(arguments)
    try:
        args = parser.parse_args(arguments)
    except SystemExit as end:
        raise SystemExit(cannot_run if end.code else 0) from None
    if "run" in args:
        return _run(args, cannot_run)
    if args.version:
        print("fastpath", import_module("importlib.metadata").version("fastpath-monitor"))
        return 0
    parser.print_help(sys.stderr)
    return CANNOT_RUN


def _run(args: argparse.Namespace, cannot_run: int) -> int:
    try:
        return int(args.run(args))
    except FastpathError as error:
        print(f"fastpath: {printable(str(error))}", file=sys.stderr)
        return cannot_run
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader left, as `head` does. Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
