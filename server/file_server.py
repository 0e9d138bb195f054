"""HTTP/1.1 connections: reading requests, sending responses and timing clients out."""

import contextlib
import errno
import io
import socket
import time
from collections.abc import Generator
from dataclasses import dataclass
from http import HTTPStatus

from fastpath.server import tcp
from fastpath.server.access_log import AccessLog, quoted
from fastpath.server.conditions import Span
from fastpath.server.loop import READ, Steps, Wait
from fastpath.server.notices import warn
from fastpath.server.pipes import PipePool
from fastpath.server.requests import Request, RequestParser
from fastpath.server.responses import Response, Site, plain
from fastpath.server.sender import FileChangedError, Sender, every_byte, writable
from fastpath.server.service import Service
from fastpath.server.sources import MODES
from fastpath.server.transfer import BUFFER_SIZE, Transfer

DESCRIPTORS_PER_CONNECTION = 2
READ_SIZE = 8 << 10  # also bounds the queue of pipelined requests
LINGER_SECONDS = 2.0
# A deep send buffer is for a few large downloads. A crowd would pin too much memory with it.
LARGE_SPAN = 16 << 20
FEW_CONNECTIONS = 64
MAX_REFUSALS = 64  # clients that are being told 503; any more are reset


@dataclass(frozen=True)
class ServeOptions:
    mode: str = "raw"
    buffer_size: int = BUFFER_SIZE
    max_connections: int = 4096
    header_timeout: float = 10
    idle_timeout: float = 60
    send_timeout: float = 60


class FileServer(Service):
    def __init__(self, site: Site, options: ServeOptions, access_log: AccessLog | None) -> None:
        super().__init__(options.max_connections)
        self._site = site
        self._options = options
        self._access_log = access_log
        self._pipes = PipePool()  # stays empty: sendfile needs none
        self._last_bytes = every_byte()
        self._idle: set[socket.socket] = set()
        self._refusals = 0

    def handle(self, client: socket.socket, peer: str) -> Steps:
        patience = self._options.header_timeout
        with contextlib.closing(RequestParser()) as parser:
            while (yield from self._await_request(client, parser, patience)):
                request = parser.requests.popleft()
                response = self._site.answer(request)
                if not (yield from self._respond(client, peer, request, response)):
                    yield from _linger(client)
                    return
                if parser.requests:
                    # Others get a turn in a long pipeline.
                    yield from writable(client, self._options.send_timeout)
                patience = self._options.idle_timeout

    def refuse(self, client: socket.socket, peer: str) -> None:
        if self._refusals < MAX_REFUSALS:
            self._refusals += 1
            self.loop.spawn(self._say_busy(client, peer))
        else:
            tcp.reset(client)

    def wind_down(self) -> None:
        for client in self._idle:
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RD)  # wakes it; a request that has arrived is answered

    def _say_busy(self, client: socket.socket, peer: str) -> Steps:
        response = plain(HTTPStatus.SERVICE_UNAVAILABLE, b"Retry-After: 1\r\n")
        with client, contextlib.suppress(OSError):
            yield from self._respond(client, peer, Request(), response)
            yield from _linger(client)
        self._refusals -= 1

    def _await_request(
        self, client: socket.socket, parser: RequestParser, patience: float
    ) -> Generator[Wait, None, bool]:
        """Read until a request is queued. False if the client has none."""
        deadline, begun = time.monotonic() + patience, False
        while not parser.requests:
            if not parser.in_request:
                if self.stopping:
                    client.shutdown(socket.SHUT_RD)
                self._idle.add(client)
            elif not begun:
                # One deadline for the whole head: a trickle of bytes does not extend it.
                deadline, begun = time.monotonic() + self._options.header_timeout, True
            try:
                yield client, READ, deadline
                if not (data := client.recv(READ_SIZE)):
                    return False
                parser.feed(data)
            except BlockingIOError:
                continue
            except TimeoutError:
                if not begun:
                    return False
                parser.refuse(HTTPStatus.REQUEST_TIMEOUT)
            finally:
                self._idle.discard(client)
        return True

    def _respond(
        self, client: socket.socket, peer: str, request: Request, response: Response
    ) -> Generator[Wait, None, bool]:
        """Send the response. True if the connection can carry another."""
        keep_alive = request.keep_alive and not self.stopping
        body = () if request.method == b"HEAD" else response.body
        sender = Sender(
            client, response.file, self._last_bytes, self._transfer, self._options.send_timeout
        )
        try:
            yield from sender.send(response.head(keep_alive=keep_alive), body)
        except FileChangedError:
            warn("changed", f"{quoted(request.target)} changed while being sent", every=10)
            tcp.reset(client)
            raise
        except OSError as error:
            if error.errno == errno.EIO:
                warn("read", f"cannot read {quoted(request.target)} ({error.strerror})", every=10)
            tcp.reset(client)  # or the kernel would keep the unsent bytes for minutes
            raise
        finally:
            if response.file:
                response.file.close()
            if self._access_log:
                self._access_log.write(peer, _log_entry(request, response, sender.sent))
        return keep_alive

    def _transfer(self, client: socket.socket, stream: io.FileIO, span: Span) -> Transfer:
        if span.length >= LARGE_SPAN and self.connections <= FEW_CONNECTIONS:
            tcp.deepen_send_buffer(client)
        stream.seek(span.start)
        source = MODES[self._options.mode](stream, span.length)
        return Transfer(
            client, source, self._pipes, length=span.length, buffer_size=self._options.buffer_size
        )


def _linger(client: socket.socket) -> Steps:
    """Closing with unread input would send a reset, which can overtake the response."""
    client.shutdown(socket.SHUT_WR)
    deadline = time.monotonic() + LINGER_SECONDS
    while time.monotonic() < deadline:
        yield client, READ, deadline
        with contextlib.suppress(BlockingIOError):
            if not client.recv(64 << 10):
                return


def _log_entry(request: Request, response: Response, sent: int) -> str:
    """The combined log format, after the time."""
    line = b"%s %s HTTP/%s" % (request.method, request.target, request.version.encode())
    referer, agent = request.headers.get(b"referer"), request.headers.get(b"user-agent")
    return (
        f"{quoted(line if request.method else None)} {response.status:d} {sent} "
        f"{quoted(referer)} {quoted(agent)}"
    )
