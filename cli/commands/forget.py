"""`fastpath forget`: removes a service, and all that is known of it, from this host."""

import argparse

from fastpath.cli.arguments import connection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    connection.add_service(parser)
    connection.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with connection.connect(args) as client:
        connection.print_done(args, client.forget(args.service))
    return 0
