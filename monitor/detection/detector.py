"""Decides when alerts fire and when they end. A pure function of readings and their clock."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from fastpath.monitor.accounting.accountant import Outputs
from fastpath.monitor.config.settings import Settings
from fastpath.monitor.detection import acceptance
from fastpath.monitor.detection import constants as c
from fastpath.monitor.detection.baselines import POOL, Baselines, Place
from fastpath.monitor.detection.open_alerts import OpenAlert
from fastpath.monitor.detection.policy import Policy, policy_for
from fastpath.monitor.detection.signals import Spell
from fastpath.monitor.detection.tracks import Track
from fastpath.monitor.detection.watchlist import Watchlist
from fastpath.monitor.detection.wording import raise_alert
from fastpath.monitor.errors import MonitorError
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.inventory import Inventory
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.records import Alert, Baseline, Resolution, Service

MAX_PAST_ALERTS = 1000
MAX_OPEN_A_SERVICE = 64


@dataclass
class Outcome:
    fired: list[OpenAlert] = field(default_factory=list)
    resolved: list[Alert] = field(default_factory=list)
    amended: list[Alert] = field(default_factory=list)  # to be stored; no one is told


class Detector:
    def __init__(
        self,
        inventory: Inventory,
        settings: Settings,
        now: float,
        baselines: Iterable[Baseline] = (),
        alerts: Iterable[Alert] = (),
    ) -> None:
        self._inventory = inventory
        self._settings = settings
        self._policies: dict[tuple[str, Place], Policy] = {}
        self._suspects: dict[Track, None] = {}  # a set that keeps its order
        self._open: dict[str, list[OpenAlert]] = {}
        self.baselines = Baselines(baselines)
        self._watchlist = Watchlist(self.baselines)
        self.past: deque[Alert] = deque(maxlen=MAX_PAST_ALERTS)
        self._outside: list[Alert] = []  # open, and about the monitor itself
        self._matched: set[int] = set()
        self.dropped = {"alerts_full": 0}
        for alert in sorted(alerts, key=lambda alert: alert.started_at):
            if alert.status == "firing" and alert.route:
                self._open.setdefault(alert.service_id, []).append(OpenAlert(alert, now))
            else:
                (self._outside if alert.status == "firing" else self.past).append(alert)

    def reconfigure(self, settings: Settings) -> None:
        self._settings, self._policies, self._matched = settings, {}, set()

    def unmatched_rules(self) -> list[str]:
        numbered = enumerate(self._settings.rules, 1)
        return [f"rules[{n}] ({rule.service})" for n, rule in numbered if n not in self._matched]

    def remember(self, alert: Alert) -> None:
        """List an alert that was not judged here."""
        self._outside = (
            [alert] if alert.status == "firing" else [a for a in self._outside if a.id != alert.id]
        )
        if alert.status == "resolved":
            self.past.append(alert)

    def open_alerts(self, service_id: str | None = None) -> list[Alert]:
        """Newest first."""
        groups = self._open.values() if service_id is None else [self._open.get(service_id, [])]
        alerts = [opened.alert for group in groups for opened in group]
        alerts += [] if service_id else self._outside
        return sorted(alerts, key=lambda alert: -alert.started_at)

    def standing(
        self, deployment: LiveDeployment
    ) -> Literal["regressed", "suspect", "good", "unknown"]:
        """How a deployment compares with the fast ones before it."""
        record = deployment.record
        tracks = [
            t for t in self._watchlist.tracks([deployment]) if t.baseline and record.number > 1
        ]
        if any(record.id in alert.offenders for alert in self.open_alerts(record.service_id)):
            return "regressed"
        if any(track.spells for track in tracks):
            return "suspect"
        return "good" if any(track.vouched for track in tracks) else "unknown"

    def judge(self, step: Step) -> Outcome:
        outcome = Outcome()
        for record in step.forgotten:
            if isinstance(record, Service):
                self.baselines.forget(record.id)
        for deployment, outputs in step.traffic.items():
            if service := self._inventory.services.get(deployment.record.service_id):
                self._observe(service, deployment, outputs, step)
        for track in list(self._suspects):
            self._judge(track, step, outcome)
        for opened in [opened for group in self._open.values() for opened in group]:
            if resolution := self._resolution(opened, step):
                outcome.resolved.append(self._close(opened, resolution, step.wall))
        if self._inventory.readings % (2 * c.LASTING_READINGS) == 0:
            self._sweep()
        return outcome

    def accept(self, service: LiveService, alert_id: str | None, wall: float) -> list[Alert]:
        """Make the traffic of the service's open alerts, or of one, the baseline."""
        name = service.record.name
        chosen = [
            o for o in self._open.get(service.record.id, []) if alert_id in (None, o.alert.id)
        ]
        if not chosen:
            raise MonitorError(f"{name} has no open alert to accept", "see `fastpath alerts`.")
        if all(opened.minimum for opened in chosen):
            raise MonitorError(f"a rule demands {name}'s minimum ratio", "change its min_ratio.")
        return [self._close(opened, "accepted", wall) for opened in chosen if not opened.minimum]

    def undo_acceptance(self, service: LiveService, alert_id: str | None = None) -> int:
        """Restore the baselines that were replaced. What is still regressed then fires again."""
        places = acceptance.undo(self.baselines, service, alert_id)
        self._start_over(service, places)
        return len(places)

    def _observe(
        self, service: LiveService, deployment: LiveDeployment, outputs: Outputs, step: Step
    ) -> None:
        others = (d for d in service.deployments if d is not deployment)
        peers = [step.traffic[other] for other in others if other in step.traffic]
        group = self._open.get(service.record.id, [])
        for place, output in self._watchlist.sort(deployment, outputs):
            if (policy := self._policy(service, place)).ignore:
                continue
            if not (track := self._watchlist.find(deployment, place)):
                accused = any(opened.accuses(deployment, place) for opened in group)
                track = self._watchlist.begin(service, deployment, place, policy, step, accused)
            fast = track.observe(output, _fast(peers, place), policy, step.now)
            self._suspects[track] = None
            for opened in group:
                opened.note_reading(track, fast, step.now)

    def _judge(self, track: Track, step: Step, outcome: Outcome) -> None:
        policy, learned = self._policy(track.service, track.place), track.readings
        spell = None if policy.ignore else track.judge(policy, step.now)
        if policy.ignore or not track.spells:
            del self._suspects[track]
        if spell:
            self._accuse(track, spell, policy, step, outcome)
        young = track.readings < 10 or track.place not in self.baselines.of(track.service.record.id)
        period = 1 if young else 5 if track.readings < c.YOUNG_SECONDS else 30
        if track.readings // period > learned // period:
            self._watchlist.publish(track, policy, step)

    def _accuse(
        self, track: Track, spell: Spell, policy: Policy, step: Step, outcome: Outcome
    ) -> None:
        group = self._open.get(track.service.record.id, [])
        own = [opened for opened in group if track in opened.members]
        opened = next((o for o in (*own, *group) if o.takes(track, spell)), None)
        if opened:
            changed = opened.note_regression(track, spell, step.now)
            if changed and opened not in outcome.fired:
                outcome.amended.append(opened.alert)
            return
        opened = OpenAlert(raise_alert(track, spell, step.wall), step.now)
        if policy.accept_until > step.wall and not opened.minimum:
            opened.note_regression(track, spell, step.now)
            self._adopt(opened, step.wall)
        elif len(group) < MAX_OPEN_A_SERVICE:
            opened.note_regression(track, spell, step.now)
            if (opened.alert.evidence.cores_wasted or 0) >= policy.thresholds.critical_cores:
                opened.alert.severity = "critical"
            self._open[track.service.record.id] = [*group, opened]
            outcome.fired.append(opened)
        else:
            self.dropped["alerts_full"] += 1
            track.spells.clear()

    def _resolution(self, opened: OpenAlert, step: Step) -> Resolution | None:
        service = self._inventory.services.get(opened.alert.service_id)
        if service is None:
            return "gone"
        assert opened.alert.route
        policy = self._policy(service, Place(opened.alert.route, opened.alert.port))
        if policy.ignore or (opened.minimum and not policy.min_ratio):
            return "ignored"
        if policy.accept_until > step.wall and not opened.minimum:
            return "accepted"
        if opened.has_recovered(service, policy, step.now):
            return "recovered"
        return "gone" if opened.has_gone(service, policy.thresholds, step.now) else None

    def _close(self, opened: OpenAlert, resolution: Resolution, wall: float) -> Alert:
        alert = opened.alert
        if resolution == "accepted":
            self._adopt(opened, wall)
        # Otherwise what is left of the old evidence could fire again at once.
        if service := self._inventory.services.get(alert.service_id):
            for track in self._watchlist.tracks(service.deployments):
                if track in opened.members or opened.accuses(track.deployment, track.place):
                    track.acquit()
        alert.status, alert.resolution = "resolved", resolution
        alert.ended_at = max(wall, alert.started_at)
        self._open[alert.service_id].remove(opened)
        if not self._open[alert.service_id]:
            del self._open[alert.service_id]
        self.past.append(alert)
        return alert

    def _adopt(self, opened: OpenAlert, wall: float) -> None:
        service = self._inventory.services[opened.alert.service_id]
        self._start_over(service, acceptance.adopt(self.baselines, service, opened, wall))

    def _start_over(self, service: LiveService, places: list[Place]) -> None:
        for track in self._watchlist.start_over(service, places):
            self._suspects.pop(track, None)

    def _policy(self, service: LiveService, place: Place) -> Policy:
        key = (service.record.id, place)
        if key not in self._policies:
            self._policies[key] = policy_for(self._settings, service.record, place.key)
            self._matched.update(self._policies[key].rules)
        return self._policies[key]

    def _sweep(self) -> None:
        self._watchlist.sweep()
        self._suspects = {track: None for track in self._suspects if track.deployment.record.live}
        self._policies = {}


def _fast(peers: list[Outputs], place: Place) -> int:
    return sum(
        output.usage[place.route].fast
        for outputs in peers
        for outlet, output in outputs.items()
        if place.route in output.usage and place.port in (outlet.port, POOL)
    )
