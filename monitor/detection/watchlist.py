"""Which track each byte belongs to, and which baseline each track is held to. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fastpath.monitor.accounting.accountant import Outputs
from fastpath.monitor.accounting.outlets import Outlet, Output
from fastpath.monitor.detection import constants as c
from fastpath.monitor.detection.baselines import POOL, Baselines, Place, number
from fastpath.monitor.detection.policy import Policy
from fastpath.monitor.detection.tracks import Track
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.records import Route

MAX_PORTS_A_DEPLOYMENT = 256

_TO_SOCKET: tuple[Route, ...] = ("file_to_socket", "socket_to_socket")
_TO_FILE: tuple[Route, ...] = ("socket_to_file", "file_to_file")


@dataclass
class _Watched:
    tracks: dict[Place, Track] = field(default_factory=dict)
    own_ports: set[int] = field(default_factory=set)
    uses: Counter[int] = field(default_factory=Counter)  # of the pooled ports, lately


class Watchlist:
    def __init__(self, baselines: Baselines) -> None:
        self._baselines = baselines
        self._watched: dict[LiveDeployment, _Watched] = defaultdict(_Watched)

    def tracks(self, deployments: Iterable[LiveDeployment]) -> list[Track]:
        watched = filter(None, map(self._watched.get, deployments))
        return [track for each in watched for track in each.tracks.values()]

    def sort(self, deployment: LiveDeployment, outputs: Outputs) -> Iterator[tuple[Place, Output]]:
        """Each route that an outlet is judged on, with all that went to the outlet."""
        outlets = {outlet: output for outlet, output in outputs.items() if output.ways}
        for outlet in [o for o in outlets if o.to_socket and self._is_pooled(deployment, o.port)]:
            outlets.setdefault(Outlet(True, POOL), Output()).add(outlets.pop(outlet))
        known = self._baselines.of(deployment.record.service_id)
        for outlet, output in outlets.items():
            for route in _TO_SOCKET if outlet.to_socket else _TO_FILE:
                if (place := Place(route, outlet.port)) in known or route in output.usage:
                    yield place, output

    def find(self, deployment: LiveDeployment, place: Place) -> Track | None:
        """None also for one that borrowed from a port which the deployment turns out to serve."""
        track = self._watched[deployment].tracks.get(place)
        lender = track.baseline if track and track.borrowed and not track.accused else None
        mistaken = lender and not lender.pooled and Place.of(lender).key in deployment.flows
        return None if mistaken else track

    def begin(
        self,
        service: LiveService,
        deployment: LiveDeployment,
        place: Place,
        policy: Policy,
        step: Step,
        accused: bool,
    ) -> Track:
        elders = [track for track in self.tracks(service.deployments) if track.place == place]
        for elder in elders:
            self.publish(elder, policy, step)  # what it has learned since it last did
        baseline = self._baselines.standard(service, deployment, place)
        if baseline and not accused:
            # An instance that never was fast does not owe what a later one achieved.
            own = deployment.flows.get(place.key)
            owes = number(baseline) <= deployment.record.number or not own or own.fast
            baseline = baseline if owes and baseline.ratio >= policy.thresholds.fast_ratio else None
        track = Track(service, deployment, place, baseline)
        track.accused = accused and baseline is not None
        if elders and deployment.record.changed == ["reload"]:
            track.carry_on_from(elders[-1])
        self._watched[deployment].tracks[place] = track
        return track

    def publish(self, track: Track, policy: Policy, step: Step) -> None:
        limits = policy.thresholds
        new = track.learned(policy, step.now, step.wall)
        if new and self._baselines.offer(new, track.readings, limits) and track.proved:
            track.baseline = new if new.ratio >= limits.fast_ratio else None

    def start_over(self, service: LiveService, places: list[Place]) -> list[Track]:
        """Returns the tracks that it dropped."""
        dropped = [track for track in self.tracks(service.deployments) if track.place in places]
        for track in dropped:
            del self._watched[track.deployment].tracks[track.place]
        return dropped

    def sweep(self) -> None:
        for deployment, watched in list(self._watched.items()):
            watched.uses.clear()
            if not deployment.record.live:
                del self._watched[deployment]

    def _is_pooled(self, deployment: LiveDeployment, port: int | None) -> bool:
        """A port is judged alone if it has a baseline, is among the first few, or lasts."""
        watched, known = self._watched[deployment], self._baselines.of(deployment.record.service_id)
        if not port or port in watched.own_ports or any((r, port) in known for r in _TO_SOCKET):
            return False
        watched.uses[port] += 1
        room = 0 if any((route, POOL) in known for route in _TO_SOCKET) else c.OWN_PORTS
        if watched.uses[port] >= c.LASTING_READINGS:
            room = MAX_PORTS_A_DEPLOYMENT
        if len(watched.own_ports) < room:
            watched.own_ports.add(port)
        return port not in watched.own_ports
