"""Turns the kernel's running totals into readings, and frees the records of ended processes.

Its work follows the processes that did something since the last reading, not those that exist.
"""

import ctypes
import heapq
import time
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable, Set
from dataclasses import dataclass
from operator import sub
from typing import Any

from fastpath.probes.abi import GRACE_SECONDS, SLOT_MASK, Call, Limits, Pool, State, Ticks
from fastpath.probes.board import Board
from fastpath.probes.clock import Clock
from fastpath.probes.compiler import Build
from fastpath.probes.processes import Records, cpu_ns
from fastpath.probes.readings import Activity, Reading, Signal, StackSample, Task, TlsSign
from fastpath.probes.sends import Sends
from fastpath.probes.stacks import thinned
from fastpath.probes.start_files import StartFiles
from fastpath.probes.tables import Table
from fastpath.probes.tallies import Addition, Tallies, prevailing
from fastpath.probes.turns import Turns

_ENDED = int(State.ENDED)
_NS = 1e9
_WORTH_LISTING = 4 << 20  # bytes read by a task that has delivered none
_IDLE_CLOCKS = 500  # CPU clocks of idle tasks that one reading looks at
_IDLE_CPU_NS = 10_000_000  # that an idle task has to spend to be in a reading
_UNLISTED_SECONDS = 60  # a task's CPU time is kept for its first listing at most this long
_CALL_BYTES = 8 * len(Call)


