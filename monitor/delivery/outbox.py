"""What receivers have yet to be told, and how each try went: in memory, and copied to the store."""

import itertools
import logging
import secrets
import threading
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from fastpath.monitor.delivery.announcement import Announcement
from fastpath.monitor.records import Attempt
from fastpath.monitor.store.database import Store
from fastpath.monitor.store.rows import PAST_ALERTS, Write, keyed_row
from fastpath.monitor.store.writer import Writer

MAX_WAITING = 5000  # for each receiver
MAX_ATTEMPTS = 10  # remembered for each alert and receiver

log = logging.getLogger(__name__)


class Entry(msgspec.Struct, kw_only=True, gc=False):
    """One announcement for one receiver. Stored, so fields are only ever added."""

    id: int  # rises
    receiver: str  # its name
    address: str  # a keyed digest of its URL
    queued_at: float
    alert_id: str
    fingerprint: str
    announcement: msgspec.Raw  # kept encoded, and shared among receivers, to save memory
    message_id: str | None = None  # set before the first try, and the same for every retry

    def __post_init__(self) -> None:
        self.decoded()  # a damaged one is refused when loaded, instead of blocking its queue

    def decoded(self) -> Announcement:
        return msgspec.json.decode(self.announcement, type=Announcement)

    def saving(self) -> Write:
        return keyed_row("outbox", self.id, self)

    def removal(self) -> Write:
        return keyed_row("outbox", self.id, None)


def count_dropped(writer: Writer, entries: Sequence[Entry], reason: str) -> None:
    log.error("dropped %d alerts for %s: %s", len(entries), entries[0].receiver, reason)
    writer.dropped["undelivered_alerts"] += len(entries)


def new_message_id() -> str:
    return f"msg_{secrets.token_hex(16)}"


def identify(message: Sequence[Entry], queue: Iterable[Entry]) -> list[Entry]:
    """Gives a message its id, if it has none. Returns the entries that changed."""
    new, message_id = [entry for entry in message if not entry.message_id], new_message_id()
    for entry in new:
        entry.message_id = message_id
    # What is left behind of an earlier request must not pass for a repeat of this one.
    sent = {entry.message_id for entry in message}
    left = [entry for entry in queue if entry.message_id in sent and entry not in message]
    for entry in left:
        entry.message_id = new_message_id()
    return [*new, *left]


class Failures(NamedTuple):
    tries: int
    detail: str
    first_at: float
    last_at: float  # 0 for half of a failed group, which is yet to be tried by itself


class Rejects:
    """What a receiver has failed to take, and so which message it is offered next.

    A round of tries starts at the head of the queue, so a receiver that comes back gets everything
    in order. What fails is passed over for the rest of the round, with all that must follow it.
    """

    def __init__(self) -> None:
        self.failures: dict[int, Failures] = {}  # by entry
        self._passed: set[str] = set()  # alerts' ids and fingerprints

    def new_round(self) -> None:
        self._passed.clear()

    def next_message(self, queue: Sequence[Entry], limit: int) -> list[Entry]:
        """Entries for one request. An alert's firing and its end never share one."""
        ready: dict[str, Entry] = {}
        for entry in queue:
            if entry.alert_id not in self._passed and entry.fingerprint not in self._passed:
                ready.setdefault(entry.fingerprint, entry)
        if not ready:
            return []
        # News goes before what has failed already, however much of that there is.
        first = min(ready.values(), key=self._last_try) if self._passed else queue[0]
        if first.message_id:
            return [entry for entry in queue if entry.message_id == first.message_id]
        following = itertools.dropwhile(lambda entry: entry is not first, queue)
        group = itertools.takewhile(
            lambda entry: ready.get(entry.fingerprint) is entry and not entry.message_id, following
        )
        return list(itertools.islice(group, limit))

    def note(self, message: Sequence[Entry], detail: str, now: float) -> Failures:
        before = self.failures.get(message[0].id, Failures(0, detail, now, now))
        failures = Failures(before.tries + 1, detail, before.first_at, now)
        self.failures.update((entry.id, failures) for entry in message)
        return failures

    def pass_over(self, message: Sequence[Entry]) -> None:
        """An alert that fails alone may even be passed by its own recurrence."""
        self._passed.update(e.fingerprint if len(message) > 1 else e.alert_id for e in message)

    def halve(self, message: Sequence[Entry]) -> None:
        for half in message[: len(message) // 2], message[len(message) // 2 :]:
            message_id = new_message_id()
            for entry in half:
                entry.message_id = message_id
                self.failures[entry.id] = self.failures[entry.id]._replace(last_at=0)

    def forget(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.failures.pop(entry.id, None)

    def _last_try(self, entry: Entry) -> float:
        return self.failures[entry.id].last_at if entry.id in self.failures else -1


class _Attempts(msgspec.Struct):
    alert_id: str
    attempts: list[Attempt]
    withheld: dict[str, str] = {}  # by receiver: why it was not sent the alert at the time


class AttemptLog:
    def __init__(self, store: Store) -> None:
        self._lock = threading.Lock()
        self._encoded = {
            kept.alert_id: msgspec.json.encode(kept) for kept in store.read("attempts", _Attempts)
        }

    def of(self, alert_id: str) -> list[Attempt]:
        return self._kept(alert_id).attempts

    def withheld(self, alert_id: str) -> dict[str, str]:
        return self._kept(alert_id).withheld

    def note_withheld(self, alert_id: str, reasons: dict[str, str]) -> Sequence[Write]:
        with self._lock:
            kept = self._kept(alert_id)
            if reasons.items() <= kept.withheld.items():
                return []
            kept.withheld |= reasons
            return [self._keep(kept)]

    def save_again(self, writer: Writer) -> None:
        with self._lock:
            kept = self._encoded.items()
            writer.submit(keyed_row("attempts", key, msgspec.Raw(body)) for key, body in kept)

    def add(
        self, alerts: Iterable[Announcement], receiver: str, delivered: bool, detail: str
    ) -> Sequence[Write]:
        writes = []
        with self._lock:
            for alert in alerts:
                kept = self._kept(alert.alert_id)
                kept.attempts.append(
                    Attempt(
                        receiver=receiver,
                        status=alert.status,
                        at=time.time(),
                        delivered=delivered,
                        detail=detail,
                    )
                )
                _thin_out(kept.attempts, receiver)
                writes.append(self._keep(kept))
        return writes

    def _kept(self, alert_id: str) -> _Attempts:
        encoded = self._encoded.get(alert_id)
        return msgspec.json.decode(encoded, type=_Attempts) if encoded else _Attempts(alert_id, [])

    def _keep(self, kept: _Attempts) -> Write:
        self._encoded[kept.alert_id] = msgspec.json.encode(kept)
        while len(self._encoded) > 2 * PAST_ALERTS:
            del self._encoded[next(iter(self._encoded))]
        return keyed_row("attempts", kept.alert_id, kept)


def _thin_out(attempts: list[Attempt], receiver: str) -> None:
    """Keep a receiver's first try and its latest ones, and count those between."""
    own = [index for index, attempt in enumerate(attempts) if attempt.receiver == receiver]
    if len(own) > MAX_ATTEMPTS:
        # A success outlasts failures: it is the proof that someone was told.
        gone, following = min(itertools.pairwise(own[1:]), key=lambda p: attempts[p[0]].delivered)
        attempts[following].omitted_before += attempts[gone].omitted_before + 1
        del attempts[gone]
