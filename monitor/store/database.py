"""All that the collector keeps. Only opening, `load`, `sync`, `close` and `logins` wait."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from fastpath.monitor.errors import MonitorError
from fastpath.monitor.records import (
    Alert,
    Baseline,
    Bytes,
    Deployment,
    History,
    Service,
    StoreStatus,
)
from fastpath.monitor.store import rows, schema
from fastpath.monitor.store.folder import StateFolder
from fastpath.monitor.store.history import Recorder, Totals
from fastpath.monitor.store.logins import EndedLogins
from fastpath.monitor.store.notices import Notices
from fastpath.monitor.store.rows import Record
from fastpath.monitor.store.sqlite_file import WAL_BYTES, SqliteFile
from fastpath.monitor.store.writer import Writer

FLUSH_TIMEOUT_SECONDS = 30.0
# Of the size cap, what is left free for the logs and for the batch being written.
HEADROOM_BYTES, HEADROOM_SHARE = 3 << 20, 1 / 32  # whichever is more
LAST_TIME = 1 << 40

DROP_CAUSES = (
    "undelivered_alerts",
    "unwritten_records",
    "old_records",
    "history_seconds",
    "history_steps",
)

T = TypeVar("T")

log = logging.getLogger(__name__)


class Stored(msgspec.Struct):
    """Each list is in the order of its records' last saving."""

    services: list[Service]
    deployments: list[Deployment]
    baselines: list[Baseline]
    alerts: list[Alert]  # the open ones, and the latest past ones


