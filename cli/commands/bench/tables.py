"""A bench run as tables and sentences, for a terminal or as Markdown."""

from collections.abc import Iterator
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table

from fastpath.server.bench.cases import EXPERIMENTS
from fastpath.server.bench.results import BenchRun, Bulk, Latency, Spread

# Server CPU in ms per GiB, from Assel Meher's "Zero-copy in Go: sendfile, splice, and the cost of
# io.Copy".
ARTICLE = {"go-raw": 54, "go-limit": 60, "go-wrapped-32k": 184}
CPU_COMPARISONS = [
    ("serve-wrapped-32k", "serve-raw", "Bouncing a file costs {} the CPU of sendfile."),
    ("go-wrapped-32k", "go-raw", "In Go it costs {}."),
    ("serve-wrapped-256k", "serve-raw", "With a 256 KiB buffer, bouncing costs {} sendfile."),
    ("proxy-wrapped", "proxy-splice", "Bouncing in the proxy costs {} the CPU of splice."),
    (
        "pipe-1m-receive-4m",
        "pipe-64k-receive-4m",
        "With a 4M receive buffer, a 1M pipe costs {} the CPU of a 64K pipe.",
    ),
]
UNKNOWN = "-"


class Sheet(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def setting(bench: BenchRun) -> str:
    machine = bench.machine
    software = [f"Linux {machine.kernel}", machine.congestion_control, f"Python {machine.python}"]
    return (
        f"{machine.cpu}; {', '.join(filter(None, [*software, machine.go]))}. "
        f"A warm {bench.file_bytes / (1 << 20):g} MiB file over loopback, server on CPU "
        f"{machine.server_cpu} and client on CPU {machine.client_cpu}. "
        f"Median (range) of {bench.rounds} round{'s' * (bench.rounds > 1)}."
    )


def findings(bench: BenchRun) -> Iterator[str]:
    cpu = {result.name: result.cpu_ms_per_gib for result in bench.bulk}
    for name, reference, sentence in CPU_COMPARISONS:
        if name in cpu and reference in cpu:
            yield _compare(sentence, cpu[name], cpu[reference])
    trips = {result.name: result.median_us for result in bench.latency}
    if "proxy-splice" in trips:
        sentence = "A small message takes {} as long by splice as by bouncing."
        yield _compare(sentence, trips["proxy-splice"], trips["proxy-wrapped"])
    yield from bench.notes


def show(bench: BenchRun, console: Console) -> None:
    console.print(setting(bench), end="\n\n")
    for title, header, rows in _sheets(bench):
        columns = [Column(header[0]), *(Column(text, justify="right") for text in header[1:])]
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
        for row in rows:
            table.add_row(*row)
        console.print(title, style="bold")
        console.print(table, "")


def markdown(bench: BenchRun) -> str:
    blocks = [setting(bench)]
    for title, header, rows in _sheets(bench):
        rule = ["---", *["--:"] * (len(header) - 1)]
        blocks += [f"### {title}", "\n".join(f"| {' | '.join(r)} |" for r in (header, rule, *rows))]
    if sentences := [f"- {sentence}" for sentence in findings(bench)]:
        blocks += ["### In short", "\n".join(sentences)]
    return "\n\n".join(blocks)


def _sheets(bench: BenchRun) -> Iterator[Sheet]:
    for experiment, title in EXPERIMENTS.items():
        bulk = [result for result in bench.bulk if result.experiment == experiment]
        latency = [result for result in bench.latency if result.experiment == experiment]
        if bulk:
            yield _bulk_sheet(f"{title}: the large file" if latency else title, bulk)
        if latency:
            yield _latency_sheet(f"{title}: a head and 1 KiB" if bulk else title, latency)


def _bulk_sheet(title: str, results: list[Bulk]) -> Sheet:
    header = ["Case", "CPU ms/GiB", "MiB/s", "Calls"]
    rows = [
        [r.label, _spread(r.cpu_ms_per_gib), _spread(r.mib_per_second), _calls(r.calls)]
        for r in results
    ]
    extras = {
        "Article ms/GiB": [ARTICLE.get(r.name) for r in results],
        "Bytes per splice": [r.bytes_per_splice for r in results],
    }
    for name, values in extras.items():
        if any(values):
            header.append(name)
            for row, value in zip(rows, values, strict=True):
                row.append(_number(value))
    return Sheet(title, header, rows)


def _latency_sheet(title: str, results: list[Latency]) -> Sheet:
    rows = [
        [r.label, _spread(r.median_us), _number(r.p99_us), f"{r.packets_per_reply:.1f}"]
        for r in results
    ]
    return Sheet(title, ["Case", "Median µs", "p99 µs", "Packets per reply"], rows)


def _compare(sentence: str, value: Spread, reference: Spread) -> str:
    overlap = value.min <= reference.max and reference.min <= value.max
    text = sentence.format(f"{value.median / reference.median:.2f} times")
    return f"{text} The ranges overlap." if overlap else text


def _spread(spread: Spread) -> str:
    return f"{spread.median:.0f} ({spread.min:.0f}-{spread.max:.0f})"


def _number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def _calls(calls: dict[str, int] | None) -> str:
    return _number(sum(calls.values()) if calls else None)
