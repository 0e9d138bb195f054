"""What became of an alert: where it stands, and what receivers were told."""

from typing import Literal

from msgspec import Struct

from fastpath.monitor.records.alerts import Alert
from fastpath.monitor.records.marks_and_silences import Silence


class Attempt(Struct, kw_only=True):
    """One try at telling one receiver about an alert."""

    receiver: str  # its name, never its address
    status: Literal["firing", "resolved"]
    at: float
    delivered: bool
    detail: str  # "HTTP 200", "connection refused"
    omitted_before: int = 0  # tries at this receiver since the one listed before, no longer kept


class DecidingRule(Struct, kw_only=True):
    """The rule that demands an alert's minimum, accepts its change, or ignores it."""

    number: int  # among the configuration's rules, from 1
    service: str  # its pattern
    reason: str | None = None
    min_ratio: float | None = None
    accepts_until: float | None = None


class Standing(Struct, frozen=True, kw_only=True):
    """What is true of an alert now, by today's settings and baselines."""

    acceptable: bool = False
    undoable: bool = False
    rule: DecidingRule | None = None
    returned_as: str | None = None  # the alert that fired once this one's acceptance was undone
    silence: Silence | None = None  # the one that holds it back
    version: str | None = None  # of its deployment, even if that was marked later
    runbook_url: str | None = None


class AlertDetail(Struct, kw_only=True):
    alert: Alert
    attempts: list[Attempt]
    waiting_for: list[str]  # receivers that have yet to take it
    waiting_because: dict[str, str] = {}  # a sentence for each of those
    standing: Standing = Standing()
    not_told_because: dict[str, str] = {}  # by receiver: the filter or the silence, as a sentence


class ReceiverStatus(Struct, kw_only=True):
    name: str
    format: str
    waiting: int
    delivered: int
    failures: int
    last_error: str | None = None
