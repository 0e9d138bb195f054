"""What the runtimes that are sampled by time have in common."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.records import Stack


def samples(stacks: Sequence[Stack]) -> list[Stack]:
    return [stack for stack in stacks if stack.unit == "samples" and stack.frames]


def why_unknown(facts: Facts) -> str:
    if samples(facts.stacks):
        return "too few samples have caught a thread as it copied."
    reasons = [s.trouble for s in facts.stacks if s.unit == "samples" and s.trouble]
    return f"{reasons[-1]}." if reasons else "its functions have not been sampled yet."
