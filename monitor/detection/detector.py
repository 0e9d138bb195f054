"""The stage's entry: from each reading's traffic to verdicts. Pure, with the readings' clock."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from fastpath.monitor.accounting.accountant import Outputs
from fastpath.monitor.accounting.source_table import Path
from fastpath.monitor.baselines.model import SETTLED_READINGS
from fastpath.monitor.baselines.places import Place, Ports
from fastpath.monitor.baselines.table import Baselines
from fastpath.monitor.config.policy import Policies, Policy
from fastpath.monitor.config.settings import Settings
from fastpath.monitor.detection import constants as c
from fastpath.monitor.detection.tracks import Case, Stage, Track
from fastpath.monitor.detection.watchlist import Watchlist
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.records import Baseline, Route, Service, SourceKind


@dataclass
class Verdicts:
    tracks: list[Track] = field(default_factory=list)  # those that had traffic
    regressions: list[Case] = field(default_factory=list)  # all that stand, new or not


class Detector:
    def __init__(
        self,
        services: Mapping[str, LiveService],
        settings: Settings,
        baselines: Iterable[Baseline] = (),
    ) -> None:
        self._services = services
        self.baselines = Baselines(baselines)
        self.watchlist = Watchlist(services, self.baselines)
        self._ports: dict[LiveDeployment, Ports] = defaultdict(Ports)
        self._suspected: dict[Track, None] = {}  # a set that keeps its order
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        self.policies = Policies(settings)

    def rename_sources(self, path_of: Callable[[SourceKind, Path], Path]) -> None:
        """Every track begins again, since it holds the old names."""
        self.baselines.rename(path_of)
        self.watchlist, self._suspected = Watchlist(self._services, self.baselines), {}

    def judge(self, step: Step) -> Verdicts:
        verdicts = Verdicts()
        for record in step.forgotten:
            if isinstance(record, Service):
                self.baselines.forget(record.id)
        for deployment, outputs in step.traffic.items():
            if service := self._services.get(deployment.record.service_id):
                verdicts.tracks += self._observe(service, deployment, outputs, step)
        for track in list(self._suspected):
            verdicts.regressions += self._judge(track, step)
        if step.reading % (2 * SETTLED_READINGS) == 0:
            self._sweep()
        return verdicts

    def suspected(self) -> set[LiveDeployment]:
        return {track.deployment for track in self._suspected}

    def health_of(self, deployment: LiveDeployment) -> Literal["suspect", "good", "unknown"]:
        """How it compares with the baselines that were there before it."""
        tracks = self.watchlist.tracks(deployment)
        if any(track.case or track.shortfall for track in tracks):
            return "suspect"
        vouched = any(t.fast_readings >= c.VOUCHING_READINGS for t in self.compared(deployment))
        return "good" if vouched else "unknown"

    def compared(self, deployment: LiveDeployment) -> list[Track]:
        """Those of its tracks that have a fast baseline from before it."""
        started = deployment.record.started_at
        return [
            track
            for track in self.watchlist.tracks(deployment)
            if track.is_watched(self.policy(track.service, track.place))
            if track.stage is Stage.PROBATION or track.inherited.established_at < started
        ]

    def policy(self, service: LiveService, place: Place) -> Policy:
        return self.policies.of(service.record, place.key)

    def _observe(
        self, service: LiveService, deployment: LiveDeployment, outputs: Outputs, step: Step
    ) -> list[Track]:
        tracks, known = [], self.baselines.models(service.record.id)
        for place, output in self._ports[deployment].sort(outputs, known):
            policy = self.policy(service, place)
            if used := place.route in output.usage:
                self.policies.matched.update(policy.rules)
            if policy.ignore:
                continue
            if not (track := self.watchlist.track(deployment, place, used, policy, step)):
                continue
            taught = track.readings
            traffic = place.traffic_in(output.sources, self._judged_apart(service, place.twin))
            track.observe(output, traffic, policy, step.now)
            if track.case or track.shortfall:
                self._suspected[track] = None
            if _is_due(track, taught):
                self.watchlist.publish(track, policy, step)
            tracks.append(track)
        return tracks

    def _judged_apart(self, service: LiveService, twin: Place) -> list[Route]:
        """The outlet's other route, if that has a fast baseline of its own or is ignored."""
        policy = self.policy(service, twin)
        model = self.baselines.models(service.record.id).get(twin)
        watched = model and model.record.ratio >= policy.thresholds.fast_ratio
        return [twin.route] if watched or policy.ignore else []

    def _judge(self, track: Track, step: Step) -> list[Case]:
        policy = self.policy(track.service, track.place)
        if policy.ignore:
            track.acquit()
        cases = track.judge(policy, step.now)
        if track.case and track.case.confirmed and track.case.deployed:
            self.watchlist.recall(track)
        if not (track.case or track.shortfall):
            del self._suspected[track]
        return cases

    def _sweep(self) -> None:
        self.watchlist.sweep()
        self._suspected = {t: None for t in self._suspected if t.deployment.record.live}
        self._ports = defaultdict(Ports, {d: p for d, p in self._ports.items() if d.record.live})
        for ports in self._ports.values():
            ports.uses.clear()
        self.policies.sweep()


def _is_due(track: Track, taught_before: int) -> bool:
    """Its baseline's record is renewed at every reading at first, and then ever more seldom."""
    period = 30
    if track.readings < c.VOUCHING_READINGS or track.stage is Stage.FOUNDING:
        period = 1
    elif track.readings < SETTLED_READINGS:
        period = 5
    return track.readings // period > taught_before // period
