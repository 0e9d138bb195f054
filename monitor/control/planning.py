"""Answers requests to mark a deployment, and to silence a service. Hold the turn."""

import time

from fastpath.monitor.collector import Collector
from fastpath.monitor.control import protocol
from fastpath.monitor.errors import MonitorError, NotFoundError
from fastpath.monitor.gate.rollouts import why_superseded
from fastpath.monitor.inventory import lookup
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import MAX_PLAN_SECONDS, MAX_REASON, Silence

MAX_VERSION = 100
MAX_NAME = 256
_RELABEL_SECONDS = 60
_CLOCK_SLACK_SECONDS = 0.25


def mark(collector: Collector, request: protocol.Mark) -> str:
    name, version, now = request.service, request.version, time.time()
    _check_text("a version", version, MAX_VERSION)
    _check_seconds("a mark waits", request.seconds)
    services = collector.watch.inventory.services
    not_before = now - _CLOCK_SLACK_SECONDS if request.upcoming else 0
    if request.upcoming and not lookup.called(services, name):
        _check_text("a service's name", name, MAX_NAME)
        collector.marks.wait(name, version, now + request.seconds, not_before)
        hint = lookup.suggestion(services, name)
        done = f"no service is called {name!r} yet; its first deployment will be {version}"
        return f"{done} ({hint})" if hint else done

    service = _service_to_mark(collector, name, request.upcoming)
    if not service or request.upcoming or _is_outdated(collector, service, version, now):
        key = service.record.id if service and service.serves else name
        changed = collector.marks.wait(key, version, now + request.seconds, not_before)
        done = (
            f"the next deployment of {service.record.name if service else name} will be {version}"
        )
    else:
        changed = service.deployments[-1:]
        record = changed[0].record
        record.version = version
        done = f"deployment {record.number} of {service.record.name} is {version}"
        if not service.serves:  # it may be a master, whose workers have yet to send
            changed += collector.marks.wait(name, version, now + request.seconds, 0)
    collector.store.save(collector.records_of(changed))
    return done


def withdraw_mark(collector: Collector, name: str) -> str:
    if (changed := collector.marks.withdraw(name)) is None:
        raise NotFoundError(f"no mark is waiting for {name[:80]!r}", "it was taken, or expired.")
    collector.store.save(collector.records_of(changed))
    return f"no mark is waiting for {name} now"


def silence(collector: Collector, request: protocol.BeginSilence) -> Silence:
    _check_text("a reason", request.reason, MAX_REASON)
    _check_seconds("a silence lasts", request.seconds)
    services = collector.watch.inventory.services
    if not lookup.called(services, request.service):
        raise lookup.not_found(services, request.service)
    return collector.silences.begin(request.service, request.seconds, request.reason, time.time())


def end_silence(collector: Collector, name: str) -> str:
    ended = collector.silences.end(name, time.time())
    still = {0: "nothing it held is", 1: "1 alert it held is"}.get(len(ended.held))
    still = still or f"{len(ended.held)} alerts it held are"
    return f"the silence of {ended.title} has ended, and {still} still firing"


def _service_to_mark(collector: Collector, name: str, upcoming: bool) -> LiveService | None:
    """None if the next to serve under that name is meant, since none has yet."""
    services = collector.watch.inventory.services
    if upcoming and not any(service.serves for service in lookup.called(services, name)):
        return None
    return lookup.find(services, name)


def _is_outdated(collector: Collector, service: LiveService, version: str, now: float) -> bool:
    """Whether the mark is for a deployment that has yet to be seen."""
    if not service.deployments or why_superseded(collector, service):
        return True
    record = service.deployments[-1].record
    return record.version not in (None, version) and now - record.started_at > _RELABEL_SECONDS


def _check_text(what: str, text: str, most: int) -> None:
    if not 0 < len(text) <= most or not text.isprintable():
        raise MonitorError(f"{what} is 1 to {most} printable characters", "change it.")


def _check_seconds(what: str, seconds: float) -> None:
    if not 1 <= seconds <= MAX_PLAN_SECONDS:
        raise MonitorError(f"{what} from 1 s to 30 days", "give another time.")
