"""The pages of a service, an alert and the report tell each real incident as it was."""

import re
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import DASH, log_in, region, token
from tests.support.incidents import RUNBOOK, Incidents
from tests.support.programs import wait_for

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("incidents"), pytest.mark.timeout(400)]

WRAPPER = "main.(*countingReader).Read"


@pytest.fixture(scope="module")
def incidents(tmp_path_factory):
    with Incidents(tmp_path_factory.mktemp("incidents")) as played:
        yield played.play()


@pytest.fixture
def visit(incidents, page):
    """Opens a path, by default without the chart's library, which takes a second to load."""

    def visit(path, chart=False):
        page.unroute("**/plotly.min.js")
        if not chart:
            page.route("**/plotly.min.js", lambda route: route.fulfill(body=_NO_PLOTLY))
        page.goto(f"{incidents.daemon.url}/{path}")

    return visit


_NO_PLOTLY = "Plotly = {react(element) { element.on = () => {}; }};"


def options(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def span(page):
    return [int(options(page).get(end, 0)) for end in ("from", "to")]


def column(page, card, heading):
    return region(page, card).locator(f"td[data-heading='{heading}']")


def tile(page, label):
    return page.locator(".tile", has=page.get_by_text(label, exact=True))


def point_at(page, label):
    """In one step, since a live chart replaces its labels every second."""
    script = """(label) => {
        document.querySelector(".chart").scrollIntoView({block: "center"});
        const labels = [...document.querySelectorAll(".chart .annotation text")];
        const box = labels.find((each) => each.textContent.includes(label)).getBoundingClientRect();
        return [box.x + box.width / 2, box.y + box.height / 2];
    }"""
    page.mouse.move(*page.evaluate(script, label))


def become_admin(incidents, page, visit):
    visit("login?next=status")
    log_in(page, token(incidents.daemon, "admin"))
    expect(page.get_by_role("button", name="Log out")).to_be_visible()


def test_every_running_deployment_and_port_is_listed_the_worst_first(incidents, page, visit):
    visit("services/twins")
    copying, fast = map(str, incidents.twins)
    expect(column(page, "Running now", "Port")).to_contain_text([copying, fast])
    expect(column(page, "Running now", "Fast path")).to_contain_text(["0%", "100%"])
    expect(column(page, "Running now", "CPU per GiB")).to_contain_text(["ms", "ms"])
    expect(column(page, "Running now", "Read")).to_contain_text(["MiB", "0 B"])
    expect(region(page, "Why")).to_contain_text(re.compile("Deployment #1.*bounced through"))
    expect(region(page, "Why")).not_to_contain_text("against")  # nothing came before the first
    expect(page.locator("main")).not_to_contain_text("stayed in the kernel")
    expect(tile(page, "Read into user space")).to_contain_text(re.compile(r"\d [MG]iB"))


def test_ports_that_share_a_process_get_no_cpu_figure_of_their_own(incidents, page, visit):
    service = incidents.daemon.process_view(incidents.two_ports.pid)["service_id"]
    visit(f"services/{service}")
    expect(column(page, "Running now", "Fast path")).to_contain_text(["0%", "100%"])
    expect(column(page, "Running now", "CPU per GiB")).to_contain_text(["shared", "shared"])
    expect(region(page, "Deployments")).to_contain_text(re.compile(r"CPU per GiB relayed ?\d"))
    expect(column(page, "Chunk sizes", "Size")).to_contain_text(["32 KiB", "48 KiB"])
    [deployment] = incidents.daemon.client.service(service).deployments
    assert {flow.cpu_ms_per_gib for flow in deployment.flows} == {None}
    assert "CPU ms per GiB" in deployment.diagnosis.cost
    reads = {chunk.size: chunk.calls for chunk in deployment.chunks}
    assert reads[32 << 10] == pytest.approx(reads[48 << 10], rel=0.2)


def test_a_port_shows_where_it_encrypts(page, visit):
    visit("services/secure")
    expect(column(page, "Running now", "TLS").first).to_have_text("in user space")
    expect(tile(page, "Throughput")).to_contain_text("of it rebuffered")


def test_both_pages_say_what_to_roll_back_to(incidents, page, visit):
    alert = incidents.alert("mapped")
    for path in f"alerts/{alert.id}", f"services/{alert.service_id}":
        visit(path)
        expect(region(page, "What changed")).to_contain_text(re.compile("Last good.*#1.*started"))
        expect(page.get_by_text("Cost: ")).to_be_visible()


def test_an_alert_lists_the_sources_that_regressed(incidents, page, visit):
    visit(f"alerts/{incidents.alert('rolled').id}")
    expect(column(page, "Sources", "Source")).to_contain_text(["incidents"])


def test_a_move_to_mmap_has_figures_and_no_ratio(incidents, page, visit):
    visit("services/mapped")
    expect(tile(page, "Fast-path ratio")).to_contain_text(
        re.compile(f"{DASH}.*written from memory")
    )
    compared = region(page, "Deployments")
    expect(compared).to_contain_text(re.compile("File → socket ?100%nothing relayed"))
    expect(compared).to_contain_text(re.compile(r"Written from memory ?\d+ B[\d.]+ [MG]iB"))
    expect(column(page, "Running now", "Deployment").first).to_contain_text("#2 Alert")
    worst = region(page, "Running now").locator("tbody tr").first
    expect(worst).to_contain_text(re.compile(r"from memory100%.*B\d"))  # its baseline, and calls
    visit(f"alerts/{incidents.alert('mapped').id}")
    expect(tile(page, "Left the fast path")).to_contain_text(re.compile(r"\d%.*from memory"))
    expect(region(page, "Possible causes")).to_contain_text(re.compile("Check whether.*mmap"))
    expect(region(page, "The fix")).to_have_count(0)


def test_after_a_rollback_both_stacks_show_and_the_pair_holds(incidents, page, visit):
    visit("services/rolled")
    expect(region(page, "Verdict")).to_contain_text(re.compile("#3.*stayed in the kernel"))
    expect(region(page, "Why #2 copied")).to_contain_text(re.compile("Found ?by comparison"))
    good, bad = (region(page, "Stacks").locator("figure").nth(side) for side in (0, 1))
    expect(good).to_contain_text("#1: its fast calls")
    expect(good.locator(".gone")).to_contain_text(["net.sendFile"])
    expect(bad.locator(".added.wrapper")).to_contain_text(WRAPPER)
    expect(page.locator(":is(.added, .gone)", has_text="main.handle")).to_have_count(0)

    page.get_by_label("After").select_option("3")
    assert options(page) == {"before": "1", "after": "3"}
    visit("services/rolled?after=2")
    expect(page).to_have_url(re.compile(r"after=2&before=1$"))
    visit("services/rolled?before=99")
    expect(region(page, "Deployments")).to_contain_text("rolled has no deployment 99")
    expect(region(page, "Stacks")).to_have_count(0)
    page.get_by_label("Before").select_option("1")
    expect(region(page, "Stacks")).to_be_visible()


def test_both_sides_of_a_pair_have_their_ports_calls_and_periods(incidents, page, visit):
    visit("services/rolled?before=2&after=3")
    port = incidents.rolled.port
    expect(region(page, "Deployments")).to_contain_text(f"Ports {port}{port}")
    expect(region(page, "System calls")).to_contain_text(re.compile("#2read.*#3sendfile"))
    expect(region(page, "Chunk sizes")).to_contain_text(re.compile("bounced in #3.*#232 KiB"))
    expect(region(page, "Verdict")).to_contain_text(re.compile(r"In its last \d+ s with traffic"))
    visit("services/rolled")
    expect(region(page, "Deployments")).to_contain_text("Totals since each began")
    expect(region(page, "Why #2 copied")).to_contain_text(re.compile(r"In \d+ s of the regression"))
    visit("report")
    expect(region(page, "Services")).to_contain_text(re.compile(r":\d\d \w+ to .*:\d\d"))
    for fix in incidents.daemon.get("/api/v1/report")["fixes"]:
        assert re.match(r"In (the report's span|\d+ s of the regr)", fix["diagnosis"]["summary"])


@pytest.mark.parametrize("service", ["mended", "trickle"])
def test_the_stacks_show_the_copies_of_one_that_is_mostly_fast(page, visit, service):
    visit(f"services/{service}")
    expect(page.locator("figure.copying")).to_contain_text(WRAPPER)
    expect(page.locator("figure.copying")).to_contain_text(re.compile(r"\([\d.]+% of its bytes"))
    expect(page.locator("figure.direct")).to_contain_text("net.sendFile")


def test_a_download_every_three_seconds_is_drawn_even_on_a_phone(page, visit):
    page.set_viewport_size({"width": 360, "height": 800})
    visit("services/seldom", chart=True)
    expect(page.locator(".chart")).to_contain_text("Fast-path ratio")
    strokes = "(paths) => paths.filter((path) => path.getTotalLength() > 0).length"
    for panel in "xy", "xy3":
        lines = page.locator(f".subplot.{panel} .js-line")
        wait_for(lambda lines=lines: lines.evaluate_all(strokes) >= 3, f"three strokes in {panel}")


def test_a_link_and_back_keep_both_zooms(incidents, page, visit):
    end = int(incidents.alert("rolled").ended_at)
    visit(f"services/rolled?from={end - 20}&to={end}")
    page.locator(".flame .wrapper").click()
    zoomed_out = page.locator(".copying .flame", has_text="[write]")
    expect(zoomed_out).to_have_count(0)
    page.get_by_role("link", name="Link to this pair").click()
    expect(page).to_have_url(re.compile("after=2#compare"))
    page.get_by_role("link", name="Status").click()
    page.go_back()
    expect(page.locator(".flame .wrapper")).to_be_visible()
    assert (span(page), zoomed_out.count()) == ([end - 20, end], 0)

    start = page.get_by_label("From", exact=True)
    first = start.input_value()
    page.get_by_role("button", name="Earlier").click()
    expect(start).not_to_have_value(first)
    page.go_back()
    expect(start).to_have_value(first)


def test_a_paused_page_zooms_and_keeps_its_figures(incidents, page, visit):
    visit("services/files")
    # A choice that is on its way at the pause still arrives.
    page.get_by_role("button", name="6h").evaluate("""(button) => {
        button.click();
        button.dispatchEvent(new KeyboardEvent("keydown", {key: "p", bubbles: true}));
    }""")
    expect(page.get_by_role("button", name="6h")).to_have_attribute("aria-pressed", "true")
    frozen = region(page, "Running now").inner_text()
    incidents.daemon.wait_for_readings(2)
    page.get_by_role("button", name="1h").click()
    expect(page.get_by_role("button", name="1h")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".pulse")).to_have_text("Paused")
    assert region(page, "Running now").inner_text() == frozen


