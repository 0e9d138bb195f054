"""The stage's entry: keeps every alert, and opens, amends and ends them by the verdicts. Pure."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from fastpath.monitor.alerts import acceptance
from fastpath.monitor.alerts.open_alert import OpenAlert
from fastpath.monitor.alerts.wording import raise_alert
from fastpath.monitor.baselines.lenders import moved
from fastpath.monitor.baselines.places import Place
from fastpath.monitor.detection.detector import Detector
from fastpath.monitor.detection.tracks import Case, Track
from fastpath.monitor.diagnosis.regressions import Answer
from fastpath.monitor.errors import MonitorError
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.records import Alert, Resolution

MAX_PAST_ALERTS = 1000
MAX_OPEN_A_SERVICE = 64


@dataclass
class Changes:
    fired: list[Alert] = field(default_factory=list)
    resolved: list[Alert] = field(default_factory=list)
    escalated: list[Alert] = field(default_factory=list)  # open, and critical from now on
    amended: list[Alert] = field(default_factory=list)  # to be stored; no one is told


class Ledger:
    def __init__(
        self,
        services: Mapping[str, LiveService],
        detector: Detector,
        now: float,
        stored: Iterable[Alert] = (),
    ) -> None:
        self._services, self._detector = services, detector
        self._open: dict[str, list[OpenAlert]] = {}
        self._of_monitor: list[Alert] = []  # open, and about the monitor itself
        self.past: deque[Alert] = deque(maxlen=MAX_PAST_ALERTS)
        self.dropped = {"alerts_full": 0}
        for alert in sorted(stored, key=lambda alert: alert.started_at):
            if alert.status == "firing" and alert.route:
                self._open.setdefault(alert.service_id, []).append(OpenAlert(alert, now))
            else:
                (self._of_monitor if alert.status == "firing" else self.past).append(alert)

    def open_alerts(self, service_id: str | None = None) -> list[Alert]:
        """Newest first."""
        groups = self._open.values() if service_id is None else [self._open.get(service_id, [])]
        alerts = [opened.alert for group in groups for opened in group]
        alerts += [] if service_id else self._of_monitor
        return sorted(alerts, key=lambda alert: -alert.started_at)

    def unconfirmed(self, now: float) -> Iterator[str]:
        """The open alerts that an earlier run left, and that may have been rolled back since."""
        opened = (each for group in self._open.values() for each in group)
        return (each.alert.id for each in opened if not each.is_confirmed(now))

    def everything(self) -> list[Alert]:
        """The open ones, and then the past ones, each newest first."""
        return [*self.open_alerts(), *reversed(self.past)]

    def note(self, alert: Alert) -> None:
        """One about the monitor itself, as it fires or ends."""
        self._of_monitor = [other for other in self._of_monitor if other.id != alert.id]
        (self._of_monitor if alert.status == "firing" else self.past).append(alert)

    def apply(self, tracks: list[Track], answers: list[Answer], step: Step) -> Changes:
        """`tracks` are those that had traffic, and `answers` explain those that have regressed."""
        changes = Changes()
        if self._open:
            self._note_readings(tracks, step)
        for answer in answers:
            self._note_regression(answer, step, changes)
        for opened in [opened for group in self._open.values() for opened in group]:
            if resolution := self._resolution(opened, step):
                changes.resolved.append(self._close(opened, resolution, step.wall))
        changes.amended = [
            a for a in changes.amended if not a.resolution and a not in changes.fired
        ]
        changes.escalated = [a for a in changes.escalated if not a.resolution]
        return changes

    def accept(self, service: LiveService, alert_id: str | None, wall: float) -> list[Alert]:
        """Make the traffic of the service's open alerts, or of one, the baseline."""
        name, group = service.record.name, self._open.get(service.record.id, [])
        chosen = [opened for opened in group if alert_id in (None, opened.alert.id)]
        if not chosen:
            raise MonitorError(f"{name} has no open alert to accept", "see `fastpath alerts`.")
        if all(opened.minimum for opened in chosen):
            raise MonitorError(f"a rule demands {name}'s minimum ratio", "change its min_ratio.")
        return [self._close(opened, "accepted", wall) for opened in chosen if not opened.minimum]

    def undo_acceptance(
        self, service: LiveService, alert_id: str | None, wall: float
    ) -> list[Alert]:
        """Restore the baselines that were replaced. What is still regressed then fires again."""
        baselines = self._detector.baselines
        undone = acceptance.in_force(baselines.of(service.record.id).values())
        places = acceptance.undo(baselines, service, alert_id, wall)
        self._detector.watchlist.start_over(service, places)
        undone -= acceptance.in_force(baselines.of(service.record.id).values())
        alerts = [alert for alert in self.past if alert.id in undone]
        for alert in alerts:
            alert.undone_at = wall
        return alerts

    def end_regressions(self, service_id: str, place: Place | None, wall: float) -> list[Alert]:
        """Their baseline, of one place or of all, was reset, or lowered on another host."""
        group = [opened for opened in self._open.get(service_id, []) if not opened.minimum]
        return [self._end(o, "accepted", wall) for o in group if not place or place in o.places]

    def end_all(self, service_id: str | None, wall: float) -> list[Alert]:
        """The service is going, or with None the host."""
        groups = [group for id_, group in self._open.items() if service_id in (None, id_)]
        return [self._end(opened, "gone", wall) for group in groups for opened in list(group)]

    def forget(self, service_id: str) -> None:
        kept = (alert for alert in self.past if alert.service_id != service_id)
        self.past = deque(kept, maxlen=MAX_PAST_ALERTS)

    def _note_readings(self, tracks: list[Track], step: Step) -> None:
        by_service = defaultdict(list)
        for track in tracks:
            by_service[track.service.record.id].append(track)
        for service_id, group in self._open.items():
            for opened in group if service_id in self._services else ():
                opened.note_deployments(self._services[service_id], step.now)
                # After a rollback, the program whose port it took is back there.
                lender = (opened.alert.baseline_deployment_id or "").rpartition("-")[0]
                for track in (t for key in {service_id, lender} for t in by_service[key]):
                    policy = self._detector.policy(track.service, track.place)
                    opened.note_reading(track, policy, step.now)

    def _note_regression(self, answer: Answer, step: Step, changes: Changes) -> None:
        case, track = answer.case, answer.case.track
        if case not in (track.case, track.shortfall):
            return  # a rule has just accepted it
        group = self._open.get(track.service.record.id, [])
        policy = self._detector.policy(track.service, track.place)
        own = [opened for opened in group if track in opened.cases]
        if opened := next((each for each in (*own, *group) if each.takes(case)), None):
            if opened.note_regression(answer, step.now):
                changes.amended.append(opened.alert)
                if opened.escalate(policy) and opened.alert not in changes.fired:
                    changes.escalated.append(opened.alert)
            return
        opened = OpenAlert(raise_alert(case, step.wall), step.now)
        opened.note_regression(answer, step.now)
        if policy.accept_until > step.wall and not opened.minimum:
            self._adopt(opened, step.wall)
        elif len(group) < MAX_OPEN_A_SERVICE:
            opened.resume(reversed(self.past))
            opened.escalate(policy)
            self._open[track.service.record.id] = [*group, opened]
            changes.fired.append(opened.alert)
        else:
            self.dropped["alerts_full"] += 1
            track.acquit()

    def _resolution(self, opened: OpenAlert, step: Step) -> Resolution | None:
        service = self._services.get(opened.alert.service_id)
        if service is None:
            return "gone"
        assert opened.alert.route
        policy = self._detector.policy(service, Place(opened.alert.route, opened.alert.port))
        if policy.ignore or (opened.minimum and not policy.min_ratio):
            return "ignored"
        if policy.accept_until > step.wall and not opened.minimum:
            return "accepted"
        if opened.has_recovered(policy, step.now):
            return "recovered"
        return "gone" if opened.has_gone(policy, step.now) else None

    def _close(self, opened: OpenAlert, resolution: Resolution, wall: float) -> Alert:
        if resolution == "accepted":
            self._adopt(opened, wall)
        return self._end(opened, resolution, wall)

    def _end(self, opened: OpenAlert, resolution: Resolution, wall: float) -> Alert:
        alert = opened.alert
        for track in opened.cases:
            track.acquit()  # or what is left of the old evidence would fire again at once
        alert.status, alert.resolution = "resolved", resolution
        alert.ended_at = max(wall, alert.started_at)
        self._open[alert.service_id].remove(opened)
        if not self._open[alert.service_id]:
            del self._open[alert.service_id]
        self.past.append(alert)
        return alert

    def _adopt(self, opened: OpenAlert, wall: float) -> None:
        """Lowers the baselines of only the outlets that the alert shows."""
        alert, service = opened.alert, self._services[opened.alert.service_id]
        cases: dict[Place, list[Case]] = defaultdict(list)
        baselines = self._detector.baselines
        for track, case in opened.cases.items():
            if track.standard not in baselines.models(service.record.id).values():
                continue  # it was judged by a baseline that has been replaced since
            cases[track.place].append(case)
            if track.lender and track.lender.record.shared:  # so that an undoing can be shared
                baselines.put(moved(track.lender.stored(), track.place))
        accepted = [acceptance.lowered(each) for each in cases.values()]
        if not accepted:
            record = (service.deployment(alert.latest_id) or service.deployments[-1]).record
            olds = baselines.of(service.record.id)
            accepted = [
                acceptance.lowered_by_name(olds.get(place), place, record, alert.evidence, wall)
                for place in opened.places
            ]
        acceptance.adopt(baselines, accepted, alert.id, wall)
        self._detector.watchlist.start_over(service, [Place.of(each) for each in accepted])
