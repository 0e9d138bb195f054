"""The constants that the BPF programs and their reader share. They reach C as -D flags."""

import os
import time
from dataclasses import asdict, dataclass
from enum import IntEnum, IntFlag
from typing import NamedTuple


class Role(IntEnum):
    READ = 1
    WRITE = 2
    FAST = 3
    RING = 4  # only marks the process, where io_uring's requests cannot be followed
    OPTION = 5
    VMSPLICE = 6  # these two deliver nothing, and only tell what a pipe holds
    TEE = 7


class Shape(IntEnum):
    BUFFER = 0
    VECTORS = 1
    MESSAGE = 2
    MESSAGES = 3
    KEPT_VECTORS = 4  # copied to a map when an io_uring request was submitted


class Kind(IntEnum):
    NONE = 0
    FILE = 1
    SOCKET = 2
    PIPE = 3


class Path(IntEnum):
    """How bytes reached their destination. User space splits the unmatched ones further."""

    FAST = 0
    BOUNCED = 1
    UNMATCHED = 2
    LARGE = 3  # unmatched, in writes of LARGE_WRITE_BYTES or more
    REBUFFERED = 4  # unmatched, but fed by the same thread's reads


class Source(IntEnum):
    """What the bytes read are counted by."""

    SMALL_FILE = 0
    LARGE_FILE = 1
    SOCKET = 2


class Ticks(IntEnum):
    """Of the clock, by what a process spent them on. Those of deliveries are in their tallies."""

    READING_FILES = 0
    READING_SOCKETS = 1  # in bulk
    HELPING = 2  # between calls, on threads that write to no socket
    ALL = 3


class Call(IntEnum):
    """The counters of one system call."""

    COUNT = 0
    ERRORS = 1
    BYTES = 2
    REFUSAL = 3  # not a counter: the last errno that refused a fast call


class Unseen(IntFlag):
    IO_URING = 1
    COMPAT = 2
    SECCOMP = 4  # a supervisor may have answered a call in the kernel's place


class Trait(IntFlag):
    SMALL = 1  # the source is a small file
    INBOUND = 2  # from a client to a socket that was dialled


class Form(IntEnum):
    """Of a source's name."""

    NONE = 0  # clients, or memory that maps no file
    FILE = 1
    INET = 2
    INET6 = 3
    UNIX = 4


class Tls(IntEnum):
    UNKNOWN = 0
    USER = 1
    KERNEL = 2
    REFUSED = 3


class State(IntEnum):
    """Of a process's record."""

    VACANT = 0
    LIVE = 1
    ENDED = 2


class Phase(IntEnum):
    """Of a process. The files that it reads are noted until it has settled."""

    SETTLED = 0
    STARTING = 1
    RELOADING = 2
    RELOADING_BUSY = 3  # it serves meanwhile


class Pool(IntEnum):
    """The maps of which each user has a share."""

    RECORDS = 0
    EVEN_TALLIES = 1
    ODD_TALLIES = 2
    STACKS = 3
    SIGNALS = 4
    FREED_RECORDS = 5  # only the reader adds to these, and only the programs to RECORDS
    SOURCES = 6
    START_FILES = 7


class Sequel(IntEnum):
    """The programs that others jump to."""

    SPANS = 0
    BODY = 1
    SAMPLE = 2
    STACK = 3
    START_FILE = 4


class Flat(IntEnum):
    """The maps of one value, which the programs address directly."""

    BOARDS = 0
    SYSCALLS = 1
    CPUS = 2
    SHORTCUTS = 3
    THREADS = 4
    CONNECTIONS = 5
    TAILS = 6
    ORIGINS = 7
    LANES = 8


class Place(IntFlag):
    """Marks in the place of a stack's word, which is otherwise a multiple of 8."""

    OF_FRAME = 1  # it points into the stack, and is given in bytes from the stack pointer
    OF_REGISTER = 2  # it is the frame pointer, or arm64's link register


