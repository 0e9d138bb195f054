"""`fastpath bench`: what bouncing costs on this machine."""

import argparse
import dataclasses
import json
import os
import re
import signal
import sys
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from fastpath.cli.arguments import quantities
from fastpath.cli.commands.bench import chart, tables
from fastpath.cli.errors import CommandError
from fastpath.cli.unwinding import raise_on
from fastpath.server.bench.cases import EXPERIMENTS
from fastpath.server.bench.results import BenchRun
from fastpath.server.bench.rig import Rig
from fastpath.server.bench.trials import measure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--size",
        type=_file_size,
        default=512 << 20,
        metavar="SIZE",
        help="the test file's size (default: 512M)",
    )
    parser.add_argument(
        "--rounds",
        type=lambda text: quantities.count(text, 1000),
        default=5,
        metavar="N",
        help="timed runs of each case (default: %(default)s)",
    )
    parser.add_argument(
        "--only", action="append", choices=EXPERIMENTS, help="run this experiment; repeat for more"
    )
    parser.add_argument("--no-go", action="store_true", help="leave out the Go originals")
    parser.add_argument(
        "--cpus", type=_cpus, metavar="SERVER,CLIENT", help="the CPUs to pin to, as in 2,3"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also write an HTML chart")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print the results as JSON")
    output.add_argument("--markdown", action="store_true", help="print the tables as Markdown")


def run(args: argparse.Namespace) -> int:
    if args.chart and (args.chart.is_dir() or not os.access(args.chart.parent, os.W_OK)):
        raise CommandError(f"cannot write {args.chart}", "give --chart a file in a writable folder")
    raise_on([signal.SIGINT, signal.SIGTERM, signal.SIGHUP])  # so that the large file is removed
    bench = _measure(args)
    if args.json:
        print(json.dumps(dataclasses.asdict(bench), indent=2))
    elif args.markdown:
        print(tables.markdown(bench))
    else:
        console = Console(markup=False, highlight=False)
        tables.show(bench, console)
        chart.show(bench, console)
        for sentence in tables.findings(bench):
            console.print(sentence)
    if args.chart:
        try:
            args.chart.write_text(chart.html(bench), encoding="utf-8")
        except OSError as error:
            raise CommandError(
                f"cannot write {args.chart} ({error.strerror})", "give --chart another path"
            ) from error
    return 0


def _measure(args: argparse.Namespace) -> BenchRun:
    console = Console(stderr=True)
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    # Redrawn between runs only: a refresh thread would compete with the client.
    with Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("writing the test file")
        with Rig(args.size, args.cpus) as rig:
            return measure(
                rig,
                [sys.executable, "-m", "fastpath.cli"],
                args.only or EXPERIMENTS,
                rounds=args.rounds,
                with_go=not args.no_go,
                progress=lambda text, done, total: bar.update(
                    task, description=text, completed=done, total=total, refresh=True
                ),
            )


def _file_size(text: str) -> int:
    if (size := quantities.buffer_size(text, 64 << 30)) < 1 << 20:
        raise argparse.ArgumentTypeError(f"{text!r} is too small to measure; give 1M or more")
    return size


def _cpus(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,5}),([0-9]{1,5})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not two CPU numbers; write it like 2,3")
    return int(match[1]), int(match[2])
