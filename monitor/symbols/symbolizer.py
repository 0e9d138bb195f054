"""Names for addresses in live processes, without parsing a binary or waiting in the caller.

Every future gets a result and never an exception. What could not be learned is unknown, and the
reason is counted in `dropped`.
"""

import contextlib
import itertools
import logging
import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from fastpath.monitor.records import Runtime
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.failures import FailureReason
from fastpath.monitor.symbols.frames import Named, Resolver
from fastpath.monitor.symbols.mappings import Target
from fastpath.monitor.symbols.messages import BinaryInfo, Identity, identify
from fastpath.monitor.symbols.sampling.runtimes import runtime_among
from fastpath.monitor.symbols.sampling.sampler import Sampler, Sampling
from fastpath.monitor.symbols.sandbox import Sandbox
from fastpath.probes.readings import RawStack

__all__ = ["BinaryInfo", "Symbolizer"]

MAX_STACKS = 256  # in one call
MAX_QUEUED = 128  # each holds two descriptors
MAX_QUEUED_UNHURRIED = 16  # the rest of the queue is kept for what an alert may wait on
MAX_KNOWN_BINARIES = 1024

_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class _Lane:
    """A thread, started on first use, that runs a bounded queue of jobs, the urgent ones first."""

    def __init__(self) -> None:
        self._jobs: queue.PriorityQueue[tuple[int, int, Callable[[], None] | None]]
        self._jobs = queue.PriorityQueue()
        self._order = itertools.count()
        self._thread = threading.Thread(target=self._run, name="symbols", daemon=True)

    def offer(self, job: Callable[[], None], urgent: bool) -> bool:
        if self._jobs.qsize() >= (MAX_QUEUED if urgent else MAX_QUEUED_UNHURRIED):
            return False
        self._jobs.put((0 if urgent else 1, next(self._order), job))
        if self._thread.ident is None:
            self._thread.start()
        return True

    def finish(self) -> None:
        self._jobs.put((2, next(self._order), None))
        if self._thread.is_alive():
            self._thread.join(2)  # It may be stuck in a hung file system.

    def _run(self) -> None:
        while job := self._jobs.get()[2]:
            job()


class Symbolizer:
    """`on_spawn` gets each helper process's PID, on a background thread."""

    def __init__(
        self,
        python_stacks: bool = False,
        on_spawn: Callable[[int], None] | None = None,
        java_stacks: bool = False,
    ) -> None:
        self.python_stacks = python_stacks
        self.java_stacks = java_stacks
        # Makes `resolve` read the memory map itself, so that the process may then exit. That can
        # wait on a lock of the process's, which a daemon's loop must not.
        self.eager = False
        self._on_spawn = on_spawn or (lambda pid: None)
        self._sandbox = Sandbox(self._on_spawn)
        self._parsing = _Lane()
        self._sampler = Sampler(self._on_spawn, self._drop)
        self._lock = threading.RLock()
        self._known: dict[Identity, Future[BinaryInfo]] = {}
        self._dropped = dict.fromkeys(failures.COUNTERS, 0)
        self._closed = False

    def __enter__(self) -> "Symbolizer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._sandbox.interrupt()
        self._sampler.close()
        self._parsing.finish()
        self._sandbox.stop()

    def pids(self) -> set[int]:
        return self._sandbox.pids() | self._sampler.pids()

    def dropped(self) -> dict[str, int]:
        with self._lock:
            return dict(self._dropped)

    def inspect(self, pid: int) -> Future[BinaryInfo]:
        """What built the program that `pid` runs."""
        try:
            target = Target(pid)
        except OSError:
            return _done(BinaryInfo())
        try:
            identity = identify(target.program)
        except OSError:
            target.close()
            return _done(BinaryInfo())

        def read() -> BinaryInfo:
            descriptor = target.open_program()
            try:
                reply = self._sandbox.ask(descriptor, "info")
            finally:
                os.close(descriptor)
            if reply.failure:
                self._drop(reply.failure)
                if reply.failure not in failures.OF_BINARIES:
                    with self._lock:
                        self._known.pop(identity, None)
            return reply.info

        with self._lock:
            if future := self._known.pop(identity, None):
                target.close()
            elif not (future := self._submit(read, BinaryInfo(), target, self._drop)):
                return _done(BinaryInfo())
            self._known[identity] = future
            if len(self._known) > MAX_KNOWN_BINARIES:
                del self._known[next(iter(self._known))]
            return future

    def resolve(
        self,
        pid: int,
        stacks: Sequence[RawStack],
        urgent: bool = True,
        on_failure: Callable[[FailureReason], None] = lambda failure: None,
        on_runtime: Callable[[Runtime], None] = lambda runtime: None,
    ) -> Future[list[Named]]:
        """The frames of each stack, as far out as they can be found.

        What is not urgent gives way, and goes without native code's lines, which are slow to read.
        `on_failure` hears why names are missing, on any thread, before the future is done.
        So does `on_runtime`, of one that the process has mapped.
        """

        def fail(failure: FailureReason) -> None:
            self._drop(failure)
            on_failure(failure)

        unknown = [Named()] * len(stacks)
        try:
            target = Target(pid)
        except OSError as error:
            fail(failures.of_error(error))
            return _done(unknown)
        if len(stacks) > MAX_STACKS:
            fail(failures.BUSY)
        if self.eager:
            with contextlib.suppress(OSError):
                target.mappings()

        def read() -> list[Named]:
            if runtime := runtime_among(mapping.name for mapping in target.mappings()):
                on_runtime(runtime)
            found = Resolver(target, self._sandbox, fail).resolve(stacks[:MAX_STACKS], urgent)
            return found + unknown[MAX_STACKS:]

        return self._submit(read, unknown, target, fail, urgent) or _done(unknown)

    def samples(self, runtime: Runtime | None) -> bool:
        """Whether the operator has allowed this runtime to be sampled by time."""
        return (runtime == "python" and self.python_stacks) or (
            runtime == "java" and self.java_stacks
        )

    def sample(self, runtime: Runtime, pid: int, urgent: bool = True) -> Future[Sampling] | None:
        """The runtime's own stacks. None if that is not allowed, or there is no room just now."""
        return self._sampler.start(runtime, pid, urgent) if self.samples(runtime) else None

    def _submit(
        self,
        work: Callable[[], _T],
        unknown: _T,
        target: Target,
        fail: Callable[[FailureReason], None],
        urgent: bool = True,
    ) -> Future[_T] | None:
        future: Future[_T] = Future()
        future.set_running_or_notify_cancel()  # It may be shared, so no one may cancel it.

        def job() -> None:
            result = unknown
            try:
                if not self._closed:
                    result = work()
            except OSError as error:
                fail(failures.of_error(error))
            except Exception:
                _log.exception("could not resolve symbols")
                fail(failures.WORKER_FAILED)
            target.close()
            future.set_result(result)

        with self._lock:
            if not self._closed and self._parsing.offer(job, urgent):
                return future
        fail(failures.BUSY)
        target.close()
        return None

    def _drop(self, failure: FailureReason) -> None:
        with self._lock:
            self._dropped[failure.counter] += 1


def _done(result: _T) -> Future[_T]:
    future: Future[_T] = Future()
    future.set_result(result)
    return future
