"""History between any two times, in the API and the address."""

import re
import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from fastpath.monitor.records import Bytes
from fastpath.monitor.store.series import HOUR
from tests.support.dashboard import admit, ask, region
from tests.support.programs import MIB, wait_for
from tests.support.store import opened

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


@pytest.fixture(scope="module")
def aged(daemon):
    """Three days before the daemon's start, written and aged by its own store, less two outages.

    Stopping the daemon for that makes a third, which is in the newest step of a long range.
    """
    service = wait_for(lambda: daemon.client.overview().services, "a service")[0].service
    start = int(daemon.client.status().started_at) - 2
    hour = start // HOUR * HOUR
    outages = [range(at + 10, at + 50) for at in (hour - 50 * HOUR, hour - 2 * HOUR)]
    daemon.stop()
    stopped = time.time()
    edges = [hour - 72 * HOUR, *(t for each in outages for t in (each.start, each.stop)), start]
    for first, stop in zip(edges[::2], edges[1::2], strict=True):
        with opened(daemon.state_dir) as store:
            usage = {service.id: (Bytes(fast=MIB * (stop - first)), 1.0)}
            store.record(stop - 1, usage, elapsed=stop - first)
    daemon.start()
    daemon.wait_for_readings(2)
    url = f"{daemon.url}/services/{service.id}"
    return SimpleNamespace(url=url, outages=outages, stopped=stopped, beginning=edges[0])


def drawn(page):
    """The spans of the bands for missing data, and of the lines in the chart of the ratio."""
    expect(page.locator(".chart")).to_contain_text("Fast-path ratio")
    return page.locator(".chart").evaluate("""({layout, data: [{x, y}]}) => {
        const seconds = (text) => Date.parse(text) / 1000;
        return [
            layout.shapes.filter((s) => s.type === "rect").map((s) => [s.x0, s.x1].map(seconds)),
            x.flatMap((at, i) => (y[i] && y[i + 1] ? [[at, x[i + 1]].map(seconds)] : [])),
        ];
    }""")


@pytest.mark.parametrize(("which", "step"), [(0, "15 min"), (1, "60 s")])
def test_zooming_in_on_an_old_outage_shows_it_to_the_second(aged, page, which, step):
    outage = aged.outages[which]
    page.goto(f"{aged.url}?from={outage.start - 5}&to={outage.stop + 5}")
    expect(region(page, "History")).to_contain_text(f"in steps of {step}")
    bands, lines = drawn(page)
    assert {tuple(band) for band in bands} == {(outage.start, outage.stop)}
    assert [(end <= outage.start, start >= outage.stop) for start, end in lines] == [
        (True, False),
        (False, True),
    ]
    expect(page.locator(".chart")).to_contain_text("No data")


def test_a_long_range_shows_every_outage_even_in_its_newest_step(aged, page):
    page.goto(f"{aged.url}?range=7d")
    expect(region(page, "History")).to_contain_text("in steps of 15 min")
    starts = sorted({start for start, _ in drawn(page)[0]})
    assert starts[:2] == [outage.start for outage in aged.outages]
    assert starts[-1] == pytest.approx(aged.stopped, abs=5)


def test_earlier_keeps_the_width_at_the_start_of_the_data(aged, page):
    page.goto(f"{aged.url}?from={aged.beginning}&to={aged.beginning + 600}")
    for back in 300, 600, 900:
        with page.expect_response(lambda r, back=back: f"from={aged.beginning - back}" in r.url):
            page.get_by_role("button", name="Earlier").click()
        assert page.url.endswith(f"from={aged.beginning - back}&to={aged.beginning - back + 600}")
        page.wait_for_event("requestfinished", lambda request: "/history" in request.url)
    expect(page.locator(".chart")).to_contain_text("No data")


def test_an_error_in_the_time_fields_goes_with_its_cause(aged, page):
    page.goto(aged.url)
    problem, show = page.get_by_role("alert"), page.get_by_role("button", name="Show", exact=True)
    for mend in page.get_by_role("button", name="Earlier").click, None:
        page.get_by_label("From", exact=True).fill("2999-01-01T00:00")
        show.click()
        expect(problem).to_have_text("The end must be later than the start.")
        if mend:
            mend()
            expect(page.get_by_label("From", exact=True)).not_to_have_value(re.compile("2999"))
        else:
            page.get_by_label("To", exact=True).fill("2999-01-02T00:00")
            expect(problem).to_have_text("The start must be in the past.")
            page.get_by_label("From", exact=True).fill("2001-01-01T00:00")
        expect(problem).to_have_count(0)
    show.click()
    expect(page).to_have_url(re.compile("from=978"))


def test_times_name_the_readers_zone(aged, daemon, browser):
    with browser.new_context(timezone_id="Asia/Kolkata") as context:
        admit(page := context.new_page(), daemon)
        page.goto(aged.url)
        expect(region(page, "History")).to_contain_text("Times are GMT+5:30")
        expect(region(page, "Deployments")).to_contain_text(re.compile(r":\d\d GMT\+5:30"))
