"""The dashboard under 1,000 real processes, 30 days of history and 20 tabs.

.venv/bin/python -m benchmarks.dashboard [--processes N] [--services N] [--seconds N]
.venv/bin/python -m benchmarks.dashboard --crowd [--seconds N]

`--crowd` instead weighs an update of the overview at 1,900 services, and its cost to the collector.

The history is made up, and written through the store. A tab is a client that makes a page's
requests every second, since 20 real ones would measure the browser; one real page is timed apart.
"""

import argparse
import contextlib
import http.client
import itertools
import math
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastpath.monitor.records import Bytes
from fastpath.monitor.store.database import Store
from fastpath.monitor.store.series import RETENTION
from fastpath.web.cache import FRESH_SECONDS
from tests.support.daemon import Daemon
from tests.support.dashboard import admit, chromium
from tests.support.programs import Children, build_c, wait_for

TARGET_MS = 200
TARGET_KIB = 200
TARGET_PERCENT = 10  # of a core, for the collector in the crowd with no tab
CROWD = 1900
SETTLING_READINGS = 45  # until the sparklines are full, and baselines are learned
CPU_FIELDS = ("collector_cpu_seconds", "web_cpu_seconds")
PAGE = "overview?limit=100"  # what the overview's page asks for
TABS = 20
RANGES = (300, 3600, 86400, 30 * 86400)

TIME_REDRAWS = """async () => {
    const { redraw } = await import("./static/js/feed.js");
    const times = [];
    for (let i = 0; i < 100; i++) {
        scrollBy(0, 400);
        const start = performance.now();
        redraw();
        document.body.offsetHeight;
        times.push(performance.now() - start);
        await new Promise(requestAnimationFrame);
    }
    return times;
}"""