class Guard(IntEnum):
    """The busy programs that a preempted task can shut others out of."""

    CALLS = 0
    SUBMISSIONS = 1
    COMPLETIONS = 2
    PROCESSES = 3


class Member(IntEnum):
    WATCHED = 1
    LEFT_OUT = 2


class Drop(IntEnum):
    """Why something went uncounted. docs/counting.md says what each counts."""

    PROCESSES_FULL = 0
    TALLIES_FULL = 1
    FILLS_FULL = 2
    SCOPE_FULL = 3
    LOST_STACKS = 4
    MISSED_CALLS = 5
    CLOSED_DESCRIPTORS = 6
    UNMATCHED_VECTORS = 7
    SIGNALS_FULL = 8
    UNNAMED_PORTS = 9
    LOST_SOURCES = 10
    LOST_START_FILES = 11
    LOST_TIMINGS = 12


class Decoding(NamedTuple):
    role: Role
    shape: Shape = Shape.BUFFER
    flags_arg: int = 0
    source_arg: int = 0
    target_arg: int = 0


SYSCALLS = {
    "read": Decoding(Role.READ),
    "pread64": Decoding(Role.READ),
    "readv": Decoding(Role.READ, Shape.VECTORS),
    "preadv": Decoding(Role.READ, Shape.VECTORS),
    "preadv2": Decoding(Role.READ, Shape.VECTORS),
    "recvfrom": Decoding(Role.READ, flags_arg=3),
    "recvmsg": Decoding(Role.READ, Shape.MESSAGE, flags_arg=2),
    "recvmmsg": Decoding(Role.READ, Shape.MESSAGES, flags_arg=3),
    "write": Decoding(Role.WRITE),
    "pwrite64": Decoding(Role.WRITE),
    "writev": Decoding(Role.WRITE, Shape.VECTORS),
    "pwritev": Decoding(Role.WRITE, Shape.VECTORS),
    "pwritev2": Decoding(Role.WRITE, Shape.VECTORS),
    "sendto": Decoding(Role.WRITE),
    "sendmsg": Decoding(Role.WRITE, Shape.MESSAGE),
    "sendmmsg": Decoding(Role.WRITE, Shape.MESSAGES),
    "sendfile": Decoding(Role.FAST, source_arg=1, target_arg=0),
    "splice": Decoding(Role.FAST, source_arg=0, target_arg=2),
    "copy_file_range": Decoding(Role.FAST, source_arg=0, target_arg=2),
    "setsockopt": Decoding(Role.OPTION),
    "vmsplice": Decoding(Role.VMSPLICE, Shape.VECTORS),
    "tee": Decoding(Role.TEE, source_arg=0, target_arg=1),
    "io_uring_setup": Decoding(Role.RING),
    "io_uring_enter": Decoding(Role.RING),
}
COUNTED_SYSCALLS = [name for name, how in SYSCALLS.items() if how.role <= Role.FAST]
COUNTED_CALLS = [*COUNTED_SYSCALLS, "io_uring_read", "io_uring_write", "io_uring_splice"]

CGROUP_PATH_BYTES = 256
CPU_WORDS = 16  # of a struct cpu, which fills any cache line
LINE_BYTES = 64
LANE_WORDS = 16
CALL_LANE = 1 << 55  # a bit that no tally's key has
ACCOUNTS = 4096  # of shares: users, and last everyone
SLOT_MASK = (1 << 20) - 1  # of a serial
CAST_PLACEHOLDER = 0x7CA57  # no helper has this number
RARE_MARK = 0x7A4E7A4E  # a rare block loads this number; see layout.py
# What the programs no longer reach is left this long before it is freed. One runs for microseconds.
GRACE_SECONDS = 0.5
TIMED_ONE_IN = 256  # of the programs' runs
HEED_AT_FIRST = 1 << 16  # short calls of a process whose buffers are matched; see chatter.bpf.c
STARTING_SECONDS = 120  # after which a process has settled, even if it serves nothing
JIFFY_NS = round(time.clock_getres(6) * 1e9)  # that of CLOCK_MONOTONIC_COARSE


