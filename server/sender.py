"""Sends one response, and never completes it if its file was written meanwhile.

sendfile queues the file's pages, not copies, so a write changes even bytes that it has taken.
The last byte therefore waits until the others have been copied out and the file has been checked.
It is then sent from a page that nobody can write.
"""

import contextlib
import ctypes
import io
import os
import socket
import time
from collections.abc import Callable, Sequence

from fastpath.server import loopback, tcp
from fastpath.server.conditions import Span
from fastpath.server.loop import WRITE, Steps
from fastpath.server.transfer import Transfer
from fastpath.server.versions import OpenFile

MFD_CLOEXEC = 1
FIRST_POLL, LAST_POLL = 0.0002, 0.05  # seconds


class FileChangedError(OSError):
    """The response cannot be completed."""


def every_byte() -> io.FileIO:
    """A private file with each value at its own offset, so that any byte can go by sendfile."""
    # Not os.memfd_create, which some builds of Python lack.
    file = io.FileIO(ctypes.CDLL(None).memfd_create(b"last-byte", MFD_CLOEXEC), "r+")
    file.write(bytes(range(256)))
    return file


class Sender:
    def __init__(
        self,
        client: socket.socket,
        file: OpenFile | None,
        last_bytes: io.FileIO,
        start_transfer: Callable[[socket.socket, io.FileIO, Span], Transfer],
        timeout: float,
    ) -> None:
        self.sent = 0  # of the body
        self._client = client
        self._file = file
        self._last_bytes = last_bytes
        self._start_transfer = start_transfer
        self._timeout = timeout

    def send(self, head: bytes, body: Sequence[bytes | Span]) -> Steps:
        from_file = sum(part.length for part in body if isinstance(part, Span))
        if not self._file or not from_file:
            yield from self._send_bytes(head, more=any(isinstance(part, bytes) for part in body))
            yield from self._send_parts(body)
            return
        yield from self._send_bytes(head, more=from_file > 1)  # the last byte waits for the head
        *most, last = body
        if isinstance(last, bytes):  # the closing boundary of several ranges
            yield from self._send_checked(most)
            yield from self._send_parts([last])
            return
        end = os.pread(self._file.stream.fileno(), 1, last.start + last.length - 1)
        if not end:
            raise FileChangedError
        yield from self._send_checked([*most, Span(last.start, last.length - 1)])
        yield from self._send_span(self._last_bytes, Span(end[0], 1))

    def _send_checked(self, parts: Sequence[bytes | Span]) -> Steps:
        yield from self._send_parts(parts)
        yield from self._drain()
        self._check_file()

    def _send_parts(self, parts: Sequence[bytes | Span]) -> Steps:
        for position, part in enumerate(parts, 1):
            if isinstance(part, Span):
                assert self._file
                yield from self._send_span(self._file.stream, part)
            else:
                yield from self._send_bytes(part, more=position < len(parts))
                self.sent += len(part)

    def _send_span(self, stream: io.FileIO, span: Span) -> Steps:
        transfer = self._start_transfer(self._client, stream, span)
        try:
            with contextlib.closing(transfer.steps()) as steps:
                for _ in steps:
                    yield from self._wait()
        finally:
            self.sent += transfer.copied
        if transfer.copied < span.length:
            raise FileChangedError

    def _send_bytes(self, data: bytes, *, more: bool) -> Steps:
        """MSG_MORE lets a head share a packet with its body, like TCP_CORK but with no call."""
        while True:
            with contextlib.suppress(BlockingIOError):
                data = data[self._client.send(data, socket.MSG_MORE if more else 0) :]
            if not data:
                return
            yield from self._wait()

    def _drain(self) -> Steps:
        if tcp.unsent_bytes(self._client):
            tcp.writable_when_sent(self._client)
            yield from writable(self._client, self._timeout)
            tcp.writable_when_sent(self._client, False)
        if loopback.is_local(self._client):
            yield from self._await_reader()

    def _await_reader(self) -> Steps:
        """Within a host, the client's queue holds the pages too. No event tells when it is read."""
        pause, before, deadline = FIRST_POLL, 0, 0.0
        while unread := loopback.unread_bytes(self._client):
            now = time.monotonic()
            if unread != before:
                before, deadline = unread, now + self._timeout
            if now > deadline:
                raise TimeoutError
            with contextlib.suppress(TimeoutError):
                yield None, 0, now + pause
            pause = min(2 * pause, LAST_POLL)

    def _wait(self) -> Steps:
        yield from writable(self._client, self._timeout)
        self._check_file()

    def _check_file(self) -> None:
        if self._file and self._file.was_written():
            raise FileChangedError


def writable(client: socket.socket, timeout: float) -> Steps:
    """Raises TimeoutError once the client has taken no data for `timeout`."""
    patience = timeout
    while True:
        try:
            yield client, WRITE, time.monotonic() + patience
            return
        except TimeoutError:
            patience = timeout - tcp.quiet_seconds(client)[0]
            if patience <= 0:
                raise