def write_history(state_dir, services):
    """A point for every service in every step that the store keeps, at each width."""
    now = int(time.time())
    moments = sorted(
        {t for width, kept in RETENTION.items() for t in range(now - kept, now, width)}
    )
    # Within the store's buffer, which closing flushes.
    batch = max(1, min(500, 20_000 // len(services)))
    for start in range(0, len(moments), batch):
        with contextlib.closing(Store(state_dir, 500 << 20)) as store:
            for moment in moments[start : start + batch]:
                usage = Bytes(*(random.randrange(1 << 30) for _ in range(4))), random.random()
                store.record(moment, dict.fromkeys(services, usage), elapsed=1)
        assert not any(store.status().dropped.values()), store.status()


def connect(daemon):
    connection = http.client.HTTPConnection(daemon.url.removeprefix("http://"))
    connection.headers = daemon.reader | {"Accept-Encoding": "gzip"}
    return contextlib.closing(connection)


def timed(connection, path):
    """Milliseconds until the whole answer has arrived."""
    start = time.perf_counter()
    connection.request("GET", path, headers=connection.headers)
    response = connection.getresponse()
    body = response.read()
    assert response.status == 200, (path, response.status, body[:200])
    return 1000 * (time.perf_counter() - start)


def p95(times):
    return sorted(times)[math.ceil(0.95 * len(times)) - 1]


def percent_of_a_core(before, after, name):
    return 100 * (after[name] - before[name]) / (after["now"] - before["now"])


def time_routes(daemon, services, rounds):
    """Every answer is worked out afresh: none comes from the web process's cache."""
    shared = ["overview", "processes", "services"]  # these three ask the collector the same thing
    times = {}
    with connect(daemon) as connection:
        for number in range(rounds):
            service = services[number % len(services)]
            paths = {name: name for name in (shared[number % 3], PAGE, "alerts", "status")}
            paths["services/ID"] = f"services/{service}"
            for seconds in RANGES:
                query = f"history?seconds={seconds - number}"
                paths[f"services/ID/history, {seconds} s"] = f"services/{service}/{query}"
            paths[f"history, {seconds} s"] = query
            for name, path in paths.items():
                times.setdefault(name, []).append(timed(connection, f"/api/v1/{path}"))
            time.sleep(FRESH_SECONDS + 0.1 * random.random())
    return times


def poll(daemon, paths, period, seconds):
    """Ask for each path in turn, once a period, from a random moment in it."""
    time.sleep(period * random.random())
    times, end = [], time.monotonic() + seconds
    with connect(daemon) as connection:
        while (start := time.monotonic()) < end:
            times += [timed(connection, path) for path in paths]
            time.sleep(max(0, start + period - time.monotonic()))
    return times


def under_tabs(daemon, services, tabs, seconds):
    """Three tabs in four show the overview, and the fourth a service of its own."""

    def requests(tab):
        service = f"/api/v1/services/{services[tab % len(services)]}"
        history = f"{service}/history?seconds={RANGES[tab // 4 % len(RANGES)]}"
        return ["/api/v1/status", *([service, history] if tab % 4 == 3 else [f"/api/v1/{PAGE}"])]

    before = daemon.get("/api/v1/status")
    with ThreadPoolExecutor(tabs + 1) as pool:
        health = pool.submit(poll, daemon, ["/healthz"], 0.2, seconds)
        pages = [pool.submit(poll, daemon, requests(tab), 1, seconds) for tab in range(tabs)]
        readings = set()
        while not health.done():
            readings.add(daemon.client.status().read_at)
            time.sleep(0.4)
    after = daemon.get("/api/v1/status")
    collector, web = (percent_of_a_core(before, after, name) for name in CPU_FIELDS)
    return {
        "API p95, ms": p95([each for page in pages for each in page.result()]),
        "/healthz p95, ms": p95(health.result()),
        "/healthz worst, ms": max(health.result()),
        "longest time between readings, ms": 1000
        * max(b - a for a, b in itertools.pairwise(sorted(readings))),
        "late readings": after["late_readings"] - before["late_readings"],
        "collector, % of a core": collector,
        "web process, % of a core": web,
        "web process, MiB": after["web_rss_bytes"] / (1 << 20),
    }


def time_page(daemon):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        admit(page, daemon)
        page.goto(daemon.url)
        rows = page.locator("table.processes tbody tr")
        rows.first.wait_for()
        return rows.count(), page.evaluate(TIME_REDRAWS)


def measure(daemon, args):
    def all_seen():
        overview = daemon.client.overview()
        return len(overview.processes) >= args.processes and overview

    services = [s.service.id for s in wait_for(all_seen, "the processes", interval=1).services]
    daemon.stop(signal.SIGTERM)
    write_history(daemon.state_dir, services)
    daemon.start()
    wait_for(all_seen, "the processes", interval=1)
    month = daemon.client.history(services[0], RANGES[-1])
    print(
        f"{args.processes} processes in {len(services)} services; {len(month.points)} points in "
        f"30 days; {daemon.client.status().store.bytes >> 20} MiB of database"
    )

    routes = time_routes(daemon, services, rounds=2 * args.seconds)
    print(f"\n{'uncached answer, ms':40}{'median':>9}{'p95':>9}{'requests':>10}")
    for name, times in sorted(routes.items()):
        print(f"{name:40}{statistics.median(times):9.1f}{p95(times):9.1f}{len(times):10}")

    one, many = (under_tabs(daemon, services, tabs, args.seconds) for tabs in (1, TABS))
    print(f"\n{'':40}{'1 tab':>9}{f'{TABS} tabs':>9}{'ratio':>10}")
    for name in one:
        ratio = f"{many[name] / one[name]:.2f}" if one[name] else ""
        print(f"{name:40}{one[name]:9.1f}{many[name]:9.1f}{ratio:>10}")

    rows, times = time_page(daemon)
    print(
        f"\nChromium redraws a table of {rows} rows while scrolling in "
        f"{statistics.median(times):.1f} ms (median), {p95(times):.1f} ms (p95)"
    )
    slowest = max(*map(p95, routes.values()), many["API p95, ms"], many["/healthz p95, ms"])
    met = slowest <= TARGET_MS and not many["late readings"]
    print(f"target, p95 within {TARGET_MS} ms and no late reading: {'met' if met else 'MISSED'}")
    return met


def cost_of_updates(daemon, path, seconds):
    """KiB an update before compression, then the collector's and the web process's CPU."""
    paths = [f"/api/v1/{each}" for each in ("status", path)] if path else []
    kib = sum(len(daemon.read(each)) for each in paths) / 1024
    before = daemon.get("/api/v1/status")
    poll(daemon, paths, 1, seconds)
    after = daemon.get("/api/v1/status")
    return kib, *(percent_of_a_core(before, after, name) for name in CPU_FIELDS)


def measure_crowd(daemon, args):
    """An update is the status and one page of the overview, and a tab makes one a second."""
    pages = {
        "a page": PAGE,
        "a page, sorted": f"{PAGE}&sort=-throughput",
        "a page, filtered": f"{PAGE}&filter=writer1&offset=500",
    }

    def all_seen():
        return daemon.get(f"/api/v1/{PAGE}")["page"]["services"] >= CROWD

    wait_for(all_seen, "the services", timeout=300, interval=1)
    daemon.wait_for_readings(SETTLING_READINGS)
    title = f"{CROWD:,} services, one tab"
    print(f"{title:28}{'KiB an update':>15}{'collector, % of a core':>24}{'web process':>13}")
    weights, costs = {}, {}
    for name, path in {"no tab": None, **pages, "the whole overview": "overview"}.items():
        weights[name], costs[name], web = cost_of_updates(daemon, path, args.seconds)
        print(f"{name:28}{weights[name]:15.1f}{costs[name]:24.1f}{web:13.1f}", flush=True)
    met = max(weights[name] for name in pages) < TARGET_KIB
    print(f"target, an update under {TARGET_KIB} KiB: {'met' if met else 'MISSED'}")
    cheap = costs["no tab"] <= TARGET_PERCENT
    print(f"target, the collector within {TARGET_PERCENT}%: {'met' if cheap else 'MISSED'}")
    return met and cheap


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--processes", type=int, default=1000)
    parser.add_argument("--services", type=int, default=125)
    parser.add_argument("--seconds", type=int, default=30, help="for each number of tabs")
    parser.add_argument("--crowd", action="store_true", help="weigh the overview's updates")
    args = parser.parse_args()
    if args.crowd:
        args.processes = args.services = CROWD
    with tempfile.TemporaryDirectory() as folder, Children() as children:
        command = [build_c("writers"), args.processes, args.services]
        writers = children.spawn(command, stdin=subprocess.DEVNULL)
        with Daemon(Path(folder), pids=[writers.pid]) as daemon:
            met = (measure_crowd if args.crowd else measure)(daemon, args)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
