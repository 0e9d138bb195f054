"""In a crowd, tasks that move little and do nothing new are reported in turns. Pure.

What a task costs the monitor is its reports, not its bytes. Its counts wait, and none is lost.
"""

from collections.abc import Container, Mapping, Set
from dataclasses import dataclass

from fastpath.probes.abi import SLOT_MASK
from fastpath.probes.tallies import Pending

# By the number of tasks with something to report. Each divides the next, so no turn is missed.
TURN_READINGS = {0: 1, 50: 5, 500: 10}
LIGHT_BYTES = 1 << 20  # that may wait: a quarter of what an alert takes
EAGER_REPORTS = 15  # of a new task, for its baseline or its alert

_NOTHING = Pending()


@dataclass(slots=True)
class _Task:
    reports: int = 0
    flows: Set[bytes] = frozenset()  # those in its last report


class Turns:
    def __init__(self) -> None:
        self.waiting: dict[int, int] = {}  # by serial: the reading that first heard of it
        self._tasks: dict[int, _Task] = {}
        self._reading = 0

    def due(
        self, heard: Set[int], pending: Mapping[int, Pending], urgent: Container[int] | None
    ) -> dict[int, int]:
        """The tasks to report now, each with the readings that it covers. None urges them all."""
        reading = self._reading = self._reading + 1
        self.waiting = dict.fromkeys(heard, reading) | self.waiting
        turn = max(n for crowd, n in TURN_READINGS.items() if crowd <= len(self.waiting))
        due = {}
        for serial, since in self.waiting.items():
            task = self._tasks.get(serial) or self._tasks.setdefault(serial, _Task())
            counts = pending.get(serial, _NOTHING)
            if (
                (reading + (serial & SLOT_MASK)) % turn == 0
                or task.reports < EAGER_REPORTS
                or counts.weight >= LIGHT_BYTES
                or not counts.flows.keys() <= task.flows
                or urgent is None
                or serial in urgent
            ):
                due[serial] = reading - since + 1
                task.reports, task.flows = task.reports + 1, set(counts.flows)
        for serial in due:
            del self.waiting[serial]
        return due

    def forget(self, serial: int) -> None:
        """It has ended, or is to count as new."""
        self._tasks.pop(serial, None)
