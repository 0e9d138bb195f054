"""Maintenance windows. Detection goes on as ever; only the telling waits."""

import secrets
from collections.abc import Callable, Iterable, Sequence

from fastpath.monitor.errors import MonitorError, NotFoundError
from fastpath.monitor.inventory.lookup import Services
from fastpath.monitor.records import Alert, Silence

MAX_SILENCES = 1000

Save = Callable[[str, Silence | None], object]  # None deletes


class Silences:
    def __init__(self, stored: Iterable[Silence], save: Save, services: Services) -> None:
        self._silences = {silence.id: silence for silence in stored}
        self._save = save
        self._services = services

    def active(self, wall: float) -> list[Silence]:
        """The first to end comes first."""
        lasting = (silence for silence in self._silences.values() if silence.ends_at > wall)
        return sorted(lasting, key=lambda silence: silence.ends_at)

    def begin(self, service: str, seconds: float, reason: str, wall: float) -> Silence:
        """A service's second silence replaces the end and the reason of its first."""
        silence = next((s for s in self.active(wall) if s.service == service), None)
        if not silence:
            if len(self._silences) >= MAX_SILENCES:
                raise MonitorError(f"there are {MAX_SILENCES} silences already", "end some.")
            silence = Silence(
                id=secrets.token_hex(4), service=service, reason="", started_at=wall, ends_at=wall
            )
        silence.ends_at, silence.reason = wall + seconds, reason
        if service in self._services:
            silence.service_name = self._services[service].record.name
        self._silences[silence.id] = silence
        self._save(silence.id, silence)
        return silence

    def end(self, name: str, wall: float) -> Silence:
        """By its id, or by the word for its service. `release` then sends what it held."""
        for silence in self.active(wall):
            if name in (silence.id, silence.service, silence.service_name):
                silence.ends_at = 0.0  # over, even if the clock is set back
                self._save(silence.id, silence)
                return silence
        raise NotFoundError(
            f"there is no silence {name[:80]!r}", "`fastpath silence --list` shows them."
        )

    def holding(self, alert: Alert) -> Silence:
        """The one that `sift` has just put it in."""
        holders = (silence for silence in self._silences.values() if alert.id in silence.held)
        return max(holders, key=lambda silence: silence.ends_at)

    def sift(self, alerts: Sequence[Alert], wall: float) -> tuple[list[Alert], list[Alert]]:
        """Those to send, and those that are held. An end is never held: it goes to who was told."""
        loud, held = list[Alert](), list[Alert]()
        active = self.active(wall) if alerts else []
        for alert in alerts:
            names = [alert.service_id, alert.service_name, alert.unit, alert.workload]
            if service := self._services.get(alert.service_id):
                names += service.names
            cover = next((s for s in reversed(active) if s.service in names), None)
            if alert.status == "resolved":
                for silence in (s for s in self._silences.values() if alert.id in s.held):
                    silence.held.remove(alert.id)
                    self._save(silence.id, silence)
            elif cover:
                if alert.id not in cover.held:
                    cover.held.append(alert.id)
                    self._save(cover.id, cover)
                held.append(alert)
                continue
            loud.append(alert)
        return loud, held

    def release(
        self,
        wall: float,
        open_alerts: Callable[[], list[Alert]],
        announce: Callable[[list[Alert]], None],
    ) -> None:
        """Announce what still fires of the silences that are over, and only then forget them."""
        for silence in [s for s in self._silences.values() if s.ends_at <= wall]:
            del self._silences[silence.id]
            announce([alert for alert in reversed(open_alerts()) if alert.id in silence.held])
            self._save(silence.id, None)

    def save_again(self) -> None:
        for silence in self._silences.values():
            self._save(silence.id, silence)
