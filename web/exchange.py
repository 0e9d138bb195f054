"""One request and its reply, between Tornado and the WSGI app.

Tornado's own container would copy each reply, and plotly's script is 5 MiB for every client.
"""

import functools
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from flask import Flask, Response
from tornado import httputil
from tornado.ioloop import IOLoop
from tornado.wsgi import WSGIContainer
from werkzeug.test import run_wsgi_app

MAX_REQUEST_BYTES = 16 << 10

_TOO_LARGE = Response("a body must be under 16 KiB.\n", 413, mimetype="text/plain")


class Reply(NamedTuple):
    status: str
    headers: list[tuple[str, str]]
    chunks: list[bytes]


class Exchange(httputil.HTTPMessageDelegate):
    def __init__(
        self,
        app: Flask,
        connection: httputil.HTTPConnection,
        in_thread: Callable[[Callable[[], Reply]], Awaitable[Reply]],
    ) -> None:
        self._app, self._connection, self._in_thread = app, connection, in_thread
        self._body = bytearray()

    def headers_received(self, start_line: Any, headers: httputil.HTTPHeaders) -> None:
        if "Host" not in headers:  # a load balancer's check, which Tornado takes only in HTTP/1.0
            start_line = start_line._replace(version="HTTP/1.0")
        self._request = httputil.HTTPServerRequest(
            connection=self._connection, start_line=start_line, headers=headers
        )

    def data_received(self, chunk: bytes) -> None:
        self._body += chunk[: MAX_REQUEST_BYTES - len(self._body)]

    def finish(self) -> None:
        request = self._request
        request.body = bytes(self._body)
        try:
            environ = WSGIContainer(self._app).environ(request)
        except ValueError as error:  # as for a Host that ends in a colon
            raise httputil.HTTPInputError(error) from error
        environ["wsgi.input_terminated"] = True  # so a body that came in chunks is read too
        IOLoop.current().spawn_callback(self._reply, environ)

    async def _reply(self, environ: dict[str, Any]) -> None:
        app = self._app if len(self._body) < MAX_REQUEST_BYTES else _TOO_LARGE
        reply = await self._in_thread(functools.partial(_call, app, environ))
        headers = httputil.HTTPHeaders(
            Server="fastpath", Date=httputil.format_timestamp(time.time())
        )
        for name, value in reply.headers:
            headers.add(name, value)
        code, _, reason = reply.status.partition(" ")
        start_line = httputil.ResponseStartLine("HTTP/1.1", int(code), reason)
        self._connection.write_headers(start_line, headers)
        for chunk in reply.chunks:
            self._connection.write(chunk)
        self._connection.finish()


def _call(app: Any, environ: dict[str, Any]) -> Reply:
    chunks, status, headers = run_wsgi_app(app, environ, buffered=True)
    return Reply(status, headers.to_wsgi_list(), list(chunks))
