"""From sampled stacks to the function and line that a person should change."""

from collections import Counter
from collections.abc import Sequence

from fastpath.monitor.diagnosis.alibis import cross_examined
from fastpath.monitor.diagnosis.facts import Before, Facts, Symptom
from fastpath.monitor.diagnosis.runtimes import reader_of, recognise
from fastpath.monitor.diagnosis.suspects import location
from fastpath.monitor.records import Culprit, Runtime, Stack

_KNOWN_SHARE = 0.01  # of the healthy bytes. Go copies a sliver of every reply, even a fast one.
_NEW_SHARE = 0.04  # of the copied bytes


def find_culprit(
    stacks: Sequence[Stack], runtime: Runtime | None, before: Before | None = None
) -> Culprit | None:
    """The call site behind the most bytes, or None where the stacks do not show one."""
    runtime = recognise(runtime, stacks)
    return culprit_of(Facts(runtime=runtime, stacks=stacks, before=before))


def culprit_of(facts: Facts) -> Culprit | None:
    suspect = reader_of(facts.runtime).culprit(facts)
    return cross_examined(suspect, facts) if suspect else None


def blamed(part: str, facts: Facts) -> Culprit | None:
    """The culprit of a cause that knows whose fault it is: the outermost function so named."""
    frames = (frame for stack in facts.stacks for frame in reversed(stack.frames))
    site = next((frame for frame in frames if part in (frame.function or "")), None)
    if site is None or (facts.culprit and facts.culprit.wrapped_in == site.function):
        return facts.culprit
    return cross_examined(Culprit(wrapped_in=site.function, wrapped_at=location(site)), facts)


def copier_of(stack: Stack, runtime: Runtime | None) -> str | None:
    """A name for the function that copies, which stays the same from build to build."""
    return reader_of(recognise(runtime, [stack])).copier_of(stack)


def telling_stacks(
    stacks: Sequence[Stack], symptom: Symptom, runtime: Runtime | None, before: Before | None
) -> list[Stack]:
    """The stacks of the bytes in question, without the copiers that the healthy run had too."""
    by_time = [stack for stack in stacks if stack.unit == "samples"]
    if symptom == "bounced":  # The runs for its writes from memory may be from before it bounced.
        by_time = [stack for stack in by_time if stack.moved != "other"] or by_time
    by_bytes = [stack for stack in stacks if stack.unit == "bytes" and stack.moved != "fast"]
    # The probes cannot tell rebuffering across threads from a write out of memory.
    alike = [s for s in by_bytes if (s.moved == "bounced") == (symptom == "bounced")]
    known = _known_copiers(before.stacks, runtime) if before else set()
    new = [stack for stack in alike if copier_of(stack, runtime) not in known] if known else []
    # A known copier may be the one that grew, beside a new one that copies next to nothing.
    if new and _weight(new) >= _NEW_SHARE * _weight(alike):
        return [*by_time, *new]
    return [*by_time, *(alike or (stack for stack in by_bytes if stack.trouble))]


def _known_copiers(healthy: Sequence[Stack], runtime: Runtime | None) -> set[str]:
    by_bytes = [stack for stack in healthy if stack.unit == "bytes"]
    weights: Counter[str] = Counter()
    for stack in by_bytes:
        if stack.moved != "fast" and (copier := copier_of(stack, runtime)):
            weights[copier] += stack.weight
    floor = _KNOWN_SHARE * _weight(by_bytes)
    return {copier for copier, weight in weights.items() if weight >= floor}


def _weight(stacks: Sequence[Stack]) -> int:
    return sum(stack.weight for stack in stacks)
