"""Why a stack has no names: the count that each reason adds to, and the words for a person."""

from typing import NamedTuple


class FailureReason(NamedTuple):
    counter: str
    words: str  # they become `Stack.trouble`


class SamplingError(Exception):
    def __init__(self, failure: FailureReason) -> None:
        super().__init__(failure.words)
        self.failure = failure


BUSY = FailureReason("symbols_queue_full", "too many stacks were waiting for their names")
GONE = FailureReason("symbols_process_gone", "the process ended before it could be read")
DENIED = FailureReason(
    "symbols_unreadable",
    "the monitor may not read the process, which takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
)
UNOPENED = FailureReason("symbols_unreadable", "a file of the program could not be opened")
MALFORMED = FailureReason(
    "symbols_unreadable", "a file of the program could not be parsed as 64-bit little-endian ELF"
)
TOO_LARGE = FailureReason(
    "symbols_unreadable", "the program's symbols are over the limit on memory"
)
NO_GO_TABLE = FailureReason(
    "symbols_unreadable", "the program has no line table in the format of Go 1.18 or later"
)
TIMED_OUT = FailureReason(
    "symbols_timed_out", "the symbol worker ran out of time on the program, and will try again"
)
WORKER_FAILED = FailureReason(
    "symbols_worker_failed", "the symbol worker died or did not start, and will be started again"
)

NEVER_CAUGHT = "no sample has yet caught a thread as it moved bytes"  # which is no failure
SWITCHED_OFF = {  # nor is this
    "python": "Python's functions need python_stacks (or --python-stacks) switched on",
    "java": "Java's functions need java_stacks (or --java-stacks) switched on",
}
NO_PY_SPY = FailureReason("python_stacks_failed", "py-spy is not installed")
PY_SPY_FAILED = FailureReason(
    "python_stacks_failed",
    "py-spy could not read the process, for want of ptrace rights or support for its Python",
)

_JAVA = "java_stacks_failed"
NOT_HOTSPOT = FailureReason(_JAVA, "the process is not a HotSpot JVM")
ATTACH_DISABLED = FailureReason(_JAVA, "the JVM runs with -XX:+DisableAttachMechanism")
JVM_NOT_READY = FailureReason(_JAVA, "the JVM does not handle the signal that asks it to listen")
JVM_WITHOUT_TMP = FailureReason(_JAVA, "the JVM has no writable /tmp for its attach socket")
FOREIGN_SOCKET = FailureReason(_JAVA, "the attach socket in the JVM's /tmp is not the JVM's own")
JVM_DENIED = FailureReason(
    _JAVA, "the monitor may not act as the JVM's user, which takes CAP_SETUID and CAP_SETGID"
)
JVM_SILENT = FailureReason(_JAVA, "the JVM gave no thread dump in time")

OF_JVMS = (
    NOT_HOTSPOT,
    ATTACH_DISABLED,
    JVM_NOT_READY,
    JVM_WITHOUT_TMP,
    FOREIGN_SOCKET,
    JVM_DENIED,
    JVM_SILENT,
)
OF_BINARIES = (MALFORMED, TOO_LARGE, NO_GO_TABLE)  # asking again would change nothing
COUNTERS = (
    *(failure.counter for failure in (BUSY, GONE, UNOPENED, TIMED_OUT, WORKER_FAILED)),
    "python_stacks_failed",
    _JAVA,
)


def of_error(error: OSError) -> FailureReason:
    if isinstance(error, FileNotFoundError | ProcessLookupError):
        return GONE
    return DENIED if isinstance(error, PermissionError) else UNOPENED
