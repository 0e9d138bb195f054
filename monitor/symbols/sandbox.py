"""The symbolizer's side of the worker: starting it, timing it, and replacing it."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

import msgspec

from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.messages import (
    Identity,
    Question,
    Reply,
    Request,
    identify,
    receive,
    send,
)

START_SECONDS = 30.0
REQUEST_SECONDS = 5.0
_RETRY_SECONDS = 60.0  # so that one bad binary cannot keep the worker restarting
_MAX_SHUNNED = 256
_FAILURES = (OSError, EOFError, ValueError, msgspec.DecodeError)

_log = logging.getLogger(__name__)


def start_helper(module: str, *arguments: str) -> tuple["subprocess.Popen[bytes]", socket.socket]:
    """Run one of this package's modules, with a channel as its standard input."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.{module}", *arguments],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={k: v for k, v in os.environ.items() if k.startswith(("PYTHON", "LD_"))},
            start_new_session=True,
        )
    return process, ours


class Sandbox:
    """One thread calls `ask`, and must outlive the worker, which dies with that thread."""

    def __init__(self, on_spawn: Callable[[int], None]) -> None:
        self._on_spawn = on_spawn
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: socket.socket | None = None
        self._shunned: dict[Identity, tuple[float, failures.FailureReason]] = {}
        self._next_start = 0.0
        self._interrupted = False

    def pids(self) -> set[int]:
        process = self._process
        return {process.pid} if process and process.poll() is None else set()

    def ask(self, descriptor: int, question: Question, offsets: Sequence[int] = ()) -> Reply:
        identity = identify(descriptor)
        until, failure = self._shunned.get(identity, (0.0, None))
        if time.monotonic() < until:
            return Reply(failure)
        if not (channel := self._connect()):
            return Reply(failures.WORKER_FAILED)
        try:
            channel.settimeout(REQUEST_SECONDS)
            send(channel, Request(identity, question, list(offsets)), descriptor)
            reply = receive(channel, REQUEST_SECONDS, Reply)
            if reply.failure not in (None, *failures.OF_BINARIES):
                raise ValueError("the worker has a reason of its own")
        except _FAILURES as error:
            timed_out = isinstance(error, TimeoutError)
            failure = failures.TIMED_OUT if timed_out else failures.WORKER_FAILED
            self._shunned[identity] = time.monotonic() + _RETRY_SECONDS, failure
            if len(self._shunned) > _MAX_SHUNNED:
                del self._shunned[next(iter(self._shunned))]
            self.stop()
            return Reply(failure)
        return reply

    def interrupt(self) -> None:
        """End a request in progress, from any thread."""
        self._interrupted = True
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        if self._channel:
            self._channel.close()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = self._channel = None

    def _connect(self) -> socket.socket | None:
        if self.pids():
            return self._channel
        self.stop()
        if time.monotonic() < self._next_start:
            return None
        try:
            self._process, self._channel = start_helper("worker")
            self._on_spawn(self._process.pid)
            receive(self._channel, START_SECONDS, Reply)
        except _FAILURES as error:
            if not self._interrupted:
                _log.warning("the symbol worker did not start (%r); culprits go unnamed", error)
            self.stop()
            self._next_start = time.monotonic() + _RETRY_SECONDS
        return self._channel
