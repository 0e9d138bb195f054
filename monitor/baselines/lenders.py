"""Whose baseline holds where a service has none: that of a port it left, or took over. Pure."""

from collections.abc import Mapping

from msgspec import structs

from fastpath.monitor.baselines.model import TrafficModel
from fastpath.monitor.baselines.places import POOL, Place, deployment_number
from fastpath.monitor.baselines.table import Baselines
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Baseline

TAKEOVER_SECONDS = 600  # for which a port's baseline holds for the next program on it


class Lenders:
    def __init__(self, services: Mapping[str, LiveService], baselines: Baselines) -> None:
        self._services, self._baselines = services, baselines
        # The last fast service on each port. A container's ports are its own.
        self._holders: dict[tuple[Place, str | None], str] = {}
        for baseline in baselines:
            self.note_holder(baseline)

    def note_holder(self, baseline: Baseline) -> None:
        service = self._services.get(baseline.service_id)
        if service and baseline.port and baseline.rate.fast:
            self._holders[Place.of(baseline), service.record.workload] = baseline.service_id

    def sweep(self) -> None:
        self._holders = {
            k: id_ for k, id_ in self._holders.items() if k[0] in self._baselines.models(id_)
        }

    def of_left_port(
        self, service: LiveService, deployment: LiveDeployment, place: Place
    ) -> TrafficModel | None:
        """The latest baseline of a port that the service has moved from."""
        if place.port is None:
            return None
        # A port that was served before the lender's time has not moved from there.
        served = (d for d in service.deployments if d is deployment or place.key in d.flows)
        first = min((d.record.number for d in served), default=deployment.record.number)
        left = [
            model
            for other, model in self._baselines.models(service.record.id).items()
            if other.route == place.route and other.port is not None
            if other.port == POOL or other.key not in deployment.flows
            if deployment_number(model.record) < first
        ]
        # Only the latest: a slow or accepted successor overrules an older, fast one.
        return max(left, key=lambda m: (deployment_number(m.record), m.record.ratio), default=None)

    def of_predecessor(self, heir: LiveDeployment, place: Place) -> Baseline | None:
        """A copy, for the heir, of the baseline of the program whose port it has taken over."""
        record = self._services[heir.record.service_id].record
        holder = self._services.get(self._holders.get((place, record.workload), ""))
        if not holder or holder.record is record:
            return None
        model, ended = self._baselines.models(holder.record.id).get(place), _end_at(holder, place)
        if not model or ended is None or abs(heir.record.started_at - ended) > TAKEOVER_SECONDS:
            return None
        name = model.record.inherited_from or holder.record.name
        return structs.replace(
            moved(model.stored(), place), service_id=record.id, inherited_from=name
        )


def moved(baseline: Baseline, place: Place) -> Baseline:
    """A copy for another place or service, without what only its own history can mean."""
    return structs.replace(
        baseline,
        port=place.key.port,
        pooled=place.port == POOL,
        sources=[structs.replace(group, since=0) for group in baseline.sources],
        accepted=False,
        accepted_alert=None,
        replaced=None,
    )


def _end_at(service: LiveService, place: Place) -> float | None:
    """When the last of its deployments that served there ended; None while one runs."""
    served = [d.record for d in service.deployments if any(k.port == place.port for k in d.flows)]
    if not served or any(record.live for record in served):
        return None
    return max(record.ended_at or record.last_seen for record in served)
