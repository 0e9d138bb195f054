"""The one HTML page, which the scripts fill in, and logging in and out."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, urlencode

import jinja2
import msgspec
from flask import Flask, Response, request

from fastpath.monitor.errors import MonitorError
from fastpath.monitor.records import Role
from fastpath.web.access import CHALLENGE, Access, require_same_origin
from fastpath.web.assets import Assets
from fastpath.web.errors import RequestError
from fastpath.web.queries import parse_body

VIEWS = ("/", "/services/<name>", "/alerts", "/alerts/<name>", "/status", "/report")


class _Login(msgspec.Struct):
    token: str = ""
    code: str = ""  # from a link of `fastpath open`


class Pages:
    """Every address in a page is relative, so it works under any prefix without being told."""

    def __init__(
        self, access: Access, assets: Assets, redeem: Callable[[str], Role | None]
    ) -> None:
        self._redeem = redeem
        self._access = access
        self._assets = assets
        source = (Path(__file__).with_name("templates") / "page.html").read_text("utf-8")
        self._template = jinja2.Environment(autoescape=True).from_string(source)

    def add_to(self, app: Flask) -> None:
        for path in VIEWS:
            app.add_url_rule(path, f"view {path}", self._view)
        for path in *VIEWS[1:], "/login":
            app.add_url_rule(f"{path}/", f"slash {path}", _without_slash)
        app.add_url_rule("/static/<path:name>", "asset", self._assets.serve)
        app.add_url_rule("/login", "login page", self.page)
        app.add_url_rule("/login", "log in", self._log_in, methods=["POST"])
        app.add_url_rule("/logout", "log out", self._log_out, methods=["POST"])

    def page(self, status: int = 200, problem: str | None = None) -> Response:
        role = None
        with contextlib.suppress(MonitorError):  # the page itself says that the collector is away
            role = self._access.role(request)
        html = self._template.render(
            root=_root(),
            role=role or "",
            unwanted_style_id=self._assets.unwanted_style_id,
            problem=problem,
        )
        return Response(html, status, mimetype="text/html")

    def _view(self, name: str = "") -> Response:
        with contextlib.suppress(MonitorError):  # the page holds nothing secret
            if not self._access.may_read(request):
                location = f"{_root()}login?{urlencode({'next': _address()})}"
                return Response(status=303, headers={"Location": location})
        return self.page()

    def _log_in(self) -> Response:
        require_same_origin(request)
        login = parse_body(request, _Login)
        if login.code:
            role = self._redeem(login.code)
            refusal = "this link is used or too old; `sudo fastpath open` prints another."
        else:
            role = self._access.role_of(login.token)
            refusal = "that is not this daemon's token; copy it from the state folder."
        if role is None:
            raise RequestError(401, refusal, CHALLENGE)
        response = Response(mimetype="application/json")
        proof = self._access.log_in(request, response, role)
        response.set_data(msgspec.json.encode({"role": role, "proof": proof}))
        return response

    def _log_out(self) -> Response:
        require_same_origin(request)
        response = Response(b"{}", mimetype="application/json")
        self._access.log_out(request, response)
        return response


def _without_slash(name: str = "") -> Response:
    return Response(status=308, headers={"Location": _root() + _address()})


def _address() -> str:
    """What was asked for, from the root and without a final slash."""
    query = quote(request.query_string, safe="%&=+/:,;@")
    return f"{quote(request.path.strip('/'))}?{query}".removesuffix("?")


def _root() -> str:
    return "../" * (request.path.count("/") - 1) or "./"
