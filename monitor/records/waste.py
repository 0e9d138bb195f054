"""Where copying costs CPU."""

from msgspec import Struct

from fastpath.monitor.records.diagnosis import Diagnosis
from fastpath.monitor.records.services import Service
from fastpath.monitor.records.traffic import Bytes

MAX_RANKED = 200


class WasteCause(Struct, kw_only=True):
    """Why one port of one deployment copies."""

    deployment: int
    version: str | None
    running: bool
    port: int | None
    share: float  # of the service's copied bytes in the span, roughly
    fixable: bool | None  # None where the cause is unknown
    diagnosis: Diagnosis


class ServiceWaste(Struct, kw_only=True):
    service: Service
    copy_cpu_seconds: float  # an estimate: `cpu_seconds`, times the copied share of the bytes
    cpu_seconds: float
    bytes: Bytes
    causes: list[WasteCause] = []
    copied_weight: int = 0
    ratio: float | None = None


class WasteReport(Struct, kw_only=True):
    """Services by the CPU that they spent on bounced and rebuffered bytes, the most first."""

    start: float
    end: float
    watched_seconds: int  # for how much of the span there are figures
    copy_cpu_seconds: float  # of all services, listed or not
    services: list[ServiceWaste]
    omitted: int = 0  # services that copy too, beyond the limit
