"""Which baseline each track is held to, and what it gives back to that baseline. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from fastpath.monitor.baselines.last_good import essence, with_last_good
from fastpath.monitor.baselines.lenders import Lenders, moved
from fastpath.monitor.baselines.model import SETTLED_READINGS, TrafficModel
from fastpath.monitor.baselines.places import Place, deployment_number
from fastpath.monitor.baselines.table import Baselines
from fastpath.monitor.config.policy import Policy
from fastpath.monitor.detection.tracks import Stage, Track
from fastpath.monitor.inventory.deployments import BRIEF_SECONDS, LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.records import Baseline


class Watchlist:
    def __init__(self, services: Mapping[str, LiveService], baselines: Baselines) -> None:
        self._services, self._baselines = services, baselines
        self._lenders = Lenders(services, baselines)
        self._tracks: dict[LiveDeployment, dict[Place, Track]] = defaultdict(dict)
        self._latest: dict[tuple[str, Place], Track] = {}

    def tracks(self, deployment: LiveDeployment) -> list[Track]:
        return list(self._tracks.get(deployment, {}).values())

    def track(
        self, deployment: LiveDeployment, place: Place, used: bool, policy: Policy, step: Step
    ) -> Track | None:
        """None for a route that has no baseline, and is not `used` now."""
        track = self._tracks[deployment].get(place)
        if not track or track.readings < SETTLED_READINGS:
            self._inherit(deployment, place, policy)
        model = self._baselines.models(deployment.record.service_id).get(place)
        if not (model or used):
            return None
        if track and model and model is not track.model:
            track.hold_to(model)
        if track and (model or (track.stage is Stage.FOUNDING and not _borrows_by_mistake(track))):
            return track
        return self._begin(deployment, place, policy, step)

    def publish(self, track: Track, policy: Policy, step: Step) -> None:
        """Writes what the track has taught into its baseline's record, or founds that."""
        if track.case or not track.has_shown_itself(policy):
            return
        if track.stage is Stage.FOUNDING and not self._found(track, policy, step):
            return
        model, before = track.model, track.model.record
        if track.number >= deployment_number(before):
            model.record = _vouched_for(track, policy)
        self._baselines.note_change(model, urgent=essence(before) != essence(model.stored()))
        self._lenders.note_holder(model.record)

    def recall(self, track: Track) -> None:
        """A deployment that has regressed was not the last good one, and raised no baseline."""
        record = track.model.record
        vouched = record.deployment_id == track.deployment.record.id
        if track.stage is Stage.PROBATION and vouched and record is not track.inherited:
            track.model.restore(track.inherited)
            self._baselines.note_change(track.model, urgent=True)

    def start_over(self, service: LiveService, places: Iterable[Place]) -> None:
        for place in places:
            self._latest.pop((service.record.id, place), None)
            for deployment in service.deployments:
                if track := self._tracks.get(deployment, {}).pop(place, None):
                    track.acquit()

    def sweep(self) -> None:
        self._tracks = defaultdict(dict, {d: t for d, t in self._tracks.items() if d.record.live})
        self._latest = {key: t for key, t in self._latest.items() if t.deployment.record.live}
        self._lenders.sweep()

    def _begin(self, deployment: LiveDeployment, place: Place, policy: Policy, step: Step) -> Track:
        service = self._services[deployment.record.service_id]
        if elder := self._latest.get((service.record.id, place)):
            self.publish(elder, policy, step)  # what it has learned since it last did
        model = self._baselines.models(service.record.id).get(place)
        blank = place.blank(deployment.record, step.wall)
        track = Track(service, deployment, place, model or TrafficModel(blank))
        if not model:
            track.begin_founding(self._lenders.of_left_port(service, deployment, place))
        elif elder and deployment.record.changed == ["reload"]:
            track.take_case_from(elder)
        self._tracks[deployment][place] = self._latest[service.record.id, place] = track
        return track

    def _inherit(self, deployment: LiveDeployment, place: Place, policy: Policy) -> None:
        """The baseline of a fast program whose port this one has taken over becomes its own."""
        own = self._baselines.models(deployment.record.service_id).get(place)
        if own and (own.record.accepted or own.record.ratio >= policy.thresholds.fast_ratio):
            return
        baseline = self._lenders.of_predecessor(deployment, place)
        if baseline and baseline.ratio >= policy.thresholds.fast_ratio:
            self._baselines.put(baseline)

    def _found(self, track: Track, policy: Policy, step: Step) -> bool:
        """Returns whether the place now has a baseline from the track."""
        # Without a listening port, anything young may be a one-off command.
        one_off = track.place.port is None and track.deployment.age(step.now) < 2 * BRIEF_SECONDS
        if one_off or track.place in self._baselines.models(track.service.record.id):
            return False
        if track.lender and (track.healthy.ratio or 0) >= policy.thresholds.fast_ratio:
            track.hold_to(self._baselines.put(moved(track.lender.stored(), track.place)))
        else:
            track.hold_to(self._baselines.register(track.model))
        return True


def _borrows_by_mistake(track: Track) -> bool:
    """The deployment turns out to serve the lender's port too."""
    lender = track.lender and track.lender.record
    if not lender or lender.pooled or (track.case and track.case.confirmed):
        return False
    return Place.of(lender).key in track.deployment.flows


def _vouched_for(track: Track, policy: Policy) -> Baseline:
    old, ratio = track.model.record, track.healthy.ratio or 0.0
    clean = track.stage is Stage.TRUSTED and not track.has_regressed
    record = with_last_good(old, track.deployment, track.healthy, track.seconds, clean)
    young = track.readings < SETTLED_READINGS
    if young and not track.inherited.seconds:
        record.ratio = ratio  # its founder is still finding out
    elif not young or track.improved or not track.is_watched(policy):
        record.ratio = max(old.ratio, ratio)  # not sooner: a mixed service has lucky seconds
    if track.improved and not any(group.accepted for group in track.model.sources):
        record.accepted, record.accepted_alert, record.replaced = False, None, None
    return record