def test_a_paused_table_sorts_its_own_figures_as_the_daemon_would(incidents, page, visit):
    visit("")
    rows = page.locator("tr.service")
    expect(rows.first).to_be_visible()
    page.keyboard.press("p")
    frozen = rows.all_inner_texts()
    incidents.daemon.wait_for_readings(2)
    for direction in "ascending", "descending":
        page.get_by_role("button", name="Fast path").click()
        expect(page.locator("th.ratio")).to_have_attribute("aria-sort", direction)
        texts = rows.locator("td.ratio").all_inner_texts()
        known = [float(text.rstrip("%")) for text in texts if text != DASH]
        assert known == sorted(known, reverse=direction == "descending")
        assert DASH not in texts[: len(known)]
        assert sorted(rows.all_inner_texts()) == sorted(frozen)
    page.get_by_role("button", name="Fast path").click()
    expect(page.locator("th[aria-sort]")).to_have_count(0)
    assert rows.all_inner_texts() == frozen

    page.get_by_label("Filter").fill("rolled")  # which needs the daemon, and so ends the pause
    expect(rows).to_have_count(1)
    expect(page.locator(".pulse")).to_have_text("Live")


def test_on_a_phone_the_banner_never_hides_the_focused_row(page, visit):
    page.set_viewport_size({"width": 320, "height": 568})
    visit("")
    expect(page.locator("tr.service").first).to_be_visible()
    clear = """() => document.activeElement.closest("tr, article").getBoundingClientRect().bottom
        <= document.getElementById("banner").getBoundingClientRect().top"""
    rows = page.locator("a[data-row]").count()
    for _ in range(rows - 3):
        page.keyboard.press("j")
    page.keyboard.press("p")
    expect(page.locator("#banner")).to_contain_text("paused")
    wait_for(lambda: page.evaluate(clear), "the row to come out from under the banner", 5)
    for _ in range(3):
        page.keyboard.press("j")
        assert page.evaluate(clear)


