"""Follows processes into and out of deployments, as they start, reload and end. Pure."""

from collections.abc import Iterable
from signal import SIGHUP

from fastpath.monitor.accounting.accounts import Account, Accounts
from fastpath.monitor.host.identity import Identifier, Origin
from fastpath.monitor.inventory import generations
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.processes import LiveProcess
from fastpath.monitor.inventory.service_table import ServiceTable
from fastpath.monitor.inventory.steps import Step
from fastpath.probes.readings import Activity, Signal


class Placement:
    def __init__(self, identifier: Identifier, table: ServiceTable) -> None:
        self._identifier = identifier
        self._table = table
        self.processes: dict[int, LiveProcess] = {}  # by serial
        self.unsettled: set[LiveDeployment] = set()  # those that may have lost an origin

    def place(self, accounts: Accounts, step: Step) -> list[tuple[LiveProcess, Account]]:
        """Each account with its process, but for those whose service found no room."""
        if accounts.signals:
            self._note_signals(accounts.signals, step)
        placed, newcomers = [], []
        for account in accounts.accounts:
            process = self.processes.get(account.activity.task.serial)
            if process is None or process.needs_identity(account.activity, step.now):
                newcomers.append(account)
            else:
                self._note_activity(process, account.activity, step)
                placed.append((process, account))
        # Endings first, so that a restart within one reading is not taken for a second instance.
        for deployment in list(self.unsettled):
            self._check_origins(deployment, step)
        for account in sorted(newcomers, key=lambda new: new.activity.task.origin_started):
            if process := self._admit(account.activity, step):
                self._note_activity(process, account.activity, step)
                placed.append((process, account))
                if account.activity.exited:
                    self._end_origins(process.deployment, [process.identity.origin], step)
        for deployment in {process.deployment: None for process, _ in placed}:
            if deployment.signs.lost_workers(step.now):
                self._look_for_new_workers(deployment, step)
        return placed

    def _note_activity(self, process: LiveProcess, activity: Activity, step: Step) -> None:
        task, deployment = activity.task, process.deployment
        process.task, process.unseen = task, activity.unseen
        deployment.partly_unseen |= bool(activity.unseen)
        deployment.calls[task.serial] = activity.calls
        if activity.exited:
            process.exited_at = step.now
            del self.processes[task.serial]
            deployment.end_task(task.serial)
            deployment.signs.note_exit(task, step.now)
            self.unsettled.add(deployment)

    def _note_signals(self, signals: list[Signal], step: Step) -> None:
        # A hang-up outranks the signals that may only reopen logs.
        by_pid = {signal.pid: signal for signal in sorted(signals, key=lambda s: -s.number)}
        for service in self._table.services.values():
            for deployment in service.deployments:
                for origin in deployment.origins.values():
                    if origin.pid in by_pid:
                        deployment.signs.note_signal(by_pid[origin.pid])
        told = [process for process in self.processes.values() if process.task.pid in by_pid]
        for process in told:
            if by_pid[process.task.pid].number == SIGHUP and process.total.relayed:
                self._follow_origin(process, None, step)

    def _follow_origin(self, process: LiveProcess, reloaded: float | None, step: Step) -> None:
        """Move a process that runs on to the deployment that a reload has begun."""
        old = process.deployment
        new, begun = generations.follow(
            process.service, process.identity, process.task, reloaded, step
        )
        if new and new is not old:
            process.move_to(new)
            self.unsettled.add(old)
            step.changed |= {old, new}
        if begun:
            step.forgotten += process.service.trim()

    def _admit(self, activity: Activity, step: Step) -> LiveProcess | None:
        task = activity.task
        identity = self._identifier.identify(task, activity.exited, step.now)
        service = self._table.service_of(identity, step.wall)
        if process := self.processes.pop(task.serial, None):
            process.leave(identity, same_service=process.service is service)
            self.unsettled.add(process.deployment)
        if service is None:
            return None

        deployment, begun = generations.place(service, identity, task, activity.exited, step)
        eldest = deployment.origins.get(identity.origin.image, identity.origin)
        if eldest != identity.origin and not self._identifier.is_running(eldest):
            deployment.end_origin(eldest, step.now)  # so that its heir takes its place
        if (deployment.admit(identity) and not activity.exited) or begun:
            step.changed.add(deployment)
        if process:
            process.identity, process.service, process.deployment = identity, service, deployment
        else:
            process = LiveProcess(task, identity, service, deployment, step.wall)
        self.processes[task.serial] = process
        if begun:
            process.exited_at = step.now if activity.exited else None
            step.subjects.append(process.subject([]))
            step.forgotten += service.trim()
        if deployment.record.changed == ["reload"]:
            self._bring_master(process, step)
        return process

    def _bring_master(self, worker: LiveProcess, step: Step) -> None:
        """It runs on through a reload, and would keep the old deployment alive."""
        for old in worker.service.deployments:
            if old.record.live and old is not worker.deployment:
                self.unsettled.add(old)
                for process in [self.processes[serial] for serial in old.calls]:
                    if process.task.pid == worker.task.origin_pid:
                        self._follow_origin(process, None, step)

    def _check_origins(self, deployment: LiveDeployment, step: Step) -> None:
        """A master that delivers nothing is in no reading, so the host is asked about it."""
        heard = {self.processes[serial].identity.origin.image for serial in deployment.calls}
        silent = [origin for image, origin in deployment.origins.items() if image not in heard]
        self._end_origins(deployment, silent, step)
        if deployment.calls or not deployment.origins:
            self.unsettled.discard(deployment)

    def _end_origins(
        self, deployment: LiveDeployment, origins: Iterable[Origin], step: Step
    ) -> None:
        """Those of them that no longer run, and with the last the deployment."""
        for origin in origins:
            is_held = deployment.origins.get(origin.image) == origin
            if is_held and not self._identifier.is_running(origin):
                deployment.end_origin(origin, step.now)
        if not deployment.calls and not deployment.origins and deployment.record.live:
            deployment.record.live, deployment.record.ended_at = False, step.wall
            if not deployment.brief:
                step.changed.add(deployment)

    def _look_for_new_workers(self, deployment: LiveDeployment, step: Step) -> None:
        members = (self.processes[serial] for serial in deployment.calls)
        workers = [member for member in members if member.task.pid != member.task.origin_pid]
        if any(worker.identity.master_ports for worker in workers):
            return  # sessions come and go with their clients
        if reloaded := deployment.signs.replaced_by([w.task for w in workers], step.now):
            for worker in workers:
                self._follow_origin(worker, reloaded, step)
