"""The table of services, and who gives way when it is full. Pure."""

from collections import Counter

from fastpath.monitor.host.identity import Identity, service_id
from fastpath.monitor.inventory.services import FAST_BYTES, LiveService
from fastpath.monitor.records import Service

MAX_SERVICES = 2000
MAX_SERVICES_A_USER = 500  # but for root; so that no user can crowd out the others
SPARE_SERVICES = 100  # beyond either limit, so that a newcomer need not cost a baseline
FORGET_SECONDS = 30 * 86400


class ServiceTable:
    def __init__(self) -> None:
        self.services: dict[str, LiveService] = {}
        self.dropped = Counter(services_full=0, baselines_evicted=0)
        # Those that keep an earlier id, and so their baselines, by the id of what they now are.
        self._renamed: dict[str, LiveService] = {}
        self._by_user: Counter[int] = Counter()
        self._forgotten: list[LiveService] = []
        self._ended: dict[int | None, tuple[list[LiveService], list[LiveService]]] = {}

    def put(self, record: Service) -> LiveService:
        self._by_user[record.uid] += 1
        service = self.services[record.id] = LiveService(record)
        self._note_name(service)
        return service

    def service_of(self, identity: Identity, wall: float) -> LiveService | None:
        """None if it is new, and there is no room."""
        if service := self._known(identity):
            service.record.namespace = identity.namespace or service.record.namespace
            service.record.user = identity.user or service.record.user
            return service
        uid = identity.uid
        if (uid and not self._make_room(uid)) or not self._make_room(None):
            self.dropped["services_full"] += 1
            return None
        return self.put(
            Service(
                id=identity.service_id,
                name=identity.name,
                uid=uid,
                user=identity.user,
                unit=identity.unit,
                workload=identity.workload,
                namespace=identity.namespace,
                label=identity.label,
                first_seen=wall,
                last_seen=wall,
            )
        )

    def forget_unseen(self, wall: float) -> None:
        for service in self._idle(None)[0]:
            if service.record.last_seen < wall - FORGET_SECONDS and not service.live:
                self._forget(service)

    def forget(self, service: LiveService) -> None:
        self._forget(service)

    def end_reading(self) -> list[LiveService]:
        """Returns those that were forgotten in it."""
        forgotten, self._forgotten, self._ended = self._forgotten, [], {}
        return forgotten

    def _known(self, identity: Identity) -> LiveService | None:
        if service := self.services.get(identity.service_id):
            return service
        if service := self._renamed.get(identity.service_id):
            return service
        service = next(filter(None, map(self.services.get, identity.former_ids)), None)
        host = self.services.get(identity.host_id or "")
        if not service and host and _was_taken_for(host, identity):
            service = host
        if service:
            record = service.record
            self._renamed.pop(_proper_id(record), None)
            self._by_user[record.uid] -= 1
            self._by_user[identity.uid] += 1
            record.workload, record.uid, record.user = identity.workload, identity.uid, None
            record.name = identity.name
            self._note_name(service)
        return service

    def _note_name(self, service: LiveService) -> None:
        if (proper := _proper_id(service.record)) != service.record.id:
            self._renamed[proper] = service

    def _make_room(self, uid: int | None) -> bool:
        """Among one user's services, or with None among all."""
        count = len(self.services) if uid is None else self._by_user[uid]
        limit = MAX_SERVICES if uid is None else MAX_SERVICES_A_USER
        if count < limit:
            return True
        plain, valued = self._idle(uid)
        if self._evict(plain) or count < limit + min(len(valued), SPARE_SERVICES):
            return True
        # A baseline gives way only to other baselines.
        evicted = len(valued) > limit and self._evict(valued)
        self.dropped["baselines_evicted"] += evicted
        return evicted

    def _idle(self, uid: int | None) -> tuple[list[LiveService], list[LiveService]]:
        """Ended services that never were fast, and those that were. Sorted once a reading."""
        if uid not in self._ended:
            self._ended[uid] = [], []
            for service in sorted(self.services.values(), key=lambda s: -s.record.last_seen):
                record = service.record
                if uid in (None, record.uid) and _may_go(service):
                    self._ended[uid][record.was_fast].append(service)
        return self._ended[uid]

    def _evict(self, candidates: list[LiveService]) -> bool:
        while candidates:
            service = candidates.pop()
            if _may_go(service) and self._forget(service):
                return True
        return False

    def _forget(self, service: LiveService) -> bool:
        if self.services.get(service.record.id) is not service:
            return False
        del self.services[service.record.id]
        self._renamed.pop(_proper_id(service.record), None)
        self._by_user[service.record.uid] -= 1
        self._forgotten.append(service)
        return True


def _may_go(service: LiveService) -> bool:
    """Forks that name themselves leave services behind whose origin runs on."""
    if service.record.was_fast:
        return not service.live
    return not any(deployment.calls for deployment in service.deployments)


def _was_taken_for(host: LiveService, identity: Identity) -> bool:
    """Whether a service that is named after a virtual machine has this application's baselines."""
    if _proper_id(host.record) != identity.host_id:
        return False  # another has claimed it
    fast = {key for d in host.deployments for key, u in d.flows.items() if u.fast >= FAST_BYTES}
    own = [
        deployment
        for deployment in host.deployments
        if identity.arguments in deployment.record.arguments_digests
    ]
    ports = {key.port for deployment in own for key in deployment.flows if key.route}
    return bool(own) and (not fast or any(key.port in ports for key in fast))


def _proper_id(record: Service) -> str:
    return service_id(record.unit, record.workload, record.uid, record.name, record.label)