def test_history_opens_on_the_alert_and_can_be_explored(incidents, page, visit):
    alert, chart = incidents.alert("rolled"), page.locator(".chart")
    visit(f"alerts/{alert.id}", chart=True)
    page.get_by_role("link", name="Open the service").click()
    first, last = span(page)
    assert alert.started_at - 130 < first < alert.started_at < alert.ended_at < last

    # An hour's steps crowd the three deployments into a few pixels.
    visit("services/rolled?range=1h", chart=True)
    expect(chart.locator(".annotation", has_text="2 deploys")).to_be_visible()
    point_at(page, "Deploy #2")
    expect(chart.locator(".hovertext")).to_contain_text("#2, which caused BounceRegression")
    point_at(page, "Alert")
    expect(chart.locator(".hovertext")).to_contain_text("BounceRegression, after deploy #2")

    def drag(start, end):
        before, box = span(page), chart.locator(".nsewdrag").first.bounding_box()
        y = box["y"] + box["height"] - 5
        page.mouse.move(box["x"] + start * box["width"], y)
        page.mouse.down()
        page.mouse.move(box["x"] + end * box["width"], y, steps=3)
        page.wait_for_event("requestfinished", lambda request: "/history" in request.url)
        with page.expect_response(lambda response: "history?from" in response.url):
            page.mouse.up()
        wait_for(lambda: page.evaluate("0") or span(page) != before, "the address to change")
        return span(page)

    now = int(alert.ended_at)
    first, last = drag(0.25, 0.75)
    assert last - first == pytest.approx(1800, abs=30)
    assert "range" not in options(page)

    zone = ZoneInfo(page.evaluate("Intl.DateTimeFormat().resolvedOptions().timeZone"))
    for label, time in ("From", now - 10), ("To", now):
        text = f"{datetime.fromtimestamp(time, zone):%Y-%m-%dT%H:%M:%S}".removesuffix(":00")
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("button", name="Show", exact=True).click()
    expect(page).to_have_url(re.compile(f"from={now - 10}&to={now}$"))
    expect(region(page, "History")).to_contain_text("steps of 1 s")
    page.get_by_role("button", name="Later").click()
    expect(page).to_have_url(re.compile(f"from={now - 5}&to={now + 5}$"))
    shown = "c => Date.parse(c.layout.xaxis.range[0].replace(' ', 'T')) / 1000"
    wait_for(lambda: chart.evaluate(shown) == now - 5, "the chart")
    page.keyboard.down("Shift")
    assert drag(0.4, 0.7) == [now - 8, now + 2]


