"""Which services and flows get series of their own, under a cap. The rest are summed."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from fastpath.monitor.records import Flow, ServiceSummary

CLASSES = ("fast", "bounced", "rebuffered", "other")
SERIES_PER_SERVICE = 7  # CPU times, bytes read, the service's info, its deployment's info and start
OVERFLOW_SERIES = 2 * len(CLASSES) + 3


def classes_of(flow: Flow) -> tuple[str, ...]:
    """A route has all three classes from the start, so that `rate()` sees the first bounce."""
    return CLASSES[:3] if flow.route else CLASSES[3:]


@dataclass
class Selection:
    services: list[tuple[ServiceSummary, list[Flow]]] = field(default_factory=list)
    folded_series: int = 0


class SeriesBudget:
    """A series that was admitted stays while its service is known, so no counter moves about."""

    def __init__(self) -> None:
        self.overflow: dict[tuple[str, str], float] = {}  # by (counter, class); it only grows
        self._admitted: dict[Hashable, int] = {}  # the number of series that each one takes
        self._folded: dict[Hashable, float] = {}  # the values that `overflow` already holds

    def select(self, services: list[ServiceSummary], limit: int) -> Selection:
        present = {key for summary in services for key in _keys(summary)}
        self._admitted = {key: n for key, n in self._admitted.items() if key in present}
        used = sum(self._admitted.values())

        def admit(key: Hashable, series: int, room: int) -> bool:
            nonlocal used
            if key not in self._admitted and used + series <= room:
                self._admitted[key] = series
                used += series
            return key in self._admitted

        selection = Selection()
        folded: dict[tuple[Hashable, str, str], float] = {}
        for summary in sorted(services, key=_relayed, reverse=True):
            # Those that only write logs must leave room for a file server that starts later.
            room = limit if _relayed(summary) else limit // 2
            service, *flow_keys = _keys(summary)
            named = admit(service, SERIES_PER_SERVICE, room)
            flows = []
            for key, flow in zip(flow_keys, summary.flows, strict=True):
                if named and admit(key, _series(flow), room):
                    flows.append(flow)
                    continue
                for name in classes_of(flow):
                    folded[key, "bytes", name] = getattr(flow.bytes, name)
                    folded[key, "calls", name] = getattr(flow.calls, name)
            if named:
                selection.services.append((summary, flows))
            else:
                folded[service, "cpu", ""] = summary.cpu_seconds
                folded[service, "bounce_cpu", ""] = summary.bounce_cpu_seconds
                folded[service, "copy_cpu", ""] = summary.copy_cpu_seconds
        self._fold(folded)
        selection.folded_series = len(folded)
        return selection

    def _fold(self, values: dict[tuple[Hashable, str, str], float]) -> None:
        # Growth is counted from when a value is first seen here. Its past would look like a burst
        # of traffic whenever this process restarts or a forgotten service returns.
        for key, value in values.items():
            growth = max(0, value - self._folded.get(key, value))
            self.overflow[key[1:]] = self.overflow.get(key[1:], 0) + growth
        self._folded = dict(values.items())


def _series(flow: Flow) -> int:
    """Bytes and calls by class, the weight, the bytes read, and the port's TLS state."""
    return 2 * len(classes_of(flow)) + 2 * bool(flow.route) + bool(flow.port)


def _keys(summary: ServiceSummary) -> list[Hashable]:
    service = summary.service.id
    return [service, *((service, flow.route, flow.port) for flow in summary.flows)]


def _relayed(summary: ServiceSummary) -> int:
    return sum(flow.bytes.relayed for flow in summary.flows)
