"""Runs look-ups that may never return, so that one of them delays nothing else.

Reading /proc waits for a process's own locks, which that process can hold for as long as it likes.
"""

import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

PATIENCE_SECONDS = 0.15
MAX_STUCK = 64  # threads
MAX_STUCK_A_USER = 8
MAX_LEFT_A_RUN = 3  # after which the rest wait for the next run


class Lookup(NamedTuple):
    key: Hashable
    uid: int
    call: Callable[[], Any]


class _Job(NamedTuple):
    lookup: Lookup
    future: "Future[Any]"


class _Runner(threading.Thread):
    def __init__(self, jobs: deque[_Job]) -> None:
        super().__init__(name="lookups", daemon=True)
        self.jobs = jobs
        self.current: _Job | None = None

    def run(self) -> None:
        while True:
            try:
                lookup, future = self.current = self.jobs.popleft()
            except IndexError:
                return
            try:
                future.set_result(lookup.call())
            except Exception as error:
                future.set_exception(error)


class Lookups:
    def __init__(self) -> None:
        self._left: dict[Hashable, _Job] = {}

    def run(self, lookups: Iterable[Lookup]) -> dict[Hashable, Any]:
        """The results that came in time, by key. Ask again later for the rest."""
        left, self._left = self._left, {k: v for k, v in self._left.items() if not v.future.done()}
        stuck = Counter(lookup.uid for lookup, _ in self._left.values())
        futures: dict[Hashable, Future[Any]] = {}
        waiting: list[_Job] = []
        for lookup in lookups:
            if lookup.key in left:
                futures[lookup.key] = left[lookup.key].future
            else:
                waiting.append(_Job(lookup, futures.setdefault(lookup.key, Future())))
        for _ in range(MAX_LEFT_A_RUN):
            waiting = [job for job in waiting if stuck[job.lookup.uid] < MAX_STUCK_A_USER]
            if not waiting or stuck.total() >= MAX_STUCK:
                break
            slow, waiting = self._work_through(waiting)
            if slow:
                self._left[slow.lookup.key] = slow
                stuck[slow.lookup.uid] += 1
                waiting.sort(key=lambda job: stuck[job.lookup.uid])
        return {key: future.result() for key, future in futures.items() if future.done()}

    @staticmethod
    def _work_through(jobs: list[_Job]) -> tuple[_Job | None, list[_Job]]:
        """Returns the one that its thread was left with, if any, and those that were not begun."""
        runner, seen = _Runner(deque(jobs)), None
        runner.start()
        while True:
            runner.join(PATIENCE_SECONDS)
            if not runner.is_alive():
                return None, []
            if seen and runner.current is seen:
                queue, runner.jobs = runner.jobs, deque()
                return runner.current, list(queue)
            seen = runner.current
