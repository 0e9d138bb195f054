"""What one well-configured file server answers."""

import email
import os
import subprocess

import pytest

from tests.support.programs import peer
from tests.support.servers import Servers, read_all, request, statuses

CLOSE = "Connection: close"
PAST, FUTURE = "Sun, 06 Nov 1994 08:49:37 GMT", "Fri, 01 Jan 2100 00:00:00 GMT"
MALFORMED_DATES = [
    "yesterday",
    "1 Jan 2100 00:00",
    f"{FUTURE}; length=10",
    FUTURE.lower(),
    FUTURE.replace("GMT", "+0100"),
    FUTURE.replace("01 Jan", "31 Feb"),
]


@pytest.fixture(scope="module")
def server(www):
    for name in "docs", "bare", "../www-private":
        (www / name).mkdir()
    for name in (
        "docs/index.html",
        "é b.JS",
        "segment.ts",
        "../secret",
        "../www-private/secret",
    ):
        (www / name).write_text(name)
    (www / "empty").touch()
    (www / "inside").symlink_to(www / "digits.txt")
    (www / "outside").symlink_to("../secret")
    (www / "sibling").symlink_to("../www-private")
    (www / "device").symlink_to("/dev/zero")
    (www / "loop").symlink_to("loop")
    os.mkfifo(www / "fifo")
    with Servers() as servers:
        yield servers.serve(www)


def test_curl_downloads_resumes_and_reuses_its_connection(server, content, tmp_path):
    curl, url, out = [peer("curl"), "-sSf", "--noproxy", "*"], f"http://{server.address}", tmp_path
    (out / "large").write_bytes(content[:1001])
    subprocess.run([*curl, "-C", "-", "-o", out / "large", f"{url}/large"], check=True)
    assert (out / "large").read_bytes() == content
    # --http2 offers an upgrade, which the server ignores.
    twice = [*curl, "--http2", "-w", " %{num_connects} ", *[f"{url}/digits.txt"] * 2]
    assert subprocess.check_output(twice) == b"0123456789 1 0123456789 0 "


@pytest.mark.parametrize(
    ("path", "kind", "body"),
    [
        ("/digits.txt?x=1", "text/plain; charset=utf-8", b"0123456789"),
        ("http://a/docs/../digits.txt", "text/plain; charset=utf-8", b"0123456789"),
        ("/docs/", "text/html; charset=utf-8", b"docs/index.html"),
        ("/%C3%A9%20b.JS", "text/javascript; charset=utf-8", "é b.JS".encode()),
        ("/segment.ts", "video/mp2t", b"segment.ts"),
        ("/inside", "application/octet-stream", b"0123456789"),
        ("/empty", "application/octet-stream", b""),
    ],
)
def test_files_and_their_types(server, path, kind, body):
    response = server.get(path)
    assert (response.status, response.headers["Content-Type"], response.body) == (200, kind, body)


def test_a_folder_redirects_to_its_slash_and_never_to_another_host(server):
    assert server.get("/docs?a=b").headers["Location"] == "/docs/?a=b"
    assert b"Location: /docs/\r\n" in server.exchange(request("//docs", CLOSE))


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/../secret", 400),
        ("/docs/../../secret", 400),
        ("/%2e%2e/secret", 400),
        ("/docs%2f..%2f..%2fsecret", 400),
        ("/digits.txt%00", 400),
        ("/%252e%252e/secret", 404),
        ("/outside", 404),
        ("/sibling", 404),
        ("/sibling/secret", 404),
        ("/device", 404),
        ("/loop", 404),
        ("/bare/", 404),
        ("/digits.txt/", 404),
        ("/" + "a" * 300, 404),
        ("/fifo", 403),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_regular_files_under_the_root_are_served(server, path, status):
    assert statuses(server.exchange(request(path, CLOSE))) == [status]


def test_pipelined_requests_are_answered_in_order(server):
    batch = request("/digits.txt") + request("/none") + request("/large", method="HEAD")
    answer = server.exchange(batch * 200 + request("/empty", CLOSE) + request("/digits.txt"))
    assert statuses(answer) == [200, 404, 200] * 200 + [200]
    assert len(answer) < 1 << 20  # HEAD sent no body


def test_a_later_minor_version_is_taken_for_1_1(server):
    data = request("/empty").replace(b"1.1", b"1.2") + request("/empty", CLOSE)
    assert statuses(server.exchange(data)) == [200, 200]


def test_a_client_that_has_finished_sending_is_still_answered(server, content):
    with server.connect() as sock:
        sock.sendall(request("/large"))
        sock.shutdown(1)
        assert read_all(sock).endswith(content)


@pytest.mark.parametrize(
    ("wanted", "status", "span", "body"),
    [
        ("bytes=2-4", 206, "bytes 2-4/10", b"234"),
        ("bytes=7-", 206, "bytes 7-9/10", b"789"),
        ("bytes=-2", 206, "bytes 8-9/10", b"89"),
        ("bytes=8-99", 206, "bytes 8-9/10", b"89"),
        ("bytes=10-", 416, "bytes */10", None),
        ("bytes=-0", 416, "bytes */10", None),
        ("bytes=4-2", 200, None, b"0123456789"),
        ("bytes=0-,0-", 200, None, b"0123456789"),
        ("lines=1-2", 200, None, b"0123456789"),
    ],
)
def test_ranges(server, wanted, status, span, body):
    response = server.get("/digits.txt", {"Range": wanted})
    assert (response.status, response.headers["Content-Range"]) == (status, span)
    assert body in (None, response.body)


