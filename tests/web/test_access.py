"""Tokens, sessions, the Host check and path prefixes."""

import os
import signal
from http.cookies import SimpleCookie

import pytest

from tests.support.daemon import Daemon
from tests.support.dashboard import another_dashboard, ask, token
from tests.support.programs import wait_for

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("access")]

READS = ("/api/v1/processes", "/api/v1/status", "/api/v1/openapi.json")
# No such service exists, so a request that is let through gets a 404 from the collector.
CHANGE = "/api/v1/services/none/accept"


def log_in(url, secret, headers=()):
    answer = ask(f"{url}/login", "POST", body={"token": secret}, headers=headers)
    [cookie] = SimpleCookie(answer.headers["Set-Cookie"]).values()
    return cookie, {"Cookie": f"{cookie.key}={cookie.value}"}, answer.json["proof"]


def test_reading_needs_a_token_even_on_loopback(daemon):
    url = daemon.url
    for secret, status in (None, 401), ("wrong", 401), (token(daemon, "read"), 200):
        assert [ask(url + path, token=secret).status for path in READS] == [status] * len(READS)
    assert "Bearer" in ask(url + READS[0]).headers["WWW-Authenticate"]
    assert ask(f"{url}/healthz").status == 200
    page = ask(f"{url}/alerts/abc?range=1h")
    assert (page.status, page.headers["Location"]) == (
        303,
        "../login?next=alerts%2Fabc%3Frange%3D1h",
    )
    _, session, _ = log_in(url, token(daemon, "read"))
    assert ask(url + READS[0], headers=session).status == 200
    promoted = {"Cookie": session["Cookie"].replace("=read.", "=admin.")}
    assert ask(url + READS[0], headers=promoted).status == 401


def test_metrics_are_open_only_to_this_host_itself(daemon, spawn):
    url = another_dashboard(spawn, daemon, external_url="https://ops.example/x").url
    wide = another_dashboard(spawn, daemon, host="0.0.0.0").url
    for host in "127.0.0.1:9470", "localhost", "[::1]:9470":
        assert ask(f"{url}/metrics", headers={"Host": host}).status == 200
    for address, headers in (
        (wide, {}),
        (f"{url}/x", {}),
        (url, {"Host": "ops.example"}),
        (url, {"Host": "192.0.2.1"}),
        (url, {"X-Forwarded-For": "192.0.2.1"}),
    ):
        secrets = None, daemon.read_token
        answers = [ask(f"{address}/metrics", token=each, headers=headers) for each in secrets]
        assert [answer.status for answer in answers] == [401, 200], (address, headers)


def test_a_client_may_send_its_token_files_byte_order_mark(daemon):
    header = b"Bearer \xef\xbb\xbf" + daemon.read_token.encode()
    assert ask(daemon.url + READS[0], headers={"Authorization": header}).status == 200


def test_allow_anonymous_opens_reading_only(daemon, spawn):
    url = another_dashboard(spawn, daemon, host="0.0.0.0", allow_anonymous=True).url
    assert {ask(url + path).status for path in (*READS, "/", "/metrics")} == {200}
    assert ask(url + CHANGE, "POST").status == 401


@pytest.mark.parametrize("method", ["POST", "DELETE"])
def test_a_change_needs_the_admin_token_even_on_loopback(daemon, method):
    secrets = (None, "wrong", token(daemon, "read"), token(daemon, "admin"))
    assert [ask(daemon.url + CHANGE, method, s).status for s in secrets] == [401, 401, 403, 404]


def test_a_cookie_alone_changes_nothing(daemon):
    def change(headers):
        return ask(daemon.url + CHANGE, "POST", headers=headers).status

    cookie, session, proof = log_in(daemon.url, token(daemon, "admin"))
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Lax", "")
    assert token(daemon, "admin") not in cookie.value
    assert change(session) == 403
    assert change(session | {"X-CSRF-Token": proof}) == 404
    for site in ("cross-site", "same-site"):
        assert change(session | {"X-CSRF-Token": proof, "Sec-Fetch-Site": site}) == 403
    _, reader, readers_proof = log_in(daemon.url, token(daemon, "read"))
    assert change(reader | {"X-CSRF-Token": readers_proof}) == 403
    assert change(session | {"X-CSRF-Token": readers_proof}) == 403


