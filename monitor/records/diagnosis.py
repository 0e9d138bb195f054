"""Stacks, and what is concluded from them."""

from typing import Literal

from msgspec import Struct

Runtime = Literal[
    "go", "python", "node", "java", "nginx", "haproxy", "native", "ruby", "php", "rust",
    "dotnet", "erlang", "perl",
]  # fmt: skip
Verdict = Literal[
    "idle", "fast", "inefficient", "bouncing", "rebuffering", "from_memory", "reading", "sending"
]

_FOUND = {
    "comparison": "by comparison with the healthy run",
    "inference": "by inference from these stacks alone",
    "undecided": "unknown: the stacks do not single out one culprit",
}


class Frame(Struct, frozen=True):
    function: str | None
    file: str | None = None
    line: int | None = None
    has_read_from: bool | None = None  # only for a Write method in Go: whether its type has


class Stack(Struct, kw_only=True):
    side: Literal["read", "write"]
    frames: tuple[Frame, ...]  # innermost first
    weight: int
    unit: Literal["bytes", "samples"] = "bytes"  # "samples" were taken by time, not by bytes
    moved: Literal["fast", "bounced", "rebuffered", "other"] = "bounced"  # the class of its bytes
    trouble: str | None = None  # why frames are missing or unnamed, as the end of a sentence


class Culprit(Struct, kw_only=True):
    wrapper: str | None = None
    caller: str | None = None
    location: str | None = None
    sampled_by: Literal["bytes", "time"] = "bytes"
    # With the healthy run's stacks, from these alone, or not at all: then see `candidates`.
    found_by: Literal["comparison", "inference", "undecided"] = "inference"
    candidates: list[str] = []  # what else may be at fault, the likeliest first
    wrapped_in: str | None = None  # the function that applies the wrapper
    wrapped_at: str | None = None  # and its `file:line`

    def describe(self) -> list[tuple[str, str]]:
        """What is known, as labels and untrusted text, in the order to show it."""
        found = _FOUND[self.found_by]
        if self.sampled_by == "time":
            found += "; sampled by time, and not by bytes"
        facts = [
            ("Wrapper", self.wrapper),
            ("Wrapped", " at ".join(filter(None, [self.wrapped_in, self.wrapped_at]))),
            ("Caller", self.caller),
            ("Location", self.location),
            ("Candidates", ", ".join(self.candidates)),
            ("Found", found),
        ]
        return [(label, fact) for label, fact in facts if fact]


class Tls(Struct, frozen=True, kw_only=True):
    """Where a port encrypts. "refused" is in user space, after asking for kTLS."""

    mode: Literal["user", "kernel", "refused"]
    errno: str | None = None


class PossibleCause(Struct, frozen=True, kw_only=True):
    """One that fits what was measured, as its rivals do."""

    id: str  # of its entry in the catalogue
    check: str  # what to look at, and what to do if it is so


class Diagnosis(Struct, kw_only=True):
    verdict: Verdict
    summary: str
    copier: str | None = None
    fast_call: Literal["used", "never_tried", "refused"] | None = None
    errno: str | None = None
    cost: str | None = None
    culprit: Culprit | None = None
    stack_note: str | None = None  # why there is no culprit
    fixes: list[str] = []  # for `cause`
    cause: str | None = None  # the id of the entry in the catalogue that the evidence singles out
    tls: Tls | None = None
    possible_causes: list[PossibleCause] = []  # where there is no `cause`; the likeliest first