@pytest.mark.parametrize(
    ("query", "words"), [("from=x", "Unix"), ("from=99999999999", "not begun")]
)
def test_a_bad_span_spoils_only_the_history(page, visit, query, words):
    visit(f"services/files?{query}")
    expect(region(page, "History")).to_contain_text(words)
    expect(region(page, "Running now")).to_be_visible()
    page.get_by_role("button", name="5m").click()
    expect(region(page, "History")).to_contain_text("steps of")
    page.complaints[:] = [text for text in page.complaints if "status of 40" not in text]


def test_a_recovered_alert_is_told_in_the_past_with_a_later_version(incidents, page, visit):
    visit(f"alerts/{incidents.alert('rolled').id}")
    expect(page.locator("h1")).to_contain_text("rolled bounced its file-to-socket traffic")
    expect(page.locator(".ending")).to_contain_text(re.compile(r"It recovered on .*, after \d+ "))
    expect(page.get_by_role("link", name="Runbook")).to_have_attribute("href", RUNBOOK)
    expect(page.locator(".headline button")).to_have_count(0)
    expect(region(page, "Why")).not_to_contain_text(re.compile("0.00 cores|`"))
    visit(f"alerts/{incidents.alert('ruled').id}")  # ended too, so its own words are final
    # A look at a crowded /proc can time out, and the mark then waits for the next deployment.
    wait_for(lambda: "deployment 2" in incidents.daemon.client.mark("ruled", "v7"), "the mark", 60)
    expect(tile(page, "Deployment")).to_contain_text("#2 v7")


def test_what_a_rule_decides_names_the_rule_and_has_no_button(incidents, page, visit):
    for service, words in [
        ("floor", r"Rule 1 \(floor\) demands a ratio of at least 90%.*the contract says so"),
        ("ruled", r"Rule 2 \(ruled\) accepts this until .*2999.*checksums, until the migration"),
    ]:
        visit(f"alerts/{incidents.alert(service).id}")
        expect(page.locator(".rule")).to_contain_text(re.compile(words))
        expect(page.locator(".headline button")).to_have_count(0)
    visit("services/ruled")
    expect(region(page, "Running now")).to_contain_text(re.compile(r"accepted.*Rule 2 \(ruled\)"))
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)


