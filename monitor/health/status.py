"""The collector's status and its own cost."""

import os
import platform
import time
from collections import deque
from importlib.metadata import version

from fastpath.base.memory import kernel_bytes, resident_bytes
from fastpath.monitor.health.losses import Losses
from fastpath.monitor.health.overhead import Budget, Payer
from fastpath.monitor.inventory.window import WINDOW_READINGS
from fastpath.monitor.records import MapUsage, ReceiverStatus, Status, StoreStatus
from fastpath.monitor.watch import Watch
from fastpath.probes.overhead import Overhead
from fastpath.probes.reader import boot_time

STALE_SECONDS = 5
LATE_SECONDS = 1.5
_SURVEY_READINGS = 3
_WEIGHING_READINGS = 60  # that takes a look at each open descriptor, and seldom changes


class StatusTracker:
    """Written by the reading thread, and read without a lock, so that /healthz never waits."""

    def __init__(self, watch: Watch) -> None:
        self.losses = Losses()
        self.budget = Budget()
        self.blind: dict[str, str] = {}  # as of the last `check_blindness`
        self._watch = watch
        self._version = version("fastpath-monitor")
        self._started_at = time.time()
        self._read_at: float | None = None
        self._cpu = deque([(boot_time(), time.process_time())], maxlen=11)
        self._late = 0
        self._exact_from = 0  # the first reading whose recent figures hold no estimate
        self._dropped: dict[str, int] = {}
        self._maps: dict[str, MapUsage] = {}
        self._partly_unseen = 0
        self._helper_bytes, self._kernel_bytes = 0, kernel_bytes()
        self.warnings: list[str] = []

    def note_reading(self, now: float, wall: float, dropped: dict[str, int]) -> None:
        probes, inventory = self._watch.probes, self._watch.inventory
        self._weigh_overhead(now - self._cpu[-1][0])
        self._late += now - self._cpu[-1][0] > LATE_SECONDS
        self._cpu = deque([*self._cpu, (now, time.process_time())], maxlen=self._cpu.maxlen)
        self._dropped = self._watch.dropped() | dropped
        self.losses.note(self._dropped, now, probes.runs())
        if inventory.readings % _SURVEY_READINGS == 1:
            self._maps = {name: MapUsage(*usage) for name, usage in probes.usage().items()}
            self._partly_unseen = sum(bool(p.unseen) for p in inventory.processes.values())
            self._helper_bytes = sum(map(resident_bytes, self._watch.symbolizer.pids()))
            self.warnings = self._watch.warnings() + self.budget.warnings()
        if inventory.readings % _WEIGHING_READINGS == 1:
            self._kernel_bytes = kernel_bytes()
        self._read_at = wall

    def check_blindness(self, status: Status) -> dict[str, str]:
        self.blind = self.losses.current(status, self._watch.identification.overdue, boot_time())
        return self.blind

    def status(
        self,
        host: str,
        store: StoreStatus,
        receivers: list[ReceiverStatus],
        notices: list[str],
        unmatched_rules: list[str],
    ) -> Status:
        (first, cpu_before), *_, (last, cpu_after) = (self._cpu[0], *self._cpu)
        age = None if self._read_at is None else boot_time() - last
        reason = None
        if age is None:
            reason = "there has been no reading yet"
        elif age > STALE_SECONDS:
            reason = f"the last reading was {age:.0f} s ago"
        blind = list(self.blind.values())
        return Status(
            healthy=reason is None,
            reason=reason,
            version=self._version,
            host=host,
            kernel=platform.release(),
            engine=self._watch.probes.engine,
            loads=self._watch.probes.loads,
            counts_io_uring=self._watch.probes.sees_io_uring,
            scope=self._watch.probes.scope.describe(),
            started_at=self._started_at,
            read_at=self._read_at,
            reading_age_seconds=age,
            readings=self._watch.inventory.readings,
            late_readings=self._late,
            dropped=self._dropped,
            skipped_share=self.losses.skipped_share,
            maps=self._maps,
            warnings=[*blind, *self.warnings, *notices],
            blind=blind,
            unmatched_rules=unmatched_rules + self._watch.exclusion.unmatched(),
            partly_unseen=self._partly_unseen,
            store=store,
            receivers=receivers,
            collector_pid=os.getpid(),
            collector_cpu_seconds=time.process_time(),
            collector_cpu_cores=(cpu_after - cpu_before) / (last - first)
            if last - first > 1
            else None,
            collector_rss_bytes=resident_bytes(),
            helper_rss_bytes=self._helper_bytes,
            kernel_bytes=self._kernel_bytes,
            probe_cost=self.budget.cost,
            excluded=list(self._watch.exclusion.globs),
            estimated=self._watch.inventory.readings < self._exact_from,
        )

    def _weigh_overhead(self, seconds: float) -> None:
        probes, inventory = self._watch.probes, self._watch.inventory
        overheads = probes.overheads()
        processes = (*inventory.exited, *inventory.processes.values()) if overheads else ()
        services = {process.task.pid: process.service for process in processes}

        def payer_of(overhead: Overhead) -> Payer | None:
            if service := services.get(overhead.pid):
                return Payer(service.record.name, service.record.id)
            return Payer(overhead.name) if overhead.watched else None

        payers = [(payer_of(each), each) for each in overheads]
        self.budget.note(payers, seconds, self._watch.watched_share)
        if self._watch.watched_share < 1:
            self._exact_from = inventory.readings + WINDOW_READINGS
        probes.sample(self.budget.share)
