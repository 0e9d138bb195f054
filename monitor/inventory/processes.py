"""The running state of a process."""

from fastpath.monitor.accounting.accountant import flow_key
from fastpath.monitor.accounting.accounts import Account
from fastpath.monitor.accounting.inputs import Input
from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.host.identity import Identity
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.window import Window
from fastpath.monitor.symbols.profiler import Subject
from fastpath.probes.readings import Activity, StackSample, Task


class LiveProcess:
    __slots__ = (
        "chunk",
        "deployment",
        "exited_at",
        "first_seen",
        "identity",
        "read_bytes",
        "recent",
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
    ) -> None:
        self.task = task
        self.identity = identity
        self.service = service
        self.deployment = deployment
        self.first_seen = wall
        self.exited_at: float | None = None
        self.total = Usage()
        self.read_bytes = 0
        self.recent = Window()
        self.chunk: int | None = None
        self.unseen = 0

    def count(self, account: Account, reading: int) -> None:
        activity, outputs, usage, *_ = account
        self.total.add(usage)
        self.read_bytes += activity.read_bytes
        self.service.read_bytes += activity.read_bytes
        self.deployment.note_activity(activity)
        if outputs:
            self.recent.add(reading, usage, activity.cpu_seconds, activity.readings)
        if usage.bounced:
            self.chunk = self.service.chunk = self.deployment.note_chunks(activity.tallies)

    def note_inputs(self, inputs: list[Input]) -> None:
        """An old worker may bring what its master read for a reload that has already begun."""
        image = self.identity.origin.image
        holders = (each for each in reversed(self.service.deployments) if image in each.origins)
        next(holders, self.deployment).inputs.add(inputs)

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
