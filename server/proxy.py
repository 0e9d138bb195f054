"""A TCP relay: connects each client to the upstream, and hands the pair to a tunnel."""

import errno
import os
import socket
import sys
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from fastpath.server import tcp
from fastpath.server.access_log import AccessLog
from fastpath.server.batching import BATCH_DELAY, Batching
from fastpath.server.loop import WRITE, Steps, Wait
from fastpath.server.notices import warn
from fastpath.server.pipes import PIPE_SIZE, PipePool
from fastpath.server.service import Service
from fastpath.server.sources import MODES
from fastpath.server.transfer import BUFFER_SIZE, Transfer
from fastpath.server.tunnel import Direction, Tunnel

DESCRIPTORS_PER_CONNECTION = 6  # two sockets, and two pipes while both directions are stalled


@dataclass(frozen=True)
class ProxyOptions:
    mode: str = "raw"
    buffer_size: int = BUFFER_SIZE
    max_connections: int = 2048
    connect_timeout: float = 5
    idle_timeout: float = 300
    batch_delay: float = BATCH_DELAY
    pipe_size: int = PIPE_SIZE
    receive_buffer: int | None = None


class Proxy(Service):
    def __init__(
        self, upstream: Sequence[tcp.Endpoint], options: ProxyOptions, access_log: AccessLog | None
    ) -> None:
        super().__init__(options.max_connections)
        self._upstream = upstream
        self._options = options
        self._access_log = access_log
        self._pipes = PipePool(options.pipe_size)
        self._tunnels: set[Tunnel] = set()

    def handle(self, client: socket.socket, peer: str) -> Steps:
        self._tune(client)
        try:
            upstream = yield from self._connect()
        except OSError as error:
            reason = error.strerror or "Connection timed out"
            warn("upstream", f"cannot connect to the upstream ({reason})", every=10)
            tcp.reset(client)
            self._log(peer, "unreachable", 0, 0)
            return
        with upstream:
            up, down = self._direction(client, upstream), self._direction(upstream, client)
            tunnel = Tunnel(self.loop, up, down, self._options.idle_timeout)
            self._tunnels.add(tunnel)
            try:
                yield from tunnel.run()
            finally:
                self._tunnels.remove(tunnel)
                self._log(peer, tunnel.outcome, up.transfer.copied, down.transfer.copied)

    def refuse(self, client: socket.socket, peer: str) -> None:
        tcp.reset(client)
        self._log(peer, "refused", 0, 0)

    def wind_down(self) -> None:
        """A relay cannot tell a pause from the end of a conversation, so it waits for all."""
        for tunnel in self._tunnels:
            tunnel.flush()

    def _connect(self) -> Generator[Wait, None, socket.socket]:
        for endpoint in self._upstream[:-1]:
            try:
                return (yield from self._connect_to(endpoint))
            except OSError:
                continue
        return (yield from self._connect_to(self._upstream[-1]))

    def _connect_to(self, endpoint: tcp.Endpoint) -> Generator[Wait, None, socket.socket]:
        deadline = time.monotonic() + self._options.connect_timeout
        upstream = socket.socket(endpoint.family)
        try:
            upstream.setblocking(False)
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._tune(upstream)
            while code := upstream.connect_ex(endpoint.sockaddr):
                if code not in (errno.EINPROGRESS, errno.EALREADY):
                    raise OSError(code, os.strerror(code))
                yield upstream, WRITE, deadline
        except BaseException:
            upstream.close()
            raise
        return upstream

    def _tune(self, sock: socket.socket) -> None:
        # Until its stream has ended, so that a cut one looks cut, even if we are killed.
        tcp.reset_on_close(sock)
        # An urgent byte stays in the stream, where otherwise it would be dropped.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_OOBINLINE, 1)
        if self._options.receive_buffer:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self._options.receive_buffer)

    def _direction(self, source: socket.socket, destination: socket.socket) -> Direction:
        wrapped = MODES[self._options.mode](source, sys.maxsize)
        transfer = Transfer(
            destination, wrapped, self._pipes, buffer_size=self._options.buffer_size
        )
        batching = Batching(source, destination, self._options.batch_delay)
        return Direction(source, destination, transfer, batching)

    def _log(self, peer: str, outcome: str, up: int, down: int) -> None:
        if self._access_log:
            self._access_log.write(peer, f"{outcome} {up} {down}")
