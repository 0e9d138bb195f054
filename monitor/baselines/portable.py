"""Between a host's baselines and a document's outlets. Pure."""

from collections.abc import Callable, Iterable

import msgspec
from msgspec import Struct, structs

from fastpath.monitor.accounting.source_table import Path, SourceTable
from fastpath.monitor.baselines.document import MAX_DEPTH, Document, DocumentError, Entry, Outlet
from fastpath.monitor.baselines.merging import busiest, ordered
from fastpath.monitor.baselines.model import SETTLED_READINGS, TrafficModel
from fastpath.monitor.records import Baseline, Build, Bytes, Flow, Release, SourceKind, Stack

IMPORTED = "imported-0"  # in place of a deployment's id: before all of this host's
_RUN_SECONDS = 60  # that a saved run, which has only totals, is taken to have lasted


class Run(Struct, kw_only=True):
    """What a baseline needs of one program in a saved run."""

    program: str
    toolchain: str | None = None
    build_id: str | None = None
    build: Build | None = None
    started_at: float | None = None
    flows: list[Flow] = []
    stacks: list[Stack] = []
    fast_stacks: list[Stack] = []


def outlet_of(baseline: Baseline) -> Outlet:
    model = TrafficModel(baseline)
    record, seconds = model.stored(), model.seconds
    learned = record.replaced
    while learned and learned.accepted:
        learned = learned.replaced
    fields = {name: getattr(record, name) for name in Outlet.__struct_fields__}
    fields["replaced"] = learned and outlet_of(learned)
    fields["release"] = structs.replace(record.release or Release(), number=None)
    # An acceptance that was stored without its time still comes after all that was learned.
    fields["decided_at"] = record.decided_at or float(record.accepted)
    fields["sources"] = [
        structs.replace(
            group,
            path=group.path[:MAX_DEPTH],
            weight=float(max(round(group.weight / seconds), 1)),
            ratio=round(group.ratio, 4),
            variance=round(group.variance, 4),
            since=0,
        )
        for group in record.sources
    ]
    return ordered(Outlet(**fields))


def baseline_of(outlet: Outlet, service_id: str, origin: str, established_at: float) -> Baseline:
    """`origin` says where it came from, and reads on from "the baseline from"."""
    fields = structs.asdict(outlet)
    if outlet.replaced:
        fields["replaced"] = baseline_of(outlet.replaced, service_id, origin, established_at)
    fields["sources"] = [
        structs.replace(group, weight=group.weight * SETTLED_READINGS, since=0)
        for group in outlet.sources
    ]
    return Baseline(
        **fields,
        service_id=service_id,
        deployment_id=IMPORTED,
        established_at=established_at,
        seconds=float(SETTLED_READINGS),
        imported_from=origin,
    )


def renamed(outlet: Outlet, path_of: Callable[[SourceKind, Path], Path]) -> Outlet:
    """Sources that get the same name become one."""
    groups = (structs.replace(g, path=path_of(g.kind, g.path)) for g in outlet.sources)
    replaced = outlet.replaced and renamed(outlet.replaced, path_of)
    return ordered(structs.replace(outlet, sources=list(SourceTable(groups)), replaced=replaced))


def without_folders(kind: SourceKind, path: Path) -> Path:
    """Each host has its own key for the digests of `hide_folders`, so only endings are shared."""
    return () if kind == "file" or any(name.startswith("unix") for name in path) else path


def entries_of(document: Document, origin: str) -> list[Entry]:
    """A run of the first format has only its programs."""
    try:
        return document.services or of_runs(msgspec.convert(document.programs, list[Run]))
    except msgspec.ValidationError as error:
        raise DocumentError(f"{origin} is no saved run ({error})", "save it again.") from error


def of_runs(runs: Iterable[Run]) -> list[Entry]:
    entries = (Entry(program=run.program, outlets=busiest(_outlets_of(run))) for run in runs)
    return [entry for entry in entries if entry.outlets]


def _outlets_of(run: Run) -> Iterable[Outlet]:
    stacks = [stack for stack in (*run.fast_stacks, *run.stacks) if not stack.trouble]
    for flow in run.flows:
        if flow.route and flow.ratio and flow.bytes.fast > 0:
            totals = Baseline(
                service_id="",
                route=flow.route,
                port=flow.port,
                deployment_id=IMPORTED,
                established_at=0.0,
                ratio=flow.ratio,
                usual_ratio=flow.ratio,
                rate=Bytes(*(-(-count // _RUN_SECONDS) for count in structs.astuple(flow.bytes))),
                cpu_ms_per_gib=flow.cpu_ms_per_gib,
                stacks=stacks,
                toolchain=run.toolchain,
                tls=flow.tls,
                release=Release(started_at=run.started_at, build=run.build, build_id=run.build_id),
            )
            yield outlet_of(totals)