def boot_time() -> float:
    """The clock of readings. It never steps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@dataclass(slots=True)
class _Seen:
    """What has been reported of a task."""

    pid: int
    image: int
    cpu_ns: int | None
    cpu_at: float  # when `cpu_ns` was read
    active_at: float = 0.0
    task: Task | None = None  # once it is listed
    identity: int = 0  # a hash of what `task` was made from
    totals: tuple[int, ...] = (0,) * (5 + len(Ticks))  # as `_totals` gives them
    left_out: bool = False


class Reader:
    def __init__(self, build: Build, sends: Sends, limits: Limits | None = None) -> None:
        module = build.module
        self._sends = sends
        self._most_live = (limits or Limits()).processes
        self._read_at = boot_time()
        self._board = Board(module)
        self.clock = Clock(build, self._board)
        self._records = Records(module, self._board)
        self._tallies = Tallies(module, self._board)
        self._stacks = Table(module, "stacks")
        self._start_files = StartFiles(module, self._board)
        self._sampled: dict[int, list[StackSample]] = defaultdict(list)  # by serial
        self._turns = Turns()
        self._signals = Table(module, "signals")
        layout = self._records.layout
        self._identity = slice(layout.serial.offset, layout.owner.offset)
        self._calls = slice(layout.calls.offset, ctypes.sizeof(layout))
        self._seen: dict[int, _Seen] = {}  # by serial
        self._disowned: dict[int, float] = {}  # and when
        self._rota: deque[int] = deque()
        self.usage: dict[str, tuple[int, int]] = {}

    def read(self, urgent: Set[int] | None = None) -> Reading:
        now = boot_time()
        # In this order: the tallies and stacks of a record that has ended are final.
        records = {record.serial: record for record in self._records.touched()}
        ended = {serial for serial, record in records.items() if record.state == _ENDED}
        ended.update(s for s, at in self._disowned.items() if now - at >= GRACE_SECONDS)
        # A stack never comes before its bytes, without which its process would not be listed.
        sampled = self._drain(self._stacks, Pool.STACKS)
        self._tallies.collect()
        progress = self._sends.look(now)
        self._start_files.collect(lambda: {seen.image for seen in self._seen.values()})
        # Last, so that a new worker never comes before the signal that it answers.
        signals = self._read_signals()

        pending = self._tallies.pending
        heard = ended.union(records, pending, progress, self._turns.waiting)
        heard.update(key.serial for key, _ in sampled)
        heard |= self._working_unheard(heard)
        if urgent is not None:
            urgent = ended.union(urgent, self._sends.advances.tasks)
        due = self._turns.due(heard, pending, urgent)
        for serial, stack in thinned(sampled, self._turns.waiting):
            self._sampled[serial].append(stack)
        additions = {serial: self._tallies.take(serial) for serial in due if serial in pending}
        self._sends.amend(additions, progress, now)

        activities = []
        for serial, readings in due.items():
            if serial not in records:
                records[serial] = self._records.copy(serial & SLOT_MASK)
            record, stacks = records[serial], self._sampled.pop(serial, [])
            if record.serial != serial or not record.state:
                self._turns.forget(serial)
            elif found := self._compare(record, serial in ended, additions.get(serial), now):
                found.stacks, found.readings = stacks, readings
                found.sending = serial in progress and progress[serial].sending
                found.start_files = self._start_files.take(found.task)
                activities.append(found)
        for serial in ended:
            self._records.free(serial, records[serial].owner)
            self._disowned.pop(serial, None)
            self._turns.forget(serial)
            del self._seen[serial]
        self._reclaim(now)
        self._tallies.lanes.prune(self._records.holds)

        self._read_at, room = now, self._records.limit
        self.usage["processes"] = len(self._seen), room
        self.usage["retired"] = len(ended), room
        self.usage["tallies"] = self._tallies.usage
        self.usage["sources"] = self._tallies.sources.usage
        self.usage["start_files"] = self._start_files.usage
        return Reading(now, activities, signals)

    def note_files_since(self, time: float | None) -> None:
        self._board.note_files_since(0 if time is None else max(time, 1))

    def note_gap(self, begins: bool) -> None:
        """Any thread may call this."""
        self._board.note_gap(begins)

    def forget(self, pid: int) -> None:
        """Drop the record of a process that has just been left out."""
        for record in self._records.touched(clear=False):
            self._known(record)
        self.forget_tasks(serial for serial, seen in self._seen.items() if seen.pid == pid)

    def forget_tasks(self, serials: Iterable[int]) -> None:
        for serial in serials:
            if seen := self._seen.get(serial):
                seen.left_out = True
                self._disown(serial)

    def close(self) -> None:
        self.clock.close()
        self._tallies.lanes.close()
        self._records.close()
        self._board.close()

    def _drain(self, table: Table, pool: Pool) -> list[tuple[Any, Any]]:
        keys, values = table.drain()
        self._board.reset(pool)
        self.usage[table.name] = (len(keys), table.limit)
        return list(zip(keys, values, strict=True))

    def _read_signals(self) -> list[Signal]:
        """A task that may have been told to reload is as good as new."""
        drained = self._drain(self._signals, Pool.SIGNALS)
        told = {signal.pid for signal, _ in drained}
        for serial, seen in self._seen.items() if told else ():
            if seen.pid in told:
                self._turns.forget(serial)
        return [Signal(signal.pid, signal.number, at / _NS) for signal, at in drained]

    def _known(self, record: Any) -> _Seen:
        if (seen := self._seen.get(record.serial)) is None:
            newborn = record.started_ns / _NS >= self._read_at
            seen = self._seen[record.serial] = _Seen(
                record.pid, record.image, 0 if newborn else None, self._read_at
            )
        return seen

    def _compare(
        self, record: Any, exited: bool, additions: list[Addition] | None, now: float
    ) -> Activity | None:
        """`additions` is empty, and not None, for a task whose long call is stalled."""
        seen = self._known(record)
        before = seen.cpu_ns
        after = record.cpu_ns if record.state == _ENDED else cpu_ns(seen.pid)
        seen.active_at = now
        self._tallies.lanes.add_to(record)
        totals = _totals(record)
        delivers, additions = additions is not None or record.opened, additions or []
        listed = seen.task or delivers or record.unseen or totals[0] >= _WORTH_LISTING
        read, small, bulk_files, bulk_sockets, turns, *ticks = map(sub, totals, seen.totals)
        if listed or before is None or now - seen.cpu_at > _UNLISTED_SECONDS:
            seen.cpu_ns, seen.cpu_at = after, now
        if not listed or seen.left_out:
            seen.totals = (0, *totals[1:])  # so it is listed with all that it read before
            return None

        seen.totals, raw = totals, bytes(record)
        if (identity := hash(raw[self._identity])) != seen.identity or not seen.task:
            seen.task, seen.identity = _task(record), identity
        signs: Counter[TlsSign] | None = None
        for tally, sign in additions:
            if sign:
                signs = signs or Counter()
                signs[sign] += tally.bytes
        known = before is not None and after is not None and after >= before
        return Activity(
            seen.task,
            exited,
            (after - before) / _NS if known else None,  # type: ignore[operator]
            [t for t, _ in additions if t.calls or t.bytes or t.read or t.reclaimed],
            bulk_files,
            bulk_sockets,
            turns,
            record.unseen,
            calls=_trimmed(raw[self._calls]),
            read_bytes=read,
            small_file_bytes=small,
            tls=prevailing(signs) if signs else [],
            tick_seconds=self.clock.period,
            ticks=tuple(ticks),
        )

    def _disown(self, serial: int) -> None:
        if serial not in self._disowned and self._records.disown(serial & SLOT_MASK):
            self._disowned[serial] = boot_time()

    def _reclaim(self, now: float) -> None:
        """Make room in a crowd: first from those that were never listed, then the longest idle."""
        excess = len(self._seen) - len(self._disowned) - self._most_live
        if excess <= 0:
            return
        ranks = (
            (seen.task is not None, seen.active_at, serial)
            for serial, seen in self._seen.items()
            if serial not in self._disowned
        )
        # With some to spare, so that not every reading has to search.
        for _, active_at, serial in heapq.nsmallest(excess + self._most_live // 64, ranks):
            if active_at < now:
                self._disown(serial)

    def _working_unheard(self, heard: Container[int]) -> set[int]:
        """Listed tasks that spend CPU time without a transfer, as when they compress a reply."""
        if not self._rota:
            self._rota.extend(self._seen)
        working = set()
        for _ in range(min(_IDLE_CLOCKS, len(self._rota))):
            seen = self._seen.get(serial := self._rota.popleft())
            if not seen or not seen.task or serial in heard or serial in self._disowned:
                continue
            if (cpu_ns(seen.pid) or 0) - (seen.cpu_ns or 0) >= _IDLE_CPU_NS:
                working.add(serial)
        return working


def _totals(record: Any) -> tuple[int, ...]:
    """Bytes read, those of small files, the bulk of files and of sockets, turns and ticks."""
    small, small_bulk, large, large_bulk, socket, socket_bulk = record.reads[:]
    read = large + large_bulk + socket + socket_bulk
    files = small + small_bulk, small_bulk + large_bulk
    return read, *files, socket_bulk, record.turns, *record.ticks


def _trimmed(calls: bytes) -> bytes:
    """Without the calls at the end that were never made, since one copy a process is kept."""
    return calls[: -(-len(calls.rstrip(b"\0")) // _CALL_BYTES) * _CALL_BYTES]


def _task(record: Any) -> Task:
    return Task(
        serial=record.serial,
        pid=record.pid,
        uid=record.uid,
        comm=record.comm.decode(errors="replace"),
        exe_name=record.exe_name.decode(errors="replace"),
        exe_inode=record.exe_inode,
        exe_size=record.exe_size,
        cgroup=record.cgroup,
        image=record.image,
        started=record.started_ns / _NS,
        origin_pid=record.origin_pid,
        origin_parent_pid=record.origin_parent_pid,
        origin_started=record.origin_started_ns / _NS,
    )
