"""Hands entries to the receivers' senders, and keeps those of a receiver that was removed."""

import time
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from fastpath.monitor.delivery.announcement import Announcement
from fastpath.monitor.delivery.outbox import Entry, count_dropped
from fastpath.monitor.delivery.sender import Sender
from fastpath.monitor.delivery.target import Identity, Target, heirs
from fastpath.monitor.store.database import Store
from fastpath.monitor.store.rows import Write

DRAIN_SECONDS = 1.0
# How long a removed receiver's entries are kept, in case it was removed by mistake.
UNCLAIMED_SECONDS = 7 * 24 * 3600

Queues = dict[Sender, list[Entry]]


class Dispatcher:
    """The notifier's lock guards it."""

    def __init__(self, store: Store, new_sender: Callable[[Target], Sender]) -> None:
        self.senders: list[Sender] = []
        self._writer = store.writer
        self._new_sender = new_sender
        self._unclaimed = store.read("outbox", Entry)
        self._last_id = max((entry.id for entry in self._unclaimed), default=0)

    def close(self) -> None:
        deadline = time.monotonic() + DRAIN_SECONDS
        for sender in self.senders:
            sender.drain(deadline)
            sender.stop()

    def entry(self, to: Identity, alert: Announcement, raw: msgspec.Raw | None = None) -> Entry:
        self._last_id += 1
        return Entry(
            id=self._last_id,
            receiver=to[0],
            address=to[1],
            queued_at=time.time(),
            alert_id=alert.alert_id,
            fingerprint=alert.fingerprint,
            announcement=raw or msgspec.Raw(msgspec.json.encode(alert)),
        )

    def submit(self, writes: list[Write], queues: Queues) -> None:
        savings = [entry.saving() for queue in queues.values() for entry in queue]
        self._writer.submit(writes + savings)
        for sender, queue in queues.items():
            if queue:
                sender.enqueue(queue)
            sender.start()

    def try_now(self) -> None:
        for sender in self.senders:
            sender.try_now()

    def save_again(self) -> None:
        self._writer.submit(entry.saving() for entry in self._unclaimed)
        for sender in self.senders:
            sender.save_again()

    def retarget(self, targets: Sequence[Target]) -> tuple[list[Write], Queues]:
        """Returns what is to be submitted for the new senders."""
        running = {sender.target.identity: sender for sender in self.senders}
        paired, kept = heirs(running, targets), {}
        for identity, sender in running.items():
            if (target := paired.get(identity)) and target.address == sender.target.address:
                sender.retarget(target)
                kept[target] = sender
            else:
                self._unclaimed += sender.stop()
        self.senders = [kept.get(target) or self._new_sender(target) for target in targets]
        queues: Queues = {sender: [] for sender in self.senders}
        return self._inherit([s for s in self.senders if s.target not in kept], queues), queues

    def end_for_absent(self, alert: Announcement, encoded: msgspec.Raw) -> list[Write]:
        """A removed receiver that comes back to this alert's firing must find its end too."""
        absent = {(e.receiver, e.address) for e in self._unclaimed if e.alert_id == alert.alert_id}
        entries = [self.entry(identity, alert, encoded) for identity in absent]
        self._unclaimed += entries
        return [entry.saving() for entry in entries]

    def expire(self) -> list[Write]:
        oldest = time.time() - UNCLAIMED_SECONDS
        if expired := [entry for entry in self._unclaimed if entry.queued_at < oldest]:
            count_dropped(self._writer, expired, "it was removed")
            self._unclaimed = [entry for entry in self._unclaimed if entry.queued_at >= oldest]
        return [entry.removal() for entry in expired]

    def _inherit(self, senders: Sequence[Sender], queues: Queues) -> list[Write]:
        """Hand new senders the entries that earlier ones left for their receivers."""
        left: dict[Identity, list[Entry]] = {}
        for entry in sorted(self._unclaimed, key=lambda entry: entry.id):
            left.setdefault((entry.receiver, entry.address), []).append(entry)
        by_target, writes = {sender.target: sender for sender in senders}, []
        for owner, target in heirs(left, list(by_target)).items():
            entries = left.pop(owner)
            if owner[1] != target.address:
                writes += [entry.removal() for entry in entries]
                entries = self._readdress(entries, target)
            queues[by_target[target]] += (replace(e, receiver=target.name) for e in entries)
        self._unclaimed = [entry for entries in left.values() for entry in entries]
        return writes

    def _readdress(self, entries: Sequence[Entry], target: Target) -> list[Entry]:
        """Whoever is at the new address may know nothing, so each end comes after its firing."""
        fired, queue = set(), []
        for alert in (entry.decoded() for entry in entries):
            if alert.status == "resolved" and alert.alert_id not in fired:
                notes = {k: v for k, v in alert.annotations.items() if k != "resolution"}
                firing = replace(alert, status="firing", ended_at=None, annotations=notes)
                queue.append(self.entry(target.identity, firing))
            fired.add(alert.alert_id)
            queue.append(self.entry(target.identity, alert))
        return queue
