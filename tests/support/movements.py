"""What mover.c and ringer.c deliver, by arithmetic, for each of their command lines."""

import zlib

from tests.support.programs import PROGRAMS, build_c

TOTAL, CHUNK, HEADER, SMALL, ROUNDS = 1000003, 32768, 101, 1009, 211
CHUNKS = -(-TOTAL // CHUNK)
BATCH = sum(range(SMALL, SMALL + 7))
MARK = 4099

LOOKALIKES = {"fast file socket": ROUNDS * 40}
SANDBOXED = {
    "seccomp_trap": LOOKALIKES,
    "seccomp_error": LOOKALIKES,
    "seccomp_kill": LOOKALIKES,
    "emulation": LOOKALIKES,
    "supervisor": LOOKALIKES,
    "lenient_supervisor": {
        "fast file socket": 53 * MARK,
        "bounced file socket": 53 * MARK,
        "unmatched socket": SMALL,
    },
}
WORKERS, TURNS = 4, 2003  # of contenders.c

DELIVERED = {
    "sendfile file tcp": {"fast file socket": TOTAL},
    "sendfile file tcp6": {"fast file socket": TOTAL},
    "sendfile file unix": {"fast file socket": TOTAL},
    "sendfile file file": {"fast file file": TOTAL},
    "sendfile_to_pipe file tcp": {"fast file socket": TOTAL},
    "range file file": {"fast file file": TOTAL},
    "splice tcp tcp": {"fast socket socket": TOTAL},
    "splice unix tcp6": {"fast socket socket": TOTAL},
    "splice tcp file": {"fast socket file": TOTAL},
    "splice file tcp": {"fast file socket": TOTAL},
    "written_pipe": {"unmatched socket": TOTAL},
    "vmsplice": {"unmatched socket": TOTAL},
    "vmsplice_out": {"bounced file socket": TOTAL},
    "header_in_pipe": {"fast file socket": 2 * TOTAL, "unmatched socket": 2 * CHUNKS * HEADER},
    "reused_pipe": {"fast file socket": TOTAL},
    "blocked_writer": {"unmatched socket": TOTAL},
    "childs_pipe": {"fast pipe socket": TOTAL},
    "read file tcp": {"bounced file socket": TOTAL},
    "read tcp6 unix": {"bounced socket socket": TOTAL},
    "read tcp file": {"bounced socket file": TOTAL},
    "read file file": {"bounced file file": TOTAL},
    "recv tcp tcp": {"bounced socket socket": TOTAL},
    "readv file tcp": {"bounced file socket": TOTAL},
    "recvmsg tcp tcp": {"bounced socket socket": TOTAL},
    "offsets file file": {"bounced file file": TOTAL},
    "peek tcp tcp": {"bounced socket socket": TOTAL},
    "partial_writes file unix": {"bounced file socket": TOTAL},
    "pieces file tcp": {"bounced file socket": TOTAL},
    "filling_up tcp tcp": {"bounced socket socket": TOTAL},
    "neighbours file tcp": {"bounced file socket": TOTAL},
    "pooled_threads": {"bounced file socket": 32 * 7 * CHUNK},
    "pool": {"bounced file socket": TOTAL},
    "gathering": {"bounced file socket": TOTAL},
    "odd_pieces": {"bounced file socket": TOTAL},
    "short_pieces": {"bounced file socket": TOTAL},
    "length_prefix file tcp": {"bounced file socket": TOTAL},
    "threads file tcp": {"bounced file socket": TOTAL},
    "most_vectors file tcp": {"bounced file socket": TOTAL},
    "header_vector file tcp": {"bounced file socket": TOTAL, "unmatched socket": CHUNKS * HEADER},
    "header_in_place file tcp": {"bounced file socket": TOTAL, "unmatched socket": CHUNKS * HEADER},
    "messages": {"bounced socket socket": BATCH, "unmatched socket": BATCH},
    "most_messages": {"unmatched socket": 1024 * HEADER},
    "measuring": {"bounced socket socket": SMALL, "unmatched socket": SMALL},
    "failing": {"unmatched socket": SMALL},
    "reused_number": {"bounced file socket": ROUNDS * SMALL, "bounced file file": ROUNDS * SMALL},
    "high_numbers": {"bounced file socket": 3 * SMALL},
    "options_of_nothing": {"unmatched socket": SMALL},
    "crowd": {"bounced file socket": 1000 * 997},
    "blocked_readers": {"bounced socket socket": 200 * SMALL},
    "forks": {"bounced file socket": 53 * SMALL},
    "second_buffer file tcp": {"unmatched socket": TOTAL},
    "replies tcp": {"unmatched socket": 105 * 307 + 106 * HEADER},
    "logging file file": {"unmatched file": CHUNKS * HEADER},
    "generating": {"unmatched socket": ROUNDS * CHUNK},
    "generating_on_request tcp tcp": {"unmatched socket": ROUNDS * CHUNK},
    "small_reads file tcp": {"unmatched socket": TOTAL},
    "shrinking file tcp": {"unmatched socket": CHUNKS * 37},
    "read_then_sendfile file tcp": {"fast file socket": TOTAL, "unmatched socket": HEADER},
    "scanning file tcp": {"unmatched socket": (CHUNKS + 1) * SMALL},
    "single_bytes file tcp": {"bounced file socket": ROUNDS},
    "lines file tcp": {"bounced file socket": 7 * HEADER},
    "int80": {},
    **SANDBOXED,
}

# The bytes read, and those of them that are credited to a tally other than a bounce, by its path.
READ = {
    "read file tcp": (TOTAL, {}),
    "sendfile file tcp": (0, {}),
    "peek tcp tcp": (TOTAL, {}),
    "second_buffer file tcp": (TOTAL, {"rebuffered": TOTAL}),
    "small_reads file tcp": (TOTAL, {"rebuffered": TOTAL}),
    "written_pipe": (TOTAL, {"rebuffered": TOTAL}),
    "vmsplice": (TOTAL, {"rebuffered": TOTAL}),
    "shrinking file tcp": (TOTAL, {"rebuffered": TOTAL}),
    "read_then_sendfile file tcp": (TOTAL, {"fast": TOTAL}),
    "scanning file tcp": (TOTAL, {}),
}

BY_RING = {
    "read file tcp": {"bounced file socket": TOTAL},
    "read tcp file": {"bounced socket file": TOTAL},
    "recv tcp tcp": {"bounced socket socket": TOTAL},
    "waiting_for_all tcp tcp": {"bounced socket socket": TOTAL},
    "readv file file": {"bounced file file": TOTAL},
    "recvmsg tcp unix": {"bounced socket socket": TOTAL},
    "linked file tcp": {"bounced file socket": TOTAL},
    "workers file tcp": {"bounced file socket": TOTAL},
    "polled file tcp": {"bounced file socket": TOTAL},
    "registered file tcp": {"bounced file socket": TOTAL},
    "provided file tcp": {"bounced file socket": TOTAL},
    "buffer_ring tcp tcp": {"bounced socket socket": TOTAL},
    "multishot tcp tcp": {"bounced socket socket": TOTAL},
    "zero_copy file tcp": {"bounced file socket": TOTAL},
    "mixed file tcp": {"bounced file socket": TOTAL},
    "splice file tcp": {"fast file socket": TOTAL},
    "splice tcp tcp": {"fast socket socket": TOTAL},
    "written_pipe": {"unmatched socket": TOTAL},
    "registered_splice file tcp": {"fast file socket": TOTAL},
    "generating": {"unmatched socket": ROUNDS * SMALL},
}
UNDECODED = ("skipping", "overflowing", "multishot_messages tcp")

_ARM64 = "aarch64-linux-gnu"


def build_contenders():
    return build_c("contenders", "-static")


def build_mover(name="mover", arm64_root=None):
    headers = b"".join(path.read_bytes() for path in sorted(PROGRAMS.glob("*.h")))
    header = f"-DHEADERS={zlib.crc32(headers)}"  # so that a change rebuilds
    rings = ["-Wl,--whole-archive,-luring,--no-whole-archive"] if name == "ringer" else []
    flags = [header, "-static", *rings]  # a loader's reads would be counted too
    if not arm64_root:
        return build_c(name, *flags)
    flags += [f"-idirafter{arm64_root}/usr/include", f"-idirafter{arm64_root}/usr/include/{_ARM64}"]
    flags = [f.replace("-luring", f"{arm64_root}/usr/lib/{_ARM64}/liburing.a") for f in flags]
    return build_c(name, *flags, compiler=f"{_ARM64}-gcc")
