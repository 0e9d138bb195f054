"""Every setting, with its default. `loading` reads them from files."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from fastpath.monitor.config.globs import any_matches
from fastpath.monitor.records import Route

DEFAULT_CONFIG = "/etc/fastpath/fastpath.toml"
DEFAULT_STATE_DIR = "/var/lib/fastpath"
NEW_COPIER_SHARE = 0.05

Share = Annotated[float, Meta(gt=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Port = Annotated[int, Meta(ge=1, le=65535)]
Format = Literal["webhook", "slack", "alertmanager", "pagerduty", "teams", "discord"]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Thresholds(_Table, frozen=True, kw_only=True):
    fast_ratio: Share = 0.05  # a flow is watched once its ratio has reached this
    ratio_drop: Share = 0.2  # where it is set, it stands for `new_copier_share`
    new_copier_share: Share | None = None  # of the bytes that must leave the fast path
    evidence_mib: Positive = 4  # needed to learn a baseline, to fire and to resolve
    deployment_hold_seconds: Positive = 2
    hold_seconds: Positive = 15  # where no deployment explains the change
    lost_hold_seconds: Positive = 3  # for FastPathLost
    resolve_seconds: Positive = 5
    gone_seconds: Positive = 3600  # an alert ends once its service has been gone this long
    critical_cores: Positive = 0.5


class Rule(_Table, frozen=True, kw_only=True):
    service: str  # a glob over the display name, the unit or the workload
    route: Route | None = None
    port: Port | None = None
    ignore: bool = False
    accept: bool = False  # needs `reason` and `expires`
    reason: str | None = None
    expires: datetime | None = None  # the loader reads a bare date as the end of that day, in UTC
    min_ratio: Share | None = None
    thresholds: dict[str, float] = {}  # overrides, by the names in Thresholds
    labels: dict[str, str] = {}  # for this service's alerts

    def matches(self, names: Iterable[str | None], route: Route | None, port: int | None) -> bool:
        """`names` are a service's display name, unit and workload."""
        in_place = self.route in (None, route) and self.port in (None, port)
        return in_place and any_matches(self.service, names)


class Receiver(_Table, frozen=True, kw_only=True):
    """Loading fills in each credential from the key beside it that ends in `_file` or `_env`."""

    url: str = ""
    url_file: str | None = None
    url_env: str | None = None
    name: str | None = None
    format: Format = "webhook"
    secret: str | None = None
    secret_file: str | None = None
    secret_env: str | None = None
    routing_key: str | None = None  # PagerDuty's
    routing_key_file: str | None = None
    routing_key_env: str | None = None
    headers: dict[str, str] = {}
    headers_file: dict[str, str] = {}  # by the header's name
    headers_env: dict[str, str] = {}
    min_severity: Literal["warning", "critical"] = "warning"
    services: tuple[str, ...] = ()  # globs, as in a rule; none means every service
    timeout_seconds: Annotated[float, Meta(gt=0, le=300)] = 5

    def __hash__(self) -> int:
        return hash((self.url, self.name))

    def __repr__(self) -> str:
        """Without the credentials, which must never reach a log."""
        return f"Receiver(name={self.name!r}, format={self.format!r})"


class Dashboard(_Table, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:9470"
    external_url: str | None = None  # with the path prefix, behind a reverse proxy
    allowed_hosts: tuple[str, ...] = ()
    allow_anonymous: bool = False  # read without a token
    token_dir: str | None = None  # tokens that something else keeps, such as the kubelet
    tls_cert: str | None = None
    tls_key: str | None = None
    max_series: Annotated[int, Meta(ge=100)] = 5000


class Settings(_Table, frozen=True, kw_only=True):
    state_dir: str = DEFAULT_STATE_DIR
    engine: Literal["auto", "fexit", "tracepoint", "kprobe"] = "auto"
    pids: tuple[Annotated[int, Meta(ge=1)], ...] = ()
    cgroups: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()  # globs, as in a rule, of what the probes leave alone
    max_overhead: Share | None = None  # of a busy service's CPU time, that the probes may add
    host: str | None = None  # the `host` label; the machine's name by default
    labels: dict[str, str] = {}
    runbook_url: str | None = None
    max_database_mib: Annotated[int, Meta(ge=8, le=1 << 20)] = 500
    python_stacks: bool = False
    java_stacks: bool = False
    hide_folders: bool = False  # keep and show only a digest of each folder's name
    baseline_store: str | None = None  # file:///FOLDER, s3://BUCKET/PREFIX or configmap://NS/NAME
    dashboard: Dashboard = Dashboard()
    detection: Thresholds = Thresholds()
    receivers: tuple[Receiver, ...] = ()
    rules: tuple[Rule, ...] = ()

    @property
    def receiver_names(self) -> tuple[str, ...]:
        """A receiver without a name goes by its format and its place, as in `webhook-1`."""
        return tuple(r.name or f"{r.format}-{n}" for n, r in enumerate(self.receivers, 1))
