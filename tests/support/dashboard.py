"""Web processes, requests to them, and a browser."""

import contextlib
import http.client
import json
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.support.traffic import Copier, Load, make_file

DASH = "\N{EN DASH}"  # what a page shows for an unknown figure
_OFFLINE = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def ask(url, method="GET", token=None, body=None, headers=(), tls=None):
    """Follows no redirect and raises for no status. A `body` that is not bytes is sent as JSON."""
    address, headers = urlsplit(url), dict(headers)
    if token:
        headers["Authorization"] = f"Bearer {token}"
    if body is not None and not isinstance(body, bytes):
        body, headers["Content-Type"] = json.dumps(body), "application/json"
    if address.scheme == "https":
        connection = http.client.HTTPSConnection(address.netloc, timeout=30, context=tls)
    else:
        connection = http.client.HTTPConnection(address.netloc, timeout=30)
    with contextlib.closing(connection):
        connection.request(method, url.partition(address.netloc)[2], body, headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


def token(daemon, role):
    return (daemon.state_dir / f"{role}.token").read_text().strip()


def another_dashboard(spawn, daemon, host="127.0.0.1", flags=(), stderr=None, **settings):
    """A second web process on the daemon's collector, with other settings. It has a `url`."""
    with socket.create_server((host, 0)) as listener:
        process = spawn(
            [sys.executable, *flags, "-m", "fastpath.web.main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            pass_fds=[listener.fileno()],
            text=True,
        )
        orders = {"listen_fd": listener.fileno(), "state_dir": str(daemon.state_dir)}
        with process.stdin:
            json.dump(orders | {"dashboard": settings}, process.stdin)
        process.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    assert process.stdout.readline() == "ready\n"
    return process


@contextlib.contextmanager
def regression(daemon, folder, name):
    """A service that was fast as v1 and, under load, bounces as v2. Its alert has been sent."""
    service = Copier(daemon.spawn, folder, name, "-file", make_file(folder / "file"))
    with Load(service.deploy("raw"), mib_per_second=32):
        daemon.wait_for_baseline(name)
        daemon.client.mark(name, "v1")
        daemon.client.mark(name, "v2", upcoming=True)
        service.deploy("wrapped")
        daemon.wait_for_alert(name)
        yield service


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        with contextlib.closing(browser):
            yield browser


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def admit(page, daemon):
    """Log the page's browser in as a reader, without leaving the page."""
    assert page.request.post(f"{daemon.url}/login", data={"token": daemon.read_token}).ok


def log_in(page, secret):
    page.get_by_label("Token").fill(secret)
    page.get_by_role("button", name="Log in").click()
