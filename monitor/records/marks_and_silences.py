"""What an operator has announced: maintenance, and the next version."""

from msgspec import Struct

MAX_PLAN_SECONDS = 30 * 86400
MARK_SECONDS = 600
MAX_REASON = 200


class Silence(Struct, kw_only=True):
    """A maintenance window, in which a service's new alerts are sent to nobody."""

    id: str
    service: str  # an id, or a name, unit or workload, for all services that have it
    reason: str
    started_at: float
    ends_at: float
    held: list[str] = []  # the open alerts that will be sent when it ends
    service_name: str | None = None  # of the service, where `service` is its id

    @property
    def title(self) -> str:
        return self.service_name or self.service


class WaitingMark(Struct, kw_only=True):
    service: str  # an id, or a name while no service of that name has relayed
    version: str
    expires_at: float
    not_before: float = 0.0  # the earliest start of a deployment that may take it
    passed: list[str] = []  # deployments that were known already
