"""A receiver: which alerts it wants, how it is sent them, and how it is known after a reload."""

import time
import traceback
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from fastpath.monitor.config.globs import any_matches
from fastpath.monitor.config.settings import Receiver
from fastpath.monitor.delivery import chat, formats
from fastpath.monitor.delivery.announcement import Announcement
from fastpath.monitor.delivery.signature import webhook_headers
from fastpath.monitor.delivery.transport import SendResult, post

Identity = tuple[str, str]  # a name and an address


class Target(NamedTuple):
    name: str
    address: str  # a keyed digest of the URL
    receiver: Receiver
    external_url: str

    @property
    def identity(self) -> Identity:
        return self.name, self.address

    def wants(self, alert: Announcement) -> bool:
        return self.filter_against(alert) is None

    def filter_against(self, alert: Announcement) -> str | None:
        """The setting that leaves the alert out, as a sentence."""
        labels, receiver = alert.labels, self.receiver
        if labels["alertname"] == "TestAlert":
            return None
        if receiver.min_severity == "critical" and labels["severity"] != "critical":
            return 'Its min_severity is "critical", and this was a warning.'
        if not receiver.services or not labels["service_id"]:
            return None  # an alert about the monitor itself concerns every service
        names = [labels.get(label) for label in ("service_name", "unit", "workload")]
        if any(any_matches(glob, names) for glob in receiver.services):
            return None
        return f"Its services ({', '.join(receiver.services)}) leave out {labels['service_name']}."

    def send(self, alerts: Sequence[Announcement], message_id: str) -> SendResult:
        receiver, now = self.receiver, time.time()
        body = msgspec.json.encode(self._content(alerts, now))
        headers = receiver.headers | webhook_headers(message_id, now, body, receiver.secret)
        return post(formats.endpoint(receiver), body, headers, receiver.timeout_seconds)

    def _content(self, alerts: Sequence[Announcement], now: float) -> object:
        match self.receiver.format:
            case "webhook":
                return formats.webhook_body(alerts, self.name, self.external_url)
            case "alertmanager":
                return formats.alertmanager_body(alerts, now)
            case "pagerduty":
                [alert] = alerts
                return formats.pagerduty_body(alert, self.receiver.routing_key)
            case "slack":
                return chat.slack_body(alerts)
            case "teams":
                return chat.teams_body(alerts)
            case "discord":
                return chat.discord_body(alerts)


def heirs(owners: Iterable[Identity], targets: Sequence[Target]) -> dict[Identity, Target]:
    """Pair each earlier name and address with a target: by both, then by address, then by name."""
    paired: dict[Identity, Target] = {}
    earlier, free = dict.fromkeys(owners), list(targets)
    for part in slice(0, 2), slice(1, 2), slice(0, 1):
        for owner in earlier:
            alike = (target for target in free if target.identity[part] == owner[part])
            if owner not in paired and (heir := next(alike, None)):
                paired[owner] = heir
                free.remove(heir)
    return paired


def fault(error: Exception) -> str:
    """Says where, and leaves out the exception's own words, which could quote the URL."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"a fault in fastpath: {type(error).__name__} in {place.name}, line {place.lineno}"
