"""Serves the app with Tornado, on a socket that is already listening.

One event loop does all reading, writing and handshaking, so no client can hold a thread.
"""

import asyncio
import codecs
import importlib
import logging
import socket
import ssl
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, cast

from flask import Flask
from tornado.http1connection import HTTP1ServerConnection
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPConnection
from tornado.iostream import IOStream

from fastpath.web.collector import THREADS
from fastpath.web.exchange import MAX_REQUEST_BYTES, Exchange, Reply

MAX_CONNECTIONS = 500
HEADER_SECONDS = 30  # from the connection or its last reply, however the bytes trickle in
BODY_SECONDS = 15
UNREAD_SECONDS = 10


def load_lazy_modules() -> None:
    """Import what the libraries would otherwise import once they serve."""
    importlib.import_module("tornado.platform.asyncio")
    for codec in ("ascii", "idna", "latin-1", "punycode", "unicode_escape", "utf-8"):
        codecs.lookup(codec)


class Server(HTTPServer):
    """A server that stopped accepting at its limit would let slow clients shut out /healthz.

    Here a newcomer takes the place of the connection that has gone longest without a request.
    """

    def initialize(  # type: ignore[override]
        self, app: Flask, listener: socket.socket, tls: ssl.SSLContext | None = None
    ) -> None:
        logging.getLogger("tornado.general").setLevel(logging.ERROR)  # a client's faults
        super().initialize(
            self,
            ssl_options=tls,
            idle_connection_timeout=HEADER_SECONDS,
            body_timeout=BODY_SECONDS,
            max_header_size=4 * MAX_REQUEST_BYTES,
            max_buffer_size=16 * MAX_REQUEST_BYTES,
            max_body_size=1 << 30,  # an exchange keeps none of a long one, and says so
        )
        # Each connection inherits it, and the kernel ends one whose peer has stopped reading.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNREAD_SECONDS * 1000)
        listener.setblocking(False)
        self._app, self._listener = app, listener
        self._threads = ThreadPoolExecutor(THREADS)
        self._idle: dict[IOStream, None] = {}  # not waiting for the app; the oldest first
        self._waiting = 0  # requests that are with the app, or in line for it
        self._answered = 0

    def run(self, pulse: Callable[[], None]) -> NoReturn:
        """Calls `pulse` once a second, unless requests wait and no thread takes them."""
        asyncio.run(self._serve(pulse))

    def handle_stream(self, stream: IOStream, address: tuple[Any, ...]) -> None:
        if len(self._idle) + self._waiting >= MAX_CONNECTIONS:
            if not self._idle:
                return stream.close()
            oldest = next(iter(self._idle))
            del self._idle[oldest]
            oldest.close()
        self._idle[stream] = None
        return super().handle_stream(stream, address)

    def start_request(self, server_conn: object, request_conn: HTTPConnection) -> Exchange:
        stream = cast(HTTP1ServerConnection, server_conn).stream
        return Exchange(self._app, request_conn, lambda work: self._in_thread(stream, work))

    def on_close(self, server_conn: object) -> None:
        self._idle.pop(cast(HTTP1ServerConnection, server_conn).stream, None)
        super().on_close(server_conn)

    async def _in_thread(self, stream: IOStream, work: Callable[[], Reply]) -> Reply:
        """The request keeps its place even if its client leaves, which bounds the line."""
        self._idle.pop(stream, None)
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._waiting -= 1
            self._answered += 1
            if not stream.closed():
                self._idle[stream] = None

    async def _serve(self, pulse: Callable[[], None]) -> NoReturn:
        self.add_socket(self._listener)
        while True:
            in_line, answered = self._waiting > THREADS, self._answered
            await asyncio.sleep(1)
            if not in_line or self._answered > answered:
                pulse()