def test_several_ranges_come_as_multipart(server):
    response = server.get("/digits.txt", {"Range": "bytes=0-1, -3"})
    head = f"Content-Type: {response.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + response.body).get_payload()
    found = [(part["Content-Range"], part.get_payload()) for part in parts]
    assert found == [("bytes 0-1/10", "01"), ("bytes 7-9/10", "789")]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"If-None-Match": '"x", W/{ETag}'}, 304),
        ({"If-None-Match": "*"}, 304),
        ({"If-None-Match": '"x"', "If-Modified-Since": FUTURE}, 200),
        ({"If-Modified-Since": "{Last-Modified}"}, 304),
        ({"If-Modified-Since": PAST}, 200),
        ({"If-Modified-Since": "Fri Jan  1 00:00:00 2100"}, 304),
        ({"If-Modified-Since": "Thursday, 01-Jan-60 00:00:00 GMT"}, 304),
        *[({"If-Modified-Since": date}, 200) for date in MALFORMED_DATES],
        ({"If-Modified-Since": FUTURE, "if-modified-since": FUTURE}, 200),
        ({"If-Unmodified-Since": f"{PAST}, {PAST}"}, 200),
        ({"If-Match": "{ETag}"}, 200),
        ({"If-Match": "W/{ETag}"}, 412),
        ({"If-Unmodified-Since": PAST}, 412),
        ({"Range": "bytes=1-", "If-Range": "{ETag}"}, 206),
        ({"Range": "bytes=1-", "If-Range": "{Last-Modified}"}, 206),
        ({"Range": "bytes=1-", "If-Range": '"old"'}, 200),
    ],
)
def test_conditions(server, headers, status):
    known = server.get("/digits.txt").headers
    filled = {name: value.format_map(known) for name, value in headers.items()}
    assert server.get("/digits.txt", filled).status == status


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"GET /empty HTTP/1.1\r\n\r\n", 400),
        (request("/empty", "Host: b"), 400),
        (request("/empty", "Content-Length: 1", "Transfer-Encoding: chunked"), 400),
        (request("/empty", "Content-Length: 5", method="POST") + b"hello", 405),
        (request("/empty", "Transfer-Encoding: chunked") + b"0\r\n\r\n", 200),
        *[
            (request("/empty", f"Transfer-Encoding: {codings}"), 400)
            for codings in ("bogus", "identity", "chunked, chunked", "chunked, gzip", "")
        ],
        (request("/empty", "Transfer-Encoding: gzip, chunked"), 501),
        (request("/empty", "Transfer-Encoding: gzip", "Transfer-Encoding: chunked"), 501),
        (b"GET /empty HTTP/1.2\r\n\r\n", 400),
        (b"GET /empty HTTP/1.10\r\nHost: a\r\n\r\n", 400),
        (b"BREW /empty HTTP/1.2\r\nHost: a\r\n\r\n", 501),
        (b"GET /empty HTTP/3.0\r\n\r\n", 505),
        (b"GET /empty HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        *[(request("/empty", method=name), 501) for name in ("BREW", "get", "GETS", "GE")],
        (request("/empty", CLOSE, method="PROPFIND"), 501),
        (request("/empty", method="G@T"), 400),
        (b"\x16\x03\x01", 400),
        (request("/" + "a" * 9000), 414),
        (request("/empty", "Cookie: " + "a" * 33000), 431),
        (request("/empty", *[f"H{n}: a" for n in range(100)]), 431),
        (b"GET / HTTP/1.1\r\nEndless: " + b"a" * 200_000, 431),
        (b"GET /empty HTTP/2.0\r\n\r\n", 505),
        (b"GET /empty HTTP/1.0\r\n\r\n", 200),
        (request("/empty", "Content-Length: 29") + request("/a"), 200),
    ],
    ids=lambda value: str(value)[:30],
)
def test_requests_that_end_the_connection(server, data, status):
    assert statuses(server.exchange(data + request("/empty"))) == [status]
    assert server.get("/empty").status == 200


@pytest.mark.parametrize(
    ("hosts", "status"),
    [
        (["", "A-b.c_d.", "a:80", "a:", "10.0.0.1:8", "[::1]", "[::ffff:1.2.3.4]:80", "%41"], 200),
        (["a b", "a/b", "u@a", "a:b", "a:1:2", "::1", "[::1", "[1::2::3]", "é", "%4", "a?"], 400),
    ],
)
def test_the_host_must_be_one(server, hosts, status):
    for host in hosts:
        data = f"GET /empty HTTP/1.1\r\nHost: {host}\r\n{CLOSE}\r\n\r\n".encode()
        assert statuses(server.exchange(data)) == [status], host
