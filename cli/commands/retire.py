"""`fastpath retire`: for a shutdown hook. Publishes the baselines, and resolves the alerts."""

import argparse
import time

from fastpath.cli.arguments import connection, quantities
from fastpath.monitor.records import Status

UNFINISHED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=quantities.seconds,
        default=20.0,
        metavar="TIME",
        help="how long to wait for the store and the receivers; 20s by default",
    )
    connection.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    deadline = time.monotonic() + args.timeout
    with connection.connect(args) as client:
        message = client.retire()
        while _unfinished(status := client.status()) and time.monotonic() < deadline:
            time.sleep(0.2)
    unfinished = _unfinished(status)
    if status.baseline_store:
        unfinished += status.baseline_store.refused
        message += "" if unfinished else ". The shared store has its baselines"
    connection.print_result(
        args, {"message": message, "unfinished": unfinished}, [message, *unfinished]
    )
    return UNFINISHED if unfinished else 0


def _unfinished(status: Status) -> list[str]:
    left = [f"{r.name} has yet to take {r.waiting} alerts" for r in status.receivers if r.waiting]
    if (store := status.baseline_store) and store.waiting:
        left.append(f"the shared store lacks this host's news: {store.error or 'it is slow.'}")
    return left
