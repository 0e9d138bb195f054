"""`fastpath open`, and its links that log in once."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from fastpath.monitor.records import LINK_SECONDS
from fastpath.monitor.store import logins
from tests.support.commands import fastpath
from tests.support.dashboard import ask, region, token

pytestmark = pytest.mark.xdist_group("links")


def redeem(daemon, link):
    return ask(f"{daemon.url}/login", "POST", body={"code": link.partition("#code=")[2]})


@pytest.mark.kernel
def test_a_link_logs_in_one_browser_and_shows_no_token(daemon, page):
    link = fastpath(daemon, "open").strip()
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.context.clear_cookies()
    page.goto(daemon.url)
    expect(page.locator("main")).to_contain_text("sudo fastpath open")
    for _ in "the first click", "a second one, which finds it logged in":
        page.goto(link)
        expect(region(page, "Services")).to_be_visible()
        assert page.url == f"{daemon.url}/"
    assert page.evaluate("import('./static/js/session.js').then((s) => s.mayChange())")

    page.goto(f"{daemon.url}/login")
    page.context.clear_cookies()
    page.reload()
    page.goto(link)  # only the fragment changes
    expect(page.get_by_role("alert")).to_contain_text("used or too old")
    page.complaints[:] = [text for text in page.complaints if "401" not in text]

    seen = " ".join([daemon.log, *requested])
    assert link.partition("=")[2] not in seen
    assert not any(token(daemon, role) in seen + link for role in logins.ROLES)


@pytest.mark.kernel
def test_of_many_who_use_a_link_at_once_one_gets_in(daemon):
    link = fastpath(daemon, "open", "--read-only", "--url=http://localhost:1/", "--json")["url"]
    assert link.startswith("http://localhost:1/login#code=")
    assert ask(f"{daemon.url}/api/v1/status", token=link.partition("=")[2]).status == 401
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: redeem(daemon, link), range(4)))
    assert sorted(answer.status for answer in answers) == [200, 401, 401, 401]
    assert [answer.json["role"] for answer in answers if answer.status == 200] == ["read"]
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert redeem(daemon, link).status == 401


def test_codes_expire_and_are_limited(monkeypatch):
    codes, now = logins.LoginCodes(), 0
    monkeypatch.setattr(logins, "_now", lambda: now)
    oldest, timely, late, *_ = (codes.issue("admin") for _ in range(logins.MAX_CODES + 1))
    now = LINK_SECONDS - 1
    assert [codes.redeem(code) for code in (oldest, timely, "")] == [None, "admin", None]
    now = LINK_SECONDS
    assert codes.redeem(late) is None
