"""Files each reading's accounts under processes, deployments and services.

Pure: time comes with the reading, and facts about the host from the identifier.
"""

from collections import deque
from collections.abc import Iterable

from fastpath.monitor.accounting.accountant import flows_of
from fastpath.monitor.accounting.accounts import Account, Accounts
from fastpath.monitor.accounting.usage import total
from fastpath.monitor.host.identity import Identifier
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.generations import note_changes
from fastpath.monitor.inventory.placement import Placement
from fastpath.monitor.inventory.processes import LiveProcess
from fastpath.monitor.inventory.service_table import ServiceTable
from fastpath.monitor.inventory.services import LiveService, was_fast
from fastpath.monitor.inventory.steps import Spent, Step
from fastpath.monitor.inventory.window import WINDOW_READINGS, Window
from fastpath.monitor.records import Deployment, Service
from fastpath.monitor.symbols.profiler import Answer, Recognised, Resolved
from fastpath.probes.abi import Ticks

MAX_EXITED = 2000
EXITED_SECONDS = 180


class Inventory:
    def __init__(self, identifier: Identifier, now: float) -> None:
        self._table = ServiceTable()
        self._placement = Placement(identifier, self._table)
        self.services, self.dropped = self._table.services, self._table.dropped
        self.processes = self._placement.processes  # the live ones, by serial
        self.exited: deque[LiveProcess] = deque(maxlen=MAX_EXITED)
        self.recent = Window()
        self.readings = 0
        self.latest = Step(0, now, 0.0)
        self.sending: set[LiveProcess] = set()  # those that are inside a long fast call
        self.sending_services: set[LiveService] = set()
        self._times = deque([now], maxlen=WINDOW_READINGS + 1)
        self._inspected: set[LiveDeployment] = set()

    @property
    def window_seconds(self) -> float:
        return self._times[-1] - self._times[0] or 1.0

    def restore(
        self, services: Iterable[Service], deployments: Iterable[Deployment], wall: float
    ) -> None:
        for known in services:
            self._table.put(known)
        for record in sorted(deployments, key=lambda record: record.number):
            if service := self.services.get(record.service_id):
                deployment = LiveDeployment(record, self._times[-1] - (wall - record.started_at))
                service.deployments.append(deployment)
                service.record.was_fast |= was_fast(deployment)
                if record.live:
                    self._placement.unsettled.add(deployment)

    def apply(self, accounts: Accounts, wall: float) -> Step:
        """First every process is placed, and then its bytes are counted where it is."""
        self.readings += 1
        step = Step(self.readings, accounts.time, wall, inspected=self._inspected)
        self._inspected = set()
        self._times.append(step.now)
        self.sending, self.sending_services = set(), set()
        for process, account in self._placement.place(accounts, step):
            self._count(process, account, step)
            if inputs := accounts.inputs.get(process.task.serial):
                process.note_inputs(inputs)
        self._sum_up(step)
        self._forget(step)
        self.latest = step
        return step

    def file(self, answers: Iterable[Answer]) -> None:
        """Take in what the profiler has found."""
        for answer in answers:
            service = self.services.get(answer.deployment.service_id)
            if not service or not (deployment := service.deployment(answer.deployment.id)):
                continue
            if isinstance(answer, Resolved):
                deployment.note_stack(answer.key, answer.stack)
            elif isinstance(answer, Recognised):
                deployment.note_runtime(answer.runtime)
            else:
                deployment.note_binary(answer.binary)
                note_changes(service, deployment)
                self._inspected.add(deployment)

    def forget(self, service: LiveService) -> None:
        """Between two readings. Those of its processes that run on are then met as new ones."""
        self._table.forget(service)
        self._table.end_reading()
        self._release(service)
        for serial in [serial for serial, p in self.processes.items() if p.service is service]:
            del self.processes[serial]
        self.exited = deque((p for p in self.exited if p.service is not service), MAX_EXITED)

    def _release(self, service: LiveService) -> None:
        self._placement.unsettled.difference_update(service.deployments)
        for deployment in service.deployments:
            deployment.record.live = False

    def _count(self, process: LiveProcess, account: Account, step: Step) -> None:
        activity, outputs, _, cpu_seconds, share = account
        process.count(account, self.readings)
        process.deployment.watched_share = share
        if share < 1:
            process.deployment.record.estimated = True
            process.service.record.estimated_at = step.wall
        if activity.sending:
            self.sending.add(process)
            self.sending_services.add(process.service)
        if activity.exited:
            self.exited.append(process)
        if activity.stacks:
            step.subjects.append(process.subject(activity.stacks))
        if outputs or cpu_seconds:
            self._count_usage(process, account, step)

    def _count_usage(self, process: LiveProcess, account: Account, step: Step) -> None:
        activity, outputs, usage, cpu_seconds, _ = account
        spent = Spent(usage, cpu_seconds, activity.readings)
        if others := step.usage.get(process.service):
            others.usage.add(usage)
            readings = min(others.readings, spent.readings)
            spent = Spent(others.usage, others.cpu_seconds + cpu_seconds, readings)
        step.usage[process.service] = spent
        since = step.wall - (step.now - self._times[-2])
        working, tick = activity.cpu_seconds, activity.tick_seconds
        ticked = activity.ticks[Ticks.ALL] * (tick or 0)
        if working is None:  # its start is left out, so the ticks are all that is known
            costs = (cost for each in outputs.values() for cost in each.costs.values())
            working = ticked = sum(cost.seconds for cost in costs)
        process.deployment.costs.note_cpu(working, ticked, tick, since, step.wall)
        known = step.traffic.setdefault(process.deployment, outputs) if outputs else outputs
        if known is not outputs:
            for outlet, output in outputs.items():
                known[outlet].add(output)

    def _sum_up(self, step: Step) -> None:
        for deployment, outputs in step.traffic.items():
            if service := self.services.get(deployment.record.service_id):
                service.note_traffic(deployment, flows_of(outputs), step.wall)
                deployment.sources.add(outputs)
                deployment.costs.add(outputs)
        for service, spent in step.usage.items():
            service.note_usage(self.readings, *spent)
        host = total(spent.usage for spent in step.usage.values())
        self.recent.add(self.readings, host, host.cpu_seconds)

    def _forget(self, step: Step) -> None:
        while self.exited and (self.exited[0].exited_at or 0) < step.now - EXITED_SECONDS:
            self.exited.popleft()
        if self.readings % 3600 == 0:
            self._table.forget_unseen(step.wall)
        for service in self._table.end_reading():
            step.changed.difference_update(service.deployments)
            self._release(service)
            step.forgotten.append(service.record)
