"""The thread that commits records, so that nobody else waits for the disk."""

import logging
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterable

from fastpath.monitor.store.deferred import DeferredWrites
from fastpath.monitor.store.rows import Write, shed, tidy
from fastpath.monitor.store.sqlite_file import CHECK_SECONDS, SqliteFile, release_pages, used_bytes

RETRY_SECONDS = 2.0
MAX_WAITING_BYTES = 8 << 20
SPARE_BYTES = 256 << 10  # of free pages, kept for the next writes
TIDY_EVERY = 100  # transactions

log = logging.getLogger(__name__)


class Writer:
    """Commits everything that waits in one transaction. A row's latest write replaces the rest."""

    def __init__(self, file: SqliteFile, limit_bytes: int, prepare: Callable[[], None]) -> None:
        self.dropped: Counter[str] = Counter()
        self._file = file
        self._limit_bytes = limit_bytes
        self._prepare = prepare
        self._changed = threading.Condition()
        self._waiting: dict[object, Write] = {}
        self._waiting_bytes = 0
        self._deferred = DeferredWrites()
        self._submitted = 1  # an empty first round, to prepare and tidy
        self._committed = 0
        self._transactions = 0
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="records", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return len(self._waiting) + len(self._deferred)

    @property
    def alive(self) -> bool:
        return self._closing or self._thread.is_alive()

    def submit(self, writes: Iterable[Write]) -> int:
        """Returns a ticket for `wait`."""
        batch = list(writes)
        with self._changed:
            if purged := {write.key[1] for write in batch if write.key[0] == "purge"}:
                self._deferred.discard_services(purged)
            for write in batch:
                self._deferred.discard(write.key)
                self._forget(write.key)
                self._waiting[write.key] = write
                self._waiting_bytes += write.size
            # A disk that works gets room for a burst; one that hangs still meets a limit.
            self._keep_within(MAX_WAITING_BYTES * (1 if self._file.error else 4))
            if batch:
                self._submitted += 1
                self._changed.notify_all()
            return self._submitted

    def hold(self, writes: Iterable[Write]) -> None:
        """Keep these until `release` finds them due, or a later write of the row comes."""
        batch = list(writes)
        with self._changed:
            for write in batch:
                self._deferred.hold(write)

    def release(self, everything: bool = False) -> None:
        """Call it once a reading."""
        with self._changed:
            deferred, writable = self._deferred, not self._file.error
            self.submit(deferred.take_all() if everything else deferred.take_due(writable))

    def wait(self, ticket: int, timeout: float) -> bool:
        """Whether it is committed. This returns at once while writes are failing."""
        with self._changed:
            self._changed.wait_for(lambda: self._committed >= ticket or self._file.error, timeout)
            return self._committed >= ticket

    def resize(self, limit_bytes: int) -> None:
        with self._changed:
            self._limit_bytes = limit_bytes
            self._submitted += 1
            self._changed.notify_all()

    def close(self, timeout: float) -> bool:
        """Whether the thread has ended."""
        with self._changed:
            self.release(everything=True)
            self._closing = True
            self._changed.notify_all()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _forget(self, key: object) -> None:
        if write := self._waiting.pop(key, None):
            self._waiting_bytes -= write.size

    def _keep_within(self, limit_bytes: int) -> None:
        if self._waiting_bytes <= limit_bytes:
            return
        for write in sorted(self._waiting.values(), key=lambda write: write.worth):
            self._forget(write.key)
            self.dropped["unwritten_records"] += 1
            if self._waiting_bytes <= limit_bytes * 0.9:
                break

    def _run(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                if self._file.error:
                    self._changed.wait_for(lambda: self._closing, RETRY_SECONDS)
                else:
                    self._changed.wait_for(
                        lambda: self._submitted > self._committed or self._closing, CHECK_SECONDS
                    )
                closing = self._closing
            self._commit()

    def _commit(self) -> None:
        with self._changed:
            ticket, batch = self._submitted, list(self._waiting.values())
        try:
            with self._file.writing() as connection:
                self._prepare()
                unfit = sum(not _apply(connection, write) for write in batch)
                more = self._keep_small(connection)
        except Exception:  # the file has noted it, and a bug must not end the thread
            with self._changed:
                self._changed.notify_all()
            return
        with self._changed:
            for write in batch:
                if self._waiting.get(write.key) is write:
                    self._forget(write.key)
            self.dropped["unwritten_records"] += unfit
            self._committed = ticket
            self._submitted += more
            self._file.recovered()
            self._changed.notify_all()

    def _keep_small(self, connection: sqlite3.Connection) -> bool:
        """True if there is more to do."""
        if self._transactions % TIDY_EVERY == 0:
            tidy(connection)
        self._transactions += 1
        if count := shed(connection, self._limit_bytes):
            self.dropped["old_records"] += count
        return release_pages(connection, used_bytes(connection) + SPARE_BYTES) or count > 0


def _apply(connection: sqlite3.Connection, write: Write) -> bool:
    """False for a row that SQLite can never take, which must not hold up the others."""
    try:
        for statement in write.statements:
            connection.execute(statement, write.parameters)
    except (OverflowError, UnicodeEncodeError, sqlite3.IntegrityError, sqlite3.DataError) as error:
        log.error("left out a row of %s (%s)", write.key[0], error)
        return False
    return True
