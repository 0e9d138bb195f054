"""Alerts and their evidence."""

from typing import Literal

from msgspec import Struct, field

from fastpath.monitor.records.changes import WhatChanged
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
    what_changed: WhatChanged | None = None  # since the last good deployment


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
    deployment_id: str | None = None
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
