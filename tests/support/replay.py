"""Feeds readings to every stage up to the alerts, on a clock of its own."""

import signal

from msgspec import json, structs

from fastpath.monitor.accounting.accounts import Accounting
from fastpath.monitor.alerts.ledger import Ledger
from fastpath.monitor.config.settings import Settings
from fastpath.monitor.detection.detector import Detector
from fastpath.monitor.diagnosis.regressions import Diagnostician
from fastpath.monitor.host.identity import Origin
from fastpath.monitor.inventory.inventory import Inventory
from fastpath.probes.readings import Activity, Reading, Signal


class Replay:
    """`events` lists what receivers would hear, as (second, name, status or resolution)."""

    def __init__(self, settings=None):
        self.now, self.skew = 1000.0, 1.7e9
        self.settings = settings or Settings()
        self.events, self.accounting = [], Accounting()
        self.escalated, self.watched_share = [], 1.0
        self._identities, self._running, self._ending, self._signals = {}, {}, [], []
        self._open()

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
            reading = Reading(
                self.now, self._ending + activities, self._signals, self.watched_share
            )
            self._ending, self._signals = [], []
            accounts = self.accounting.account(reading)
            step = self.inventory.apply(accounts, self.now + self.skew)
            self.before_judging(step)
            verdicts = self.detector.judge(step)
            answers = self._diagnostician.explain(verdicts.regressions, self.now)
            changes = self.alerts.apply(verdicts.tracks, answers, step)
            self.events += [(self.now, a.name, a.resolution) for a in changes.resolved]
            self.events += [(self.now, alert.name, "firing") for alert in changes.fired]
            self.escalated += [alert.id for alert in changes.escalated]

    def before_judging(self, step):
        """Where the collector takes in the baselines of other hosts."""

    def restart(self):
        """Keep only what would have been stored."""

        def stored(records):
            return [json.decode(json.encode(record), type=type(record)) for record in records]

        services = self.inventory.services.values()
        self._open(
            stored(service.record for service in services),
            stored(g.snapshot() for service in services for g in service.deployments),
            stored(self.detector.baselines),
            stored(self.alerts.everything()),
        )

    def accept(self):
        return self.alerts.accept(self.service, None, self.now + self.skew)

    def _open(self, services=(), deployments=(), baselines=(), alerts=()):
        self.inventory = Inventory(self, self.now)
        self.inventory.restore(services, deployments, self.now + self.skew)
        self.detector = Detector(self.inventory.services, self.settings, baselines)
        self._diagnostician = Diagnostician()
        self.alerts = Ledger(self.inventory.services, self.detector, self.now, alerts)

    @property
    def heard(self):
        return [what for _, _, what in self.events]

    @property
    def service(self):
        [service] = self.inventory.services.values()
        return service
