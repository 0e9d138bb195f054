"""What a diagnosis is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from fastpath.monitor.records import Change, Culprit, Route, Runtime, Stack, Syscall, Tls

# How the bytes left the fast path, or what is wrong with it.
Symptom = Literal["bounced", "rebuffered", "from_memory", "read_as_well", "small_splices"]

FAST_CALLS = ("sendfile", "splice", "copy_file_range")
_SUITABLE: dict[Route | None, tuple[str, ...]] = {
    "file_to_socket": ("sendfile", "splice"),
    "socket_to_socket": ("splice",),
    "socket_to_file": ("splice",),
    "file_to_file": FAST_CALLS,
    None: ("splice",),  # from a pipe or a device
}

# Go's flush after a handler has returned can be sampled for all that the handler copied.
LAST_FLUSH = "net/http.(*response).finishRequest"


class Before(Struct, kw_only=True):
    """The healthy run that this one is compared with."""

    stacks: Sequence[Stack] = ()  # of every class
    toolchain: str | None = None
    route: Route | None = None
    tls: Tls | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Facts:
    runtime: Runtime | None
    program: str | None = None
    toolchain: str | None = None
    changed: Sequence[Change] = ()
    before: Before | None = None
    regressed: bool = False  # an alert fired or a check failed on these bytes
    symptom: Symptom = "bounced"
    route: Route | None = None  # None for bytes from memory, a pipe or a device
    shrinkage: float = 1.0  # bytes read for each byte that was rebuffered
    chunk_bytes: int | None = None
    syscalls: Sequence[Syscall] = ()
    tls: Tls | None = None
    host_has_ktls: bool = False
    stacks: Sequence[Stack] = ()  # of the bytes with the symptom, and those sampled by time
    fast_stacks: Sequence[Stack] = ()
    culprit: Culprit | None = None  # known by the time that the catalogue is asked

    @property
    def is_faulty(self) -> bool:
        """Replies from memory may be generated ones, which are nobody's fault."""
        return self.regressed or self.symptom != "from_memory"

    @property
    def was_fast(self) -> bool:
        return self.before is not None and self.before.route is not None

    @property
    def shrinks(self) -> bool:
        """Less is written than read: by compression, a range, a query or an abandoned download."""
        return self.symptom == "rebuffered" and self.shrinkage > 1.1

    @property
    def attempts(self) -> list[Syscall]:
        """Calls are counted by process, so one that cannot serve this route is about another."""
        return [call for call in self.syscalls if call.name in _SUITABLE[self.route] and call.calls]

    @property
    def errno(self) -> str | None:
        refusals = (call.refusal for call in self.attempts)
        return next((errno for errno in refusals if errno not in (None, "EAGAIN")), None)

    def shows(self, *parts: str) -> bool:
        """Whether most of one side's sampled weight is under a function named with one of these."""
        weights: dict[tuple[str, str], int] = {}
        for stack in self.stacks:
            found = any(part in (frame.function or "") for frame in stack.frames for part in parts)
            if not found and any(frame.function == LAST_FLUSH for frame in stack.frames):
                continue
            side = stack.side, stack.unit
            weights[side] = weights.get(side, 0) + (stack.weight if found else -stack.weight)
        return any(weight > 0 for weight in weights.values())