def test_accept_and_undo_by_keyboard_lead_to_the_alert_that_returned(incidents, page, visit):
    alert, outcome = incidents.alert("files"), page.locator(".outcome")
    become_admin(incidents, page, visit)
    visit(f"alerts/{alert.id}")
    accept = page.get_by_role("button", name="Accept")
    expect(accept).to_be_visible()
    page.route("**/api/v1/**", lambda route: route.abort())
    accept.click()
    expect(outcome).to_contain_text("Accept failed: the daemon cannot be reached")
    page.unroute("**/api/v1/**")
    expect(outcome).to_be_empty()
    page.complaints[:] = [text for text in page.complaints if "ERR_FAILED" not in text]

    accept.press("Enter")
    expect(outcome).to_contain_text("Done: files's present traffic")
    page.keyboard.press("Enter")
    incidents.daemon.wait_for_readings(1)
    expect(page.locator(".headline .badge")).to_have_text("Accepted")
    assert incidents.alert("files").undone_at is None
    assert incidents.daemon.get("/api/v1/services/files")["undoable"]

    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".headline .badge")).to_have_text("Acceptance undone")
    expect(page.locator(".headline button")).to_have_count(0)
    page.get_by_role("link", name="the alert returned").click(timeout=60_000)
    expect(page.locator(".headline .badge")).to_contain_text("Firing")
    assert alert.id not in page.url

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/accept", lose_the_answer)
    accept.click()
    expect(page.locator(".headline .badge")).to_have_text("Accepted")
    expect(page.get_by_role("button", name="Undo")).to_be_enabled()
    assert outcome.inner_text() == ""
    page.complaints[:] = [text for text in page.complaints if "ERR_FAILED" not in text]


def test_a_message_keeps_its_names_and_backticks(page, visit):
    visit("services/a`b`c")
    expect(page.locator(".empty")).to_contain_text("no service is called 'a`b`c'")
    page.complaints[:] = [text for text in page.complaints if "404" not in text]


def test_a_silence_shows_wherever_its_alert_does_and_can_be_ended(incidents, page, visit):
    become_admin(incidents, page, visit)
    visit("?filter=quiet")
    expect(page.locator("tr.service")).to_contain_text("Silenced")
    for path in "services/quiet", "alerts":
        visit(path)
        expect(page.locator(".silence")).to_contain_text(re.compile("1 alert.*disks"))
        expect(page.locator("article", has_text="quiet")).to_contain_text("Silenced")
    visit(f"alerts/{incidents.alert('quiet').id}")
    expect(region(page, "Delivery")).to_contain_text("because of the silence")
    expect(region(page, "Delivery")).to_contain_text(
        re.compile("not told. quiet was silenced.*disks")
    )
    page.get_by_role("button", name="End the silence").click()
    expect(region(page, "Delivery")).to_contain_text("HTTP 200")
    expect(page.locator(".silence")).to_have_count(0)


def test_the_report_ranks_services_and_leads_to_their_stacks(incidents, page, visit):
    visit("status")
    page.get_by_role("link", name="Report").click()
    expect(column(page, "Services", "Service").filter(has_text="floor")).to_be_visible()
    page.get_by_role("button", name="1h").click()
    expect(page.get_by_role("button", name="1h")).to_have_attribute("aria-pressed", "true")
    texts = column(page, "What to fix first", "Saves").all_inner_texts()
    cores = [float(text.split()[0].replace("<0.01", "0")) for text in texts]
    assert cores == sorted(cores, reverse=True)
    rows = region(page, "What to fix first").get_by_role("row")
    fix = rows.filter(has_text=re.compile(f"twins copies .*{re.escape(WRAPPER)}")).first
    expect(fix).to_contain_text(re.compile(r"cores, [\d.]+%.* to .*io.LimitReader"))
    fix.get_by_role("link").click()
    expect(page.locator(".flame .wrapper")).to_be_in_viewport()


def test_no_view_reaches_past_a_phone_of_320_pixels(incidents, page, visit):
    page.set_viewport_size({"width": 320, "height": 640})
    alert = f"alerts/{incidents.alert('rolled').id}"
    for path in "", "alerts", alert, "services/rolled", "services/twins", "status", "report":
        visit(path)
        expect(page.locator("main .card").first).to_be_visible()
        beyond = page.evaluate("""() => [...document.querySelectorAll(
                "td, .processes th, .tile, .card > *, input, select, button, nav")]
            .filter((element) => element.getBoundingClientRect().right > innerWidth - 12)
            .map((element) => element.outerHTML.slice(0, 80))""")
        assert (beyond, page.evaluate("document.documentElement.scrollWidth")) == ([], 320), path
