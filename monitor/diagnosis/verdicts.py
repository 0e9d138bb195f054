"""Why a program copies and what that costs, in the words of the alerts, the API and `explain`."""

from collections.abc import Sequence
from dataclasses import replace

from fastpath.base.quantities import size
from fastpath.monitor.accounting.usage import Usage, sum_of
from fastpath.monitor.diagnosis import runtimes
from fastpath.monitor.diagnosis.catalogue import find_cause
from fastpath.monitor.diagnosis.cost import cores_wasted, cost_of
from fastpath.monitor.diagnosis.culprit import blamed, copier_of, telling_stacks
from fastpath.monitor.diagnosis.facts import Before, Facts, Symptom
from fastpath.monitor.diagnosis.symptoms import (
    BULK_BYTES,
    FAST_CALLS,
    FAST_RATIO,
    SMALL_SPLICE_BYTES,
    TRICKLE,
    busiest_fast_call,
    copying_routes,
    shrinkage,
    small_splice,
    symptom_of,
)
from fastpath.monitor.records import (
    Change,
    Diagnosis,
    Flow,
    Route,
    Runtime,
    Stack,
    Syscall,
    Tls,
    Verdict,
)

__all__ = ["FAST_RATIO", "SMALL_SPLICE_BYTES", "Before", "copier_of", "cores_wasted", "diagnose"]

_SUITABLE: dict[Route | None, tuple[str, ...]] = {
    "file_to_socket": ("sendfile", "splice"),
    "socket_to_socket": ("splice",),
    "socket_to_file": ("splice",),
    "file_to_file": FAST_CALLS,
    None: ("splice",),  # from a pipe or a device
}
_READS = ("read", "pread", "recv")
_WRITES = ("write", "pwrite", "sendto", "sendmsg", "sendmmsg")
_VERDICTS: dict[Symptom, Verdict] = {
    "bounced": "bouncing",
    "rebuffered": "rebuffering",
    "from_memory": "from_memory",
    "read_as_well": "inefficient",
    "small_splices": "inefficient",
}


def diagnose(
    *,
    runtime: Runtime | None,
    flows: Sequence[Flow],
    syscalls: Sequence[Syscall],
    chunk_bytes: int | None,
    stacks: Sequence[Stack],
    cpu_ms_per_gib_before: float | None = None,
    bytes_per_second: float | None = None,
    program: str | None = None,
    toolchain: str | None = None,
    changed: Sequence[Change] = (),
    before: Before | None = None,
    fast_stacks: Sequence[Stack] = (),
    read_bytes: int = 0,
    sending: bool = False,
    tls: Tls | None = None,
    regressed: bool = False,
) -> Diagnosis:
    """Judge `flows` together; pass only one to judge one route and port.

    `read_bytes` is all that the processes read from sockets and large files, and `sending` says
    that a blocking fast call is under way. `regressed` says that an alert fired or a check failed
    on these bytes, so that they are explained however few of them were copied.
    """
    weights = sum_of(flows)
    cost = cost_of(flows, cpu_ms_per_gib_before, bytes_per_second)
    # Beside bulk that is only read, or waits to be sent, a few requests are no verdict.
    little = max(weights.weight, weights.other) < BULK_BYTES and not regressed
    if little and sending:
        summary = "A fast call is under way, and waits for its client to take more."
        return Diagnosis(verdict="sending", summary=summary, fast_call="used", tls=tls)
    if little and read_bytes >= max(BULK_BYTES, weights.weight / TRICKLE):
        summary = f"{size(read_bytes)} was read into user space, and next to none was passed on."
        return Diagnosis(verdict="reading", summary=summary, tls=tls)
    symptom = symptom_of(weights, syscalls, regressed)
    if symptom is None:
        verdict, summary = _without_symptom(weights, syscalls, regressed)
        return Diagnosis(
            verdict=verdict,
            summary=summary,
            fast_call="used" if weights.fast else None,
            cost=cost,
            tls=tls,
        )

    routes = _routes(symptom, flows, before)
    # Calls are counted by process, so one that cannot serve these routes is about another.
    suitable = {name for route in routes for name in _SUITABLE[route]}
    attempts = [call for call in syscalls if call.name in suitable and call.calls]
    errno = next((c.refusal for c in attempts if c.refusal not in (None, "EAGAIN")), None)
    runtime = runtimes.recognise(runtime, stacks)
    facts = Facts(
        runtime=runtime,
        program=program,
        toolchain=toolchain,
        changed=changed,
        before=before,
        regressed=regressed,
        symptom=symptom,
        route=routes[0],
        shrinkage=shrinkage(flows),
        chunk_bytes=chunk_bytes,
        syscalls=syscalls,
        errno=errno,
        tls=tls,
        stacks=telling_stacks(stacks, symptom, runtime, before),
        fast_stacks=fast_stacks,
    )
    diagnosis = Diagnosis(
        verdict=_VERDICTS[symptom],
        summary=_measured(facts, weights),
        copier=_copier(facts),
        fast_call="used",
        cost=cost,
        tls=tls,
    )
    if not facts.is_faulty:
        diagnosis.fast_call = "used" if weights.fast else None
    elif diagnosis.verdict != "inefficient":
        diagnosis.summary += f" {_attempt(attempts, errno)}"
        diagnosis.fast_call = "refused" if errno else "used" if attempts else "never_tried"
        diagnosis.errno = errno
        reader = runtimes.reader_of(runtime)
        diagnosis.culprit = reader.culprit(facts)
        if not diagnosis.culprit:
            diagnosis.stack_note = f"No usable stack: {reader.why_unknown(facts)}"
    _advise(diagnosis, replace(facts, culprit=diagnosis.culprit), routes)
    return diagnosis


