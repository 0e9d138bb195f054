"""From the counts alone: whether bytes left the fast path, and how."""

from collections import Counter
from collections.abc import Sequence

from fastpath.base.quantities import KIB
from fastpath.monitor.accounting.usage import Usage, sum_of
from fastpath.monitor.diagnosis.facts import FAST_CALLS, Before, Symptom
from fastpath.monitor.records import Flow, Route, Syscall

FAST_RATIO = 0.96  # stricter than any alert's default, so that nothing fast can be firing
BULK_BYTES = 1024 * KIB  # less than this, read or written from memory, is still idle
SMALL_SPLICE_BYTES = 8 * KIB
_MIN_SPLICES = 256
TRICKLE = 1 - FAST_RATIO


def symptom_of(weights: Usage, syscalls: Sequence[Syscall], regressed: bool) -> Symptom | None:
    copying: Symptom = "bounced" if 2 * weights.bounced >= weights.copied else "rebuffered"
    # A few MiB of copies beside generated replies are worth a verdict. In an alert they are not.
    most = max(BULK_BYTES, weights.other / 100) if regressed else BULK_BYTES
    if weights.other >= BULK_BYTES and weights.weight < min(TRICKLE * weights.other, most):
        return "from_memory"
    if weights.copied and weights.copied >= TRICKLE * weights.weight:
        return copying
    if weights.read_and_sent >= max(BULK_BYTES, TRICKLE * weights.fast):
        return "read_as_well"
    if regressed and weights.other > max(weights.copied, TRICKLE * weights.weight):
        return "from_memory"
    if regressed and weights.copied:
        return copying
    return "small_splices" if weights.fast and small_splice(syscalls) else None


def shrinkage(flows: Sequence[Flow]) -> float:
    """The bytes read for each byte that was rebuffered."""
    usage = sum_of(flows)
    read, written = usage.copied - usage.bounced, usage.rebuffered
    # Of a file that is read whole and then written, the last writes may count as `other`.
    ports = {flow.port for flow in flows if flow.bytes.rebuffered}
    other = sum(flow.bytes.other for flow in flows if flow.port in ports)
    return max(read / (written + (other if other <= read else 0)), 1.0) if written else 1.0


def route_of(symptom: Symptom, flows: Sequence[Flow], before: Before | None) -> Route | None:
    """Where most of the bytes with that symptom went, or would have gone."""
    if symptom == "from_memory":
        return before.route if before and before.route else "file_to_socket"
    weights: Counter[Route | None] = Counter()
    for flow in flows:
        is_copy = symptom in ("bounced", "rebuffered")
        weights[flow.route] += flow.copied_weight if is_copy else flow.bytes.fast
    return weights.most_common(1)[0][0]


def busiest_fast_call(syscalls: Sequence[Syscall]) -> Syscall | None:
    used = (call for call in syscalls if call.name in FAST_CALLS and call.bytes)
    return max(used, key=lambda call: call.bytes, default=None)


def small_splice(syscalls: Sequence[Syscall]) -> float | None:
    """The average size of a splice, if that is the main fast call and it is too small."""
    used = busiest_fast_call(syscalls)
    if used and used.name == "splice" and (splices := used.calls - used.errors) >= _MIN_SPLICES:
        return each if (each := used.bytes / splices) < SMALL_SPLICE_BYTES else None
    return None
