"""The overview's table: filtered, sorted and paged by the collector, among real processes."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.daemon import Daemon
from tests.support.dashboard import DASH, admit, ask, region
from tests.support.programs import MIB, Children, build_c, kill_group, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("overview")]

PROCESSES, SERVICES = 240, 2
ROWS = "table.processes tbody tr"


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """writer0 is fast and writer1 bounces. Each has more processes than a page has rows."""
    with Children() as children:
        writers = children.spawn([build_c("writers"), PROCESSES, SERVICES])
        with Daemon(tmp_path_factory.mktemp("crowded"), pids=[writers.pid]) as daemon:
            wait_for(lambda: len(daemon.client.overview().processes) == PROCESSES, "the writers")
            daemon.ids = {s.service.name: s.service.id for s in daemon.client.overview().services}
            yield daemon


def overview(daemon, query):
    return daemon.get(f"/api/v1/overview?{query}")


@pytest.mark.parametrize("limit", [17, 61, 100])
def test_pages_hold_every_row_once(crowded, limit):
    whole = overview(crowded, "")
    assert (whole["page"], len(whole["processes"])) == (None, PROCESSES)
    query = f"unfold={','.join(crowded.ids.values())}&limit={limit}"
    pages = [overview(crowded, f"{query}&offset={n}") for n in range(0, PROCESSES + 2, limit)]
    listed = [(p["service"], p["pid"]) for page in pages for p in page["processes"]]
    assert listed == sorted((p["service"], p["pid"]) for p in whole["processes"])
    assert {page["page"]["rows"] for page in pages} == {PROCESSES + SERVICES}
    assert all(len(page["services"]) + len(page["processes"]) <= limit + 1 for page in pages)
    beyond = overview(crowded, f"{query}&offset=9999")
    assert beyond["page"]["offset"] == pages[-1]["page"]["offset"]


def test_it_sorts_and_filters(crowded):
    def names(query):
        return [service["name"] for service in overview(crowded, query)["services"]]

    assert names("sort=-ratio") == names("sort=name") == ["writer0", "writer1"]
    assert names("sort=ratio") == names("sort=-name") == ["writer1", "writer0"]
    assert names("sort=chunk") == names("sort=-chunk") == ["writer1", "writer0"]  # unknown last
    assert (names("filter=WRITER1+root"), names("filter=nothing")) == (["writer1"], [])
    page = overview(crowded, f"sort=-throughput&unfold={crowded.ids['writer1']}&filter=writer1")
    rates = [sum(process["rate"].values()) for process in page["processes"]]
    assert (len(rates), rates) == (99, sorted(rates, reverse=True))
    for query in "sort=size", "limit=101", "offset=-1", f"filter={'x' * 201}":
        answer = ask(f"{crowded.url}/api/v1/overview?{query}", token=crowded.read_token)
        assert (answer.status, query.partition("=")[0] in answer.json["error"]) == (400, True)


def test_the_count_follows_the_filter_and_escape_clears_both(crowded, page):
    page.goto(crowded.url)
    table = region(page, "Services")
    expect(table).to_contain_text(f"2 services, {PROCESSES} processes")
    page.keyboard.press("/")
    page.keyboard.type("writer1")
    expect(table).to_contain_text(f"1 of 2 services, 120 of {PROCESSES} processes")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Filter")).to_have_value("")
    expect(page.locator(ROWS)).to_have_count(2)
    assert "filter" not in page.url


def test_a_large_service_unfolds_over_pages_and_back_finds_the_place(crowded, page):
    page.goto(crowded.url)
    page.get_by_label("Processes of writer0").click()
    expect(region(page, "Services")).to_contain_text("Rows 1 to 100 of 122")
    for _ in range(2):  # the second passes all of its processes, and turns the page
        page.keyboard.press("j")
    expect(page.get_by_role("link", name="writer1", exact=True).last).to_be_focused()
    expect(page.locator(ROWS).first).to_contain_text(re.compile("writer0.*continued"))
    expect(page.locator(ROWS)).to_have_count(23)
    place = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("writer1")
    page.go_back()
    expect(page.locator(ROWS)).to_have_count(23)
    assert page.evaluate("scrollY") == place > 0
    expect(page.get_by_role("link", name="writer1", exact=True).last).to_be_focused()
    for name, rows in ("Previous", 100), ("Next", 23):
        button = page.get_by_role("button", name=name)
        button.press("Enter")
        expect(page.locator(ROWS)).to_have_count(rows)
        expect(button).to_be_disabled()
        page.wait_for_event("requestfinished", lambda request: "/overview" in request.url)
        expect(button).to_be_focused()


def test_a_selected_figure_stays_selected_and_goes_on_changing(crowded, page):
    page.goto(crowded.url)
    figure = page.locator(".tile", has_text="Throughput").locator(".figure")
    first = figure.evaluate("""(figure) => {
        const text = figure.firstChild;
        getSelection().setBaseAndExtent(text, 0, text, text.length);
        return figure.textContent;
    }""")
    expect(figure).not_to_have_text(first)
    assert figure.evaluate("(figure) => figure.textContent === getSelection().toString()")

    page.keyboard.press("3")
    expect(page.locator(".tile .figure").first).to_have_text("Healthy")
    page.keyboard.press("p")
    expect(page.locator("#banner")).to_contain_text("The monitor runs on")
    expect(page.locator(".tile .figure").first).to_have_text("Healthy")


@pytest.mark.full
def test_a_server_that_goes_idle_outlives_a_restart_and_exits(page, spawn, tmp_path):
    server = Copier(spawn, tmp_path, "lone", "-file", make_file(tmp_path / "f", MIB)).deploy("raw")
    row = page.locator("tr.service")
    with Daemon(tmp_path, pids=[server.process.pid]) as daemon:
        admit(page, daemon)
        page.goto(daemon.url)
        with Load(server):
            expect(row.locator("td.ratio")).to_have_text("100%")
        expect(row).to_contain_text("idle")
        assert row.locator("td.ratio").inner_text() == DASH
        assert page.locator(".tile .figure").first.inner_text() == DASH

        daemon.stop()
        daemon.start()
        daemon.wait_for_readings(3)
        expect(row).to_contain_text(re.compile("running.*idle"))
        kill_group(server.process)
        expect(row).to_contain_text("exited")
        expect(page.locator(".card.warning")).to_contain_text("every process in the --pid scope")
        page.goto("about:blank")
    page.complaints[:] = [text for text in page.complaints if "Failed to load" not in text]
