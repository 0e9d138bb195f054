"""Which service a name means. Pure."""

import difflib
from collections.abc import Mapping

from fastpath.monitor.errors import MonitorError, NotFoundError
from fastpath.monitor.inventory.services import LiveService

Services = Mapping[str, LiveService]


def called(services: Services, name: str) -> list[LiveService]:
    """By id, name, label, unit or workload."""
    if name in services:
        return [services[name]]
    return [service for service in services.values() if name in service.names]


def find(services: Services, name: str) -> LiveService:
    found = called(services, name)
    if not found:
        raise not_found(services, name)
    serving = _those_meant(found)
    if len(serving) > 1:
        choices = ", ".join(
            f"{r.id} ({', '.join(filter(None, (r.name, r.label, r.unit, r.workload, r.user)))})"
            for r in (service.record for service in serving[:10])
        )
        raise MonitorError(f"several services are called {name!r}", f"give one id: {choices}.")
    return serving[0]


def _those_meant(namesakes: list[LiveService]) -> list[LiveService]:
    """Those that run, or else the one that ran last, as in the middle of a restart.

    A master and its workers are two services if their users differ: the workers' is meant.
    """
    serving = [service for service in namesakes if service.serves] or namesakes
    running = [service for service in serving if service.live]
    if not running:
        return [max([s for s in serving if s.relays] or serving, key=_ran_until)]
    return [service for service in running if service.relays] or running


def _ran_until(service: LiveService) -> float:
    ends = (deployment.record.ended_at or 0.0 for deployment in service.deployments)
    return max([service.record.last_seen, *ends])


def not_found(services: Services, name: str) -> NotFoundError:
    remedy = suggestion(services, name) or "`fastpath services` lists those seen so far."
    return NotFoundError(f"no service is called {name[:80]!r}", remedy)


def suggestion(services: Services, name: str) -> str | None:
    known = {word for service in services.values() for word in service.names}
    near = difflib.get_close_matches(name[:80], known, 1)
    return f"did you mean {near[0]!r}?" if near else None
