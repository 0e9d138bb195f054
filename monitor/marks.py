"""Versions that wait for their deployment."""

from collections.abc import Callable, Iterable, Mapping

from fastpath.monitor.errors import MonitorError
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService, serves
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.records import MARK_SECONDS, WaitingMark

MAX_MARKS = 1000

Save = Callable[[str, WaitingMark | None], object]  # None deletes


class Marks:
    """A mark is kept here, and shown as `pending_version` by the services that it may go to.

    One that waits under a name labels each new deployment of that name, until one of them serves.
    So a master that only writes its PID file does not take the mark from its workers.
    """

    def __init__(
        self,
        services: Mapping[str, LiveService],
        stored: Iterable[WaitingMark],
        save: Save,
        wall: float,
    ) -> None:
        self._services, self._save = services, save
        self._marks = {mark.service: mark for mark in stored}
        for service in services.values():
            # The first release kept a mark in the service's record alone, for ever.
            if (version := service.record.pending_version) and not self._mark_of(service):
                self._keep(service.record.id, version, wall + MARK_SECONDS)
        self._show()

    def wait(
        self, name: str, version: str, expires_at: float, not_before: float
    ) -> list[LiveDeployment]:
        """Returns the latest deployment of each service whose record changed."""
        if name not in self._marks and len(self._marks) >= MAX_MARKS:
            raise MonitorError(f"{MAX_MARKS} marks are waiting already", "let some expire.")
        for service in self._called(name):
            self._forget_all_of(service)
        self._keep(name, version, expires_at, not_before)
        return self._show()

    def withdraw(self, name: str) -> list[LiveDeployment] | None:
        """Returns the same, or None if no mark was waiting."""
        count = len(self._marks)
        for service in self._called(name):
            self._forget_all_of(service)
        self._forget(name)
        return self._show() if len(self._marks) < count else None

    def apply(self, step: Step) -> None:
        """Label the reading's new deployments, and add what changed to `step.changed`."""
        if not self._marks:
            return
        count = len(self._marks)
        for mark in [mark for mark in self._marks.values() if mark.expires_at <= step.wall]:
            self._forget(mark.service)
        for deployment in step.changed | step.traffic.keys():
            service = self._services.get(deployment.record.service_id)
            if service and service.deployments[-1] is deployment:
                labelled = self._offer(service)
                if self._show_at(service) or labelled:  # the service may be new
                    step.changed.add(deployment)
        if len(self._marks) < count:
            step.changed.update(self._show())

    def save_again(self) -> None:
        for mark in self._marks.values():
            self._save(mark.service, mark)

    def _offer(self, service: LiveService) -> bool:
        """Returns whether its newest deployment has just been labelled."""
        latest, mark = service.deployments[-1], self._mark_of(service)
        record = latest.record
        if not mark or record.id in mark.passed or record.started_at < mark.not_before:
            return False
        if mark.service == service.record.id or serves(latest):
            self._forget(mark.service)
        fresh, record.version = record.version != mark.version, mark.version
        return fresh

    def _called(self, name: str) -> list[LiveService]:
        return [s for s in self._services.values() if name == s.record.id or name in s.names]

    def _mark_of(self, service: LiveService) -> WaitingMark | None:
        return next(filter(None, map(self._marks.get, (service.record.id, *service.names))), None)

    def _keep(self, name: str, version: str, expires_at: float, not_before: float = 0) -> None:
        self._marks[name] = WaitingMark(
            service=name,
            version=version,
            expires_at=expires_at,
            not_before=not_before,
            passed=[d.record.id for s in self._called(name) for d in s.deployments[-1:]],
        )
        self._save(name, self._marks[name])

    def _forget_all_of(self, service: LiveService) -> None:
        while mark := self._mark_of(service):
            self._forget(mark.service)

    def _forget(self, name: str) -> None:
        if self._marks.pop(name, None):
            self._save(name, None)

    def _show(self) -> list[LiveDeployment]:
        changed = [service for service in self._services.values() if self._show_at(service)]
        return [deployment for service in changed for deployment in service.deployments[-1:]]

    def _show_at(self, service: LiveService) -> bool:
        """Returns whether that changed its record."""
        mark, shown = self._mark_of(service), service.record.pending_version
        service.record.pending_version = mark.version if mark else None
        return service.record.pending_version != shown
