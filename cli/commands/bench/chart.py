"""A bench run as bars: in the terminal, or as a page that needs no network."""

import json
from html import escape

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fastpath.cli.commands.bench.tables import setting
from fastpath.server.bench.cases import EXPERIMENTS
from fastpath.server.bench.results import BenchRun, Bulk, Spread

FAST, BOUNCED, NEUTRAL = "#2a9d8f", "#e76f51", "#6c8ebf"


def show(bench: BenchRun, console: Console) -> None:
    results = [r for r in bench.bulk if r.experiment in ("file", "proxy")] or bench.bulk
    if not results:
        return
    longest = max(result.cpu_ms_per_gib.median for result in results)
    block = "#" if console.options.ascii_only else "▇"
    chart = Table.grid(padding=(0, 1))
    chart.add_column()
    chart.add_column(justify="right")
    for result in results:
        cpu, colour = result.cpu_ms_per_gib.median, _colour(result)
        bar = Text(block * max(round(40 * cpu / longest), 1), colour, no_wrap=True)
        chart.add_row(result.label, f"{cpu:.0f}", bar)
    console.print("CPU, in ms per GiB", style="bold")
    console.print(chart, "")


def html(bench: BenchRun) -> str:
    from fastpath.web.assets import plotly_script  # Flask is slow to import

    panels: dict[tuple[str, str], list[tuple[str, Spread, str]]] = {}
    for bulk in bench.bulk:
        bar = bulk.label, bulk.cpu_ms_per_gib, _colour(bulk)
        panels.setdefault((bulk.experiment, "server CPU, ms per GiB"), []).append(bar)
    for latency in bench.latency:
        bar = latency.label, latency.median_us, NEUTRAL
        panels.setdefault((latency.experiment, "round trip, µs"), []).append(bar)
    figures = [_figure(*panel, bars) for panel, bars in panels.items()]
    as_script = json.dumps(figures, separators=(",", ":")).replace("<", "\\u003c")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>fastpath bench</title>'
        '<body style="font-family: sans-serif; max-width: 56rem; margin: 2rem auto">'
        f"<h1>What bouncing costs</h1><p>{escape(' '.join([setting(bench), *bench.notes]))}</p>"
        f"{'<section></section>' * len(figures)}"
        f"<script>{plotly_script().read_text('utf-8')}</script>"
        f"<script>{as_script}.forEach((figure, n) => "
        'Plotly.newPlot(document.querySelectorAll("section")[n], figure))</script></body></html>'
    )


def _figure(experiment: str, unit: str, bars: list[tuple[str, Spread, str]]) -> dict[str, object]:
    """For plotly's JavaScript, which is all of plotly that the packages hold."""
    labels, spreads, colours = zip(*bars, strict=True)
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": labels,
        "x": [s.median for s in spreads],
        "error_x": {
            "array": [s.max - s.median for s in spreads],
            "arrayminus": [s.median - s.min for s in spreads],
        },
        "marker": {"color": colours},
    }
    layout = {
        "title": {"text": EXPERIMENTS[experiment], "x": 0.05},
        "height": 130 + 32 * len(bars),
        "margin": {"l": 220, "t": 50, "b": 60},
        "xaxis": {"title": {"text": unit}},
        "yaxis": {"autorange": "reversed", "automargin": True, "ticks": "outside"},
    }
    return {"data": [trace], "layout": layout, "config": {"responsive": True}}


def _colour(result: Bulk) -> str:
    return BOUNCED if "wrapped" in result.name else FAST
