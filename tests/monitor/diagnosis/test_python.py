"""Python's web servers: what hides the file is named, and each fix is applied."""

import os
import sys
from types import SimpleNamespace

import pytest

from tests.support.answers import answer
from tests.support.programs import free_port, peer, wait_for_port
from tests.support.runtimes import SOURCES, assert_fast, gunicorn, has_wrapper, place
from tests.support.suspects import GET

pytestmark = pytest.mark.kernel


@pytest.fixture
def serve(observer, file):
    def serve(*arguments, until=lambda finding: True, **options):
        return observer.see(gunicorn(observer.spawn, file, *arguments, **options), until)

    return serve


@pytest.mark.parametrize(
    ("mode", "flags", "cause", "wrapper", "where", "fixed"),
    [
        ("sentry", [], "wsgi-sentry", "_ScopedResponse.__iter__", "sentry_sdk", "sentry-fileno"),
        ("metered", ["--threads=2"], "wsgi-file-hidden", "count", "bakery.py", "files-pass"),
        ("generator", [], "wsgi-file-hidden", "pieces", place("pieces", "bakery.py"), "plain"),
    ],
    ids=["sentry", "middleware", "generator"],
)
def test_what_hides_the_file_from_gunicorn(serve, mode, flags, cause, wrapper, where, fixed):
    diagnosis = serve("bakery:app", *flags, mode=mode, until=has_wrapper).diagnosis
    assert diagnosis.cause == cause
    # Names have their class only from Python 3.11 on.
    assert diagnosis.culprit.wrapper.split(".")[-1] == wrapper.split(".")[-1]
    assert where in diagnosis.culprit.location
    assert (diagnosis.culprit.caller, diagnosis.culprit.candidates) == (None, [])
    assert_fast(serve("bakery:app", *flags, mode=fixed))


def was_sampled(finding):
    return sum(stack.weight for stack in finding.stacks if stack.unit == "samples") >= 30


def test_gunicorn_with_sendfile_off(serve):
    diagnosis = serve("library:wsgi", "--no-sendfile", until=was_sampled).diagnosis
    assert (diagnosis.cause, diagnosis.culprit) == ("gunicorn-no-sendfile", None)
    assert_fast(serve("library:wsgi"))


@pytest.mark.parametrize("application", ["asgi", "starlette"])
def test_an_asgi_server(serve, application):
    flags = ["-k", "uvicorn_worker.UvicornWorker"]
    diagnosis = serve(f"library:{application}", *flags, until=was_sampled).diagnosis
    assert (diagnosis.cause, diagnosis.culprit) == ("asgi-no-sendfile", None)
    assert "the server has no sendfile" in diagnosis.stack_note
    assert_fast(serve("library:wsgi"))


def has_cause(finding):
    return finding.diagnosis.cause


def test_werkzeugs_range_wrapper(observer, file):
    def serve(mode, first, last, until=has_cause):
        request = b"GET /file HTTP/1.0\r\nRange: bytes=%d-%d\r\n\r\n" % (first, last)
        return observer.see(gunicorn(observer.spawn, file, "bakery:app", mode=mode), until, request)

    far = serve("plain", 6_000_001, 7_000_000, lambda f: has_cause(f) and was_sampled(f)).diagnosis
    near = serve("plain", 1, 7_000_000).diagnosis
    assert (far.cause, near.cause) == ("werkzeug-range-skip", "werkzeug-range")
    for diagnosis in far, near:
        assert "/werkzeug/wsgi.py" in diagnosis.culprit.location
    assert_fast(serve("own-ranges", 6_000_001, 7_000_000, bool))


@pytest.mark.parametrize(
    ("mode", "cause"), [("uvloop", "uvloop-no-sendfile"), ("gzip", "compression")]
)
def test_aiohttp(observer, mode, cause):
    command = [sys.executable, SOURCES / "assets.py"]
    request = b"GET /file HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n"
    diagnosis = observer.run(command, mode, has_cause, request).diagnosis
    assert diagnosis.cause == cause
    assert diagnosis.culprit is None or diagnosis.culprit.found_by == "undecided"
    assert "--python-stacks" not in (diagnosis.stack_note or "")
    assert_fast(observer.run(command, "plain", request=GET))


def test_uwsgi_is_python(observer, file):
    def serve(*flags, until=bool):
        port = free_port()
        options = ["--plugin=python3", "--disable-logging", "--module=bakery:app", *flags]
        options += [f"--virtualenv={sys.prefix}", f"--pythonpath={SOURCES}"]
        settings = {"MODE": "plain", "FILE": str(file), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [peer("uwsgi-core"), f"--http-socket=127.0.0.1:{port}", *options]
        process = observer.spawn(command, env=os.environ | settings)
        wait_for_port(port)
        return observer.see(SimpleNamespace(process=process, port=port), until)

    finding = serve("--wsgi-disable-file-wrapper", until=has_cause)
    assert (finding.runtime, answer(finding.diagnosis)) == ("python", ["uwsgi-no-file-wrapper"])
    assert_fast(serve())
