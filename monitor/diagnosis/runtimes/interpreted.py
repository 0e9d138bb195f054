"""Runtimes that are not sampled. The kernel sees only their own code, which is never to blame."""

from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.records import Culprit, Stack


def culprit(facts: Facts) -> Culprit | None:
    return None


def copier_of(stack: Stack) -> str | None:
    return None


def why_unknown(facts: Facts) -> str:
    return "the kernel sees only the runtime's own functions."
