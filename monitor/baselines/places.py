"""Places, each a route to one outlet, and which of the outlet's bytes each is judged by. Pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from typing import NamedTuple

from fastpath.monitor.accounting.accountant import Outputs
from fastpath.monitor.accounting.outlets import CopierKey, Outlet, Output, Portion
from fastpath.monitor.accounting.sources import UNKNOWN, Source
from fastpath.monitor.baselines.model import SETTLED_READINGS
from fastpath.monitor.records import Baseline, Bytes, Deployment, FlowKey, Route

POOL = -1  # in place of a port: all of a service's short-lived ones
OWN_PORTS = 8  # of a deployment's new ports are judged alone, and the rest together
MAX_PORTS_A_DEPLOYMENT = 256

_TO_SOCKET: tuple[Route, Route] = ("file_to_socket", "socket_to_socket")
_TO_FILE: tuple[Route, Route] = ("socket_to_file", "file_to_file")

Traffic = Mapping[Source, Portion]


class Place(NamedTuple):
    route: Route
    port: int | None

    @classmethod
    def of(cls, baseline: Baseline) -> "Place":
        return cls(baseline.route, POOL if baseline.pooled else baseline.port)

    @property
    def to_socket(self) -> bool:
        return self.route.endswith("socket")

    @property
    def key(self) -> FlowKey:
        return FlowKey(self.route, None if self.port == POOL else self.port)

    @property
    def twin(self) -> "Place":
        """The other route to the same outlet."""
        first, second = _TO_SOCKET if self.to_socket else _TO_FILE
        return Place(second if self.route == first else first, self.port)

    def blank(self, deployment: Deployment, wall: float) -> Baseline:
        return Baseline(
            service_id=deployment.service_id,
            route=self.route,
            port=self.key.port,
            pooled=self.port == POOL,
            deployment_id=deployment.id,
            established_at=wall,
            ratio=0.0,
            rate=Bytes(),
            copiers=[],
        )

    def traffic_in(self, outlet: Traffic, left_out: Container[Route | None]) -> Traffic:
        """Its own bytes, and the copies that might take their place, but for those routes'."""
        return self._sift(outlet, lambda k: k.exemption != "cache_fill" and k.route not in left_out)

    def route_in(self, outlet: Traffic) -> Traffic:
        return self._sift(outlet, lambda copier: copier.route == self.route)

    def bounces_in(self, outlet: Traffic) -> Traffic:
        return self._sift(outlet, lambda copier: copier[:2] == (self.route, "bounced"))

    def _sift(self, outlet: Traffic, wanted: Callable[[CopierKey], bool]) -> Traffic:
        from_files = self.route.startswith("file")
        sifted: dict[Source, Portion] = defaultdict(Portion)
        for source, portion in outlet.items():
            if portion.fast and (source.kind == "file") == from_files:
                sifted[source].fast = portion.fast
            for copier in filter(wanted, portion.copies):
                # What only looks like a copy is held against no source.
                owner = UNKNOWN if copier.how == "estimated" else source
                sifted[owner].copies[copier] += portion.copies[copier]
            if source in sifted:
                sifted[source].samples = portion.samples
        return sifted


class Ports:
    """Sorts one deployment's bytes into places."""

    def __init__(self) -> None:
        self._own: set[int] = set()
        self.uses: Counter[int] = Counter()  # of the pooled ports, since this was last cleared

    def sort(self, outputs: Outputs, known: Container[Place]) -> Iterator[tuple[Place, Output]]:
        """Each route to each outlet, with all that went to the outlet."""
        outlets = {outlet: output for outlet, output in outputs.items() if output.sources}
        for outlet in [o for o in outlets if o.to_socket and self._is_pooled(o.port, known)]:
            outlets.setdefault(Outlet(True, POOL), Output()).add(outlets.pop(outlet))
        for outlet, output in outlets.items():
            for route in _TO_SOCKET if outlet.to_socket else _TO_FILE:
                yield Place(route, outlet.port), output

    def _is_pooled(self, port: int | None, known: Container[Place]) -> bool:
        """A port is judged alone if it has a baseline, is among the first few, or lasts."""
        if not port or port in self._own or any((route, port) in known for route in _TO_SOCKET):
            return False
        self.uses[port] += 1
        room = 0 if any((route, POOL) in known for route in _TO_SOCKET) else OWN_PORTS
        if self.uses[port] >= SETTLED_READINGS:
            room = MAX_PORTS_A_DEPLOYMENT
        if len(self._own) < room:
            self._own.add(port)
        return port not in self._own


def deployment_number(baseline: Baseline, deployment_id: str | None = None) -> int:
    """By default, of its last good deployment. That of another service is before all, so 0."""
    service_id, _, number = (deployment_id or baseline.deployment_id).rpartition("-")
    return int(number) if service_id == baseline.service_id else 0
