"""The Flask app: routes, the guards in front of them, and errors as sentences."""

import functools
import time
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote, urlsplit

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from fastpath.monitor.config.settings import Dashboard
from fastpath.monitor.errors import MonitorError, NotFoundError, UnreachableError
from fastpath.monitor.records import Role
from fastpath.web.access import Access
from fastpath.web.api import PREFIX, Api, Operation
from fastpath.web.assets import Assets
from fastpath.web.bodies import Body
from fastpath.web.cache import FRESH_SECONDS, Cache
from fastpath.web.collector import THREADS, Collector
from fastpath.web.documents import Health, Problem
from fastpath.web.errors import RequestError
from fastpath.web.logins import EndedLogins
from fastpath.web.metrics import Metrics
from fastpath.web.openapi import openapi_document
from fastpath.web.pages import Pages
from fastpath.web.queries import HistoryQuery, Query, VerifyQuery, parse_body, parse_query
from fastpath.web.tokens import Tokens

_THREADS_KEPT_FREE = 8
_STATUSES: dict[type, int] = {NotFoundError: 404, UnreachableError: 503}

# plotly fills an empty style element through the CSSOM; this is the hash of that empty element.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; img-src 'self'; "
        "connect-src 'self'; base-uri 'self'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(collector: Collector, settings: Dashboard, tokens: Tokens, address: str) -> Flask:
    """Reads every file it will ever need. `address` is the one that the socket is bound to."""
    app = Flask(__name__, static_folder=None, template_folder=None)
    app.url_map.merge_slashes = False  # its redirect would lose a proxy's prefix
    access = Access(settings, tokens, address, EndedLogins(collector))
    answers = Cache(max_waiting=THREADS - _THREADS_KEPT_FREE)
    redemptions = Cache(max_waiting=_THREADS_KEPT_FREE // 2)

    def redeem(code: str) -> Role | None:
        """Anyone may ask, so it takes a seat, and its answer is shared with nobody."""
        return redemptions.get(object(), lambda: collector.redeem_login_code(code), 0)

    pages = Pages(access, Assets(), redeem)
    metrics = Metrics(collector, settings.max_series)
    operations = Api(collector, tokens.warnings).operations()

    @app.before_request
    def check_host() -> None:
        access.check_host(request)

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.get("/healthz")
    def health() -> Response:
        try:
            status = collector.status()
            answer = Health(status.healthy, status.reason)
        except MonitorError as error:
            answer = Health(False, str(error))
        return Body.json(answer).response(200 if answer.healthy else 503)

    @app.get("/metrics")
    def scrape() -> Response:
        access.require_scraper(request)
        return answers.get("metrics", metrics.render).response()

    @app.get(f"{PREFIX}/openapi.json")
    def describe() -> Response:
        access.require_reader(request)
        return answers.get("openapi", lambda: Body.json(openapi_document(operations))).response()

    def read(operation: Operation, types: dict[str, Any], **names: str) -> Response:
        access.require_reader(request)
        query = parse_query(request.args, types.get("query", Query))
        arguments = names | ({"query": query} if "query" in types else {})
        return answers.get(
            (request.path, query),
            lambda: Body.json(operation.handler(**arguments)),
            _fresh_seconds(query),
        ).response()

    def change(operation: Operation, types: dict[str, Any], **names: str) -> Response:
        access.require_admin(request)
        parse_query(request.args, Query)
        body = {"body": parse_body(request, types["body"])} if "body" in types else {}
        outcome = operation.handler(**names, **body)
        collector.forget()
        answers.clear()
        return Body.json(outcome).response()

    for op in operations:
        view = functools.partial(read if op.method == "GET" else change, op, op.types)
        app.add_url_rule(PREFIX + op.path, op.handler.__name__, view, methods=[op.method])
    pages.add_to(app)
    for kind in (RequestError, MonitorError, HTTPException):
        app.register_error_handler(kind, functools.partial(_explain, pages))
    prefix = unquote(urlsplit(settings.external_url or "").path, "latin-1").rstrip("/")
    if prefix:
        app.wsgi_app = _without_prefix(app.wsgi_app, prefix)  # type: ignore[method-assign]
    return app


def _fresh_seconds(query: Query) -> float:
    """Beyond an hour, history is kept in steps of a minute or more."""
    if isinstance(query, VerifyQuery):
        return 0  # an answer from before a restart would be about the wrong deployment
    if not isinstance(query, HistoryQuery):
        return FRESH_SECONDS
    seconds = query.seconds if query.start is None else time.time() - query.start
    return 10 if seconds > 3600 else FRESH_SECONDS


def _explain(pages: Pages, error: Exception) -> Response:
    message, headers = str(error), {}
    if isinstance(error, RequestError):
        status, headers = error.status, error.headers
    elif isinstance(error, HTTPException):
        status = error.code or 500
        headers = {name: value for name, value in error.get_headers() if name == "Allow"}
        message = {
            404: f"there is nothing at this address; {PREFIX}/openapi.json lists the routes.",
            405: f"this route does not take {request.method}; see the Allow header.",
            500: "the dashboard failed; the daemon's log has the details.",
        }.get(status, f"{error.name.lower()}.")
        if status == 404 and "text/html" in request.headers.get("Accept", ""):
            return pages.page(404, "There is nothing at this address.")
    else:
        status = _STATUSES.get(type(error), 409)
    response = Body.json(Problem(message)).response(status)
    response.headers.update(headers)
    return response


def _without_prefix(app: Callable[..., Iterable[bytes]], prefix: str) -> Any:
    """Serve a proxy that passes the prefix on, as well as one that strips it."""

    def serve(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == prefix:
            folder = Response(status=308, headers={"Location": f"./{path.rpartition('/')[2]}/"})
            return folder(environ, start_response)
        if path.startswith(f"{prefix}/"):
            environ["SCRIPT_NAME"], environ["PATH_INFO"] = prefix, path.removeprefix(prefix)
        return app(environ, start_response)

    return serve
