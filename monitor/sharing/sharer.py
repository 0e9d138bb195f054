"""When each service's baselines are looked up, adopted and published. It waits for nothing."""

import logging
import random
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import structs

from fastpath.base.text import printable
from fastpath.monitor.baselines.document import Entry, Name
from fastpath.monitor.baselines.merging import essence, merge
from fastpath.monitor.config.settings import Settings
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.records import Alert, SharingStatus
from fastpath.monitor.sharing.adoption import STORE, Adoption
from fastpath.monitor.sharing.exchange import Exchange
from fastpath.monitor.sharing.files import Files

REVIEW_SECONDS = 10  # between two looks at a busy service's own baselines
PROOF_SECONDS = 20  # that a deployment has run before it is published as good
REFRESH_SECONDS = 300
EAGER_SECONDS = 15  # instead, while an alert is open or an acceptance is recent
RECENT_SECONDS = 3600

_log = logging.getLogger(__name__)


@dataclass
class _Known:
    """Of one service. The other times are since boot."""

    name: Name
    met_at: float | None  # by the wall clock, until the store's first answer has been adopted
    shared: Entry | None = None  # None until the store has answered
    offered: object = None  # the essence of what this host last offered
    deployment: int = 0  # the newest at the last review
    looked_up: int = 0  # and at the last request
    asked_at: float | None = None
    review_at: float = 0.0
    has_files: bool = False


