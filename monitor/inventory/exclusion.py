"""Keeps the programs, units and workloads of the setting `exclude` out of the readings."""

from collections.abc import Mapping

from msgspec import structs

from fastpath.monitor.config.globs import any_matches
from fastpath.monitor.host.identity import Identity
from fastpath.monitor.inventory.processes import LiveProcess
from fastpath.probes.loader import Probes
from fastpath.probes.readings import Activity, Reading, Task


class Exclusion:
    """Only user space knows names, so a program is left in the first reading that shows it."""

    def __init__(self, probes: Probes) -> None:
        self._probes = probes
        self.globs: tuple[str, ...] = ()
        self._applied: tuple[str, ...] = ()
        self._matched: set[str] = set()

    def unmatched(self) -> list[str]:
        return [f"exclude ({glob})" for glob in self.globs if glob not in self._matched]

    def sift(
        self, reading: Reading, named: Mapping[Task, Identity], known: Mapping[int, LiveProcess]
    ) -> Reading:
        """`named` are the tasks that were identified for this reading."""
        if self.globs != self._applied:
            self._applied, self._matched = self.globs, self._matched.intersection(self.globs)
            self._probes.forget_exclusions()
            named = {process.task: process.identity for process in known.values()} | dict(named)
        if not self.globs:
            return reading
        excluded = {task.serial: task for task, who in named.items() if self._matches(who)}
        if not excluded:
            return reading
        # Without its arguments a script goes by its interpreter's name, which its forks may not.
        self._probes.exclude([task for task in excluded.values() if named[task].arguments])
        kept = [each for each in reading.activities if each.task.serial not in excluded]
        ended = [_ending(known[serial]) for serial in excluded if serial in known]
        return structs.replace(reading, activities=[*kept, *ended])

    def _matches(self, identity: Identity) -> bool:
        names = identity.name, identity.unit, identity.workload
        matching = [glob for glob in self.globs if any_matches(glob, names)]
        self._matched.update(matching)
        return bool(matching)


def _ending(process: LiveProcess) -> Activity:
    return Activity(process.task, exited=True, calls=process.deployment.calls[process.task.serial])
