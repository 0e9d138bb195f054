"""Tells each receiver of the alerts that it wants: at least once, and each alert in order."""

import hmac
import socket
import threading
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec.structs import asdict, replace

from fastpath.monitor.config.settings import Receiver, Settings
from fastpath.monitor.delivery import chat, outbox
from fastpath.monitor.delivery.announcement import (
    Announcement,
    announce,
    escalation,
    link_base,
    timestamp,
)
from fastpath.monitor.delivery.dispatcher import Dispatcher, Queues
from fastpath.monitor.delivery.outbox import AttemptLog
from fastpath.monitor.delivery.sender import Sender
from fastpath.monitor.delivery.target import Identity, Target, heirs
from fastpath.monitor.records import (
    Alert,
    AlertDetail,
    Baseline,
    Deployment,
    ReceiverStatus,
    Service,
    Silence,
)
from fastpath.monitor.store.database import Store
from fastpath.monitor.store.rows import Write, keyed_row, upsert

_ENDED_MEANWHILE = "It fired before the monitor started, and did not regress again before it ended."


class _Open(Announcement, frozen=True, kw_only=True):
    """An open alert, with the receivers that were told of it, and so are told of its end."""

    audience: list[Identity] | None = None  # the first release did not store it


class Notifier:
    """Safe to share among threads. No method but `close` waits for the disk or the network."""

    def __init__(
        self, store: Store, settings: Settings, dashboard_url: str, confirm_first: bool = False
    ) -> None:
        """With `confirm_first`, a regression that an earlier run left open awaits `confirm`."""
        self._store = store
        self.dashboard_url = dashboard_url
        self._lock = threading.Lock()
        self._attempts = AttemptLog(store)
        still_open = "id IN (SELECT id FROM alerts WHERE firing = 1)"
        self._open = {a.alert_id: a for a in store.read("announcements", _Open, still_open)}
        left_open = store.read("alerts", Alert, "firing = 1") if confirm_first else []
        self._unconfirmed = {alert.id for alert in left_open if alert.route}
        self._dispatcher = Dispatcher(store, self._new_sender)
        self.reconfigure(settings)

    def close(self) -> None:
        """Call it before closing the store. What is not yet delivered waits for the next run."""
        self._dispatcher.close()

    def notify(
        self, alerts: Sequence[Alert], also: Sequence[Service | Deployment | Baseline] = ()
    ) -> None:
        """Save alerts that fired, escalated or ended, with `also` and the outbox, or nothing."""
        with self._lock:
            writes = [upsert(record) for record in also]
            queues: Queues = {sender: [] for sender in self._senders}
            for alert in alerts:
                earlier = self._open.pop(alert.id, None)
                told = self._announce(alert, earlier)
                firing, knowing = told.status == "firing", self._audience(alert.id, earlier)
                if both := escalation(told, alert):
                    self._end_warning(both[0], knowing, queues)
                    told = both[1]
                if firing:
                    writes += self._note_withheld(told)
                elif alert.id in self._unconfirmed:
                    knowing = self._withdraw(alert.id, knowing, writes)
                audience = [
                    sender
                    for sender in self._senders
                    if sender.target.identity in knowing or (firing and sender.target.wants(told))
                ]
                encoded = msgspec.Raw(msgspec.json.encode(told))
                for sender in audience:
                    queues[sender].append(
                        self._dispatcher.entry(sender.target.identity, told, encoded)
                    )
                if firing:
                    self._remember(told, [sender.target.identity for sender in audience])
                else:
                    writes += self._dispatcher.end_for_absent(told, encoded)
                writes += upsert(alert), self._open_row(alert.id)
            self._dispatcher.submit(writes, queues)
            if any(alert.name == "TestAlert" for alert in alerts):
                self._dispatcher.try_now()

    def hold(self, alerts: Sequence[Alert], silence_of: Callable[[Alert], Silence]) -> None:
        """Save alerts that silences keep from everyone, with the reason."""
        self.amend(alerts)
        with self._lock:
            for alert in alerts:
                silence = silence_of(alert)
                name, end = silence.title, timestamp(silence.ends_at)
                why = f"{name} was silenced until {end[:16]}Z ({silence.id}: {silence.reason})."
                self._store.writer.submit(self._note_withheld(self._announce(alert, None), why))

    def confirm(self, still_unconfirmed: Iterable[str]) -> None:
        """Sends the other alerts that an earlier run left open."""
        if not self._unconfirmed:
            return
        with self._lock:
            if confirmed := self._unconfirmed.difference(still_unconfirmed):
                self._unconfirmed -= confirmed
                self._dispatcher.try_now()

    def amend(self, alerts: Sequence[Alert]) -> None:
        """Save alerts whose facts changed. Resends tell the new facts; nothing is sent now."""
        with self._lock:
            writes = [upsert(alert) for alert in alerts]
            for alert in alerts:
                if alert.status == "firing" and (earlier := self._open.get(alert.id)):
                    self._remember(self._announce(alert, earlier), earlier.audience)
                    writes.append(self._open_row(alert.id))
            self._store.writer.submit(writes)

    def save_again(self) -> None:
        """Write all that is in memory, since the store has lost its copy."""
        with self._lock:
            self._store.writer.submit(map(self._open_row, self._open))
            self._attempts.save_again(self._store.writer)
            self._dispatcher.save_again()

    def reconfigure(self, settings: Settings) -> None:
        """A queue follows its receiver through a change of name or of URL, but not of both."""
        with self._lock:
            self._settings = settings
            self._host = settings.host or socket.gethostname()
            self.base_url = (settings.dashboard.external_url or self.dashboard_url).rstrip("/")
            self._link_base = link_base(settings, self.dashboard_url)
            targets = [
                Target(name, self._address(receiver), receiver, self._link_base)
                for name, receiver in zip(settings.receiver_names, settings.receivers, strict=True)
            ]
            writes, queues = self._dispatcher.retarget(targets)
            writes += self._catch_up(queues) + self._dispatcher.expire()
            self._dispatcher.submit(writes, queues)

    def detail(self, alert: Alert) -> AlertDetail:
        # In this order, so that a receiver that no longer waits has its attempt listed.
        waits = {s.target.name: why for s in self._senders if (why := s.why_waiting(alert.id))}
        attempts = self._attempts.of(alert.id)
        told = {*waits, *(a.receiver for a in attempts if a.delivered and a.status == "firing")}
        withheld = self._attempts.withheld(alert.id)
        return AlertDetail(
            alert=alert,
            attempts=attempts,
            waiting_for=list(waits),
            waiting_because=waits,
            not_told_because={name: why for name, why in withheld.items() if name not in told},
        )

    def status(self) -> list[ReceiverStatus]:
        return [sender.status() for sender in self._senders]

    @property
    def _senders(self) -> list[Sender]:
        return self._dispatcher.senders

    def _new_sender(self, target: Target) -> Sender:
        writer = self._store.writer
        return Sender(target, writer, self._attempts, self._open_alerts, self._unconfirmed)

    def _announce(self, alert: Alert, earlier: Announcement | None) -> Announcement:
        return announce(alert, self._settings, self._host, self._link_base, earlier)

    def _note_withheld(self, alert: Announcement, otherwise: str = "") -> Sequence[Write]:
        """Kept, since the filter or the silence may be gone by the time that someone asks."""
        targets = (sender.target for sender in self._senders)
        reasons = {t.name: why for t in targets if (why := t.filter_against(alert) or otherwise)}
        return self._attempts.note_withheld(alert.alert_id, reasons)

    def _withdraw(
        self, alert_id: str, knowing: list[Identity], writes: list[Write]
    ) -> list[Identity]:
        """Returns who is to hear of its end: a request that was begun may have arrived."""
        for sender in self._senders:
            if entries := sender.withdraw(alert_id):
                why = {sender.target.name: _ENDED_MEANWHILE}
                writes += self._attempts.note_withheld(alert_id, why)
                if not any(entry.message_id for entry in entries):
                    knowing = [each for each in knowing if each != sender.target.identity]
        self._unconfirmed.remove(alert_id)
        return knowing

    def _end_warning(self, ended: Announcement, knowing: list[Identity], queues: Queues) -> None:
        """A chat keeps no state, and its readers would take this for good news."""
        for sender, queue in queues.items():
            target = sender.target
            if target.identity in knowing and target.receiver.format not in chat.FORMATS:
                queue.append(self._dispatcher.entry(target.identity, ended))

    def _remember(self, alert: Announcement, audience: list[Identity] | None) -> None:
        self._open[alert.alert_id] = replace(_Open(**asdict(alert)), audience=audience)

    def _open_row(self, alert_id: str) -> Write:
        return keyed_row("announcements", alert_id, self._open.get(alert_id))

    def _audience(self, alert_id: str, alert: _Open | None) -> list[Identity]:
        if alert and alert.audience is not None:
            return alert.audience
        told = {attempt.receiver for attempt in self._attempts.of(alert_id) if attempt.delivered}
        return [sender.target.identity for sender in self._senders if sender.target.name in told]

    def _catch_up(self, queues: Queues) -> list[Write]:
        """Queue each open alert for the receivers that want it, and have not been told."""
        targets, writes = [sender.target for sender in self._senders], []
        queued = {s: {e.alert_id for e in (*s.waiting(), *queues[s])} for s in self._senders}
        room = {s: outbox.MAX_WAITING - len(s.waiting()) - len(queues[s]) for s in self._senders}
        for alert in list(self._open.values()):
            paired = heirs(self._audience(alert.alert_id, alert), targets)
            knowing = [target for owner, target in paired.items() if owner[1] == target.address]
            audience = []
            for sender in self._senders:
                target = sender.target
                if target not in knowing and alert.alert_id not in queued[sender]:
                    # Old news must not push what is waiting out of a full queue.
                    if not target.wants(alert) or room[sender] <= 0:
                        continue
                    queues[sender].append(self._dispatcher.entry(target.identity, alert))
                    room[sender] -= 1
                audience.append(target.identity)
            if audience != alert.audience:
                self._remember(alert, audience)
                writes.append(self._open_row(alert.alert_id))
        return writes

    def _open_alerts(self, target: Target) -> list[Announcement]:
        with self._lock:
            confirmed = (a for a in self._open.values() if a.alert_id not in self._unconfirmed)
            return [a for a in confirmed if target.identity in (a.audience or ())]

    def _address(self, receiver: Receiver) -> str:
        place = " ".join(filter(None, (receiver.format, receiver.url, receiver.routing_key)))
        return hmac.digest(self._store.secret, place.encode(), "sha256").hex()[:32]
