"""Properties of the server's pure logic."""

import contextlib
import itertools
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastpath.server import tcp
from fastpath.server.conditions import Validators, precondition, wanted_spans
from fastpath.server.requests import RequestParser
from fastpath.server.root import decode_path
from tests.support.servers import request

PIECES = [b"/", b".", b"..", b"%2e", b"%2E", b"%2f", b"%25", b"%00", b"a", b"%", b"\\"]
VERSION = Validators(b'"e"', 0)
bounds = st.none() | st.integers(0, 30)


@given(st.lists(st.sampled_from(PIECES)))
def test_a_decoded_path_never_climbs(pieces):
    with contextlib.suppress(ValueError):
        path = decode_path(b"/" + b"".join(pieces))
        assert path.startswith(b"/") and b"//" not in path and b"\0" not in path
        assert not {b".", b".."} & set(path.split(b"/"))


@given(bounds, bounds, st.integers(1, 20))
def test_a_range_is_the_slice_that_it_names(first, last, size):
    text = "bytes=" + "-".join("" if n is None else str(n) for n in (first, last))
    spans, data = wanted_spans({b"range": text.encode()}, VERSION, size), list(range(size))
    if first is None:
        expected = None if last is None else data[-last:] if last else []
    else:
        expected = (
            data[first:] if last is None else data[first : last + 1] if first <= last else None
        )
    found = spans and [n for start, length in spans for n in range(start, start + length)]
    assert found == expected


@given(st.binary(max_size=40))
def test_any_condition_gets_a_verdict(value):
    for name in b"if-match", b"if-none-match", b"if-modified-since", b"if-unmodified-since":
        assert precondition({name: value}, VERSION) in (None, 304, 412)


@given(st.lists(st.integers(0, 120)))
def test_requests_do_not_depend_on_how_bytes_arrive(cuts):
    data = request("/one", "Range: bytes=1-") + request("/two", method="HEAD") + request("/3")
    parser, edges = RequestParser(), [0, *sorted(cuts), len(data)]
    for start, end in itertools.pairwise(edges):
        parser.feed(data[start:end])
    assert [(r.method, r.target, r.headers.get(b"range"), r.refusal) for r in parser.requests] == [
        (b"GET", b"/one", b"bytes=1-", None),
        (b"HEAD", b"/two", None, None),
        (b"GET", b"/3", None, None),
    ]


@given(st.lists(st.integers(0, 80)))
def test_an_unknown_method_is_known_for_one_however_bytes_arrive(cuts):
    data = request("/one") + b"\r\n" + request("/two", method="BREW") + request("/3")
    parser, edges = RequestParser(), [0, *sorted(cuts), len(data)]
    for start, end in itertools.pairwise(edges):
        parser.feed(data[start:end])
    assert [(r.method, r.refusal) for r in parser.requests] == [(b"GET", None), (b"BREW", 501)]


def test_the_server_imports_little():
    code = (
        "import sys, fastpath.cli.commands.serve, fastpath.cli.commands.proxy; print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not modules & {"flask", "rich", "plotly", "msgspec", "fastpath.monitor"}


@pytest.mark.parametrize(
    ("upstream", "listen", "loops"),
    [
        ("127.0.0.1:80", "127.0.0.1:80", True),
        ("127.0.0.9:80", "0.0.0.0:80", True),
        ("127.0.0.1:80", "[::]:80", True),
        ("[::1]:80", "[::]:80", True),
        ("[::1]:80", "0.0.0.0:80", False),
        ("127.0.0.9:80", "127.0.0.1:80", False),
        ("127.0.0.1:81", "0.0.0.0:80", False),
    ],
)
def test_a_proxy_that_would_reach_itself_is_recognised(upstream, listen, loops):
    target, listener = (tcp.resolve(tcp.Address.parse(text))[0] for text in (upstream, listen))
    assert tcp.reaches(target, listener) == loops
