"""The life of one relayed connection: half-close, failure and idleness."""

import contextlib
import socket
import time
from typing import NamedTuple

from fastpath.server import tcp
from fastpath.server.batching import Batching
from fastpath.server.loop import NEVER, READ, Loop, Steps
from fastpath.server.transfer import Transfer


class Direction(NamedTuple):
    source: socket.socket
    destination: socket.socket
    transfer: Transfer
    batching: Batching


class Tunnel:
    """Runs each direction as a task of its own, and sleeps until they are done or fall idle."""

    def __init__(self, loop: Loop, up: Direction, down: Direction, idle_timeout: float) -> None:
        self.outcome = "stopped"
        self._loop = loop
        self._owner = loop.current
        self._directions = (up, down)
        self._idle_timeout = idle_timeout
        self._flowing = 2
        self._broken = False

    def run(self) -> Steps:
        sockets = [direction.source for direction in self._directions]
        tasks = [self._loop.spawn(self._relay(direction)) for direction in self._directions]
        patience = self._idle_timeout
        try:
            while self._flowing > 0:
                with contextlib.suppress(TimeoutError):
                    yield None, 0, time.monotonic() + patience
                patience = self._idle_timeout - min(min(tcp.quiet_seconds(s)) for s in sockets)
                if patience <= 0 and self._flowing > 0:
                    self.outcome = "idle"
                    return
            self.outcome = "reset" if self._broken else "closed"
        finally:
            for task in tasks:
                self._loop.cancel(task)
            # Otherwise closing resets only the streams that have not ended.
            if self._broken:
                for sock in sockets:
                    tcp.reset(sock)

    def flush(self) -> None:
        """Make room in the kernel for the rest of a finished stream, where it outlives a stop."""
        for source, destination, *_ in self._directions:
            if tcp.has_hung_up(source):
                tcp.deepen_send_buffer(destination)

    def _relay(self, direction: Direction) -> Steps:
        source, destination, transfer, batching = direction
        try:
            yield source, READ, NEVER
            with contextlib.closing(transfer.steps()) as steps:
                for event in steps:
                    if event != READ:
                        yield destination, event, NEVER
                        continue
                    try:
                        yield source, READ, batching.deadline(transfer.taken)
                    except TimeoutError:
                        batching.end(transfer.taken)
        except OSError:
            self._broken = True
            # After a failed write the other direction goes on, to pass on the peer's last words.
            if transfer.copied == transfer.taken:
                self._flowing = 0
        else:
            if not self._broken:
                with contextlib.suppress(OSError):
                    destination.shutdown(socket.SHUT_WR)
                    tcp.reset_on_close(destination, False)  # or its last bytes could be lost
        finally:
            self._flowing -= 1
            self._loop.wake(self._owner)
