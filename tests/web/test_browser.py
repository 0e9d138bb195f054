"""Chromium on a real regression."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import another_dashboard, ask, log_in, region, regression, token
from tests.support.programs import ROOT, build_c, free_port, peer, wait_for_port

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("browser")]

WRAPPER = "main.(*countingReader).Read"
MARKUP = "<img><b>markup"
ROWS = "table.processes tbody tr.service"


@pytest.fixture(scope="module")
def marked_up(daemon, tmp_path_factory):
    """A regression in a service whose name and version look like HTML."""
    with regression(daemon, tmp_path_factory.mktemp("markup"), MARKUP) as service:
        daemon.client.mark(MARKUP, "<a href=x>v</a>")
        yield service


def wait_for_updates(page, count=2):
    for _ in range(count + 1):
        page.wait_for_event("requestfinished", lambda request: "/overview" in request.url)


def test_from_the_overview_to_the_culprit_to_accept(daemon, page, tmp_path):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{daemon.url}/?filter=files")
    with regression(daemon, tmp_path, "files"):
        row = page.locator(ROWS, has=page.get_by_role("link", name="files", exact=True))
        expect(row).to_contain_text(re.compile(r"Alert.*\D0%.*MiB/s32 KiB"))
        region(page, "Open alerts").get_by_role("link", name="files").click()

        [sent] = daemon.alerts("files")
        assert page.url == sent["generatorURL"]
        expect(page.locator("h1")).to_have_text(sent["annotations"]["summary"].split(" Cost: ")[0])
        expect(page.locator(".tiles")).to_contain_text("100% → 0%")
        expect(region(page, "Why")).to_contain_text(WRAPPER)
        expect(region(page, "Why")).to_contain_text(sent["evidence"]["culprit"]["location"])
        expect(region(page, "Why")).to_contain_text(re.compile("Found ?by (comparison|inference)"))
        expect(region(page, "The fix")).to_contain_text("io.LimitReader")
        expect(region(page, "Delivery")).to_contain_text("HTTP 200")

        page.get_by_role("link", name="Open the service").click()
        for mark in ("Deploy #2 v2", "Alert"):
            expect(page.locator(".chart")).to_contain_text(mark)
        expect(region(page, "Deployments")).to_contain_text(re.compile(r"Arguments.*Changed"))
        expect(region(page, "Deployments")).to_contain_text(re.compile(r"File → socket ?100%0%"))
        expect(region(page, "Chunk sizes")).to_contain_text("32 KiB")
        page.locator(".flame .wrapper", has_text=WRAPPER).click()
        expect(page.locator(".copying .flame")).not_to_contain_text("[write]")
        page.get_by_role("button", name="Zoom out").click()
        page.get_by_label("Before").select_option("2")
        page.get_by_label("After").select_option("1")
        page.get_by_role("button", name="30d").click()
        page.reload()  # the address alone must bring all that back
        expect(page.get_by_role("button", name="30d")).to_have_attribute("aria-pressed", "true")
        expect(region(page, "Deployments")).to_contain_text(re.compile(r"File → socket ?0%100%"))
        expect(region(page, "System calls")).to_contain_text("sendfile")

        page.go_back()
        page.get_by_role("button", name="Accept").click()
        log_in(page, token(daemon, "read"))
        expect(page.get_by_role("alert")).to_contain_text("can only read")
        log_in(page, token(daemon, "admin"))
        expect(page.locator(".headline .badge")).to_have_text("Accepted")
        daemon.wait_for_alert("files", "resolved")
        assert [b.accepted for b in daemon.client.service("files").baselines] == [True]

        page.reload()
        expect(page.get_by_role("button", name="Undo")).to_be_visible()
        second_tab = page.context.new_page()
        second_tab.goto(f"{daemon.url}/login")
        log_in(second_tab, token(daemon, "admin"))
        expect(second_tab.get_by_role("button", name="Log out")).to_be_visible()
        second_tab.close()
        page.get_by_role("button", name="Undo").click()
        expect(page.locator(".outcome")).to_contain_text("old baseline")
    # A refresh that crosses a new login is refused, and made again.
    page.complaints[:] = [text for text in page.complaints if "401" not in text]
    assert [url for url in requested if not url.startswith(daemon.url)] == []


def test_every_view_keeps_markup_as_text_and_fits_a_phone(daemon, marked_up, page):
    [alert] = daemon.client.service(MARKUP).alerts
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("", "alerts", f"alerts/{alert.id}", f"services/{alert.service_id}", "status"):
        page.goto(f"{daemon.url}/{path}")
        expect(page.locator("main")).to_contain_text("tracepoint" if path == "status" else MARKUP)
        if "/" in path:
            expect(page.locator(".chart")).to_contain_text("<a href=x>v</a>")
        expect(page.locator("main img, .chart a")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_cpu_time_keeps_a_decimal_and_a_huge_cost_per_gib_stays_short(daemon, page):
    page.goto(daemon.url)
    times = "import('./static/js/format.js').then((f) => [90, 149, 4.94].map(f.cpuTime))"
    assert page.evaluate(times) == ["1.5 min", "2.5 min", "4.9 s"]
    script = "import('./static/js/format.js').then((f) => [771, 1840676].map(f.milliseconds))"
    assert page.evaluate(script) == ["771 ms", "31 min"]


def test_the_table_by_keyboard(daemon, marked_up, page):
    page.goto(daemon.url)
    expect(page.locator(ROWS).first).to_contain_text("Alert")
    page.get_by_role("button", name="Service", exact=True).press("Enter")
    wait_for_updates(page, 1)
    names = page.locator(f"{ROWS} a").all_inner_texts()
    assert len(names) > 1  # the browser and this test write to sockets too
    assert names == sorted(names, key=str.lower)
    page.keyboard.press("/")
    page.keyboard.type(f"markup {marked_up.process.pid}")
    expect(page.locator(ROWS)).to_have_count(1)
    assert f"?sort=name&filter=markup+{marked_up.process.pid}" in page.url

    page.get_by_label("Filter").blur()
    wait_for_updates(page, 1)
    page.keyboard.press("p")
    expect(page.locator("#banner")).to_contain_text("This page is paused")
    frozen = page.locator("main").inner_text()
    daemon.wait_for_readings(2)
    assert page.locator("main").inner_text() == frozen
    page.keyboard.press("p")
    expect(page.locator(".pulse")).to_have_text("Live")

    page.keyboard.press("t")
    for _ in range(page.locator("a[data-row]").count()):
        page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_login_behind_nginx_returns_to_the_alert(daemon, marked_up, page, spawn, tmp_path):
    front = f"http://127.0.0.1:{(port := free_port())}/ops/fastpath"
    web = another_dashboard(spawn, daemon, external_url=front)
    [recipe] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/dashboard.md").read_text(), re.S)
    recipe = recipe.replace(" /fastpath/", " /ops/fastpath/")
    recipe = recipe.replace("http://127.0.0.1:9470", web.url)
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{name}_temp_path {name};" for name in temporary)}
            server {{
                listen 127.0.0.1:{port};
                {recipe}
            }}
        }}""")
    spawn([peer("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    wait_for_port(port)
    for path in "metrics", "/metrics", "%6detrics", "metrics?a", "ops/fastpath/metrics":
        assert ask(f"{front}/{path}").status == 404, path
    assert ask(f"{front}/api/v1/alerts").status == 401
    page.context.clear_cookies()
    [alert] = daemon.client.service(MARKUP).alerts
    link = f"{front}/alerts/{alert.id}?range=1h#view"

    page.goto(link.replace("?", "/?"))
    log_in(page, token(daemon, "read"))
    expect(region(page, "Why")).to_contain_text(WRAPPER)
    assert page.url == link
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/ops/fastpath"]
    [cookie] = page.context.cookies()
    page.context.add_cookies([cookie | {"path": "/"}])  # a copy that logging out cannot delete
    page.goto(f"{front}/login?next=../../elsewhere")
    log_in(page, token(daemon, "read"))
    expect(region(page, "Services")).to_contain_text(MARKUP)
    page.route("**/logout", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Log out").click()
    expect(page.locator("#banner")).to_contain_text("Logging out failed")
    page.complaints[:] = [text for text in page.complaints if "ERR_FAILED" not in text]
    page.get_by_role("button", name="Log out").click()
    expect(page.locator("h1")).to_have_text("Log in")
    # A refresh that crosses the logout is refused.
    page.complaints[:] = [text for text in page.complaints if "401" not in text]


def test_a_long_table_keeps_scroll_focus_and_selection(daemon, page, spawn):
    """Sorted by throughput, the rows of these writers change places at every reading."""
    spawn([build_c("writers"), 100, 100])
    page.goto(f"{daemon.url}/?filter=writer&sort=-throughput")
    expect(page.locator(ROWS)).to_have_count(100)
    page.evaluate("scrollTo(0, 3000)")
    name = page.evaluate("""() => {
        const link = document.querySelector("tr.service:nth-child(70) a");
        link.focus({preventScroll: true});
        getSelection().selectAllChildren(link);
        return link.textContent;
    }""")
    order = page.locator(f"{ROWS} a").all_inner_texts()
    wait_for_updates(page)
    assert page.locator(f"{ROWS} a").all_inner_texts() != order
    kept = "[scrollY, document.activeElement.textContent, getSelection().toString()]"
    assert page.evaluate(kept) == [3000, name, name]
