"""Bytes and calls, as they were counted."""

from typing import Literal, NamedTuple

from msgspec import Struct

from fastpath.monitor.records.diagnosis import Tls

GIB = 1 << 30
MAX_HISTORY_SECONDS = 30 * 86400
Route = Literal["file_to_socket", "socket_to_socket", "socket_to_file", "file_to_file"]
BlindSpot = Literal["io_uring", "32-bit", "seccomp"]


class Bytes(Struct, frozen=True, gc=False):
    """Delivered bytes by class, or bytes a second. `rebuffered` is an estimate."""

    fast: int = 0
    bounced: int = 0
    rebuffered: int = 0
    other: int = 0

    def __add__(self, more: "Bytes") -> "Bytes":
        return Bytes(
            self.fast + more.fast,
            self.bounced + more.bounced,
            self.rebuffered + more.rebuffered,
            self.other + more.other,
        )

    @property
    def relayed(self) -> int:
        return self.fast + self.bounced + self.rebuffered


class FlowKey(NamedTuple):
    route: Route | None  # `other` bytes have none
    port: int | None  # the listening port; a client has none


class Flow(Struct, kw_only=True):
    """Totals for one route and listening port. `other` bytes have no route."""

    route: Route | None
    port: int | None
    bytes: Bytes = Bytes()
    calls: Bytes = Bytes()  # the delivering system calls, by class
    cpu_seconds: float = 0.0  # a part of the processes' CPU time: only its sum over flows is exact
    ratio: float | None = None
    calls_per_gib: float | None = None
    cpu_ms_per_gib: float | None = None  # None where its processes served other flows meanwhile
    read_bytes: int = 0  # read into user space for this flow, from sockets and large files
    tls: Tls | None = None  # of the port, where there is a sign of it
    timed_bytes: int = 0  # the fast bytes and the copies' weight that `cpu_seconds` covers
    copied_weight: int = 0  # each copy weighs the larger of what it read and what it delivered
    read_and_sent_bytes: int = 0  # the part of `read_bytes` that a fast call then sent

    def __post_init__(self) -> None:
        """Fills in what an earlier release did not store."""
        if not self.timed_bytes and self.cpu_ms_per_gib:
            self.timed_bytes = round(self.cpu_seconds * 1000 / self.cpu_ms_per_gib * GIB)
        if not self.copied_weight and self.bytes.rebuffered:
            self.copied_weight = max(self.read_bytes, self.bytes.bounced + self.bytes.rebuffered)
            self.ratio = ratio_of(self.bytes.fast, self.copied_weight)
        self.copied_weight = self.copied_weight or self.bytes.bounced


class Syscall(Struct, kw_only=True):
    name: str
    calls: int
    errors: int  # EAGAIN included
    bytes: int
    refusal: str | None = None  # the last errno that refused a fast call, such as "EINVAL"


class ChunkCount(Struct, kw_only=True):
    """The bouncing reads within a quarter of a power of two, named by their most common size."""

    size: int
    calls: int
    bytes: int


class Point(Struct, gc=False):
    """One step of history."""

    time: float
    bytes: Bytes
    cpu_seconds: float
    ratio: float | None
    cpu_ms_per_gib: float | None
    seconds: int = 0  # how many of the step's seconds were watched
    copied_weight: int = 0


class Gap(Struct, gc=False):
    """Time that was not watched. With fewer `seconds` than it spans, they lie somewhere in it."""

    start: int
    end: int
    seconds: int

    @property
    def is_exact(self) -> bool:
        return self.seconds == self.end - self.start


class History(Struct, kw_only=True):
    """A step while the monitor ran has a point, even if idle. A missing step is a gap."""

    start: float
    end: float
    step: int
    points: list[Point]
    gaps: list[Gap] = []  # to the second, whatever the step


def ratio_of(fast: float, copied_weight: float) -> float | None:
    """The one measure."""
    return fast / (fast + copied_weight) if fast or copied_weight else None


def per_gib(amount: float, relayed: int) -> float | None:
    return amount * GIB / relayed if relayed else None
