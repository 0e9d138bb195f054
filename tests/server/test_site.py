"""Hidden dot files, Cache-Control and precompressed copies."""

import gzip
import os
import random
import subprocess

import pytest

from tests.support.programs import FASTPATH, peer
from tests.support.servers import Servers, strace, traced_calls

TEXT = random.Random(2).randbytes(200_000).hex().encode()
PACKED = gzip.compress(TEXT)
CACHING = "public, max-age=60"
GZIP = {"Accept-Encoding": "gzip"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "www"
    plain = ".env .git/config a/.b/c .well-known/a .well-known/.b .well-known2/a a/.well-known/b"
    copies = "app.js.br app.js.zst stale stale.gz orphan.gz index.html index.html.br"
    files = {"app.js": TEXT, "app.js.gz": PACKED, "escapes": b"escapes", "../secret": b"secret"}
    for name, data in (files | {n: n.encode() for n in f"{plain} {copies}".split()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    os.utime(folder / "stale.gz", (1, 1))
    (folder / "escapes.gz").symlink_to("../secret")
    return folder


@pytest.fixture(scope="module")
def server(site):
    with Servers() as servers:
        yield servers.serve(site, "--precompressed", "--cache-control", CACHING)


def test_dot_files_are_hidden_however_they_are_spelled(server):
    hidden = "/.env /%2eenv /a/../.env //.env /.git /.git/ /.git/config /a/.b/c /a%2f.b/c"
    hidden += " /.well-known/.b /.well-known/../.env /.well-known2/a /a/.well-known/b"
    assert {server.get(path).status for path in hidden.split()} == {404}
    shown = "/.well-known/a", "/.well-known", "/./app.js"
    assert [server.get(path).status for path in shown] == [200, 301, 200]


@pytest.mark.parametrize(
    ("flag", "status"), [("--serve-dot-files", 200), ("--hide-dot-files", 404)]
)
def test_dot_files_are_served_only_on_request(servers, site, flag, status):
    assert servers.serve(site, flag).get("/.git/config").status == status


def test_files_say_how_to_cache_them_and_errors_do_not(server):
    whole = server.get("/app.js")
    asked = {"Range": "bytes=1-"}, {"If-None-Match": whole.headers["ETag"]}, {"If-Match": '"a"'}
    answers = [whole, *(server.get("/app.js", headers) for headers in asked), server.get("/none")]
    assert [(a.status, a.headers["Cache-Control"], a.headers["Vary"]) for a in answers] == [
        *[(status, CACHING, "Accept-Encoding") for status in (200, 206, 304)],
        *[(status, None, None) for status in (412, 404)],
    ]


@pytest.mark.parametrize(
    ("accepted", "coding"),
    [
        ("gzip, deflate, br, zstd", "br"),
        ("gzip, zstd", "zstd"),
        ("X-GZIP", "gzip"),
        ("br;q=0.5, gzip ; Q=0.8", "gzip"),
        ("*, br;q=0", "zstd"),
        ("gzip;q=0.5, identity", None),
        ("gzip;q=0.000", None),
        ("gzip;q=high", None),
        ("deflate, gzipped", None),
        ("", None),
    ],
)
def test_the_copy_that_the_client_likes_best_is_sent(server, accepted, coding):
    response = server.get("/app.js", {"Accept-Encoding": accepted})
    bodies = {"br": b"app.js.br", "zstd": b"app.js.zst", "gzip": PACKED, None: TEXT}
    assert (response.headers["Content-Encoding"], response.body) == (coding, bodies[coding])
    assert response.headers["Content-Type"] == "text/javascript; charset=utf-8"


def test_a_copy_is_a_representation_of_its_own(server):
    plain, packed = (server.get("/app.js", headers).headers["ETag"] for headers in ({}, GZIP))
    assert server.get("/app.js", GZIP | {"If-None-Match": packed}).status == 304
    assert server.get("/app.js", GZIP | {"If-None-Match": plain}).status == 200
    assert server.get("/app.js", GZIP | {"Range": "bytes=5-9"}).body == PACKED[5:10]
    assert server.get("/app.js", GZIP | {"Range": "bytes=1-2,5-9"}).body == PACKED
    assert server.get("/app.js", GZIP, "HEAD").headers["Content-Length"] == str(len(PACKED))
    assert server.get("/", {"Accept-Encoding": "br"}).body == b"index.html.br"
    assert server.get("/app.js.gz", GZIP).headers["Content-Encoding"] is None


def test_a_copy_that_is_stale_outside_or_alone_is_not_sent(server):
    assert server.get("/stale", GZIP).body == b"stale"
    assert server.get("/escapes", GZIP).body == b"escapes"
    assert server.get("/orphan", GZIP).status == 404


def test_curl_decodes_a_copy_that_went_by_sendfile(servers, site, tmp_path):
    server = servers.serve(site, "--precompressed", prefix=strace(tmp_path / "log", "sendfile"))
    curl = [peer("curl"), "-sSf", "--noproxy", "*", "--compressed", "-H", "Accept-Encoding: gzip"]
    assert subprocess.check_output([*curl, f"http://{server.address}/app.js"]) == TEXT
    calls = traced_calls(server, tmp_path / "log")
    assert sum(result for name, _, result in calls if name == "sendfile") == len(PACKED)


def test_without_the_flags_nothing_changes(servers, site):
    response = servers.serve(site).get("/app.js", GZIP)
    assert response.body == TEXT
    assert not {"Vary", "Cache-Control", "Content-Encoding"} & set(response.headers)


def test_a_cache_control_that_is_no_header_value_is_refused(site):
    command = [FASTPATH, "serve", site, "--cache-control", "a\r\nSet-Cookie: b"]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    assert refused.returncode == 2
    assert "is not a header's value" in refused.stderr
