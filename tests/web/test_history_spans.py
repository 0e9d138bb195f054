"""History between any two times, in the API and the address."""

import contextlib

import pytest
from playwright.sync_api import expect

from fastpath.monitor.records import Bytes
from fastpath.monitor.store.database import Store
from tests.support.dashboard import ask
from tests.support.programs import MIB, wait_for

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("history_spans")]


def test_the_api_takes_any_span(daemon):
    daemon.wait_for_readings(4)
    young = daemon.get("/api/v1/history?from=0")
    first = int(young["start"])
    assert (young["step"], young["points"][0]["time"]) == (1, first)
    part = daemon.get(f"/api/v1/history?from={first + 1}&to={first + 2}")
    assert part["points"] == young["points"][1:3]
    assert daemon.get(f"/api/v1/history?seconds=1&to={first + 2}") == part
    for query, words in ("from=5&to=5", "earlier"), ("from=x", "Unix"), ("start=1", "from, to"):
        answer = ask(f"{daemon.url}/api/v1/history?{query}", token=daemon.read_token)
        assert (answer.status, words in answer.json["error"]) == (400, True)


def test_a_long_range_fits_a_young_daemon_and_the_address_takes_a_span(daemon, page):
    service = wait_for(lambda: daemon.client.overview().services, "a service")[0].service
    page.goto(f"{daemon.url}/services/{service.id}?range=30d")
    expect(page.get_by_role("region", name="History")).to_contain_text("in steps of 1 s")
    expect(page.locator(".chart")).to_contain_text("Fast-path ratio")
    expect(page.locator(".chart")).not_to_contain_text("No data")
    page.goto(f"{daemon.url}/services/{service.id}?from=1000&to=2000")
    expect(page.locator(".chart")).to_contain_text("No data")
    page.get_by_role("button", name="6h").click()
    expect(page.locator(".chart")).not_to_contain_text("No data")
    assert page.url.endswith("?range=6h")


@pytest.mark.full
def test_a_minutes_outage_shows_on_6_and_24_hours(daemon, page):
    """The day before the daemon's start is written through the store, less one minute."""
    service = wait_for(lambda: daemon.client.overview().services, "a service")[0].service
    start = int(daemon.client.status().started_at) // 3600 * 3600
    outage = start - 2 * 3600
    daemon.stop()
    for hour in range(start - 25 * 3600, start, 3600):  # closing waits only so long for a flush
        with contextlib.closing(Store(daemon.state_dir, 500 * MIB)) as store:
            for minute in range(hour, hour + 3600, 60):
                if minute != outage:
                    store.record(minute + 59, {service.id: (Bytes(fast=MIB), 0.1)}, elapsed=60)
    daemon.start()
    chart = page.locator(".chart")
    bars = """chart => chart.layout.shapes.filter((shape) => shape.name === "outage")
        .map((shape) => Date.parse(shape.x0) / 1000)"""
    for name in "6h", "24h":
        page.goto(f"{daemon.url}/services/{service.id}?range={name}")
        expect(chart).to_contain_text("Fast-path ratio")
        [bar] = {time for time in chart.evaluate(bars) if time < start - 3600}
        assert bar == pytest.approx(outage, abs=120)  # the start of its step
