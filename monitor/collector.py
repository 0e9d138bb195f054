"""One turn of the monitor: each stage takes the result of the one before."""

import functools
import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Iterable
from itertools import islice

from fastpath.monitor.alerts.ledger import Changes, Ledger
from fastpath.monitor.config.settings import Settings
from fastpath.monitor.delivery.notifier import Notifier
from fastpath.monitor.detection.detector import Detector, Verdicts
from fastpath.monitor.diagnosis.answers import of_deployment
from fastpath.monitor.diagnosis.regressions import Diagnostician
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
from fastpath.monitor.sharing.adoption import Adoption
from fastpath.monitor.sharing.sharer import Sharer
from fastpath.monitor.silences import Silences
from fastpath.monitor.store.database import Store
from fastpath.monitor.watch import Watch
from fastpath.probes.reader import boot_time

CULPRIT_SECONDS = 0.8
RETIRED_SECONDS = 600  # after which a host that did not shut down is watched again
SAVE_SECONDS = 20  # a busy deployment's figures; all else is stored as it happens
MOST_SAVES_A_READING = 4  # of those: more than the store's budget lets it write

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
        services = watch.inventory.services
        self.detector = Detector(services, settings, stored.baselines)
        self.diagnostician = Diagnostician(functools.partial(watch.finish_stacks, CULPRIT_SECONDS))
        self.alerts = Ledger(services, self.detector, boot_time(), stored.alerts)
        self.sharer = Sharer(
            services, Adoption(self.detector, self.alerts, watch.accounting.naming)
        )
        self.sharer.reconfigure(settings)
        self.retired_at: float | None = None
        alarm = BlindAlarm(next((a for a in self.alerts.open_alerts() if not a.service_id), None))
        self.health = StatusTracker(watch)
        self.watchdog = Watchdog(
            alarm, lambda: self.health.check_blindness(self.status()), self._tell
        )
        self._told: deque[Alert] = deque(maxlen=16)
        self.silences = Silences(
            store.read("silences", Silence), functools.partial(store.save_row, "silences"), services
        )
        self.marks = Marks(
            watch.inventory.services,
            store.read("marks", WaitingMark),
            functools.partial(store.save_row, "marks"),
            time.time(),
        )
        self._save_at: dict[LiveDeployment, float] = {}
        self._read_at: float | None = None
        self._urgent: set[int] = set()  # tasks that are not to wait for their turn in a crowd
        self._limit_cost()
        self._hide_folders()
        self._look_for_changed_files()

    def read(self, dropped: dict[str, int] | None = None) -> None:
        """`dropped` is what the daemon's other parts have lost."""
        reading = self.watch.gather(urgent=self._urgent)
        with self.turn:
            step = self.watch.file(reading)  # accounting, and then the inventory
            self.marks.apply(step)
            if ended := self.sharer.apply(step):
                self.announce(ended)
            verdicts = Verdicts() if self.is_retired else self.detector.judge(step)
            answers = self.diagnostician.explain(verdicts.regressions, step.now)
            changes = self.alerts.apply(verdicts.tracks, answers, step)
            self._urgent = {task for each in self.detector.suspected() for task in each.calls}
            self._store(step)
            self._deliver(changes, step.wall)
            self.notifier.confirm(self.alerts.unconfirmed(step.now))
            self._note_health(step, dropped or {})
            self.turn.notify_all()

    def status(self) -> Status:
        """Needs no turn."""
        host = self.settings.host or socket.gethostname()
        status = self.health.status(
            host,
            self.store.status(),
            self.notifier.status(),
            self.store.notices,
            self.detector.policies.unmatched_rules(),
        )
        status.baseline_store = self.sharer.status()
        status.warnings += self.sharer.warnings()
        if self.is_retired:
            status.warnings.append("this host is retired, and judges nothing; restart to end that.")
        return status

    @property
    def is_retired(self) -> bool:
        return self.retired_at is not None and time.monotonic() - self.retired_at < RETIRED_SECONDS

    def reconfigure(self, settings: Settings) -> None:
        with self.turn:
            before, self.settings = self.settings, settings
            if settings.hide_folders != before.hide_folders:
                self._hide_folders()
            self._limit_cost()
            self.detector.reconfigure(settings)
            self.sharer.reconfigure(settings)
            self.notifier.reconfigure(settings)
            self.store.resize(settings.max_database_mib << 20)
            self.watch.symbolizer.python_stacks = settings.python_stacks
            self.watch.symbolizer.java_stacks = settings.java_stacks

    def announce(self, alerts: list[Alert]) -> None:
        """Store these alerts and the changed baselines in one transaction, and tell receivers."""
        baselines, services = self.detector.baselines, self.watch.inventory.services
        changed, drifted, removed = baselines.take_changes()
        if changed or removed:
            self._look_for_changed_files()
        self.store.save_later(drifted)
        if removed:
            self.store.delete(removed)
        if alerts:
            deployments = [
                deployment
                for alert in alerts
                if alert.service_id in services
                if (deployment := services[alert.service_id].deployment(alert.latest_id))
            ]
            loud, held = self.silences.sift(alerts, time.time())
            self.notifier.hold(held, self.silences.holding)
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
        record, service = (
            deployment.snapshot(),
            self.watch.inventory.services[deployment.record.service_id],
        )
        alerts = self.alerts.open_alerts(record.service_id)
        if alert := next((a for a in alerts if a.latest_id == record.id and a.diagnosis), None):
            record.diagnosis = alert.diagnosis
        else:
            baselines = self.detector.baselines.of(record.service_id).values()
            record.diagnosis = of_deployment(service, deployment, baselines)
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

    def close(self) -> None:
        """A last reading brings the counts that were waiting for their turn."""
        reading = self.watch.gather()
        with self.turn:
            self._store(self.watch.file(reading))
            self.flush()

    def _tell(self, alert: Alert) -> None:
        """From the watchdog, which must not wait for the turn."""
        self.notifier.notify([alert])
        self._told.append(alert)

    def _save_everything(self) -> None:
        services = self.watch.inventory.services.values()
        deployments = self.records_of(d for service in services for d in service.deployments)
        alerts = [*self.alerts.past, *self.alerts.open_alerts()]
        self.store.save([*deployments, *self.detector.baselines, *alerts])
        self.notifier.save_again()
        self.silences.save_again()
        self.marks.save_again()

    def _deliver(self, changes: Changes, wall: float) -> None:
        while self._told:
            self.alerts.note(self._told.popleft())
        self.notifier.amend(changes.amended)
        self.announce([*changes.resolved, *changes.fired, *changes.escalated])
        self.silences.release(wall, self.alerts.open_alerts, self.announce)
        if self.store.needs_everything():
            self._save_everything()

    def _note_health(self, step: Step, dropped: dict[str, int]) -> None:
        warnings = self.health.warnings
        self.health.note_reading(step.now, step.wall, self.alerts.dropped | dropped)
        for warning in set(self.health.warnings) - set(warnings):
            _log.warning("%s", warning)

    def _look_for_changed_files(self) -> None:
        """A file that is older than every last good deployment is no change to any."""
        starts = (b.release.started_at for b in self.detector.baselines if b.release)
        self.watch.probes.note_files_since(min(filter(None, starts), default=None))

    def _limit_cost(self) -> None:
        self.watch.exclusion.globs = self.settings.exclude
        self.health.budget.limit = self.settings.max_overhead

    def _hide_folders(self) -> None:
        """Also those that were stored before the setting was."""
        naming = self.watch.accounting.naming
        naming.hide_with(self.store.secret if self.settings.hide_folders else None)
        if self.settings.hide_folders:
            self.detector.rename_sources(naming.hide_path)
            deployments = [d for s in self.watch.inventory.services.values() for d in s.deployments]
            named = [deployment for deployment in deployments if deployment.forget_sources()]
            self.store.save(self.records_of(named))

    def _store(self, step: Step) -> None:
        if step.forgotten:
            self.store.delete(step.forgotten)
        for deployment in step.traffic:
            self._save_at.setdefault(deployment, step.now + SAVE_SECONDS)
        oldest = islice(self._save_at.items(), MOST_SAVES_A_READING)
        due = {deployment for deployment, at in oldest if at <= step.now}
        # On a crowded host binaries become known for minutes, and each commit costs whole pages.
        self.store.save_later(self.records_of((due | step.inspected) - step.changed))
        if records := self.records_of(step.changed):
            self.store.save(records)
        history = {s.record.id: (u.bytes, cpu) for s, (u, cpu, _) in step.usage.items()}
        copies = {s.record.id: (u.copied, u.copy_cpu) for s, (u, _, _) in step.usage.items()}
        spans = {s.record.id: readings for s, (_, _, readings) in step.usage.items()}
        elapsed = self._read_at and step.now - self._read_at
        self.store.record(step.wall, history, elapsed, copies, spans)
        self._read_at = step.now