def _advise(diagnosis: Diagnosis, facts: Facts, routes: Sequence[Route | None]) -> None:
    """The cause is the heaviest route's, and every route has its fix."""
    causes = [find_cause(replace(facts, route=route)) for route in routes]
    if causes[0]:
        if causes[0].blames:
            diagnosis.culprit = blamed(causes[0].blames, facts)
            diagnosis.stack_note = None if diagnosis.culprit else diagnosis.stack_note
        diagnosis.cause = causes[0].id
        diagnosis.summary += f" {causes[0].why}"
    diagnosis.fixes = list(dict.fromkeys(cause.advice for cause in causes if cause))


def _without_symptom(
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


def _routes(symptom: Symptom, flows: Sequence[Flow], before: Before | None) -> list[Route | None]:
    if symptom == "from_memory":
        return [before.route if before and before.route else "file_to_socket"]
    if symptom in ("bounced", "rebuffered"):
        return copying_routes(flows) or [None]
    return [max(flows, key=lambda flow: flow.bytes.fast).route]


def _measured(facts: Facts, weights: Usage) -> str:
    symptom = facts.symptom
    if symptom == "bounced":
        return f"{_share(weights.bounced, weights)} bounced through a buffer in user space."
    if symptom == "rebuffered":
        share = _share(weights.copied - weights.bounced, weights)
        summary = f"An estimated {share} was rebuffered in user space"
        left = f", and left as {size(weights.rebuffered)}" if facts.compresses else ""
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


def _attempt(attempts: Sequence[Syscall], errno: str | None) -> str:
    if errno:
        name = next(call.name for call in attempts if call.refusal == errno)
        return f"It tried {name}, and the kernel refused with {errno}."
    if attempts:
        return f"It uses {attempts[0].name} too, and the kernel refused none."
    return "It never tried the fast call."


def _copier(facts: Facts) -> str | None:
    def busiest(family: tuple[str, ...]) -> str:
        members = (call for call in facts.syscalls if call.name.startswith(family) and call.bytes)
        call = max(members, key=lambda call: call.bytes, default=None)
        return call.name if call else family[0]

    name = runtimes.NAMES.get(facts.runtime)
    where = f" in {name}" if name else ""
    calls = f"{busiest(_READS)} and {busiest(_WRITES)}{where}"
    if facts.symptom == "from_memory":
        return f"{busiest(_WRITES)}{where}, from memory"
    if facts.symptom == "rebuffered":
        return f"{calls}, from different buffers"
    if facts.symptom != "bounced":
        return None
    if not facts.chunk_bytes:
        return calls
    known = runtimes.reader_of(facts.runtime).BUFFERS.get(facts.chunk_bytes)
    return f"{size(facts.chunk_bytes)} {calls}" + (f": {known}" if known and facts.runtime else "")
