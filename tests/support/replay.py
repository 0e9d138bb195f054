"""Feeds readings to the inventory and the detector, on a clock of its own."""

import signal

from msgspec import json, structs

from fastpath.monitor.accounting.accounts import Accounting
from fastpath.monitor.config.settings import Settings
from fastpath.monitor.detection.detector import Detector
from fastpath.monitor.host.identity import Origin
from fastpath.monitor.inventory.inventory import Inventory
from fastpath.probes.readings import Activity, Reading, Signal


class Replay:
    """`events` lists what receivers would hear, as (second, name, status or resolution)."""

    def __init__(self, settings=None):
        self.now, self.skew = 1000.0, 1.7e9
        self.settings = settings or Settings()
        self.events, self._accounting = [], Accounting()
        self._identities, self._running, self._ending, self._signals = {}, {}, [], []
        self.inventory = Inventory(self, self.now)
        self.detector = Detector(self.inventory, self.settings, self.now)

    def identify(self, task, exited, now):
        return self._identities[task.serial]

    def is_running(self, origin):
        return origin.pid in self._running

    def start(self, task, identity, **changes):
        """Start a process like the one recorded. Returns its task."""
        number = len(self._identities) + 1
        task = structs.replace(
            task,
            serial=number,
            pid=number,
            origin_pid=number,
            origin_started=self.now,
            started=self.now,
        )
        origin = Origin(f"image{number}", number, self.now)
        self._identities[number] = structs.replace(identity, **{"origin": origin} | changes)
        self._running[number] = task
        return task

    def fork(self, parent):
        number = len(self._identities) + 1
        self._identities[number] = self._identities[parent.serial]
        self._running[number] = structs.replace(parent, serial=number, pid=number, started=self.now)
        return self._running[number]

    def stop(self, task):
        self._ending.append(Activity(self._running.pop(task.pid), exited=True))

    def reload(self, task):
        self._signals.append(Signal(task.pid, signal.SIGHUP, self.now))

    def play(self, seconds, *streams):
        """Each stream is a task and the activities that it repeats, one a second."""
        for second in range(seconds):
            self.now += 1
            activities = [
                structs.replace(recorded[second % len(recorded)], task=task)
                for task, recorded in streams
            ]
            reading = Reading(self.now, self._ending + activities, self._signals)
            self._ending, self._signals = [], []
            accounts = self._accounting.account(reading)
            outcome = self.detector.judge(self.inventory.apply(accounts, self.now + self.skew))
            self.events += [(self.now, a.name, a.resolution) for a in outcome.resolved]
            self.events += [(self.now, new.alert.name, "firing") for new in outcome.fired]

    def restart(self):
        """Keep only what would have been stored."""

        def stored(records):
            return [json.decode(json.encode(record), type=type(record)) for record in records]

        services, old = self.inventory.services.values(), self.detector
        self.inventory = Inventory(self, self.now)
        self.inventory.restore(
            stored(service.record for service in services),
            stored(g.snapshot() for service in services for g in service.deployments),
            self.now + self.skew,
        )
        alerts = stored([*old.open_alerts(), *old.past])
        self.detector = Detector(
            self.inventory, self.settings, self.now, stored(old.baselines), alerts
        )

    @property
    def heard(self):
        return [what for _, _, what in self.events]

    @property
    def service(self):
        [service] = self.inventory.services.values()
        return service
