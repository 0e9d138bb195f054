"""What the probes hand out. Plain data, so that a recording can be replayed."""

import errno
from array import array
from typing import Literal, NamedTuple

from msgspec import Struct

from fastpath.probes.abi import COUNTED_CALLS, Call, Kind, Path, Place, Ticks


class Task(Struct, frozen=True, gc=False):
    """One program image in one process, as the kernel saw it. The names are untrusted."""

    serial: int  # never reused
    pid: int
    uid: int
    comm: str
    exe_name: str
    exe_inode: int
    exe_size: int
    cgroup: int
    image: int  # shared by forks, different after each exec; derived from addresses, so private
    started: float  # seconds since boot
    origin_pid: int  # the eldest ancestor with the same image
    origin_parent_pid: int
    origin_started: float


class SourceSample(Struct, gc=False):
    """Where some of a tally's bytes came from. The names are untrusted.

    With neither folders nor an upstream, they came from clients or, in a large or unmatched
    tally, from memory that maps no file.
    """

    folders: tuple[str, ...] | None  # of a file, from the process's own root down; "*" was cut
    ending: str = ""  # of the file's name, in lower case, such as ".gif"
    upstream: str | None = None  # "10.0.0.7:8080", "[::1]:80", "unix:/run/app.sock" or "unix"
    weight: int = 0  # the bytes that it stands for
    samples: int = 1


class Tally(Struct, gc=False):
    """Bytes delivered one way since the last reading."""

    path: Path
    source: Kind
    target: Kind
    port: int | None
    small: bool  # from files of at most 64 KiB
    bytes: int
    calls: int
    chunk: int = 0
    reclaimed: int = 0  # the part of `bytes` that an unmatched tally reported already
    read: int = 0  # into user space for these bytes; a bounce read its own `bytes`
    inbound: bool = False  # from a client to a socket that was dialled
    sources: list[SourceSample] = []  # `bytes` is shared out in proportion to their weights
    # Of a large or unmatched tally: what other threads had just read. A hint, not a measurement.
    read_elsewhere: list[SourceSample] = []
    sending: int = 0  # ticks in the calls that delivered these bytes
    working: int = 0  # ticks between the calls of a copy, on the thread that read and wrote
    ticked: list[SourceSample] = []  # the sources of both, with ticks for weights


# In place of a place: among `frames` the frame pointer, and among `code` arm64's link register.
IN_REGISTER = int(Place.OF_REGISTER)


class Snapshot(Struct, frozen=True, gc=False):
    """All that unwinding needs of a stack. Places are in bytes from the stack pointer."""

    pc: int
    code: dict[int, int]  # the words that point into code, by place
    frames: dict[int, int]  # the places that other words point at, by their own


# Go's frames, innermost first, or what it takes to find other code's.
RawStack = tuple[int, ...] | Snapshot


class StackSample(Struct, gc=False):
    reading: bool
    source: Kind
    target: Kind
    port: int | None
    addresses: tuple[int, ...]  # innermost first; with a snapshot, only the first is known yet
    bytes: int
    path: Path = Path.BOUNCED
    snapshot: Snapshot | None = None

    @property
    def stack(self) -> RawStack:
        return self.snapshot or self.addresses


class Signal(Struct, gc=False):
    """One that may mean "reload". It can be for any process on the host."""

    pid: int
    number: int
    time: float  # seconds since boot


class StartFile(Struct, frozen=True, gc=False):
    """A changed file that a process read as it started or reloaded. The names are untrusted."""

    folders: tuple[str, ...]  # from the process's own root down; "*" was cut
    name: str
    changed_at: float  # its ctime, in Unix seconds
    start: float  # when the process started or was told to reload, in seconds since boot
    while_serving: bool = False
    follows_old: bool = False  # the process had read a file that has not changed


class TlsSign(Struct, frozen=True, gc=False):
    """Who encrypted most of what a task sent from a listening port since the last reading."""

    port: int
    mode: Literal["user", "kernel", "refused"]  # the last asked for kTLS, and did not get it
    errno: str | None = None  # of the refusal, such as "ENOENT"


class CallCounts(NamedTuple):
    calls: int
    errors: int
    bytes: int
    refusal: str | None


class Activity(Struct, gc=False):
    """What one task did since the last reading."""

    task: Task
    exited: bool = False  # or it replaced its image, or was idle in a crowd and lost its record
    cpu_seconds: float | None = None
    tallies: list[Tally] = []
    bulk_file_bytes: int = 0  # read in calls of 4 KiB or more
    bulk_socket_bytes: int = 0
    turns: int = 0  # unmatched writes that followed a bulk read of something else
    unseen: int = 0  # abi.Unseen
    stacks: list[StackSample] = []
    calls: bytes = b""  # totals since first seen, packed until `unpack_calls` needs them
    read_bytes: int = 0  # from sockets and from files over 64 KiB, in calls of any size
    small_file_bytes: int = 0
    tls: list[TlsSign] = []  # one a port at most, and none for a port that gave no sign
    sending: bool = False  # inside one fast call since the last reading. It is in each reading.
    start_files: tuple[StartFile, ...] = ()  # read by any process with its image
    tick_seconds: float | None = None  # the CPU time that a tick stands for; None without a clock
    ticks: tuple[int, ...] = (0,) * len(Ticks)  # beside the tallies'
    readings: int = 1  # that it covers, if it has waited for its turn


class Runs(Struct):
    """How often the kernel ran one of the programs, and how often it skipped it."""

    done: int
    skipped: int


class Reading(Struct):
    """Only tasks that did something, and have delivered bytes, read in bulk or a blind spot."""

    time: float  # seconds since boot
    activities: list[Activity]
    signals: list[Signal] = []
    watched_share: float = 1.0  # of its time, for which the probes were attached


def unpack_calls(*packed: bytes) -> dict[str, CallCounts]:
    """The system calls and io_uring requests that these tasks made together, by name."""
    size, width = max(map(len, packed), default=0), len(Call)
    words = array("Q", b"".join(each.ljust(size, b"\0") for each in packed))
    found, stride = {}, size // words.itemsize
    for name, start in zip(COUNTED_CALLS, range(0, stride, width), strict=False):
        if calls := sum(words[start::stride]):
            errors, moved, refusals = (words[start + field :: stride] for field in range(1, width))
            refusal = next(filter(None, reversed(refusals)), None)
            refused = errno.errorcode.get(refusal, str(refusal)) if refusal else None
            found[name] = CallCounts(calls, sum(errors), sum(moved), refused)
    return found
