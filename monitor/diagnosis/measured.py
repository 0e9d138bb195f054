"""What was measured, in words. They hold for any program, and guess nothing."""

from collections.abc import Sequence

from fastpath.base.quantities import size
from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.diagnosis import runtimes
from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.symptoms import BULK_BYTES, TRICKLE, busiest_fast_call, small_splice
from fastpath.monitor.records import Syscall, Verdict

# Calls are counted by process, so those that cannot serve the route's ends are left out.
_READS = {"file": ("read", "pread"), "socket": ("read", "recv")}
_WRITES = {"file": ("write", "pwrite"), "socket": ("write", "sendto", "sendmsg", "sendmmsg")}


def without_symptom(
    weights: Usage, syscalls: Sequence[Syscall], regressed: bool
) -> tuple[Verdict, str]:
    if regressed:
        return (
            "inefficient",
            f"Only {size(weights.fast)} stayed in the kernel, and none was copied.",
        )
    if weights.fast:
        used = busiest_fast_call(syscalls)
        by = f", by {used.name}" if used else ""
        summary = f"{_share(weights.fast, weights)} stayed in the kernel{by}."
        if weights.other >= max(BULK_BYTES, TRICKLE * weights.weight):
            summary += f" Beside that, {size(weights.other)} was written from memory."
        return "fast", summary
    written = f"{size(weights.other)} was written without a matching read"
    summary = "Nothing was relayed from a file or a socket."
    return "idle", f"{summary} {written}." if weights.other else summary


def summary_of(facts: Facts, weights: Usage) -> str:
    symptom = facts.symptom
    if symptom == "bounced":
        return f"{_share(weights.bounced, weights)} bounced through a buffer in user space."
    if symptom == "rebuffered":
        share = _share(weights.copied - weights.bounced, weights)
        summary = f"An estimated {share} was rebuffered in user space"
        left = f", and left as {size(weights.rebuffered)}" if facts.shrinks else ""
        return f"{summary}{left}."
    if symptom == "from_memory":
        return (
            f"{size(weights.other)} was written without a matching read: it was generated, cached "
            "or read through mmap."
        )
    fast = f"{_share(weights.fast, weights)} was sent by a fast call"
    if symptom == "read_as_well":
        read = size(min(weights.read_and_sent, weights.fast))
        return f"{fast}, but {read} of that was read into user space first."
    return f"{fast}, but in splices of only {size(small_splice(facts.syscalls) or 0)} each."


def _share(part: int, weights: Usage) -> str:
    percent = 100 * part // weights.weight
    return f"{percent if percent or not part else 'Under 1'}% of {size(weights.weight)}"


def attempt_of(facts: Facts) -> str:
    if facts.errno:
        name = next(call.name for call in facts.attempts if call.refusal == facts.errno)
        return f"It tried {name}, and the kernel refused with {facts.errno}."
    if facts.attempts:
        return f"It uses {facts.attempts[0].name} too, and the kernel refused none."
    return "It never tried the fast call."


def copier_of(facts: Facts) -> str | None:
    def busiest(family: tuple[str, ...]) -> str:
        members = (call for call in facts.syscalls if call.name.startswith(family) and call.bytes)
        call = max(members, key=lambda call: call.bytes, default=None)
        return call.name if call else family[0]

    name = runtimes.NAMES.get(facts.runtime)
    where = f" in {name}" if name else ""
    source, _, target = (facts.route or "").partition("_to_")
    read = busiest(_READS.get(source, _READS["file"]))
    write = busiest(_WRITES.get(target, (*_WRITES["socket"], "pwrite")))
    calls = f"{read} and {write}{where}"
    if facts.symptom == "from_memory":
        return f"{write}{where}, from memory"
    if facts.symptom == "rebuffered":
        return f"{calls}, from different buffers"
    if facts.symptom != "bounced":
        return None
    return f"{size(facts.chunk_bytes)} {calls}" if facts.chunk_bytes else calls