def test_logging_in(daemon):
    url = f"{daemon.url}/login"
    assert ask(url, "POST", body={"token": "wrong"}).status == 401
    form = b'{"token": "%s"}' % token(daemon, "admin").encode()
    assert ask(url, "POST", body=form, headers={"Content-Type": "text/plain"}).status == 400
    cookie, _, _ = log_in(daemon.url, token(daemon, "read"), {"Origin": "https://localhost"})
    assert cookie["secure"]


def test_a_login_that_was_ended_stays_ended(tmp_path):
    def change(login):
        _, session, proof = login
        return ask(daemon.url + CHANGE, "POST", headers=session | {"X-CSRF-Token": proof}).status

    def log_out(*logins):
        cookies = {"Cookie": "; ".join(session["Cookie"] for _, session, _ in logins)}
        return ask(f"{daemon.url}/logout", "POST", headers=cookies)

    def replace_daemon():
        daemon.stop(signal.SIGKILL)
        daemon.start()

    def replace_web_process():
        os.kill(daemon.get("/api/v1/status")["web_pid"], signal.SIGKILL)

    with Daemon(tmp_path) as daemon:
        secret = token(daemon, "admin")
        here, under_another_path, replaced, unheard = (log_in(daemon.url, secret) for _ in range(4))
        kept = log_in(daemon.url, secret, replaced[1])
        assert [change(login) for login in (here, under_another_path, unheard)] == [404] * 3
        assert log_out(here, under_another_path).status == 200

        daemon.process.send_signal(signal.SIGSTOP)
        refused = log_out(unheard)
        assert (refused.status, change(unheard)) == (503, 401)
        assert "not recorded" in refused.json["error"]
        daemon.process.send_signal(signal.SIGCONT)
        assert log_out(unheard).status == 200

        logins = here, under_another_path, replaced, unheard, kept
        for restart in lambda: None, replace_web_process, replace_daemon:
            restart()
            assert [change(login) for login in logins] == [401, 401, 401, 401, 404]
        # An ended cookie that the browser could not delete hides no good one.
        both = {"Cookie": f"{here[1]['Cookie']}; {kept[1]['Cookie']}"}
        assert change((None, both, kept[2])) == 404


def test_no_login_is_believed_before_the_collector_has_answered(daemon, spawn):
    _, session, _ = log_in(daemon.url, token(daemon, "read"))
    url = another_dashboard(spawn, daemon, host="0.0.0.0").url
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        assert ask(f"{url}/api/v1/openapi.json", headers=session).status == 503
        assert ask(f"{url}/status", headers=session).status == 200
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: ask(url + READS[0], headers=session).status == 200, "the login to work")


def test_a_final_slash_is_dropped(daemon):
    paths = "/status/", "/alerts/a%20b/?range=1h", "/login/"
    assert [ask(daemon.url + path).headers["Location"] for path in paths] == [
        "../status",
        "../../alerts/a%20b?range=1h",
        "../login",
    ]


def test_only_known_names_are_served(daemon, spawn):
    settings = {"external_url": "https://Ops.example/x", "allowed_hosts": ["*.fleet.example"]}
    url = another_dashboard(spawn, daemon, **settings).url
    for host in ("localhost:1", "127.0.0.1", "[::1]:80", "ops.example", "a.fleet.example.:443"):
        assert ask(f"{url}/healthz", headers={"Host": host}).status == 200, host
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", ""):
        answer = ask(f"{url}/healthz", headers={"Host": host})
        assert answer.status == 400, host
        assert "allowed_hosts" in answer.json["error"]


def test_a_prefix_may_be_passed_on_or_stripped(daemon, spawn):
    url = another_dashboard(spawn, daemon, external_url="https://ops.example/a/b/").url
    assert {ask(url + path).status for path in ("/a/b/healthz", "/healthz", "/a/b/login")} == {200}
    assert ask(f"{url}/a/b").headers["Location"] == "./b/"
    assert ask(f"{url}/a/bc/healthz").status == 404


@pytest.mark.parametrize("path", ["/", "/api/v1/status", "/static/js/main.js", "/none"])
def test_every_answer_carries_the_policy(daemon, path):
    headers = ask(daemon.url + path).headers
    policy = headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert headers["X-Content-Type-Options"] == "nosniff"
