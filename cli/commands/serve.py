"""`fastpath serve`: a folder over HTTP."""

import argparse

from fastpath.base.text import printable
from fastpath.cli.arguments import listening
from fastpath.server.access_log import AccessLog
from fastpath.server.file_server import DESCRIPTORS_PER_CONNECTION, FileServer, ServeOptions
from fastpath.server.responses import Site
from fastpath.server.root import Root
from fastpath.server.sources import MODES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = ServeOptions()
    parser.add_argument("folder", metavar="DIR", help="the folder to serve")
    listening.add_arguments(
        parser, listen="127.0.0.1:8000", modes=list(MODES), max_connections=defaults.max_connections
    )
    parser.add_argument(
        "--index",
        action="append",
        type=_file_name,
        metavar="NAME",
        help="the file that stands for a folder; repeat for more (default: index.html)",
    )
    dot_files = parser.add_mutually_exclusive_group()
    dot_files.add_argument(
        "--serve-dot-files",
        action="store_true",
        help="serve names that start with a dot too, such as .env and .git",
    )
    dot_files.add_argument(
        "--hide-dot-files",
        action="store_true",
        help="answer 404 for them, but for /.well-known (the default)",
    )
    parser.add_argument(
        "--cache-control",
        type=_field_value,
        metavar="VALUE",
        help="the Cache-Control header of every file, such as 'public, max-age=3600'",
    )
    parser.add_argument(
        "--precompressed",
        action="store_true",
        help="send FILE.br, FILE.zst or FILE.gz in place of FILE to a client that accepts it",
    )
    for flag, default, text in (
        ("--header-timeout", defaults.header_timeout, "time to send a request's head"),
        ("--idle-timeout", defaults.idle_timeout, "time between requests"),
        ("--send-timeout", defaults.send_timeout, "how long a client may take no data"),
    ):
        listening.add_timeout(parser, flag, default, text)


def run(args: argparse.Namespace) -> int:
    site = Site(
        Root(args.folder),
        args.index or ["index.html"],
        hide_dot_files=not args.serve_dot_files,
        cache_control=args.cache_control,
        precompressed=args.precompressed,
    )

    def make_server(max_connections: int, access_log: AccessLog | None) -> FileServer:
        options = ServeOptions(
            mode=args.mode,
            buffer_size=args.buffer,
            max_connections=max_connections,
            header_timeout=args.header_timeout,
            idle_timeout=args.idle_timeout,
            send_timeout=args.send_timeout,
        )
        return FileServer(site, options, access_log)

    return listening.run(
        args,
        make_server,
        name="fastpath-serve",
        descriptors_each=DESCRIPTORS_PER_CONNECTION,
        banner=f"Serving {printable(args.folder)} in {args.mode} mode on http://",
    )


def _field_value(text: str) -> str:
    if not (text.strip() and text.isascii() and text.isprintable()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a header's value such as max-age=3600")
    return text.strip()


def _file_name(text: str) -> str:
    if not text or "/" in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not a file name such as index.html")
    return text
