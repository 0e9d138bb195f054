"""The table of baselines. Pure."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import structs

from fastpath.monitor.accounting.source_table import Path
from fastpath.monitor.baselines.model import TrafficModel
from fastpath.monitor.baselines.places import Place, deployment_number
from fastpath.monitor.records import Baseline, SourceKind

MAX_BASELINES_A_SERVICE = 256


class Baselines:
    def __init__(self, stored: Iterable[Baseline] = ()) -> None:
        self._by_service: dict[str, dict[Place, TrafficModel]] = {}
        self._changed: dict[TrafficModel, bool] = {}  # and whether a crash must not lose that
        self._removed: list[Baseline] = []
        for baseline in stored:
            self.put(baseline)
        self._changed.clear()

    def __iter__(self) -> Iterator[Baseline]:
        return (m.record for models in self._by_service.values() for m in models.values())

    def models(self, service_id: str) -> Mapping[Place, TrafficModel]:
        return self._by_service.get(service_id, {})

    def of(self, service_id: str) -> dict[Place, Baseline]:
        return {place: model.record for place, model in self.models(service_id).items()}

    def put(self, baseline: Baseline) -> TrafficModel:
        return self.register(TrafficModel(baseline))

    def register(self, model: TrafficModel) -> TrafficModel:
        service_id, place = model.record.service_id, Place.of(model.record)
        models = self._by_service.setdefault(service_id, {})
        if place in models:
            self._changed.pop(models[place], None)
        elif len(models) >= MAX_BASELINES_A_SERVICE:
            self.remove(min((m.record for m in models.values()), key=_worth))
        models[place], self._changed[model] = model, True
        return model

    def remove(self, baseline: Baseline) -> None:
        place = Place.of(baseline)
        self._changed.pop(self._by_service[baseline.service_id].pop(place), None)
        self._removed.append(baseline)

    def forget(self, service_id: str) -> None:
        for baseline in self.of(service_id).values():
            self.remove(baseline)
        self._by_service.pop(service_id, None)

    def rename(self, path_of: Callable[[SourceKind, Path], Path]) -> None:
        def renamed(baseline: Baseline) -> Baseline:
            groups = [structs.replace(g, path=path_of(g.kind, g.path)) for g in baseline.sources]
            replaced = baseline.replaced and renamed(baseline.replaced)
            return structs.replace(baseline, sources=groups, replaced=replaced)

        for baseline in [m.stored() for each in self._by_service.values() for m in each.values()]:
            if (new := renamed(baseline)) != baseline:
                self.put(new)

    def note_change(self, model: TrafficModel, urgent: bool) -> None:
        if self.models(model.record.service_id).get(Place.of(model.record)) is model:
            self._changed[model] = urgent or self._changed.get(model, False)

    def take_changes(self) -> tuple[list[Baseline], list[Baseline], list[Baseline]]:
        """Since the last call: those to store now, those that only drifted, and those removed."""
        changed, removed = self._changed, self._removed
        self._changed, self._removed = {}, []
        urgent = [model.record for model, now in changed.items() if now]
        return urgent, [model.record for model, now in changed.items() if not now], removed


def _worth(baseline: Baseline) -> tuple[bool, int, int]:
    return baseline.pooled, deployment_number(baseline), baseline.rate.fast
