"""Where copying costs CPU."""

from msgspec import Struct

from fastpath.monitor.records.costs import Method
from fastpath.monitor.records.diagnosis import Diagnosis
from fastpath.monitor.records.services import Service
from fastpath.monitor.records.sources import SourceShare
from fastpath.monitor.records.traffic import Bytes, Route

MAX_RANKED = 200


class Bounds(Struct, frozen=True):
    low: float
    high: float


class Fix(Struct, kw_only=True):
    """One thing to do, and what it saves. Without a CPU clock, that is None."""

    service_id: str
    service_name: str
    deployment: int  # the latest that made this copy
    version: str | None
    running: bool
    port: int | None
    route: Route | None
    method: Method
    sources: list[SourceShare]  # their shares are of the copy's CPU time
    copied_weight: int
    delivered_bytes: int
    cause: str | None  # only where the evidence singles it out; the diagnosis has possible ones
    fixable: bool | None
    diagnosis: Diagnosis
    saves_cores: float | None = None
    saves_share: float | None = None  # of the service's CPU time
    saves_cores_range: Bounds | None = None
    saves_share_range: Bounds | None = None
    fixed_in: int | None = None  # a deployment; then the saving was measured, and has no range
    what: str = ""  # what was measured, in a few words. It has untrusted names.
    advice: list[str] = []  # in Markdown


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
    copy_cpu_seconds: float  # by the clock's ticks; without one, by the copied share of the bytes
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
    fixes: list[Fix] = []  # the largest saving first
    unavoidable: list[Fix] = []
    fixed: list[Fix] = []
    estimated: bool = False  # some counts since its start were scaled up
