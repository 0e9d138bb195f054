"""No traffic, old readings, a silent collector and a lost daemon each look like what they are."""

import contextlib
import ctypes
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.daemon import Daemon
from tests.support.dashboard import ask
from tests.support.programs import Children, wait_for

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("trouble")]

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


@pytest.fixture(scope="module")
def idle_daemon(tmp_path_factory):
    with Children() as children:
        watched = children.spawn(["sleep", "infinity"])
        with Daemon(tmp_path_factory.mktemp("idle"), pids=[watched.pid]) as daemon:
            yield daemon


@contextlib.contextmanager
def readings_held_up(daemon):
    """Stop only the thread that reads, between two readings, while it holds no lock."""
    pid, ptrace = daemon.process.pid, ctypes.CDLL(None).ptrace
    wait_for(lambda: 0.2 < daemon.client.status().reading_age_seconds < 0.4, "a rest")
    assert ptrace(PTRACE_SEIZE, pid, None, None) == ptrace(PTRACE_INTERRUPT, pid, None, None) == 0
    os.waitpid(pid, 0)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, pid, None, None)


@contextlib.contextmanager
def collector_stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_each_kind_of_trouble_is_named_and_passes(idle_daemon, page):
    daemon, pulse, banner = idle_daemon, page.locator(".pulse"), page.locator("#banner")
    page.goto(daemon.url)
    expect(page.locator(".empty")).to_contain_text("No traffic yet")
    expect(page.locator(".empty")).to_contain_text("fastpath demo")
    page.keyboard.press("3")
    health = page.locator(".tile .figure").first
    expect(health).to_have_text("Healthy")

    with readings_held_up(daemon):
        expect(banner).to_contain_text("readings are stale")
        expect(health).to_have_text("Stale")
        answer = ask(f"{daemon.url}/healthz")
        assert (answer.status, answer.json["healthy"]) == (503, False)
        assert "reading" in answer.json["reason"]
        assert daemon.get("/api/v1/processes")["stale"] is True
    expect(pulse).to_have_text("Live")
    assert page.complaints == []

    with collector_stopped(daemon):
        expect(banner).to_contain_text("collector is not answering")
        expect(health).to_have_text("Unknown")
        assert ask(f"{daemon.url}/metrics").body.endswith(b"gauge\nfastpath_healthy 0.0\n")
    expect(pulse).to_have_text("Live")

    page.keyboard.press("p")
    expect(banner).to_contain_text("The monitor runs on")
    daemon.stop()
    expect(banner).to_contain_text(re.compile("connection to the daemon is lost.*page is paused"))
    expect(banner).not_to_contain_text("runs on")
    page.keyboard.press("p")
    expect(banner).not_to_contain_text("paused")
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    daemon.start()
    expect(health).to_have_text("Healthy")
    expect(banner).to_be_empty()
    page.complaints[:] = [text for text in page.complaints if "Failed to load" not in text]


def test_a_failing_receiver_is_named_until_it_recovers(idle_daemon, page):
    page.goto(f"{idle_daemon.url}/status")
    expect(page.locator("main")).to_contain_text("Never tried")
    idle_daemon.receiver.status = 503
    alert = idle_daemon.client.send_test_alert()
    page.goto(f"{idle_daemon.url}/alerts/{alert.id}")
    expect(page.locator("main")).to_contain_text(re.compile("Still trying webhook-1. .*HTTP 503"))

    def with_omissions(route):
        detail = route.fetch().json()
        detail["attempts"][-1]["omitted_before"] = 37
        route.fulfill(json=detail)

    page.route(f"**/api/v1/alerts/{alert.id}", with_omissions)
    expect(page.locator("main")).to_contain_text("37 more, not listed")
    page.unroute_all(behavior="wait")
    for path in "status", "":
        page.goto(f"{idle_daemon.url}/{path}")
        expect(page.locator("main")).to_contain_text("not reaching webhook-1 (HTTP 503)")
    idle_daemon.receiver.status = 200
    idle_daemon.client.send_test_alert()
    expect(page.locator("main")).not_to_contain_text("not reaching")


def test_requests_stuck_on_the_collector_leave_threads_for_health(idle_daemon):
    url = idle_daemon.url
    with collector_stopped(idle_daemon), ThreadPoolExecutor(60) as pool:
        urls = [f"{url}/api/v1/history?seconds={n + 1}" for n in range(60)]
        asked = [pool.submit(ask, each, token=idle_daemon.read_token) for each in urls]
        wait_for(lambda: any(request.done() for request in asked), "one to be turned away")
        health = ask(f"{url}/healthz")
        assert health.status == 503
        assert "did not answer" in health.json["reason"]
    answers = [request.result() for request in asked]
    assert {answer.status for answer in answers} == {503}
    assert any(answer.headers["Retry-After"] for answer in answers)
    wait_for(lambda: ask(f"{url}/healthz").status == 200, "health to return")
