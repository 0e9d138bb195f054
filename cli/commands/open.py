"""`fastpath open`: a link that logs one browser in to the dashboard."""

import argparse
import sys
from urllib.parse import urlsplit

from fastpath.cli.arguments import connection
from fastpath.monitor.control.client import Client
from fastpath.monitor.records import LINK_SECONDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The link works once, within {LINK_SECONDS // 60} minutes."
    add = parser.add_argument
    add("--read-only", action="store_true", help="log in to look, and not to change anything")
    add("--url", type=_address, help="the dashboard's address for the browser, as through a tunnel")
    connection.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with connection.connect(args) as client:
        link = login_link(client, args.url, args.read_only)
    if sys.stdout.isatty() and not args.json:
        print(f"This link logs in once, within {LINK_SECONDS // 60} minutes:")
    connection.print_result(args, {"url": link, "seconds": LINK_SECONDS}, [link])
    return 0


def login_link(client: Client, url: str | None = None, read_only: bool = False) -> str:
    """The code is in the fragment, which reaches no proxy's log and no chat's preview."""
    own_url, code = client.issue_login_code("read" if read_only else "admin")
    return f"{url or own_url}/login#code={code}"


def _address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise argparse.ArgumentTypeError("write the address like http://localhost:9470")
    return text.rstrip("/")
