"""Why a program copies and what that costs, in the words of the alerts, the API and `explain`."""

from collections.abc import Sequence
from dataclasses import replace

from fastpath.base.quantities import size
from fastpath.monitor.accounting.usage import sum_of
from fastpath.monitor.diagnosis import catalogue, measured, runtimes
from fastpath.monitor.diagnosis.cost import cost_of
from fastpath.monitor.diagnosis.culprit import blamed, copier_of, culprit_of, telling_stacks
from fastpath.monitor.diagnosis.facts import Before, Facts, Symptom
from fastpath.monitor.diagnosis.symptoms import (
    BULK_BYTES,
    FAST_RATIO,
    SMALL_SPLICE_BYTES,
    TRICKLE,
    route_of,
    shrinkage,
    symptom_of,
)
from fastpath.monitor.host import ktls
from fastpath.monitor.records import (
    Change,
    Diagnosis,
    Flow,
    Runtime,
    Stack,
    Syscall,
    Tls,
    Verdict,
)

__all__ = ["FAST_RATIO", "SMALL_SPLICE_BYTES", "Before", "copier_of", "diagnose"]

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
    cost = cost_of(weights.cpu_ms_per_gib, cpu_ms_per_gib_before, bytes_per_second)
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
        verdict, summary = measured.without_symptom(weights, syscalls, regressed)
        return Diagnosis(
            verdict=verdict,
            summary=summary,
            fast_call="used" if weights.fast else None,
            cost=cost,
            tls=tls,
        )

    runtime = runtimes.recognise(runtime, stacks)
    facts = Facts(
        runtime=runtime,
        program=program,
        toolchain=toolchain,
        changed=changed,
        before=before,
        regressed=regressed,
        symptom=symptom,
        route=route_of(symptom, flows, before),
        shrinkage=shrinkage(flows),
        chunk_bytes=chunk_bytes,
        syscalls=syscalls,
        tls=tls,
        host_has_ktls=tls is not None and ktls.is_loaded(),
        stacks=telling_stacks(stacks, symptom, runtime, before),
        fast_stacks=fast_stacks,
    )
    diagnosis = Diagnosis(
        verdict=_VERDICTS[symptom],
        summary=measured.summary_of(facts, weights),
        copier=measured.copier_of(facts),
        fast_call="used",
        cost=cost,
        tls=tls,
    )
    if not facts.is_faulty:
        diagnosis.fast_call = "used" if weights.fast else None
    elif diagnosis.verdict != "inefficient":
        diagnosis.summary += f" {measured.attempt_of(facts)}"
        diagnosis.fast_call = "used" if facts.attempts else "never_tried"
        if facts.errno:
            diagnosis.fast_call, diagnosis.errno = "refused", facts.errno
        diagnosis.culprit = culprit_of(facts)
        if not diagnosis.culprit:
            reason = runtimes.reader_of(runtime).why_unknown(facts)
            diagnosis.stack_note = f"No usable stack: {reason}"
    _advise(diagnosis, replace(facts, culprit=diagnosis.culprit))
    return diagnosis


def _advise(diagnosis: Diagnosis, facts: Facts) -> None:
    cause = catalogue.recognised_cause(facts)
    if cause is None:
        diagnosis.possible_causes = [each.as_possible for each in catalogue.possible_causes(facts)]
        return
    diagnosis.cause, diagnosis.fixes = cause.id, [cause.advice]
    diagnosis.summary += f" The cause is that {cause.claim}."
    if cause.blames and (culprit := blamed(cause.blames, facts)):
        diagnosis.culprit, diagnosis.stack_note = culprit, None
