"""Alerts and their evidence."""

from typing import Literal

from msgspec import Struct, field

from fastpath.monitor.records.changes import Release, WhatChanged
from fastpath.monitor.records.diagnosis import Culprit, Diagnosis
from fastpath.monitor.records.services import Change
from fastpath.monitor.records.sources import SourceShare
from fastpath.monitor.records.traffic import Route

AlertName = Literal[
    "BounceRegression", "FastPathLost", "RatioBelowMinimum", "TestAlert", "MonitorBlind"
]
Resolution = Literal["recovered", "accepted", "ignored", "gone"]


class Evidence(Struct, kw_only=True):
    ratio_before: float | None = None
    ratio_now: float | None = None
    chunk_bytes: int | None = None
    cpu_ms_per_gib_before: float | None = None
    cpu_ms_per_gib_now: float | None = None
    cores_wasted: float | None = None
    changed: list[Change] = []
    culprit: Culprit | None = None
    signal: Literal["new_copier", "displacement", "minimum"] | None = None
    share: float | None = None  # of the outlet's weight that regressed
    sources: list[SourceShare] = []  # those that regressed, the heaviest first
    gone: list[SourceShare] = []  # the fast ones that they stand in for, as the baseline has them
    what_changed: WhatChanged | None = None  # since the last good deployment
    estimated: bool = False  # the figures were scaled up under `max_overhead`


class Alert(Struct, kw_only=True):
    id: str
    name: AlertName
    status: Literal["firing", "resolved"] = "firing"
    severity: Literal["warning", "critical"] = "warning"
    service_id: str
    service_name: str
    unit: str | None = None
    workload: str | None = None
    route: Route | None
    port: int | None
    started_at: float
    ended_at: float | None = None
    resolution: Resolution | None = None
    summary: str
    evidence: Evidence = field(default_factory=Evidence)
    diagnosis: Diagnosis | None = None
    deployment_id: str | None = None  # the one that began it
    deployment_number: int | None = None
    version: str | None = None
    baseline_deployment_id: str | None = None
    baseline_port: int | None = None  # differs from `port` after a move to a new port
    ports: list[int | None] = []  # every port that the regression has been seen on
    offenders: list[str] = []  # every deployment that it has been seen in
    pooled: bool = False  # a port of None stands for the service's short-lived ports
    namespace: str | None = None  # of the service's pods
    image: str | None = None  # of the deployment's container
    undone_at: float | None = None  # when its acceptance was undone
    lead: str | None = None  # the summary's first sentence: what, and where
    running_id: str | None = None  # a later deployment that has the regression too,
    running: Release | None = None  # and its release

    @property
    def latest_id(self) -> str | None:
        """The deployment that its figures and its diagnosis are of."""
        return self.running_id or self.deployment_id

    @property
    def latest_number(self) -> int:
        return (self.running.number if self.running else self.deployment_number) or 0

    def resumes(self, undone: "Alert") -> bool:
        """Whether it is that regression again. A restart in between has the same last good one."""
        shares_offender = not {*self.offenders}.isdisjoint(undone.offenders)
        shares_baseline = self.baseline_deployment_id == undone.baseline_deployment_id
        is_alike = self.service_id == undone.service_id and (shares_offender or shares_baseline)
        is_later = undone.undone_at is not None and self.started_at >= undone.undone_at
        return is_alike and is_later and not {*self.ports}.isdisjoint(undone.ports)
