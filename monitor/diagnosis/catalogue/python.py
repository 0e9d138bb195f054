"""CPython, and its WSGI and ASGI servers."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis import compression
from fastpath.monitor.diagnosis.catalogue.cause import NOT_FAST, RELAYS, SAVES, SENDS, Cause, always
from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.runtimes import python, timed

_RANGES = (
    "Let nginx in front answer ranges, with `X-Accel-Redirect`. Or seek the file yourself, set "
    "`Content-Length` and `Content-Range`, and return it in `wsgi.file_wrapper`."
)


def causes(facts: Facts) -> Sequence[Cause]:
    is_plain = facts.is_faulty and not compression.is_seen(facts)
    return CAUSES if facts.runtime == "python" and is_plain else ()


def _hider(facts: Facts) -> str:
    """Where the iterator is that a WSGI server gets in place of the file."""
    culprit = facts.culprit if python.body_of(facts) else None
    return (culprit and culprit.wrapper and culprit.location) or ""


def _is_range(facts: Facts) -> bool:
    return "/werkzeug/wsgi.py" in _hider(facts)


def _skips_by_reading(facts: Facts) -> bool:
    """Every range reads its first chunk there, so the bytes must show the skipping too."""
    is_there = _is_range(facts) and python.is_in(facts, "_next_chunk", "_first_iteration")
    return is_there and facts.shrinks


def _is_declined(facts: Facts) -> bool:
    body = python.body_of(facts)
    return bool(body and body.offered)


def _is_uwsgi(facts: Facts) -> bool:
    return (facts.program or "").startswith("uwsgi")


def _may_be_wsgi(facts: Facts) -> bool:
    return facts.program == "gunicorn" or _is_uwsgi(facts) or bool(python.body_of(facts))


def _is_own_copy(facts: Facts) -> bool:
    is_unchanged = facts.symptom == "bounced"
    return is_unchanged and python.is_own_code(facts.culprit) and not facts.errno


def _lacks_asyncios_loop(facts: Facts) -> bool:
    return not python.is_in(facts, r"/asyncio/base_events\.py:\S+")


def _may_run_another_loop(facts: Facts) -> bool:
    if not timed.samples(facts.stacks):
        return not _may_be_wsgi(facts)
    return python.is_in(facts, r"/(asyncio|aiohttp|uvloop)/\S+") and _lacks_asyncios_loop(facts)


def _aiohttp_falls_back(facts: Facts) -> bool:
    """It does so to compress too, which does not bounce."""
    falls_back = python.is_in(facts, r"/aiohttp/\S+_sendfile_fallback")
    return falls_back and facts.symptom == "bounced" and _lacks_asyncios_loop(facts)


def _is_offered_no_wrapper(facts: Facts) -> bool:
    """Werkzeug uses its own file wrapper only if the server has none."""
    return _is_uwsgi(facts) and python.is_in(facts, r"/werkzeug/wsgi\.py:FileWrapper\.__next__")


CAUSES = (
    Cause(
        "asgi-no-sendfile",
        "the files go through an ASGI server such as uvicorn, which has no sendfile",
        "Hand them to a server that has: a WSGI worker of gunicorn, or nginx in front.",
        NOT_FAST,
        SENDS,
        evidence=python.is_asgi,
    ),
    Cause(
        "werkzeug-range-skip",
        "Werkzeug's range wrapper hides the file from the server, and reads it from the start up "
        "to each offset, since the server's file wrapper cannot seek",
        _RANGES,
        NOT_FAST,
        SENDS,
        evidence=_skips_by_reading,
    ),
    Cause(
        "wsgi-sentry",
        "sentry-sdk wraps every response that has no `fileno`, which hides the file",
        "With a current sentry-sdk, set `gunicorn.http.wsgi.FileWrapper.fileno = lambda self: "
        "self.filelike.fileno()` at start-up, and it lets files pass.",
        routes=SENDS,
        evidence=lambda facts: "/sentry_sdk/" in _hider(facts),
    ),
    Cause(
        "uwsgi-no-file-wrapper",
        "uWSGI runs with `wsgi-disable-file-wrapper`",
        "Remove that option.",
        routes=SENDS,
        evidence=_is_offered_no_wrapper,
        hint=_is_uwsgi,
    ),
    Cause(
        "gunicorn-no-sendfile",
        "gunicorn is given the file, and declines to use sendfile",
        "Look for `--no-sendfile`, `SENDFILE=0`, a `sendfile` line in its config file (even "
        "`True` turns it off), and a file object that has no `fileno`.",
        routes=SENDS,
        evidence=_is_declined,
        hint=lambda facts: facts.program == "gunicorn",
    ),
    Cause(
        "werkzeug-range",
        "these are range requests to Flask, and Werkzeug's range wrapper hides the file",
        _RANGES,
        NOT_FAST,
        SENDS,
        evidence=_is_range,
        hint=_may_be_wsgi,
    ),
    Cause(
        "wsgi-file-hidden",
        "a middleware or a generator stands between the server and its `wsgi.file_wrapper`",
        "Have each middleware pass a file wrapper on as it is, and return no file from a "
        "generator.",
        routes=SENDS,
        evidence=_hider,
        hint=_may_be_wsgi,
    ),
    Cause(
        "python-send-loop",
        "the file is read into Python and written out unchanged",
        "Give socket.sendfile or loop.sendfile the real file, or a wrapper with a fileno method.",
        routes=SENDS,
        evidence=lambda facts: _is_own_copy(facts) and not _may_be_wsgi(facts),
        hint=lambda facts: not _may_be_wsgi(facts),
    ),
    Cause(
        "uvloop-no-sendfile",
        "the event loop is one without sendfile, such as uvloop",
        "Serve the files on asyncio's own loop.",
        routes=SENDS,
        evidence=_aiohttp_falls_back,
        hint=_may_run_another_loop,
    ),
    Cause(
        "python-relay",
        "the socket is read into Python and written out unchanged",
        "Move the bytes with os.splice through a pipe.",
        routes=RELAYS,
        evidence=_is_own_copy,
        hint=always,
    ),
    Cause(
        "python-file-copy",
        "the file is copied through Python unchanged",
        "Copy with shutil.copyfile or os.copy_file_range.",
        routes=SAVES,
        evidence=_is_own_copy,
        hint=always,
    ),
)
