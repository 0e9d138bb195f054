"""One receiver's queue, and the thread that works through it."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence

from fastpath.monitor.delivery import formats, outbox
from fastpath.monitor.delivery.announcement import Announcement
from fastpath.monitor.delivery.outbox import AttemptLog, Entry, Failures
from fastpath.monitor.delivery.pauses import ROUND_FAILURES, Schedule
from fastpath.monitor.delivery.resending import resend
from fastpath.monitor.delivery.target import Target, fault
from fastpath.monitor.delivery.transport import SendResult
from fastpath.monitor.records import ReceiverStatus
from fastpath.monitor.store.writer import Writer

OUTAGE_SECONDS = 60.0  # after this, a 503 or a silence may be the fault of the message after all
PATIENCE = 3  # tries before an alert that is rejected may be given up
COMMIT_WAIT_SECONDS = 1.0  # a disk that hangs must not hold an alert back

log = logging.getLogger(__name__)


class Sender:
    """Tries the queue in rounds, with a pause after each round in which something failed."""

    def __init__(
        self,
        target: Target,
        writer: Writer,
        attempts: AttemptLog,
        open_alerts: Callable[[Target], list[Announcement]],
        unconfirmed: Container[str],
    ) -> None:
        self.target = target
        self._writer = writer
        self._attempts = attempts
        self._open_alerts = open_alerts
        self._unconfirmed = unconfirmed  # alerts that stay in the queue, unsent
        self._changed = threading.Condition()
        self._queue: deque[Entry] = deque()
        self._rejects = outbox.Rejects()
        self._schedule = Schedule()
        self._delivered_at = 0.0
        self._delivered = self._failures = self._failed_resends = 0
        self._last_error: str | None = None
        self._stopped = False
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Does nothing while the thread lives, so a thread that has died is replaced."""
        with self._changed:
            if self._stopped or (self._thread and self._thread.is_alive()):
                return
            self._thread = threading.Thread(target=self._run, name="sender", daemon=True)
            try:
                self._thread.start()
            except RuntimeError:
                self._note_failures(1, "no thread can be started to send to it")

    def enqueue(self, entries: Iterable[Entry]) -> None:
        with self._changed:
            self._queue.extend(entries)
            excess = range(len(self._queue) - outbox.MAX_WAITING)
            self._drop([self._queue[index] for index in excess], "its queue is full")
            self._schedule.retry_at = 0.0  # news is worth a try now
            self._changed.notify_all()
            self.start()

    def retarget(self, target: Target) -> None:
        """For the same address, under another name or with other options."""
        with self._changed:
            if target == self.target:
                return
            self.target = target
            self._schedule.clear()
            for entry in self._queue:
                entry.receiver = target.name
            self._writer.submit(entry.saving() for entry in self._queue)
            self._changed.notify_all()

    def try_now(self) -> None:
        """Unless the receiver itself asked for a pause."""
        with self._changed:
            self._schedule.hasten()
            self._changed.notify_all()

    def withdraw(self, alert_id: str) -> list[Entry]:
        """Takes an unconfirmed alert out of the queue."""
        with self._changed:
            entries = [entry for entry in self._queue if entry.alert_id == alert_id]
            self._remove(entries)
            return entries

    def save_again(self) -> None:
        with self._changed:
            self._writer.submit(entry.saving() for entry in self._queue)

    def drain(self, deadline: float) -> None:
        """Wait until the queue is empty, or a round has failed."""
        with self._changed:
            self._changed.wait_for(
                lambda: not self._ready() or self._last_error, deadline - time.monotonic()
            )

    def stop(self) -> list[Entry]:
        """Returns what was not delivered. A request under way is left to end by itself."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
            return list(self._queue)

    def waiting(self) -> list[Entry]:
        with self._changed:
            return list(self._queue)

    def why_waiting(self, alert_id: str) -> str | None:
        with self._changed:
            entries = [entry for entry in self._queue if entry.alert_id == alert_id]
            if not entries:
                return None
            if alert_id in self._unconfirmed:
                return "It fired before the monitor started, and is sent if the regression goes on."
            if pause := self._schedule.pause:
                return pause.reason
            if failures := self._rejects.failures.get(entries[0].id):
                after = " Its end is sent after that." if len(entries) > 1 else ""
                return f"The last try failed ({failures.detail}), and it is tried again.{after}"
            if self._last_error:
                return f"It is behind earlier alerts, which failed ({self._last_error})."
            return "It is queued, or being sent."

    def status(self) -> ReceiverStatus:
        with self._changed:
            self.start()
            return ReceiverStatus(
                name=self.target.name,
                format=self.target.receiver.format,
                waiting=len(self._queue),
                delivered=self._delivered,
                failures=self._failures,
                last_error=self._last_error and self._last_error + self._schedule.outlook(),
            )

    def _ready(self) -> list[Entry]:
        return [entry for entry in self._queue if entry.alert_id not in self._unconfirmed]

    def _run(self) -> None:
        while work := self._wait_for_work():
            try:
                work()
            except Exception as error:
                detail = fault(error)
                with self._changed:
                    self._note_failures(1, detail)
                    self._schedule.put_off(self._failures)

    def _wait_for_work(self) -> Callable[[], None] | None:
        with self._changed:
            while not self._stopped:
                resends = self.target.receiver.format == "alertmanager"
                delay, is_round = self._schedule.next(bool(self._ready()), resends)
                if delay <= 0:
                    return self._send_round if is_round else self._resend
                self._changed.wait(None if delay == math.inf else delay)
            return None

    def _send_round(self) -> None:
        failed: list[Failures] = []
        in_a_row = 0
        self._rejects.new_round()
        while in_a_row < ROUND_FAILURES and (message := self._next_message()):
            alerts = [entry.decoded() for entry in message]
            result = self._send(alerts, str(message[0].message_id))
            with self._changed:
                if self._stopped:
                    return
                if result.delivered:
                    in_a_row = 0
                    self._note_delivery(message, alerts, result)
                    continue
                in_a_row += 1
                failed.append(self._rejects.note(message, result.detail, time.monotonic()))
                if not self._work_around(message, alerts, result, failed[-1]):
                    break
        with self._changed:
            self._failures += len(failed)
            if failed and self._queue:
                self._note_failures(0, failed[-1].detail)
                if self._schedule.retry_at:  # or else news came during the last request
                    tries = min(each.tries for each in failed)
                    self._schedule.retry_at = time.monotonic() + self._schedule.backoff(tries)
            elif not self._ready():
                self._rejects = outbox.Rejects()
                self._note_recovery()

    def _next_message(self) -> list[Entry]:
        with self._changed:
            if self._stopped:
                return []
            self._schedule.retry_at = time.monotonic()
            limit = formats.GROUP_LIMITS[self.target.receiver.format]
            message = self._rejects.next_message(self._ready(), limit)
            ticket = self._writer.submit(e.saving() for e in outbox.identify(message, self._queue))
        if message:
            self._writer.wait(ticket, COMMIT_WAIT_SECONDS)
        return message

    def _send(self, alerts: Sequence[Announcement], message_id: str) -> SendResult:
        target = self.target
        try:
            result = target.send(alerts, message_id)
        except Exception as error:
            # Like a receiver's own error, it may be this alert's alone.
            return SendResult(fault(error), 500)
        with self._changed:
            self._schedule.note(result, target.receiver.format, may_pause=target == self.target)
        return result

    def _note_delivery(
        self, message: Sequence[Entry], alerts: Sequence[Announcement], result: SendResult
    ) -> None:
        self._delivered += len(message)
        self._delivered_at = time.monotonic()
        self._writer.submit(self._attempts.add(alerts, self.target.name, True, result.detail))
        self._remove(message)
        # Sent late, an earlier alert's end would end this one too, since their labels are the same.
        ids = {entry.fingerprint: entry.id for entry in message}
        overtaken = [entry for entry in self._queue if entry.id < ids.get(entry.fingerprint, 0)]
        self._drop(overtaken, "it refused them, and has taken a later alert with the same labels")
        if not self._rejects.failures:
            self._note_recovery()

    def _work_around(
        self,
        message: Sequence[Entry],
        alerts: Sequence[Announcement],
        result: SendResult,
        failures: Failures,
    ) -> bool:
        """False if the failure is the receiver's own, so that no other message would do better."""
        # A broken receiver rejects everything, so an alert is to blame only once another was taken.
        blamed = len(message) == 1 and self._delivered_at > failures.first_at
        hopeless = result.rejected and blamed and failures.tries > PATIENCE
        detail = f"{result.detail} (given up)" if hopeless else result.detail
        self._writer.submit(self._attempts.add(alerts, self.target.name, False, detail))
        if not result.reached or result.status == 429 or self._schedule.pause:
            return False
        if result.status in (None, 503) and failures.last_at - failures.first_at < OUTAGE_SECONDS:
            return False
        if hopeless:
            self._drop(message, f"it takes others, but answers this with {result.detail}")
        elif len(message) > 1 and (failures.tries > 1 or result.status == 413):
            self._rejects.halve(message)
            self._writer.submit(entry.saving() for entry in message)
        else:
            self._rejects.pass_over(message)
        return True

    def _remove(self, entries: Sequence[Entry]) -> None:
        done = {entry.id for entry in entries}
        self._queue = deque(entry for entry in self._queue if entry.id not in done)
        self._rejects.forget(entries)
        self._writer.submit(entry.removal() for entry in entries)
        self._changed.notify_all()

    def _drop(self, entries: Sequence[Entry], reason: str) -> None:
        if entries:
            outbox.count_dropped(self._writer, entries, reason)
            self._remove(entries)

    def _resend(self) -> None:
        alerts = self._open_alerts(self.target)
        queued = {entry.fingerprint for entry in self.waiting()}
        alerts = [alert for alert in alerts if alert.fingerprint not in queued]
        failed = resend(alerts, self._send)
        with self._changed:
            self._failed_resends = self._failed_resends + 1 if failed else 0
            pause = (
                self._schedule.backoff(self._failed_resends) if failed else formats.RESEND_SECONDS
            )
            self._schedule.resend_at = time.monotonic() + pause
            if failed:
                self._note_failures(len(failed), failed[-1].detail)
            elif alerts and not self._ready():
                self._note_recovery()

    def _note_failures(self, count: int, detail: str) -> None:
        if detail != self._last_error:
            log.warning("receiver %s failed (%s); retrying", self.target.name, detail)
        self._failures += count
        self._last_error = detail
        self._changed.notify_all()

    def _note_recovery(self) -> None:
        if self._last_error:
            log.info("receiver %s takes alerts again", self.target.name)
        self._last_error = None
