"""A baseline as a document, which names no host, PID, uid or address of memory. Pure.

An export, a file in baselines.d, an object in the shared store and a saved run are all this.
"""

import hashlib
import json
import time
from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct, field, structs

from fastpath.base.quantities import size
from fastpath.monitor.accounting.source_table import MAX_GROUPS
from fastpath.monitor.errors import MonitorError
from fastpath.monitor.records import Bytes, Copier, Release, Route, Service, SourceGroup, Stack, Tls

FORMAT = "fastpath-baseline-1"
FIRST_RUN_FORMAT = "fastpath-check-1"  # of saved runs, before they were documents
MAX_BYTES = 1 << 20  # of one service's document
MAX_OUTLETS = 32
MAX_COPIERS = 128
MAX_STACKS = 96
MAX_NAME = 512
MAX_DEPTH = 64  # of a source's folders
_MAX_AMOUNT = 1e18
_MAX_SKEW_SECONDS = 86400

_Share = Annotated[float, Meta(ge=0, le=1)]
_Amount = Annotated[float, Meta(ge=0, le=_MAX_AMOUNT)]
_Name = Annotated[str, Meta(max_length=MAX_NAME)]


class Outlet(Struct, kw_only=True, omit_defaults=True):
    """The portable fields of a `Baseline`, by the same names. Weights are bytes a second."""

    route: Route
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    pooled: bool = False
    ratio: _Share
    usual_ratio: _Share | None = None
    rate: Bytes = Bytes()
    sources: Annotated[list[SourceGroup], Meta(max_length=MAX_GROUPS)] = []
    copiers: Annotated[list[Copier], Meta(max_length=MAX_COPIERS)] = []
    small_files_fast: bool = False
    uploads_fast: bool = False
    lull_seconds: _Amount = 0.0
    release: Release = field(default_factory=Release)  # the last good one, as are the next four
    stacks: Annotated[list[Stack], Meta(max_length=MAX_STACKS)] = []
    cpu_ms_per_gib: _Amount | None = None
    toolchain: _Name | None = None
    tls: Tls | None = None
    decided_at: _Amount = 0.0  # of the last `accept`, or its undoing
    accepted: bool = False
    replaced: "Outlet | None" = None

    @property
    def released_at(self) -> float:
        return self.release.started_at or 0.0

    @property
    def place(self) -> tuple[str, int, bool]:
        return self.route, self.port or 0, self.pooled


class Name(NamedTuple):
    """What a service is called on every host. Its user may differ among them."""

    program: str
    application: str | None = None
    unit: str | None = None
    workload: str | None = None

    @classmethod
    def of(cls, service: Service) -> "Name":
        application = service.label and service.label.partition(":")[0]
        return cls(service.name, application, service.unit, service.workload)

    @property
    def key(self) -> str:
        """Safe as the name of a file, of an object and in a ConfigMap."""
        return f"{hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:24]}.json"

    def covers(self, other: "Name") -> bool:
        """What a file leaves out matches anything."""
        return all(own in (None, theirs) for own, theirs in zip(self, other, strict=True))


class Entry(Struct, kw_only=True, omit_defaults=True):
    """One service's baselines."""

    program: _Name
    application: _Name | None = None
    unit: _Name | None = None
    workload: _Name | None = None
    reset_at: _Amount = 0.0
    outlets: Annotated[list[Outlet], Meta(max_length=MAX_OUTLETS)] = []

    @property
    def name(self) -> Name:
        return Name(self.program, self.application, self.unit, self.workload)


class Document(Struct, kw_only=True, omit_defaults=True):
    format: str
    services: list[Entry] = []
    programs: list[object] = []  # a saved run's exact totals, which only `check` reads


class _Header(Struct):
    format: str


class DocumentError(MonitorError):
    """One that cannot be used, and is left as it is."""


def encode(entries: Iterable[Entry], programs: Iterable[object] = ()) -> bytes:
    document = Document(format=FORMAT, services=list(entries), programs=list(programs))
    return msgspec.json.encode(document) + b"\n"


def decode(data: bytes, origin: str, limit: int = MAX_BYTES) -> Document:
    """`origin` names it in an error."""
    remedy = "replace it with one from `fastpath baseline export` or `check --save`, or remove it."
    if len(data) > limit:
        raise DocumentError(f"{origin} is larger than {size(limit)}", remedy)
    try:
        text = data.decode(json.detect_encoding(data))
        found = msgspec.json.decode(text, type=_Header).format
        if found not in (FORMAT, FIRST_RUN_FORMAT):
            if found.startswith("fastpath-baseline-"):
                raise DocumentError(f"{origin} is from a newer release", "upgrade fastpath here.")
            raise ValueError("it has another format")
        document = msgspec.json.decode(text, type=Document)
        for entry in document.services:
            check(entry)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise DocumentError(f"{origin} is no baseline ({str(error)[:200]})", remedy) from error
    return document


def check(entry: Entry) -> None:
    """What the records' types leave open, and detection relies on."""
    outlets = [*entry.outlets, *(outlet.replaced for outlet in entry.outlets if outlet.replaced)]
    times = [entry.reset_at, *(t for o in outlets for t in (o.decided_at, o.released_at))]
    if not all(0 <= moment <= time.time() + _MAX_SKEW_SECONDS for moment in times):
        raise ValueError("it is dated over a day ahead of this host's clock")
    if any(outlet.replaced and outlet.replaced.replaced for outlet in outlets):
        raise ValueError("its acceptances are nested")
    if any(outlet.replaced and outlet.replaced.place != outlet.place for outlet in outlets):
        raise ValueError("an acceptance replaces another outlet")
    if any(len(name or "") > MAX_NAME for outlet in outlets for name in outlet.release.identity):
        raise ValueError("a release's name is too long")
    if not all(map(_is_in_range, outlets)):
        raise ValueError("a figure is out of range")


def _is_in_range(outlet: Outlet) -> bool:
    groups, copiers = outlet.sources, outlet.copiers
    shares = [*(n for g in groups for n in (g.ratio, g.variance)), *(c.share for c in copiers)]
    amounts = [
        *structs.astuple(outlet.rate),
        *(n for g in groups for n in (g.weight, g.samples, g.readings, g.longest_pause, g.burst)),
        *(n for copier in copiers for n in (copier.rate, copier.chunk_bytes or 0)),
        *(stack.weight for stack in outlet.stacks),
    ]
    return (
        all(0 <= share <= 1 for share in shares)
        and all(0 <= amount <= _MAX_AMOUNT for amount in amounts)
        and all(group.weight >= 1 and len(group.path) <= MAX_DEPTH for group in groups)
    )