class Store:
    """History has a file and a thread of its own, so that its bulk never delays an alert."""

    def __init__(self, state_dir: Path, max_bytes: int) -> None:
        self._notices = notices = Notices()
        self._max_bytes = max_bytes
        self._databases: list[SqliteFile] = []
        with contextlib.ExitStack() as undo:
            folder = StateFolder(Path(state_dir), notices)
            undo.callback(folder.close)
            for name, steps in ("fastpath.db", schema.RECORDS), ("history.db", schema.HISTORY):
                precious = steps is schema.RECORDS
                file = SqliteFile(folder, name, steps, notices, self._has_room, precious)
                undo.callback(file.close)
                self._databases.append(file)
            self._files = undo.pop_all()
        self._records, self._history = self._databases
        self.secret = folder.secret
        self.logins = EndedLogins(folder, notices)
        self.writer = Writer(self._records, self._records_limit(), prepare=folder.save)
        self._recorder = Recorder(self._history, self._history_limit)

    @property
    def notices(self) -> list[str]:
        """What was mended or lost in the last day, and what is heading for a loss."""
        return self._notices.recent() + [
            f"another program holds a transaction open on {file.path}, so its log grows; "
            "end it before the size cap stops the writing."
            for file in self._databases
            if file.pinned and not file.error
        ]

    def close(self) -> None:
        ended = [part.close(FLUSH_TIMEOUT_SECONDS) for part in (self.writer, self._recorder)]
        if self.writer.waiting:
            log.error("%d changes could not be written, and are lost", self.writer.waiting)
        if all(ended):
            self._files.close()

    def load(self) -> Stored:
        self.writer.release(everything=True)
        self.sync(FLUSH_TIMEOUT_SECONDS)
        latest = (
            f"SELECT rowid FROM alerts WHERE firing = 0 ORDER BY 1 DESC LIMIT {rows.PAST_ALERTS}"
        )
        return Stored(
            self.read("services", Service),
            self.read("deployments", Deployment),
            self.read("baselines", Baseline),
            self.read("alerts", Alert, f"firing = 1 OR rowid IN ({latest})"),
        )

    def read(self, table: str, kind: type[T], condition: str = "1") -> list[T]:
        """A table's committed bodies. One that cannot be decoded is left out, with a notice."""
        decoder = msgspec.json.Decoder(kind)
        records, unreadable = [], 0
        with self._records.reading() as connection:
            query = f"SELECT body FROM {table} WHERE {condition} ORDER BY rowid"
            for (body,) in connection.execute(query):
                try:
                    records.append(decoder.decode(body))
                except (msgspec.DecodeError, UnicodeDecodeError):
                    unreadable += 1
        if unreadable:
            self._notices.add(
                f"left out {unreadable} of the {table} in {self._records.path} as unreadable."
            )
        return records

    def save(self, records: Iterable[Record]) -> None:
        self.writer.submit(map(rows.upsert, records))

    def save_later(self, records: Iterable[Record]) -> None:
        """For changes that a crash may lose. The more there are, the longer they wait."""
        self.writer.hold(map(rows.upsert, records))

    def save_row(self, table: rows.KeyedTable, key: str, body: object | None) -> None:
        """A silence or a waiting mark. None deletes it."""
        self.writer.submit([rows.keyed_row(table, key, body)])

    def sync(self, timeout: float) -> bool:
        """Wait for what has been saved so far. Returns whether it is on disk."""
        return self.writer.wait(self.writer.submit([]), timeout)

    def needs_everything(self) -> bool:
        """True once after stored records may have been lost: save again all that is in memory."""
        if lost := self._records.incomplete.is_set():
            self._records.incomplete.clear()
        return lost

    def delete(self, records: Iterable[Record]) -> None:
        """A service takes its deployments, baselines, alerts and history with it."""
        doomed = list(records)
        self.writer.submit(map(rows.removal, doomed))
        for record in doomed:
            if isinstance(record, Service):
                self._recorder.forget(record.id)

    def record(
        self,
        time: float,
        usage: Mapping[str, tuple[Bytes, float]],
        elapsed: float | None = None,
        copies: Mapping[str, tuple[int, float]] | None = None,
        spans: Mapping[str, int] | None = None,
    ) -> None:
        """One reading's bytes and CPU seconds, by service id. Call it even when all are idle.

        `elapsed` is the time since the last reading, on a clock that is never set. Without it, a
        long stall cannot be told from a jump of `time`. `copies` has the weight and the CPU seconds
        of each service's copies, and `spans` the seconds that its amounts cover, if more than one.
        """
        self._recorder.record(time, usage, elapsed, copies or {}, spans or {})
        self.writer.release()

    def history(self, service_id: str | None, seconds: int, now: float) -> History:
        """The last `seconds`, up to 30 days, of one service or of the host."""
        return self._recorder.history(service_id, seconds, now)

    def history_between(self, service_id: str | None, start: float, end: float) -> History:
        """In the finest steps still kept, and from where the history begins if that is later."""
        if not 0 <= start < end < LAST_TIME:
            raise MonitorError(
                f"{start:.0f} to {end:.0f} is no span of time",
                "give `from` and a later `to`, in Unix seconds.",
            )
        return self._recorder.between(service_id, start, end)

    def totals(self, seconds: int, now: float) -> Totals:
        """Each service's sums over the last `seconds`, in whole steps."""
        return self._recorder.totals(max(now - seconds + 1, 0), now)

    def status(self) -> StoreStatus:
        error = self._records.problem() or self._history.problem()
        if not (self.writer.alive and self._recorder.alive):
            error = "a thread that writes the store has ended; restart the daemon"
        dropped = Counter({**self.writer.dropped, **self._recorder.dropped})
        return StoreStatus(
            bytes=self._size(),
            limit_bytes=self._max_bytes,
            error=error,
            queued_in_memory=self.writer.waiting if error else 0,
            dropped={cause: dropped[cause] for cause in DROP_CAUSES},
        )

    def resize(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.writer.resize(self._records_limit())
        self._recorder.flush()

    def _size(self) -> int:
        return sum(file.size() for file in self._databases)

    @property
    def _headroom(self) -> int:
        return max(HEADROOM_BYTES, int(HEADROOM_SHARE * self._max_bytes))

    def _has_room(self) -> bool:
        return self._size() + self._headroom // 2 <= self._max_bytes

    def _records_limit(self) -> int:
        return (self._max_bytes - self._headroom) // 2

    def _history_limit(self) -> int:
        # A log that an outside reader has lengthened is no reason to give up history.
        return self._max_bytes - self._headroom - self._records.size(log_limit=2 * WAL_BYTES)
