"""An alert while it is open: what belongs to it, and what ends it. Pure."""

from collections.abc import Iterable

from fastpath.monitor.accounting.source_names import covers
from fastpath.monitor.alerts.recovery import RECOVERY_BURSTS, ROLLBACK_BURSTS, Recovery
from fastpath.monitor.alerts.wording import describe, take_origin
from fastpath.monitor.baselines.places import POOL, Place
from fastpath.monitor.config.policy import Policy
from fastpath.monitor.detection.tracks import Case, Track
from fastpath.monitor.diagnosis.regressions import Answer
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Alert

MAX_LISTED = 512  # ports and deployments in one alert
IDLE_SECONDS = 60  # after which an offender that still runs has been taken out of service
CONFIRM_SECONDS = 3  # after a start, for traffic to show that an offender was mended in place


class OpenAlert:
    def __init__(self, alert: Alert, now: float) -> None:
        self.alert = alert
        self.minimum = alert.name == "RatioBelowMinimum"
        self.cases: dict[Track, Case] = {}  # where it is regressed
        self._lead: Answer | None = None  # the one that the alert's words are about
        self._running: set[LiveDeployment] = set()  # the offenders whose bad instances still run
        self._opened = self._alive_at = now
        self._burst = self._pause = 0.0
        self._relapse()

    @property
    def places(self) -> list[Place]:
        """What the alert shows."""
        assert self.alert.route
        ports = [POOL if p is None and self.alert.pooled else p for p in self.alert.ports]
        return [Place(self.alert.route, port) for port in ports]

    def is_at(self, track: Track) -> bool:
        assert self.alert.route
        alike = self.alert.route.endswith("socket") == track.place.to_socket
        return track in self.cases or (alike and track.place.key.port in self.alert.ports)

    def takes(self, case: Case) -> bool:
        """Whether a regression is this one, and not another."""
        track = case.track
        if case.before and self.minimum:
            return False
        if self.is_at(track):
            return True
        for member in self.cases:
            at_once = member.deployment is track.deployment and case.suspicion.since <= self._opened
            if at_once or (member.instances & track.instances and member.deployment.record.live):
                return True
        # A failed fix on another port, unless that port was another instance's all along.
        later = track.number > self.alert.latest_number
        alike = track.place.route == self.alert.route and case.fresh
        served = any(
            track.place.key in other.flows and other.record.last_seen > self.alert.started_at
            for other in track.service.deployments
            if other is not track.deployment
        )
        return later and alike and not served and not self._running

    def note_regression(self, answer: Answer, now: float) -> bool:
        """Returns whether the alert's record changed."""
        case, alert, lead = answer.case, self.alert, self._lead
        if not case.before and not self.minimum:
            return False
        track, joined = case.track, self.cases.get(case.track) is not case
        if joined:
            self.cases = {t: each for t, each in self.cases.items() if t.deployment.record.live}
            self.cases[track] = case
            alert.offenders = [*dict.fromkeys([*alert.offenders, track.deployment.record.id])]
            alert.ports = [*dict.fromkeys([*alert.ports, track.place.key.port])]
            del alert.offenders[:-MAX_LISTED], alert.ports[:-MAX_LISTED]
            alert.pooled |= track.place.port == POOL
            self._running.add(track.deployment)
            self._relapse()
        elif case.suspicion.last_bad < now:
            return False
        self._burst, self._pause = case.suspicion.burst, case.suspicion.longest_pause
        if answer is lead or (lead and not self._gives_way(lead.case, case, now)):
            return joined
        self._lead = answer
        describe(alert, answer, len({track.place.port for track in self.cases}))
        return True

    def resume(self, past: Iterable[Alert]) -> None:
        """One that returns after Undo began where the accepted one did."""
        if self._lead and (undone := next(filter(self.alert.resumes, past), None)):
            take_origin(self.alert, undone)
            describe(self.alert, self._lead, 1)

    def escalate(self, policy: Policy) -> bool:
        """Returns whether it has just become critical. Severity never falls."""
        is_costly = (self.alert.evidence.cores_wasted or 0) >= policy.thresholds.critical_cores
        if not is_costly or self.alert.severity == "critical":
            return False
        self.alert.severity = "critical"
        return True

    def note_deployments(self, service: LiveService, now: float) -> None:
        """Call it at each reading, before the rest."""
        instances: dict[LiveDeployment, set[int]] = {}
        for track in self.cases:
            instances.setdefault(track.deployment, set()).update(track.instances)
        offenders = set(self.alert.offenders)
        live = [deployment for deployment in service.deployments if deployment.record.live]
        self._running = {d for d in live if d.record.id in offenders and _runs(d, instances.get(d))}
        first = self.alert.deployment_number or 0
        if self._running or any(deployment.record.number >= first for deployment in live):
            self._alive_at = now

    def note_reading(self, track: Track, policy: Policy, now: float) -> None:
        """Health counts at the alert's outlets, and wherever their traffic has gone."""
        if track.place.route != self.alert.route and track not in self.cases:
            return
        reading = track.minimum_balance if self.minimum else track.balance
        if self.is_at(track):
            untested = track.deployment in self._running - self._retested
            if untested and reading.fast and self._retests(track):
                self._recovery = Recovery()  # what came before proves nothing
                self._retested.add(track.deployment)
            if not self._recovery.add(track, reading, policy.evidence, now):
                self._relapse()
        elif self._may_have_moved_to(track) and reading.excess < 0:
            self._recovery.add(track, reading, policy.evidence, now)

    def has_recovered(self, policy: Policy, now: float) -> bool:
        recovery, hold = self._recovery, policy.thresholds.resolve_seconds
        if recovery.fast < policy.evidence:
            return False
        if not self._running:
            # A fix is proved by as much traffic as would have shown the regression.
            shown = recovery.fast >= ROLLBACK_BURSTS * self._burst
            return (shown or recovery.has_lasted(2 * self._pause)) and recovery.has_lasted(
                hold, now
            )
        # What still runs may only be between two bad bursts, or idle while its peers serve.
        serving = {
            t.deployment for t in recovery.witnesses if isinstance(t, Track) and self.is_at(t)
        }
        if not self._retested >= serving & self._running:
            return False  # nobody has asked it for what regressed
        hold = 2 * hold if serving >= self._running else max(2 * hold, IDLE_SECONDS)
        return recovery.has_lasted(hold) and recovery.fast >= RECOVERY_BURSTS * self._burst

    def is_confirmed(self, now: float) -> bool:
        """This run has seen it regress, or else an offender runs on and shows no sign of a fix."""
        runs_on = bool(self._running) and not self._recovery.fast
        return bool(self.cases) or (runs_on and now - self._opened >= CONFIRM_SECONDS)

    def has_gone(self, policy: Policy, now: float) -> bool:
        """Neither the regressed deployment nor any successor has run for a long time."""
        return now - self._alive_at >= policy.thresholds.gone_seconds

    def _retests(self, track: Track) -> bool:
        """Whether its last reading had fast bytes of the source that regressed most."""
        worst = self.alert.evidence.sources[:1]
        fast = (group for group in track.standard.sources if group.travels != "copied")
        named = [group for group in fast if any(covers(row, group) for row in worst)]
        return not named or any(map(track.sightings.is_fast_now, named))

    def _relapse(self) -> None:
        self._recovery = Recovery()
        self._retested: set[LiveDeployment] = set()

    def _gives_way(self, lead: Case, case: Case, now: float) -> bool:
        if lead is case or self.cases.get(lead.track) is not lead:
            return True
        return case.track.number > lead.track.number or lead.suspicion.last_bad < now - IDLE_SECONDS

    def _may_have_moved_to(self, track: Track) -> bool:
        """A port that the offender serves itself is no stand-in for the one that regressed."""
        own = track.service.record.id == self.alert.service_id
        if not own or track.place.port is None:
            return False
        bad = {pid for member in self.cases for pid in member.instances}
        return track.deployment not in self._running or bool(bad and not track.instances & bad)


def _runs(deployment: LiveDeployment, instances: set[int] | None) -> bool:
    alive = {origin.pid for origin in deployment.origins.values()}
    return not instances or not alive or not instances.isdisjoint(alive)