class Sharer:
    def __init__(self, services: Mapping[str, LiveService], adoption: Adoption) -> None:
        self._services, self.adoption = services, adoption
        self._known: dict[str, _Known] = {}
        self._files = Files()
        self._exchange: Exchange | None = None
        self._settings = Settings()

    def reconfigure(self, settings: Settings) -> None:
        if (url := settings.baseline_store) != self._settings.baseline_store:
            self.close()
            self._exchange, self._known = Exchange(url) if url else None, {}
        self._settings = settings

    def close(self) -> None:
        if self._exchange:
            self._exchange.close()

    def take_files(self, files: Files) -> None:
        self._files = files
        for known in self._known.values():
            known.has_files = False
        for error in files.errors:
            _log.warning("%s", error)

    def status(self) -> SharingStatus | None:
        return self._exchange.status() if self._exchange else None

    def warnings(self) -> list[str]:
        status = self.status() or SharingStatus(url="")
        down = [f"baselines are not shared: {status.error}"] if status.error else []
        return [*down, *status.refused, *map(printable, self._files.errors)]

    def is_looking_up(self, service: LiveService) -> bool:
        known = self._known.get(service.record.id)
        return bool(self._exchange) and not (known and known.shared)

    def apply(self, step: Step) -> list[Alert]:
        """Call it before the step is judged. Returns the alerts that another host has ended."""
        ended: list[Alert] = []
        answers = self._exchange.take_answers() if self._exchange else {}
        due = dict.fromkeys(step.usage)
        if answers or step.forgotten:
            self._known = {id_: k for id_, k in self._known.items() if id_ in self._services}
        for service_id, known in self._known.items() if answers else ():
            if answer := answers.get(known.name):
                if not known.shared or essence(answer) != essence(known.shared):
                    known.review_at, known.offered = 0.0, None
                    due[self._services[service_id]] = None
                known.shared = answer
        for alert in self.adoption.ledger.open_alerts() if self._exchange else ():
            if service := self._services.get(alert.service_id):
                due[service] = None  # it may be idle, and accepted elsewhere
        for service in due:
            if service.deployments and service.record.id in self._services:
                ended += self._review(service, step)
        return ended

    def give(self, entry: Entry, origin: str, wall: float) -> tuple[list[LiveService], list[Alert]]:
        """One more file. Returns the services that it is about, and the alerts that it ends."""
        self._files.entries.append((origin, entry))
        services = [s for s in self._services.values() if entry.name.covers(Name.of(s.record))]
        return services, [a for s in services for a in self.adoption.adopt(s, entry, origin, wall)]

    def drop_files(self, service: LiveService) -> list[tuple[str, Entry]]:
        """Returns those that were about the service."""
        name, entries = Name.of(service.record), self._files.entries
        self._files.entries = [each for each in entries if not each[1].name.covers(name)]
        return [each for each in entries if each[1].name.covers(name)]

    def publish(self, service: LiveService) -> None:
        """At once, as after a decision."""
        if self._exchange:
            self._exchange.ask(self._offer(service, proved_at=float("inf")))

    def _review(self, service: LiveService, step: Step) -> list[Alert]:
        known, name = self._known.get(service.record.id), Name.of(service.record)
        if not known or known.name != name:
            known = self._known[service.record.id] = _Known(name, step.wall)
        ended: list[Alert] = []
        if not known.has_files:
            known.has_files = True
            ended += self._adopt_files(service, name, step.wall)
        newest = service.deployments[-1].record.number
        if self._exchange and (step.now >= known.review_at or newest != known.deployment):
            known.review_at = step.now + REVIEW_SECONDS * random.uniform(0.5, 1)
            known.deployment = newest
            ended += self._adopt_shared(service, known, step.wall)
            self._ask(self._exchange, service, known, step)
        return ended

    def _adopt_files(self, service: LiveService, name: Name, wall: float) -> list[Alert]:
        """But for what a reset has ended."""
        ended, reset_at = [], service.record.reset_at
        for origin, entry in self._files.entries:
            if entry.name.covers(name):
                kept = [o for o in entry.outlets if max(o.released_at, entry.reset_at) >= reset_at]
                entry = structs.replace(entry, outlets=kept)
                ended += self.adoption.adopt(service, entry, origin, wall)
        return ended

    def _adopt_shared(self, service: LiveService, known: _Known, wall: float) -> list[Alert]:
        ended: list[Alert] = []
        if known.met_at is not None:
            self.adoption.note_provisional(service, known.met_at)
        if not (shared := known.shared):
            return ended
        known.met_at = None
        if shared.reset_at < service.record.reset_at:
            shared = Entry(**known.name._asdict())  # this host's reset is on its way there
        if shared.reset_at > service.record.reset_at:
            ended += self.adoption.reset(service, shared.reset_at, wall)
            ended += self._adopt_files(service, known.name, wall)
        elif shared.outlets and self.adoption.drop_provisional(service):
            ended += self._adopt_files(service, known.name, wall)
        ended += self.adoption.adopt(service, shared, STORE, wall)
        self.adoption.note_shared(service)
        return ended

    def _ask(self, exchange: Exchange, service: LiveService, known: _Known, step: Step) -> None:
        offer = self._offer(service, proved_at=step.wall - PROOF_SECONDS)
        shared = known.shared or Entry(**known.name._asdict())
        hoped = essence(merge(shared, offer))
        has_news = hoped not in (essence(shared), known.offered)
        if has_news or self._is_stale(service, known, step):
            known.asked_at, known.offered, known.looked_up = step.now, hoped, known.deployment
            exchange.ask(offer, urgent=service.serves)

    def _is_stale(self, service: LiveService, known: _Known, step: Step) -> bool:
        if known.asked_at is None:
            return True
        if not service.serves:
            return False
        outlets = known.shared.outlets if known.shared else []
        undoable = any(o.accepted and o.decided_at > step.wall - RECENT_SECONDS for o in outlets)
        period = REFRESH_SECONDS
        if undoable or self.adoption.ledger.open_alerts(service.record.id):
            period = EAGER_SECONDS
        # A command that runs again and again has a deployment each time, but no port.
        listens = any(key.port for key in service.flows)
        if listens and known.looked_up != known.deployment:
            period = 1
        return step.now - known.asked_at >= period

    def _offer(self, service: LiveService, proved_at: float) -> Entry:
        """A fast service's slow ports go too, or a new host would hold them to a fast one's."""
        entry = self.adoption.export(service, self._settings.hide_folders)
        proved = [o for o in entry.outlets if o.decided_at or o.released_at <= proved_at]
        is_fast = any(group.travels != "copied" for outlet in proved for group in outlet.sources)
        is_good = is_fast and not self.adoption.has_provisional(service)
        return structs.replace(entry, outlets=[o for o in proved if is_good or o.decided_at])
