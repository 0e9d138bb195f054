"""What the monitor knows, as it is stored and as the API shows it.

Times are Unix seconds. A figure that could not be measured is None. Names, paths and symbols
come from watched processes and are untrusted. Fields are only ever added, with a default.
"""

from fastpath.monitor.records.alerts import Alert, AlertName, Evidence, Resolution
from fastpath.monitor.records.changes import Build, FileChange, ModuleChange, Release, WhatChanged
from fastpath.monitor.records.deliveries import (
    AlertDetail,
    Attempt,
    DecidingRule,
    ReceiverStatus,
    Standing,
)
from fastpath.monitor.records.diagnosis import (
    Culprit,
    Diagnosis,
    Frame,
    PossibleCause,
    Runtime,
    Stack,
    Tls,
    Verdict,
)
from fastpath.monitor.records.logins import LINK_SECONDS, Role
from fastpath.monitor.records.marks_and_silences import (
    MARK_SECONDS,
    MAX_PLAN_SECONDS,
    MAX_REASON,
    Silence,
    WaitingMark,
)
from fastpath.monitor.records.pages import (
    MAX_PAGE_ROWS,
    Group,
    Opportunity,
    Order,
    Page,
    PageRequest,
)
from fastpath.monitor.records.services import Baseline, Change, Copier, Deployment, Process, Service
from fastpath.monitor.records.sources import (
    FAST_SHARE,
    SourceGroup,
    SourceKind,
    SourceShare,
    Travel,
    travel_of,
)
from fastpath.monitor.records.status import MapUsage, Status, StoreStatus
from fastpath.monitor.records.summaries import AcceptedFlow, Overview, ServiceDetail, ServiceSummary
from fastpath.monitor.records.traffic import (
    GIB,
    MAX_HISTORY_SECONDS,
    BlindSpot,
    Bytes,
    ChunkCount,
    Flow,
    FlowKey,
    History,
    Point,
    Route,
    Syscall,
    copied_share,
    per_gib,
    ratio_of,
)
from fastpath.monitor.records.verifications import CpuComparison, Verification
from fastpath.monitor.records.waste import MAX_RANKED, ServiceWaste, WasteCause, WasteReport

__all__ = [
    "FAST_SHARE",
    "GIB",
    "LINK_SECONDS",
    "MARK_SECONDS",
    "MAX_HISTORY_SECONDS",
    "MAX_PAGE_ROWS",
    "MAX_PLAN_SECONDS",
    "MAX_RANKED",
    "MAX_REASON",
    "AcceptedFlow",
    "Alert",
    "AlertDetail",
    "AlertName",
    "Attempt",
    "Baseline",
    "BlindSpot",
    "Build",
    "Bytes",
    "Change",
    "ChunkCount",
    "Copier",
    "CpuComparison",
    "Culprit",
    "DecidingRule",
    "Deployment",
    "Diagnosis",
    "Evidence",
    "FileChange",
    "Flow",
    "FlowKey",
    "Frame",
    "Group",
    "History",
    "MapUsage",
    "ModuleChange",
    "Opportunity",
    "Order",
    "Overview",
    "Page",
    "PageRequest",
    "Point",
    "PossibleCause",
    "Process",
    "ReceiverStatus",
    "Release",
    "Resolution",
    "Role",
    "Route",
    "Runtime",
    "Service",
    "ServiceDetail",
    "ServiceSummary",
    "ServiceWaste",
    "Silence",
    "SourceGroup",
    "SourceKind",
    "SourceShare",
    "Stack",
    "Standing",
    "Status",
    "StoreStatus",
    "Syscall",
    "Tls",
    "Travel",
    "Verdict",
    "Verification",
    "WaitingMark",
    "WasteCause",
    "WasteReport",
    "WhatChanged",
    "copied_share",
    "per_gib",
    "ratio_of",
    "travel_of",
]
