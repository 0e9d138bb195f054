"""Whether the newest deployment that has been seen is still the newest there is."""

import threading
from collections.abc import Callable
from signal import SIGHUP

from fastpath.monitor.collector import Collector
from fastpath.monitor.host.successors import is_running, silent_instance
from fastpath.monitor.inventory.generations import TOGETHER_SECONDS
from fastpath.monitor.inventory.services import LiveService
from fastpath.probes.reader import boot_time

# After a signal that may only mean "reopen your logs", the time for new workers to show.
SIGNAL_SECONDS = 10
LOOK_SECONDS = 2
MAX_LOOKS = 16  # at once; one that /proc never answers keeps its place

_UNANSWERED = "/proc does not say what has started"
_looks = threading.BoundedSemaphore(MAX_LOOKS)


def why_superseded(collector: Collector, service: LiveService) -> str | None:
    """A deployment is seen at its first byte, so until then only these signs tell of it.

    Hold the turn, which this gives up for a moment: read the service's state afterwards.
    """
    for _ in range(2):
        latest = service.deployments[-1]
        sign = _aside(collector.turn, _look_at(collector, service))
        if latest is service.deployments[-1]:
            break
    else:
        return "its deployments follow each other too quickly"
    running = {origin.pid for origin in latest.origins.values()}
    for signal in latest.signs.unanswered:
        recent = boot_time() - signal.time < SIGNAL_SECONDS
        if signal.pid in running and (signal.number == SIGHUP or recent):
            return sign or f"deployment {latest.record.number} was signalled to reload"
    return sign


def _look_at(collector: Collector, service: LiveService) -> Callable[[], str | None]:
    """A look in /proc, which touches nothing that a reading changes."""
    latest = service.deployments[-1]
    members = [p for p in collector.watch.inventory.processes.values() if p.service is service]
    own = [(origin.pid, origin.started) for origin in latest.origins.values()]
    # The process that a daemon was executed in may be long gone.
    own += [(p.task.pid, p.task.started) for p in members if p.deployment is latest]
    origins = (origin.pid for d in service.deployments for origin in d.origins.values())
    known = [*origins, *(process.task.pid for process in members)]
    after, which = latest.started + TOGETHER_SECONDS, f"deployment {latest.record.number}"

    def look() -> str | None:
        if not any(is_running(*process) for process in own):
            return f"{which} has stopped"
        pid = silent_instance(service.record, known, after, collector.watch.probes.may_watch)
        return f"pid {pid} has started since {which}" if pid else None

    return look


def _aside(turn: threading.Condition, look: Callable[[], str | None]) -> str | None:
    """A process can keep a reader of /proc waiting for ever, and the readings must go on."""
    found: list[str | None] = []

    def work() -> None:
        try:
            found.append(look())
        finally:
            _looks.release()
            with turn:
                turn.notify_all()

    if not _looks.acquire(blocking=False):
        return _UNANSWERED
    threading.Thread(target=work, name="successors", daemon=True).start()
    return found[0] if turn.wait_for(lambda: found, LOOK_SECONDS) else _UNANSWERED
