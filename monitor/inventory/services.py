"""The running state of a service and of a process."""

from collections import deque
from typing import Protocol

from fastpath.monitor.diagnosis.weighing import weigh
from fastpath.monitor.host.identity import Identity
from fastpath.monitor.inventory.accounting import Accountant, Outputs, flow_key
from fastpath.monitor.inventory.deployments import LiveDeployment, deployment_of, what_changed
from fastpath.monitor.inventory.usage import Flows, Usage, total
from fastpath.monitor.inventory.window import WINDOW_READINGS, Window
from fastpath.monitor.records import Deployment, FlowKey, Service, Tls
from fastpath.monitor.symbols.profiler import Subject
from fastpath.probes.readings import Activity, StackSample, Task

MAX_DEPLOYMENTS = 50
ONE_RELOAD_SECONDS = 2  # instances that reload this close together are one deployment
RELAYING_BYTES = 64 << 10  # more than a master moves in writing its PID and its log


class Moment(Protocol):
    now: float  # since boot
    wall: float


def relays(deployment: LiveDeployment) -> bool:
    return sum(usage.relayed for usage in deployment.flows.values()) >= RELAYING_BYTES


def serves(deployment: LiveDeployment) -> bool:
    return any(key.port for key in deployment.flows) or relays(deployment)


def copied_share(usage: Usage) -> float:
    """Of all its bytes. Compression makes few bytes of much work, so those count as read."""
    if not (usage.bounced or usage.rebuffered):
        return 0.0
    weights = weigh([usage.as_flow(FlowKey(None, None))])
    return weights.copied / (weights.relayed + weights.other)


class LiveService:
    def __init__(self, record: Service) -> None:
        self.record = record
        self.deployments: list[LiveDeployment] = []  # oldest first
        self.flows = Flows()  # this, the bytes read and the CPU times: since the monitor started
        self.read_bytes = 0
        self.cpu_seconds = 0.0
        self.bounce_cpu_seconds = 0.0
        self.copy_cpu_seconds = 0.0
        self.recent_copy_cpu: deque[tuple[int, float]] = deque(maxlen=WINDOW_READINGS)  # by reading
        self.recent = Window()
        self.chunk: int | None = None
        self.send_readings = 1  # how long the latest fast call to return had been under way

    @property
    def live(self) -> bool:
        return any(deployment.record.live for deployment in reversed(self.deployments))

    @property
    def names(self) -> list[str]:
        record = self.record
        return [name for name in (record.name, record.unit, record.workload) if name]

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

    def place(
        self, identity: Identity, task: Task, exited: bool, moment: Moment
    ) -> tuple[LiveDeployment, bool]:
        """The deployment that a process belongs to, and whether it has just begun."""
        self.record.label = identity.label or self.record.label
        origin, started = identity.origin, identity.origin.started
        found, begun = self.follow(identity, task, None, moment)
        if found:
            return found, begun  # a fork
        if any(deployment.end_by_exec(origin) for deployment in self.deployments):
            started = moment.now  # the process is older than its program
        elif found := deployment_of(identity, exited, self.deployments):
            return found, False
        deployment = self._begin(identity, started, moment)
        self.compare(deployment)
        return deployment, True

    def follow(
        self, identity: Identity, task: Task, reloaded: float | None, moment: Moment
    ) -> tuple[LiveDeployment | None, bool]:
        """The deployment that holds the task's origin, and whether a reload has just begun it."""
        image = identity.origin.image
        old = next((d for d in reversed(self.deployments) if image in d.origins), None)
        if not old or not (reloaded := reloaded or old.signs.answered_by(task)):
            return old, False
        new = self.deployments[-1]
        joins = (
            new.record.changed == ["reload"]
            and abs(reloaded - new.started) <= ONE_RELOAD_SECONDS
            and new.record.binary_digest == identity.binary
        )
        if not joins:
            new = self._begin(identity, reloaded, moment)
        if new is not old:
            new.take_over(old, image)
        return new, not joins

    def compare(self, deployment: LiveDeployment) -> None:
        """Say what changed. Called again once the binary has been inspected."""
        if deployment in self.deployments[1:] and deployment.record.changed != ["reload"]:
            earlier = self.deployments[: self.deployments.index(deployment)]
            before = next((d for d in reversed(earlier) if not d.brief), earlier[-1])
            deployment.record.changed = what_changed(before.record, deployment.record)

    def trim(self) -> list[Deployment]:
        """Forget the oldest ended deployments beyond the limit."""
        excess = max(0, len(self.deployments) - MAX_DEPLOYMENTS)
        ended = [d for d in self.deployments[:-1] if not d.record.live][:excess]
        for deployment in ended:
            self.deployments.remove(deployment)
        return [deployment.record for deployment in ended]

    def note_traffic(self, deployment: LiveDeployment, flows: Flows, wall: float) -> None:
        deployment.note_traffic(flows, wall)
        self.flows.add(flows)
        self.record.last_seen = wall

    def note_usage(self, reading: int, usage: Usage, cpu_seconds: float) -> None:
        self.recent.add(reading, usage, cpu_seconds, self.send_readings)
        self.send_readings = 1
        self.cpu_seconds += cpu_seconds
        if usage.bounced:
            self.bounce_cpu_seconds += cpu_seconds * usage.bounced / (usage.relayed + usage.other)
        if copying := cpu_seconds * copied_share(usage):
            self.copy_cpu_seconds += copying
            self.recent_copy_cpu.append((reading, copying))

    def _begin(self, identity: Identity, started: float, moment: Moment) -> LiveDeployment:
        number = self.deployments[-1].record.number + 1 if self.deployments else 1
        record = Deployment(
            id=f"{self.record.id}-{number}",
            service_id=self.record.id,
            number=number,
            started_at=moment.wall - (moment.now - started),
            last_seen=moment.wall,
            runtime=identity.runtime,
            binary_digest=identity.binary,
        )
        self.deployments.append(deployment := LiveDeployment(record, started))
        deployment.admit(identity)
        return deployment