@dataclass(frozen=True)
class Limits:
    """The size of each map, in entries."""

    processes: int = 20480  # live ones, beyond which the idle give up their records
    retired: int = 12288  # more records, for those that begin or end between two readings
    tallies: int = 32768  # in use between two readings
    fills: int = 65536
    pipes: int = 16384
    stacks: int = 2048  # distinct ones between two readings
    sources: int = 16384  # distinct samples and their names, between two readings
    start_files: int = 4096  # between two readings
    members: int = 32768
    cgroups: int = 64
    timed: int = 4096  # processes with a timed run, between two readings
    exclusions: int = 4096  # running programs; one that is pushed out is excluded anew
    in_flight: int = 16384  # calls under way, on the kprobe engine
    signals: int = 1024  # processes that were told to reload since the last reading
    streams: int = 16384  # io_uring requests that take provided buffers, or send a message


def constants(limits: Limits) -> dict[str, int]:
    enumerations: tuple[type[IntEnum | IntFlag], ...]
    enumerations = (Role, Shape, Kind, Path, Source, Call, Unseen, Member, Drop)
    enumerations += (Trait, Tls, State, Pool, Sequel, Place, Form, Guard, Phase, Ticks, Flat)
    cpus = 1 << (os.sysconf("SC_NPROCESSORS_CONF") - 1).bit_length()
    return {
        **{
            f"{enumeration.__name__.upper()}_{name}": int(value)
            for enumeration in enumerations
            for name, value in enumeration.__members__.items()
        },
        **{f"MAX_{name.upper()}": size for name, size in asdict(limits).items()},
        "SYSCALL_NUMBERS": 512,
        "CALL_SLOTS": len(COUNTED_CALLS),
        "RING_SLOTS": len(COUNTED_SYSCALLS),
        "RECORDS": limits.processes + limits.retired,
        "SLOT_MASK": SLOT_MASK,
        "ACCOUNTS": ACCOUNTS,
        "POOLS": len(Pool),
        "CPU_WORDS": CPU_WORDS,
        "GUARDS": len(Guard),
        "CPUS": cpus,
        "LANES_A_CPU": 64,
        "LANES": 64 * min(cpus, 128),  # in each half. Older kernels hold a value to 4 MiB.
        "LINE_BYTES": LINE_BYTES,
        "LANE_WORDS": LANE_WORDS,
        "CALL_LANE": CALL_LANE,
        "SEQUELS": len(Sequel),
        "CAST_PLACEHOLDER": CAST_PLACEHOLDER,
        "RARE_MARK": RARE_MARK,
        "CALL_FIELDS": len(Call),
        "TICK_USES": len(Ticks),
        "JIFFY_NS": JIFFY_NS,
        "PATHS": len(Path),
        "SOURCES": len(Source),
        "DROP_CAUSES": len(Drop),
        "CGROUP_PATH_BYTES": CGROUP_PATH_BYTES,
        "NAME_BYTES": 256,
        "STARTING_SECONDS": STARTING_SECONDS,
        "TIMED_ONE_IN": TIMED_ONE_IN,
        "STACK_WORDS": 256,
        "PORT_BITS": 14,
        "RUN_BITS": 13,
        "TAIL_BITS": 17,
        "SCRAP_BYTES": 64,  # a read that asks for less writes to no map
        "HEED_AT_FIRST": HEED_AT_FIRST,
        "PIECE_BYTES": 1 << 10,  # the least that counts as a piece of a larger buffer
        "BULK_BYTES": 4 << 10,
        "LARGE_WRITE_BYTES": 16 << 10,
        "SMALL_FILE_BYTES": 64 << 10,
    }
