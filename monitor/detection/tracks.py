"""One deployment's traffic on one route to one outlet: judging it, and learning it. Pure."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from fastpath.monitor.accounting.outlets import Output, Way
from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.detection import constants as c
from fastpath.monitor.detection.baselines import Place, kept_stacks, stranger_share
from fastpath.monitor.detection.habits import Habits
from fastpath.monitor.detection.policy import Policy
from fastpath.monitor.detection.signals import Signal, Spell, rule
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Baseline


class _Measure(NamedTuple):
    """One reading, as one signal sees it."""

    signal: Signal
    suspect: float
    total: float
    tolerance: float
    blamed: Counter[Way]


class Track:
    """`baseline` is the fast one that it is held to. Without one, it founds its own."""

    def __init__(
        self,
        service: LiveService,
        deployment: LiveDeployment,
        place: Place,
        baseline: Baseline | None,
    ) -> None:
        self.service = service
        self.deployment = deployment
        self.place = place
        self.baseline = baseline
        self.habits = Habits(place.route, baseline)
        self.spells: dict[Signal, Spell] = {}
        self.accused = False  # named by an open alert, so nothing is learned
        self.spotless = True  # and never was
        self.seen_fast = not baseline or baseline.deployment_id == deployment.record.id
        self.proved = (
            not baseline or (baseline.proved_by or baseline.deployment_id) == deployment.record.id
        )
        self.instances: set[int] = set()
        self.strain: dict[Signal, float] = {}  # how far the last reading was from plainly healthy
        self.readings = self.fast = 0  # that were learned
        self.from_the_start: bool | None = None  # whether a new copier came with the deployment
        self._began = self._last = 0.0
        self._strangers = 0, 0.0  # the stacks that had been filed, and their unknown share
        self._held: list[tuple[Output, float, int]] = []

    @property
    def borrowed(self) -> bool:
        """Whether its baseline is another port's, and it has yet to match that."""
        return bool(self.baseline and not self.seen_fast and Place.of(self.baseline) != self.place)

    def observe(self, output: Output, peers: int, policy: Policy, now: float) -> int:
        """Returns its fast bytes. `peers` is those of the service's other deployments here."""
        self._began = self._began or now
        gap = now - self._last if self._last and now - self._last < c.MEMORY_SECONDS else 1
        self._last = now
        self.instances = set(output.instances.values())
        fast, copied = self.habits.weigh(output)
        if self.borrowed:  # another port may be meant for TLS
            bounce = (self.place.route, "bounced")
            copied = Counter({way: n for way, n in copied.items() if way[:2] == bounce})
        self.strain = {}
        for signal, suspect, total, tolerance, blamed in self._measure(
            output, fast, copied, policy
        ):
            plainly_well = tolerance if signal == "minimum" else tolerance * c.RECOVERY_TOLERANCE
            self.strain[signal] = suspect - plainly_well * total
            if signal in self.spells or suspect > tolerance * total:
                spell = self.spells.setdefault(signal, Spell(signal, not self.seen_fast, now))
                spell.add(suspect, total, tolerance, now)
                spell.note(output, fast, peers, copied, blamed)
                if spell.excess <= 0:
                    del self.spells[signal]
        if "new_copier" in self.spells and self.from_the_start is None:
            self.from_the_start = now - self._began <= 2 * policy.thresholds.hold_seconds
        if not self.accused:
            self._held.append((output, gap, peers))
        return fast

    def carry_on_from(self, elder: "Track") -> None:
        """After a reload. Frequent ones would otherwise never let a partial regression hold."""
        spell = elder.spells.get("new_copier")
        if spell and spell.share < c.WHOLE_SHARE and not elder.accused and not self.proved:
            self.spells["new_copier"] = elder.spells.pop("new_copier")

    def accuse(self, of_regressing: bool) -> None:
        self.accused, self.spotless = self.accused or of_regressing, False

    def acquit(self) -> None:
        self.accused, self.spells, self._held = False, {}, []

    def judge(self, policy: Policy, now: float) -> Spell | None:
        """Returns a spell that shows a regression. What is under no suspicion is learned."""
        young = self.deployment.age(now) < policy.thresholds.deployment_hold_seconds
        if young and self.place.port is None:
            return None
        for signal in "new_copier", "displacement", "minimum":
            if spell := self.spells.get(signal):
                ruling = rule(spell, self.habits, policy, now)
                if ruling == "regressed" and signal != "minimum":
                    self._held.clear()
                    return spell
                stale = ruling == "open" and len(self._held) >= c.MEMORY_SECONDS
                if not self.accused and signal != "minimum" and (ruling == "harmless" or stale):
                    del self.spells[signal]
        if self.spells.keys() <= {"minimum"}:
            for held in self._held:
                self._learn(*held, policy, now)
            self._held.clear()
        del self._held[: -c.MEMORY_SECONDS]
        spell = self.spells.get("minimum")
        return spell if spell and rule(spell, self.habits, policy, now) == "regressed" else None

    @property
    def vouched(self) -> bool:
        """Whether it has been healthy over enough bytes and time for a part to have failed."""
        return self.seen_fast and self.readings >= c.VOUCHING_READINGS and not self.spells

    def learned(self, policy: Policy, now: float, wall: float) -> Baseline | None:
        """What it has learned, once that is enough to be a baseline."""
        ratio = self.habits.own.ratio
        if ratio is None or self.accused or not self.seen_fast or not self._is_sample(policy, now):
            return None
        if self.baseline and (
            self.baseline.deployment_id != self.deployment.record.id
            or self.readings > c.YOUNG_SECONDS
        ):
            # The best is kept, so that neither a busy copier nor small steps end the watch.
            ratio = max(ratio * (self.readings >= c.YOUNG_SECONDS), self.baseline.ratio)
        return self.as_baseline(self.habits, ratio, wall)

    def as_baseline(self, habits: Habits, ratio: float, wall: float) -> Baseline:
        record, old = self.deployment.record, self.baseline
        ours = old and old.deployment_id == record.id and Place.of(old) == self.place
        fresh = self.place.baseline(record, old.established_at if old and ours else wall, ratio)
        return structs.replace(
            habits.written_into(fresh),
            cpu_ms_per_gib=habits.own.cpu_ms_per_gib or (old and old.cpu_ms_per_gib),
            proved_by=record.id if self.proved or not old else old.proved_by or old.deployment_id,
            tls=self.deployment.tls.get(self.place.key.port),
            stacks=kept_stacks(self.deployment, self.place, old, self.proved and self.spotless),
        )

    def _measure(
        self, output: Output, fast: int, copied: Counter[Way], policy: Policy
    ) -> Iterator[_Measure]:
        habits = self.habits
        if self.baseline and not self.proved:
            yield self._measure_new_copiers(self.baseline, fast, copied, policy)
        if self.baseline:
            total = fast + copied.total()
            beyond_usual = copied.total() - habits.share(sum(habits.copied.values())) * total
            tolerance = policy.thresholds.ratio_drop / 2
            yield _Measure("displacement", beyond_usual, total, tolerance, Counter())
        if policy.min_ratio:
            usage = output.usage.get(self.place.route) or Usage()
            slow = usage.copied
            yield _Measure("minimum", slow, usage.weight, 1 - policy.min_ratio, Counter())

    def _measure_new_copiers(
        self, baseline: Baseline, fast: int, copied: Counter[Way], policy: Policy
    ) -> _Measure:
        habits = self.habits
        on_route = {way: n for way, n in copied.items() if way.route == self.place.route}
        sure = Counter({way: n for way, n in on_route.items() if way.how != "estimated"})
        new = Counter({way: n for way, n in sure.items() if not habits.knows(way)})
        total, known = fast + sum(on_route.values()), sure.total() - new.total()
        if known and self._strangers[0] != self.deployment.stacks_filed:
            share = stranger_share(self.deployment, self.place, baseline)
            self._strangers = self.deployment.stacks_filed, share
        # Only what exceeds the usual, since a function may merely have been renamed.
        usual = habits.share(sum(habits.copied.get(way, 0) for way in sure)) * total
        strange = max(0.0, min(self._strangers[1] * known, known - usual))
        tolerance = policy.copier_share * c.SHARE_SLACK**2
        return _Measure(
            "new_copier", new.total() + strange, total, tolerance, sure if strange else new
        )

    def _learn(
        self, output: Output, seconds: float, peers: int, policy: Policy, now: float
    ) -> None:
        habits = self.habits
        peak, pace = habits.peak, habits.fast.rate
        habits.learn(output, seconds, self.proved, peers)
        self.readings += 1
        self.fast += usage.fast if (usage := output.usage.get(self.place.route)) else 0
        # By bytes too: a trickle between bursts says nothing about the bursts.
        if self.readings >= c.MEMORY_SECONDS and self.fast >= c.PROBATION_PEAKS * peak:
            self.proved = self.seen_fast = True
        elif not self.seen_fast and self.fast >= c.LEAST_READINGS * pace:
            self.seen_fast = self._is_sample(policy, now)

    def _is_sample(self, policy: Policy, now: float) -> bool:
        """Without a listening port, anything young may be a one-off command."""
        service = self.place.port is not None or self.deployment.age(now) >= c.SERVICE_AGE_SECONDS
        enough = self.habits.own.relayed >= policy.evidence or self.readings > c.MEMORY_SECONDS
        return service and enough and self.readings >= c.LEAST_READINGS
