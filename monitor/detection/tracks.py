"""One deployment's traffic on one route to one outlet: judging it, and learning from it. Pure."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec import structs

from fastpath.monitor.accounting.outlets import CopierKey, Output
from fastpath.monitor.accounting.source_table import group_of
from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.baselines.model import LEAST_READINGS, SETTLED_READINGS, Lesson, TrafficModel
from fastpath.monitor.baselines.places import Place, Traffic, deployment_number
from fastpath.monitor.baselines.releases import predates_acceptance
from fastpath.monitor.config.policy import Policy
from fastpath.monitor.detection import constants as c
from fastpath.monitor.detection.cusum import Balance, Suspicion
from fastpath.monitor.detection.evidence import Evidence
from fastpath.monitor.detection.sightings import Sightings
from fastpath.monitor.detection.suspects import STAND_INS, Judge, Suspects
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Baseline


class Stage(Enum):
    FOUNDING = auto()  # its place has no baseline yet
    PROBATION = auto()  # a later deployment than those that the baseline has learned in full
    TRUSTED = auto()


@dataclass(eq=False)
class Case:
    """A suspicion about a track, with its evidence. Once confirmed, it lasts until `acquit`."""

    track: "Track"
    suspicion: Suspicion
    before: Baseline | None  # None for a rule's minimum, which needs none
    deployed: bool = False  # it came with the deployment
    fresh: bool = False  # which had yet to show itself healthy
    confirmed: bool = False
    patience: int = 0
    evidence: Evidence = field(default_factory=Evidence)

    @property
    def is_displacement(self) -> bool:
        return 2 * self.suspicion.accused.get(STAND_INS, 0) > self.suspicion.suspect


class Track:
    """It is judged by `standard`, and teaches `model`. They differ only while it is founding."""

    def __init__(
        self, service: LiveService, deployment: LiveDeployment, place: Place, model: TrafficModel
    ) -> None:
        self.service, self.deployment, self.place = service, deployment, place
        self.instances: set[int] = set()
        self.case: Case | None = None
        self.shortfall: Case | None = None  # of a rule's minimum
        self.balance = self.minimum_balance = Balance()  # of its last reading
        self.healthy = Usage()  # this and the next three are of the readings that it taught
        self.readings = self.fast_readings = 0
        self.seconds = 0.0
        self.improved = False  # it has raised what is expected of a source
        self.has_regressed = self._has_passed_probation = False
        self._began = self._last = 0.0
        self._lessons: deque[tuple[Lesson, Usage]] = deque(maxlen=c.PROBATION_READINGS)
        self._judge_by(model)
        self.hold_to(model)

    def hold_to(self, model: TrafficModel) -> None:
        record = model.record
        proved = deployment_number(record, record.proved_by or record.deployment_id)
        self.stage = Stage.PROBATION if self.number > proved else Stage.TRUSTED
        self.model, self.inherited = model, record
        if model is not self.standard:
            self._judge_by(model)

    def begin_founding(self, lender: TrafficModel | None) -> None:
        """Its model is a blank one. Until that is established, a lender's may judge it."""
        self.stage = Stage.FOUNDING
        self._judge_by(lender or self.model)

    @property
    def number(self) -> int:
        return self.deployment.record.number

    @property
    def lender(self) -> TrafficModel | None:
        """The baseline of a port that its service has left."""
        return None if self.standard is self.model else self.standard

    def is_watched(self, policy: Policy) -> bool:
        founding = self.stage is Stage.FOUNDING and not self.lender
        return not founding and self.standard.record.ratio >= policy.thresholds.fast_ratio

    def has_shown_itself(self, policy: Policy) -> bool:
        """Whether it has been healthy for long enough to stand for its service."""
        shown = self.healthy.weight
        if self.stage is not Stage.FOUNDING and self.is_watched(policy):
            shown = self.healthy.fast
        enough = shown >= policy.evidence or (shown and self.readings > c.PROBATION_READINGS)
        return bool(enough) and self.readings >= LEAST_READINGS

    def observe(self, output: Output, traffic: Traffic, policy: Policy, now: float) -> None:
        seconds = min(now - self._last, SETTLED_READINGS) if self._last else 1.0
        self._began, self._last = self._began or now, now
        self.instances = set(output.instances.values())
        usage = output.usage.get(self.place.route) or Usage()
        self.sightings.note(traffic, seconds)
        suspects = self._find_suspects(traffic, policy, seconds)
        self._weigh(output, traffic, suspects, usage, policy, seconds)
        if policy.min_ratio:
            self._weigh_minimum(output, usage, policy, seconds)
        self._learn(_lesson(traffic, suspects, seconds), usage, policy)

    def judge(self, policy: Policy, now: float) -> list[Case]:
        """Those that are confirmed."""
        limits = policy.thresholds
        if self.place.port is None and self.deployment.age(now) < limits.deployment_hold_seconds:
            return []  # it may be a one-off command
        if (case := self.case) and not case.confirmed:
            hold = limits.lost_hold_seconds
            if case.evidence.is_bounce:
                hold = limits.deployment_hold_seconds
            hold += case.patience
            if case.fresh and case.suspicion.is_whole:
                case.confirmed = case.suspicion.fires_at_once(hold, now)
            else:
                case.confirmed = case.suspicion.fires(max(hold, limits.hold_seconds))
            if case.confirmed:
                self.has_regressed = True
                self._lessons.clear()
        if shortfall := self.shortfall:
            shortfall.confirmed |= shortfall.suspicion.fires(limits.hold_seconds)
        return [case for case in (self.case, self.shortfall) if case and case.confirmed]

    def acquit(self) -> None:
        self.case = self.shortfall = None
        self._lessons.clear()
        self.sightings.forget_pauses()

    def take_case_from(self, elder: "Track") -> None:
        """After a reload. Frequent ones would otherwise never let a partial regression hold."""
        case = elder.case
        if case and not case.confirmed and not case.suspicion.is_whole:
            self.case, elder.case, case.track = case, None, self

    def _judge_by(self, standard: TrafficModel) -> None:
        self.standard, self.inherited = standard, standard.record
        self.sightings = Sightings(standard)

    def _find_suspects(self, traffic: Traffic, policy: Policy, seconds: float) -> Suspects:
        if not self.is_watched(policy):
            return Suspects()
        if self.lender:  # a new port may be meant for TLS
            traffic = self.place.bounces_in(traffic)
        on_probation = self.stage is not Stage.TRUSTED
        judge = Judge(self.standard, self.sightings, self.number, on_probation, seconds)
        return judge.weigh(traffic, suspected=self.case is not None)

    def _weigh(
        self,
        output: Output,
        traffic: Traffic,
        suspects: Suspects,
        usage: Usage,
        policy: Policy,
        seconds: float,
    ) -> None:
        suspect = sum(max(excess, 0) for excess in suspects.excesses.values())
        total = max(usage.weight, usage.fast + suspect)
        self.balance = Balance(
            suspect, usage.fast, total, policy.allowance, self.deployment.watched_share
        )
        if self.balance.excess > 0 and not self.case:
            self.case = self._open_case(suspects, policy)
        if not (case := self.case):
            return
        if case.suspicion.add(suspects.excesses, self.balance, self._last).excess > 0:
            case.patience = suspects.patience
        case.evidence.current.note(output, traffic, suspects.sources, seconds)
        case.evidence.turn(case.suspicion.bad_readings)
        if not case.suspicion.excess and not case.confirmed:
            self.case = None

    def _open_case(self, suspects: Suspects, policy: Policy) -> Case:
        new = self.stage is not Stage.TRUSTED
        early = self._last - self._began <= 2 * policy.thresholds.hold_seconds
        groups = list(filter(None, map(self.standard.group, suspects.sources)))
        was_fast = any(map(self.sightings.was_fast, groups))
        # A source may first be asked for long after the deployment that broke it.
        untried = new or (self._has_passed_probation and bool(groups or self.sightings.doubted))
        deployed = (new and early) or (untried and not was_fast)
        return Case(
            self,
            Suspicion(policy.evidence, self._last),
            before=self.inherited if deployed else self.standard.record,
            deployed=deployed,
            fresh=new and not self.has_shown_itself(policy),
        )

    def _weigh_minimum(self, output: Output, usage: Usage, policy: Policy, seconds: float) -> None:
        allowance, seen = 1 - (policy.min_ratio or 0), self.deployment.watched_share
        reading = Balance(usage.copied, usage.fast, usage.weight, allowance, seen)
        self.minimum_balance = reading
        if reading.excess > 0 and not self.shortfall:
            self.shortfall = Case(self, Suspicion(policy.evidence, self._last), None)
        if not (case := self.shortfall):
            return
        traffic = self.place.route_in(output.sources)
        copied = {source for source, portion in traffic.items() if portion.copies}
        case.suspicion.add({STAND_INS: usage.copied}, reading, self._last)
        case.evidence.current.note(output, traffic, copied, seconds)
        case.evidence.turn(case.suspicion.bad_readings)
        if not case.suspicion.excess and not case.confirmed:
            self.shortfall = None

    def _learn(self, lesson: Lesson, usage: Usage, policy: Policy) -> None:
        """A reading waits for a later, healthy one, since it may have ended badly."""
        if self.case and self.case.confirmed:
            return
        if self.stage is Stage.FOUNDING:
            self._lessons.append((lesson, usage))
        waiting = self.is_watched(policy) and not self.lender and self.sightings.absence
        while self._lessons and not self.case and not waiting:
            self._teach(*self._lessons.popleft())
        if self.stage is not Stage.FOUNDING:
            self._lessons.append((lesson, usage))
        if not self.case and not self.lender and not self._predates_acceptance:
            self.improved |= self.sightings.teach(self.number, self.stage is Stage.PROBATION)
        if self.stage is Stage.PROBATION and self.fast_readings >= c.PROBATION_READINGS:
            self.stage, self._has_passed_probation = Stage.TRUSTED, True
            self.model.record = structs.replace(
                self.model.record, proved_by=self.deployment.record.id
            )

    @property
    def _predates_acceptance(self) -> bool:
        return predates_acceptance(self.model.record, self.deployment.record)

    def _teach(self, lesson: Lesson, usage: Usage) -> None:
        if self._predates_acceptance:
            lesson = self.model.without_accepted(lesson)
        self.model.learn(lesson, self.number)
        self.healthy.add(usage)
        self.readings += 1
        self.fast_readings += usage.fast > 0
        self.seconds += lesson.seconds


def _lesson(traffic: Traffic, suspects: Suspects, seconds: float) -> Lesson:
    """Suspect copies are never learned, unless their source proves to go both ways."""
    groups, copiers = [], defaultdict[CopierKey, float](float)
    withheld = (suspects.sources - suspects.provisional) | suspects.undecided
    for source, portion in traffic.items():
        if source not in withheld:
            groups.append(portion.as_group(source))
            for copier, weight in portion.copies.items():
                copiers[copier._replace(exemption=None)] += weight
        elif portion.fast:
            groups.append(group_of(source, portion.fast, 0, portion.samples))
    return Lesson(groups, copiers, seconds)