class LiveProcess:
    __slots__ = (
        "_accountant",
        "active_in",
        "chunk",
        "deployment",
        "exited_at",
        "first_seen",
        "identity",
        "read_bytes",
        "recent",
        "sending",
        "service",
        "task",
        "total",
        "unseen",
    )

    def __init__(
        self,
        task: Task,
        identity: Identity,
        service: LiveService,
        deployment: LiveDeployment,
        wall: float,
        reading: int,
    ) -> None:
        self.task = task
        self.identity = identity
        self.service = service
        self.deployment = deployment
        self.first_seen = wall
        self.active_in = reading
        self.exited_at: float | None = None
        self.total = Usage()
        self.read_bytes = 0
        self.recent = Window()
        self.chunk: int | None = None
        self.unseen = 0
        self.sending = False
        self._accountant = Accountant()

    def account(self, activity: Activity, reading: int) -> tuple[Outputs, Usage]:
        outputs = self._accountant.sort(activity)
        usage = total(usage for output in outputs.values() for usage in output.usage.values())
        self.task, self.unseen = activity.task, activity.unseen
        self.total.add(usage)
        self.read_bytes += activity.read_bytes
        self.service.read_bytes += activity.read_bytes
        self.deployment.note_activity(activity)
        took = reading - self.active_in if self.sending else 1
        self.service.send_readings = max(self.service.send_readings, took)
        self.active_in = reading
        for outlet, output in outputs.items():
            output.instances[outlet.port] = activity.task.origin_pid
        if outputs:
            self.recent.add(reading, usage, activity.cpu_seconds, took)
        if usage.bounced:
            self.chunk = self.service.chunk = self.deployment.note_chunks(activity.tallies)
        return outputs, usage

    def needs_identity(self, activity: Activity, now: float) -> bool:
        """Less can be found out about one that has exited than is known already."""
        expired = self.identity.expires is not None and now >= self.identity.expires
        return self.is_renamed(activity.task) or (expired and not activity.exited)

    def is_renamed(self, task: Task) -> bool:
        old = self.task
        return old is not task and (old.comm, old.uid, old.cgroup) != (
            task.comm,
            task.uid,
            task.cgroup,
        )

    def leave(self, identity: Identity, same_service: bool) -> None:
        """Before it is placed anew, under another name."""
        self.deployment.calls.pop(self.task.serial, None)
        if not same_service:
            self.deployment.origins.pop(identity.origin.image, None)

    def move_to(self, deployment: LiveDeployment) -> None:
        deployment.bring_task(self.task.serial, self.deployment.end_task(self.task.serial))
        self.deployment = deployment

    def subject(self, samples: list[StackSample]) -> Subject:
        keyed = [(flow_key(sample), sample) for sample in samples]
        return Subject(self.deployment.record, self._live_pid(), self.task.image, keyed)

    def _live_pid(self) -> int | None:
        """A process that has this one's memory map: itself, or the one that it was forked from."""
        task = self.task
        if self.exited_at is None:
            return task.pid
        running = (origin.pid for origin in self.deployment.origins.values())
        return task.origin_pid if task.pid != task.origin_pid in running else None
