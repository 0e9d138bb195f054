"""Flags that several subcommands share."""

import argparse

ENGINES = ("auto", "tracepoint", "kprobe", "fexit")


def add_scope(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("scope", "What to watch. Without these: the whole host.")
    group.add_argument(
        "--pid",
        action="append",
        type=int,
        help="this process and all its descendants, present and future; may be repeated",
    )
    group.add_argument(
        "--cgroup", action="append", metavar="PATH", help="this version 2 cgroup; may be repeated"
    )


def add_engine(parser: argparse.ArgumentParser, default: str | None = "auto") -> None:
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        default=default,
        help="auto, the default, takes the raw tracepoint or kprobes, to suit the kernel; "
        "fexit spares unrelated calls",
    )
