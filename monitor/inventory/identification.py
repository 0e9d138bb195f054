"""Identifies newcomers ahead of the inventory, and holds back those that take too long."""

import os
from functools import partial

from msgspec import structs

from fastpath.monitor.accounting.batching import merged
from fastpath.monitor.host.identity import Identifier, Identity, Origin
from fastpath.monitor.host.lookups import Lookup, Lookups
from fastpath.monitor.inventory.processes import LiveProcess
from fastpath.monitor.inventory.session_ports import SessionPorts
from fastpath.probes.readings import Activity, Reading, Task

LATE_SECONDS = 3


class Identification:
    """An identifier that never keeps its caller waiting for long. No held byte is lost."""

    def __init__(self, host: Identifier) -> None:
        self._host = host
        self._lookups = Lookups()
        self._session_ports = SessionPorts()
        self.identities: dict[Task, Identity] = {}  # found in this reading
        self._running: dict[Origin, bool] = {}  # in this reading
        self._held: dict[int, tuple[Activity, float]] = {}
        self.overdue: list[int] = []  # the PIDs of those that have been held for some time

    @property
    def waiting(self) -> int:
        """The number of processes whose counts are held back."""
        return len(self._held)

    def let_in(self, reading: Reading, known: dict[int, LiveProcess]) -> Reading:
        passed, now, self._running = [], reading.time, {}
        for activity in reading.activities:
            serial = activity.task.serial
            if serial in self._held:
                earlier, since = self._held[serial]
                self._held[serial] = merged(earlier, activity), since
            elif serial in known and not known[serial].needs_identity(activity, now):
                self._session_ports.relabel(activity, known[serial].identity.master_ports)
                passed.append(activity)
            else:
                self._held[serial] = activity, now
        keys = {activity.task: _key(activity) for activity, _ in self._held.values()}
        alike = {keys[activity.task]: activity for activity, _ in self._held.values()}
        found = self._lookups.run(
            Lookup(key, a.task.uid, partial(self._host.identify, a.task, a.exited, now))
            for key, a in alike.items()
        )
        self.identities = {task: found[key] for task, key in keys.items() if key in found}
        for serial, (activity, _) in list(self._held.items()):
            if identity := self.identities.get(activity.task):
                self._session_ports.relabel(activity, identity.master_ports)
                passed.append(self._held.pop(serial)[0])
        self.overdue = [a.task.pid for a, at in self._held.values() if now - at >= LATE_SECONDS]
        return structs.replace(reading, activities=passed)

    def identify(self, task: Task, exited: bool, now: float) -> Identity:
        return self.identities[task]

    def is_running(self, origin: Origin) -> bool:
        if origin not in self._running:
            self._running[origin] = self._look_for(origin)
        return self._running[origin]

    def _look_for(self, origin: Origin) -> bool:
        """One that does not answer is taken to run."""
        try:
            os.kill(origin.pid, 0)
        except ProcessLookupError:
            return False  # the usual case, which is not worth a thread
        except PermissionError:
            pass
        lookup = Lookup(origin, -1, partial(self._host.is_running, origin))
        return bool(self._lookups.run([lookup]).get(origin, True))


def _key(activity: Activity) -> Task:
    """Of a fork that has ended only its origin can be asked, so one look-up serves its siblings."""
    task = activity.task
    if activity.exited and task.pid != task.origin_pid:
        return structs.replace(task, serial=0, pid=0, started=0.0)
    return task
