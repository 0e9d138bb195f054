"""The changed files that one deployment started or reloaded with. Pure."""

from collections import deque
from collections.abc import Iterable

from fastpath.monitor.accounting.inputs import Input
from fastpath.probes.abi import STARTING_SECONDS

MAX_INPUTS = 1024
EARLY_SECONDS = 2  # by which one instance's start or reload may precede the deployment's


class StartInputs:
    def __init__(self, started: float) -> None:
        self._started = started  # since boot
        self.own: list[Input] = []
        # A reload's files are read before its first new worker shows that there was one.
        self._latest: deque[Input] | None = None

    def add(self, inputs: Iterable[Input]) -> None:
        if self._latest is None:
            self._latest = deque(maxlen=MAX_INPUTS)
        for each in inputs:
            self._latest.append(each)
            is_own = -EARLY_SECONDS <= each.start - self._started <= STARTING_SECONDS
            if is_own and len(self.own) < MAX_INPUTS:
                self.own.append(each)

    def take_over(self, old: "StartInputs") -> None:
        """What was read for this reload is not what the old deployment started with."""
        self.add(each for each in old._latest or () if each.start >= self._started - EARLY_SECONDS)
        old.own = [each for each in old.own if each.start < self._started]

    def clear(self) -> None:
        self.own, self._latest = [], None
