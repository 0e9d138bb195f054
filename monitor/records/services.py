"""Processes, deployments, services and what is normal for them."""

from typing import Literal

from msgspec import Struct

from fastpath.monitor.records.changes import Build, Release
from fastpath.monitor.records.costs import Costs
from fastpath.monitor.records.diagnosis import Diagnosis, Runtime, Stack, Tls
from fastpath.monitor.records.sources import SourceGroup, SourceShare
from fastpath.monitor.records.traffic import BlindSpot, Bytes, ChunkCount, Flow, Route, Syscall

Change = Literal["binary", "toolchain", "arguments", "restart", "reload", "image"]


class Process(Struct, kw_only=True):
    pid: int
    service: str
    service_id: str
    deployment_id: str | None
    exited: bool
    first_seen: float
    bytes: Bytes  # since first seen
    ratio: float | None  # this and the next four are recent: the last few seconds
    rate: Bytes
    chunk_bytes: int | None
    cpu_ms_per_gib: float | None
    cpu_cores: float | None
    unseen: list[BlindSpot] = []
    sparkline: list[float | None] = []  # the ratio in each of the last 30 readings, oldest first
    read_bytes: int = 0  # into user space, from sockets and large files, since first seen
    sending: bool = False  # inside one long fast call, whose bytes count as it goes
    deployment_number: int | None = None


class Deployment(Struct, kw_only=True):
    id: str
    service_id: str
    number: int  # counts from 1 within the service
    started_at: float
    last_seen: float
    live: bool = True
    changed: list[Change] = []  # empty for the first one seen
    version: str | None = None
    runtime: Runtime | None = None
    build_id: str | None = None
    toolchain: str | None = None
    binary_digest: str | None = None  # of the file's identity, for when there is no build id
    arguments_digests: list[str] = []
    origins: list[str] = []  # the processes it began with, to know them after a restart
    flows: list[Flow] = []
    chunk_bytes: int | None = None
    chunks: list[ChunkCount] = []
    syscalls: list[Syscall] = []
    stacks: list[Stack] = []
    diagnosis: Diagnosis | None = None
    fast_stacks: list[Stack] = []  # of its fast calls; `stacks` has those that copy
    read_bytes: int = 0
    image: str | None = None  # its container's
    sources: list[SourceShare] = []  # of each port, the heaviest first
    ended_at: float | None = None
    costs: Costs | None = None
    build: Build | None = None
    estimated: bool = False  # some of its counts were scaled up under `max_overhead`

    @property
    def release(self) -> Release:
        return Release(
            build_id=self.build_id,
            number=self.number,
            version=self.version,
            image=self.image,
            started_at=self.started_at,
            build=self.build,
        )


class Copier(Struct, frozen=True):
    """One way in which an outlet's bytes pass through user space while it is healthy."""

    route: Route | None  # None for writes from memory
    how: Literal["bounced", "rebuffered", "estimated", "memory"]
    chunk_bytes: int | None  # of a bounce, rounded down to a power of two
    rate: float  # bytes a second
    share: float  # of the outlet's bytes


class Baseline(Struct, kw_only=True):
    service_id: str
    route: Route
    port: int | None
    deployment_id: str  # the last good one
    established_at: float
    ratio: float  # the best that it has sustained
    rate: Bytes  # a second
    small_files_fast: bool = False
    cpu_ms_per_gib: float | None = None
    accepted: bool = False
    replaced: "Baseline | None" = None  # what undoing the acceptance restores
    stacks: list[Stack] = []  # while it was healthy: of the fast call, of known copiers, by time
    toolchain: str | None = None
    tls: Tls | None = None
    pooled: bool = False  # of all the service's short-lived ports together
    copiers: list[Copier] | None = None  # None where only `rate` is known
    proved_by: str | None = None  # the latest deployment whose copiers are among them
    uploads_fast: bool = False
    seconds: float = 0.0  # how much time the rates stand for
    spread: float | None = None  # this and the next two are no longer measured
    copied_spread: float | None = None
    peak_bytes: int | None = None
    lull_seconds: float = 0.0  # the longest pause in the fast bytes while others went on
    accepted_alert: str | None = None
    sources: list[SourceGroup] = []  # none where it was stored before there were any
    usual_ratio: float | None = None  # that of the last good deployment
    inherited_from: str | None = None  # the program whose port its service took over
    imported_from: str | None = None  # a file or the shared store, until a deployment here is good
    shared: bool = False  # it has been held against the shared store's
    provisional: bool = False  # it was learned while the shared store had yet to answer
    decided_at: float = 0.0  # of the last acceptance, or its undoing
    release: Release | None = None  # the last good deployment, which may be forgotten by now


class Service(Struct, kw_only=True):
    """The identity that outlives a restart."""

    id: str
    name: str
    uid: int
    user: str | None = None
    unit: str | None = None
    workload: str | None = None
    first_seen: float
    last_seen: float
    pending_version: str | None = None  # a mark that waits for the next deployment
    label: str | None = None  # the application that it runs, where its name is only the server's
    namespace: str | None = None  # its pods'
    was_fast: bool = False  # a deployment of it has sent a MiB on the fast path
    reset_at: float = 0.0  # when its baselines were last reset, on any host
    estimated_at: float | None = None  # when its counts were last scaled up under `max_overhead`
