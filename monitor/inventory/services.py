"""The running state of a service."""

from fastpath.monitor.accounting.usage import Flows, Usage
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.window import Window
from fastpath.monitor.records import Deployment, Service, Tls

MAX_DEPLOYMENTS = 50
FEWEST_ENDED = 10  # that are kept however many run, since a new one is compared with them
RELAYING_BYTES = 64 << 10  # more than a master moves in writing its PID and its log
FAST_BYTES = 1 << 20  # fewer make nothing a fast service or port


def relays(deployment: LiveDeployment) -> bool:
    return sum(usage.relayed for usage in deployment.flows.values()) >= RELAYING_BYTES


def was_fast(deployment: LiveDeployment) -> bool:
    return any(usage.fast >= FAST_BYTES for usage in deployment.flows.values())


def serves(deployment: LiveDeployment) -> bool:
    return any(key.port for key in deployment.flows) or relays(deployment)


class LiveService:
    def __init__(self, record: Service) -> None:
        self.record = record
        self.deployments: list[LiveDeployment] = []  # oldest first
        self.flows = Flows()  # this, the bytes read and the CPU times: since the monitor started
        self.read_bytes = 0
        self.cpu_seconds = 0.0
        self.bounce_cpu_seconds = 0.0
        self.copy_cpu_seconds = 0.0
        self.recent = Window()
        self.chunk: int | None = None

    @property
    def live(self) -> bool:
        return any(deployment.record.live for deployment in reversed(self.deployments))

    @property
    def names(self) -> list[str]:
        record = self.record
        return [name for name in (record.name, record.label, record.unit, record.workload) if name]

    @property
    def relays(self) -> bool:
        return any(map(relays, reversed(self.deployments)))

    @property
    def serves(self) -> bool:
        return any(map(serves, reversed(self.deployments)))

    @property
    def tls(self) -> dict[int | None, Tls]:
        """By port, of the deployments that run, or else of the last."""
        shown = [d for d in self.deployments if d.record.live] or self.deployments[-1:]
        return {port: tls for deployment in shown for port, tls in deployment.tls.items()}

    def deployment(self, deployment_id: str | None) -> LiveDeployment | None:
        return next((d for d in reversed(self.deployments) if d.record.id == deployment_id), None)

    @property
    def current(self) -> LiveDeployment:
        """The newest deployment that is running, or else the newest."""
        return next((d for d in reversed(self.deployments) if d.record.live), self.deployments[-1])

    def trim(self) -> list[Deployment]:
        """Forget the oldest ended deployments beyond the limit."""
        excess = max(0, len(self.deployments) - MAX_DEPLOYMENTS)
        ended = [d for d in self.deployments[:-1] if not d.record.live] if excess else []
        ended = ended[:-FEWEST_ENDED][:excess]
        for deployment in ended:
            self.deployments.remove(deployment)
        return [deployment.record for deployment in ended]

    def note_traffic(self, deployment: LiveDeployment, flows: Flows, wall: float) -> None:
        deployment.note_traffic(flows, wall)
        self.flows.add(flows)
        self.record.last_seen = wall
        if not self.record.was_fast:
            self.record.was_fast = was_fast(deployment)

    def note_usage(self, reading: int, usage: Usage, cpu_seconds: float, readings: int) -> None:
        self.recent.add(reading, usage, cpu_seconds, readings)
        self.cpu_seconds += cpu_seconds
        self.bounce_cpu_seconds += usage.bounce_cpu
        self.copy_cpu_seconds += usage.copy_cpu
