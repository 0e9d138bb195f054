"""One turn of the monitor: read, judge, store, notify."""

import functools
import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Iterable

from msgspec import structs

from fastpath.monitor.config.settings import Settings
from fastpath.monitor.delivery.notifier import Notifier
from fastpath.monitor.detection.baselines import number
from fastpath.monitor.detection.detector import Detector
from fastpath.monitor.detection.open_alerts import OpenAlert
from fastpath.monitor.diagnosis import answers
from fastpath.monitor.health.alarm import BlindAlarm
from fastpath.monitor.health.status import StatusTracker
from fastpath.monitor.health.watchdog import Watchdog
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.marks import Marks
from fastpath.monitor.records import (
    Alert,
    Baseline,
    Deployment,
    Service,
    Silence,
    Status,
    WaitingMark,
)
from fastpath.monitor.silences import Silences
from fastpath.monitor.store.database import Store
from fastpath.monitor.watch import Watch
from fastpath.probes.reader import boot_time

CULPRIT_WAIT_SECONDS = 0.8
SAVE_SECONDS = 30  # a busy deployment's figures; all else is stored as it happens

_log = logging.getLogger(__name__)


class Collector:
    """Hold `turn` to touch its state. It is notified after each reading."""

    def __init__(self, settings: Settings, watch: Watch, store: Store, notifier: Notifier) -> None:
        self.settings = settings
        self.watch = watch
        self.store = store
        self.notifier = notifier
        self.turn = threading.Condition()
        stored = store.load()
        watch.inventory.restore(stored.services, stored.deployments, time.time())
        self.detector = Detector(
            watch.inventory, settings, boot_time(), stored.baselines, stored.alerts
        )
        alarm = BlindAlarm(next((a for a in self.detector.open_alerts() if not a.service_id), None))
        self.health = StatusTracker(watch)
        self.watchdog = Watchdog(
            alarm, lambda: self.health.check_blindness(self.status()), self._tell
        )
        self._told: deque[Alert] = deque(maxlen=16)
        self.silences = Silences(
            store.read("silences", Silence), functools.partial(store.save_row, "silences")
        )
        self.marks = Marks(
            watch.inventory.services,
            store.read("marks", WaitingMark),
            functools.partial(store.save_row, "marks"),
            time.time(),
        )
        self._save_at: dict[LiveDeployment, float] = {}
        self._read_at: float | None = None

    def read(self, dropped: dict[str, int] | None = None) -> None:
        """`dropped` is what the daemon's other parts have lost."""
        reading = self.watch.gather()
        with self.turn:
            while self._told:
                self.detector.remember(self._told.popleft())
            step = self.watch.file(reading)
            self.marks.apply(step)
            outcome = self.detector.judge(step)
            self._wait_for_culprits(outcome.fired)
            self._store(step)
            self.notifier.amend([alert for alert in outcome.amended if alert.status == "firing"])
            self.announce([*outcome.resolved, *(opened.alert for opened in outcome.fired)])
            self.silences.release(step.wall, self.detector.open_alerts, self.announce)
            if self.store.needs_everything():
                self._save_everything()
            warnings = self.health.warnings
            self.health.note_reading(step.now, step.wall, self.detector.dropped | (dropped or {}))
            for warning in set(self.health.warnings) - set(warnings):
                _log.warning("%s", warning)
            self.turn.notify_all()

    def status(self) -> Status:
        """Needs no turn."""
        host = self.settings.host or socket.gethostname()
        return self.health.status(
            host,
            self.store.status(),
            self.notifier.status(),
            self.store.notices,
            self.detector.unmatched_rules(),
        )

    def reconfigure(self, settings: Settings) -> None:
        with self.turn:
            self.settings = settings
            self.detector.reconfigure(settings)
            self.notifier.reconfigure(settings)
            self.store.resize(settings.max_database_mib << 20)
            self.watch.symbolizer.python_stacks = settings.python_stacks
            self.watch.symbolizer.java_stacks = settings.java_stacks

    def announce(self, alerts: list[Alert]) -> None:
        """Store these alerts and the changed baselines in one transaction, and tell receivers."""
        baselines, services = self.detector.baselines, self.watch.inventory.services
        changed, drifted, removed = baselines.take_changes()
        self.store.save_later(drifted)
        if removed:
            self.store.delete(removed)
        if alerts:
            deployments = [
                deployment
                for alert in alerts
                if alert.service_id in services
                if (deployment := services[alert.service_id].deployment(alert.deployment_id))
            ]
            loud, held = self.silences.sift(alerts, time.time())
            self.notifier.amend(held)
            self.notifier.notify(loud, [*self.records_of(deployments), *changed])
        elif changed:
            self.store.save(changed)
        for alert in alerts:
            if alert.resolution:
                _log.info("%s for %s ended: %s", alert.name, alert.service_name, alert.resolution)
            else:
                _log.warning("%s: %s", alert.name, alert.summary)

    def snapshot(self, deployment: LiveDeployment) -> Deployment:
        """The deployment's record. Under an alert, its diagnosis is that alert's."""
        record, flows = deployment.record, deployment.flows
        busiest = max(flows, key=lambda key: flows[key].relayed, default=None)
        baselines = self.detector.baselines.of(record.service_id).values()
        baseline = next((b for b in baselines if (b.route, b.port) == busiest), None)
        baseline = baseline and (baseline.replaced or baseline)
        before = baseline.cpu_ms_per_gib if baseline and number(baseline) < record.number else None
        service = self.watch.inventory.services[record.service_id]
        deployment.snapshot().diagnosis = answers.of_deployment(service, deployment, before)
        for alert in self.detector.open_alerts(record.service_id):
            if alert.deployment_id == record.id and alert.diagnosis:
                return structs.replace(record, diagnosis=alert.diagnosis)
        return record

    def records_of(
        self, deployments: Iterable[LiveDeployment]
    ) -> list[Service | Deployment | Baseline]:
        records: list[Service | Deployment | Baseline] = []
        for deployment in deployments:
            self._save_at.pop(deployment, None)
            service = self.watch.inventory.services.get(deployment.record.service_id)
            if service and deployment in service.deployments:
                records += service.record, self.snapshot(deployment)
        return records

    def flush(self) -> None:
        with self.turn:
            self.store.save(self.records_of(list(self._save_at)))

    def _tell(self, alert: Alert) -> None:
        """From the watchdog, which must not wait for the turn."""
        self.notifier.notify([alert])
        self._told.append(alert)

    def _save_everything(self) -> None:
        services = self.watch.inventory.services.values()
        deployments = self.records_of(d for service in services for d in service.deployments)
        alerts = [*self.detector.past, *self.detector.open_alerts()]
        self.store.save([*deployments, *self.detector.baselines, *alerts])
        self.notifier.save_again()
        self.silences.save_again()
        self.marks.save_again()

    def _wait_for_culprits(self, fired: list[OpenAlert]) -> None:
        """Stacks are resolved while a suspicion holds, so this seldom has to wait."""
        unnamed = [opened for opened in fired if not opened.alert.evidence.culprit]
        if unnamed:
            deployments = [opened.alert.deployment_id or "" for opened in unnamed]
            self.watch.finish_stacks(CULPRIT_WAIT_SECONDS, deployments)
            for opened in unnamed:
                opened.describe()

    def _store(self, step: Step) -> None:
        if step.forgotten:
            self.store.delete(step.forgotten)
        for deployment in step.traffic:
            if deployment not in self._save_at:
                # Spread out, so that a thousand deployments do not fall due in one reading.
                delay = SAVE_SECONDS * (1 + len(self._save_at) % SAVE_SECONDS / SAVE_SECONDS) / 2
                self._save_at[deployment] = step.now + delay
        due = {deployment for deployment, at in self._save_at.items() if at <= step.now}
        # On a crowded host binaries become known for minutes, and each commit costs whole pages.
        self.store.save_later(self.records_of((due | step.inspected) - step.changed))
        if records := self.records_of(step.changed):
            self.store.save(records)
        # History reads no CPU time as unknown, which is better than a part taken for the whole.
        history = {
            service.record.id: (usage.bytes, cpu if usage.timed >= 0.9 * usage.weight else 0.0)
            for service, (usage, cpu) in step.usage.items()
        }
        weights = {s.record.id: usage.copied for s, (usage, _) in step.usage.items()}
        self.store.record(step.wall, history, self._read_at and step.now - self._read_at, weights)
        self._read_at = step.now
