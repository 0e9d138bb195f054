"""The monitor's own health."""

from typing import Literal

from msgspec import Struct

from fastpath.monitor.records.deliveries import ReceiverStatus

ESTIMATED = "These figures are estimates: max_overhead had the probes watch for part of the time."


class MapUsage(Struct):
    entries: int
    limit: int


class StoreStatus(Struct, kw_only=True):
    bytes: int
    limit_bytes: int
    error: str | None = None  # set while writes fail, as with a full disk
    queued_in_memory: int = 0
    dropped: dict[str, int] = {}


class SharingStatus(Struct, kw_only=True):
    """Of the shared store of baselines. The counts are since the daemon started."""

    url: str
    error: str | None = None  # set while it is down or slow
    answered_at: float | None = None
    waiting: int = 0  # services to be looked up or published
    reads: int = 0
    writes: int = 0
    failures: int = 0
    refused: list[str] = []  # why each document that cannot be used is left alone


class ServiceCost(Struct, kw_only=True):
    name: str
    service_id: str | None  # None for an excluded program, or one that delivers nothing
    cores: float
    overhead: float | None  # 0.02 is 2% on top of its own CPU time


class ProbeCost(Struct, kw_only=True):
    """The CPU time that the probes take from other processes: estimates, of the last seconds."""

    cores: float  # of the whole host
    cpu_seconds: float  # since the daemon started
    services: list[ServiceCost]  # those that pay most
    max_overhead: float | None = None
    watched_share: float = 1.0  # of the last reading's time; below 1, all figures are estimates


class Status(Struct, kw_only=True):
    healthy: bool
    reason: str | None
    version: str
    host: str
    kernel: str
    engine: str
    scope: list[str]  # empty for the whole host
    started_at: float
    read_at: float | None
    reading_age_seconds: float | None
    readings: int
    late_readings: int
    dropped: dict[str, int]  # by cause, since the daemon started
    maps: dict[str, MapUsage]
    warnings: list[str]
    partly_unseen: int  # live processes with a blind spot
    store: StoreStatus
    receivers: list[ReceiverStatus]
    collector_pid: int
    collector_cpu_seconds: float
    collector_cpu_cores: float | None
    collector_rss_bytes: int
    blind: list[str] = []  # what is being missed now; these are among the warnings too
    unmatched_rules: list[str] = []  # that have met no traffic since the settings were loaded
    loads: Literal["direct", "portable"] | None = None  # how the probes read kernel memory
    counts_io_uring: bool | None = None  # otherwise its users are marked as partly unseen
    skipped_share: float | None = None  # of the last minute's calls, where the kernel preempts
    helper_rss_bytes: int = 0  # of the symbol worker and the stack samplers that run now
    kernel_bytes: int | None = None  # the probes' maps and programs
    baseline_store: SharingStatus | None = None
    probe_cost: ProbeCost | None = None
    excluded: list[str] = []  # the setting's globs
    estimated: bool = False  # `max_overhead` is in force, so recent figures are scaled samples
