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


class _Runner(threading.Thread):
    def __init__(self, lookups: deque[tuple[Lookup, "Future[Any]"]]) -> None:
        super().__init__(name="lookups", daemon=True)
        self.lookups = lookups
        self.current: tuple[Lookup, Future[Any]] | None = None

    def run(self) -> None:
        while True:
            try:
                lookup, future = self.current = self.lookups.popleft()
            except IndexError:
                return
            try:
                future.set_result(lookup.call())
            except Exception as error:
                future.set_exception(error)


class Lookups:
    def __init__(self) -> None:
        self._left: dict[Hashable, tuple[Lookup, Future[Any]]] = {}

    def run(self, lookups: Iterable[Lookup]) -> dict[Hashable, Any]:
        """The results that came in time, by key. Ask again later for the rest."""
        left, self._left = self._left, {k: v for k, v in self._left.items() if not v[1].done()}
        stuck = Counter(lookup.uid for lookup, _ in self._left.values())
        futures: dict[Hashable, Future[Any]] = {}
        waiting: list[tuple[Lookup, Future[Any]]] = []
        for lookup in lookups:
            if lookup.key in left:
                futures[lookup.key] = left[lookup.key][1]
            else:
                waiting.append((lookup, futures.setdefault(lookup.key, Future())))
        for _ in range(MAX_LEFT_A_RUN):
            waiting = [entry for entry in waiting if stuck[entry[0].uid] < MAX_STUCK_A_USER]
            if not waiting or stuck.total() >= MAX_STUCK:
                break
            slow, waiting = self._work_through(waiting)
            if slow:
                self._left[slow[0].key] = slow
                stuck[slow[0].uid] += 1
                waiting.sort(key=lambda entry: stuck[entry[0].uid])
        return {key: future.result() for key, future in futures.items() if future.done()}

    @staticmethod
    def _work_through(
        lookups: list[tuple[Lookup, "Future[Any]"]],
    ) -> tuple[tuple[Lookup, "Future[Any]"] | None, list[tuple[Lookup, "Future[Any]"]]]:
        """Returns the one that its thread was left with, if any, and those that were not begun."""
        runner, seen = _Runner(deque(lookups)), None
        runner.start()
        while True:
            runner.join(PATIENCE_SECONDS)
            if not runner.is_alive():
                return None, []
            if seen and runner.current is seen:
                queue, runner.lookups = runner.lookups, deque()
                return runner.current, list(queue)
            seen = runner.current
