"""What copying costs in CPU."""

from collections.abc import Sequence

from fastpath.base.quantities import size
from fastpath.monitor.accounting.usage import sum_of
from fastpath.monitor.records import GIB, Flow


def cores_wasted(
    cpu_ms_per_gib_before: float | None, cpu_ms_per_gib: float | None, rate: float | None
) -> float | None:
    """The extra CPU at `rate` bytes a second."""
    if cpu_ms_per_gib_before is None or cpu_ms_per_gib is None or rate is None:
        return None
    return max(cpu_ms_per_gib - cpu_ms_per_gib_before, 0) / 1000 * rate / GIB


def cpu_ms_per_gib(flows: Sequence[Flow]) -> float | None:
    """Of the processes as a whole, while they served these flows."""
    return sum_of(flows).cpu_ms_per_gib or None


def cost_of(flows: Sequence[Flow], before: float | None, rate: float | None) -> str | None:
    if (now := cpu_ms_per_gib(flows)) is None:
        return None
    cost = f"{now:,.0f} CPU ms per GiB"
    if before is not None:
        cost += f", against {before:,.0f} before"
    if not rate:
        return cost
    if wasted := cores_wasted(before, now, rate):
        return f"{cost}: {cores(wasted)} wasted at {size(rate)}/s"
    return f"{cost}: {cores(now / 1000 * rate / GIB)} in use at {size(rate)}/s"


def cores(count: float) -> str:
    """Never rounded to nothing: light traffic can cost several times what it did."""
    if count < 0.001:
        return "under 0.001 cores"
    return f"{count:.{2 if count >= 0.01 else 3}f} cores"
