"""Whether a service's newest deployment is as good as the one before."""

from typing import Literal

from msgspec import Struct

from fastpath.monitor.records.alerts import Alert


class CpuComparison(Struct, kw_only=True):
    """The processes' whole CPU time, over all the bytes that they relayed."""

    before_deployment: int
    cpu_ms_per_gib_before: float
    cpu_ms_per_gib_now: float
    increase: float  # 0.25 is a quarter more
    allowed: float


class Verification(Struct, kw_only=True):
    """Whether a service's newest deployment is as good as the one before."""

    verdict: Literal["good", "regressed", "unknown"]
    settled: bool  # otherwise more traffic may change the verdict: ask again
    reason: str
    service: str
    service_id: str | None = None
    deployment: int | None = None  # the number of the one that was judged, if any was
    version: str | None = None
    alerts: list[Alert] = []  # each with its culprit and its fix
    cpu: CpuComparison | None = None
    notes: list[str] = []  # what the verdict does not cover
    ratio_before: float | None = None  # of the flows that were compared
    ratio_now: float | None = None
    estimated: bool = False  # some of the deployment's counts were scaled up
