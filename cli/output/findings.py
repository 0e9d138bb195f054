"""What `explain` and `check` learned of each program. The fields are those of their --json."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct, structs

from fastpath.monitor.accounting.chunks import Chunks
from fastpath.monitor.accounting.source_names import PortSources
from fastpath.monitor.accounting.usage import sum_of
from fastpath.monitor.diagnosis.changed_files import ChangedFiles, changed_files
from fastpath.monitor.diagnosis.changes import what_changed
from fastpath.monitor.diagnosis.cost import cpu_ms_per_gib
from fastpath.monitor.diagnosis.symptoms import BULK_BYTES
from fastpath.monitor.diagnosis.verdicts import Before, diagnose
from fastpath.monitor.inventory.deployments import merge_calls
from fastpath.monitor.inventory.inventory import Inventory
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import (
    BlindSpot,
    Build,
    Bytes,
    Change,
    Diagnosis,
    Flow,
    FlowKey,
    Release,
    Runtime,
    SourceShare,
    Stack,
    Syscall,
    Tls,
    WhatChanged,
)
from fastpath.monitor.symbols.stack_table import StackTable
from fastpath.monitor.views.summaries import process_view

STACK_SECONDS = 15  # the longest wait for the last stacks, which a busy CI runner may need
MAX_PIDS = 256  # listed for one program


class Finding(Struct, kw_only=True):
    """One program, with all its processes."""

    program: str
    pids: list[int]
    runtime: Runtime | None
    toolchain: str | None
    build_id: str | None
    ratio: float | None
    bytes: Bytes
    chunk_bytes: int | None
    diagnosis: Diagnosis
    flows: list[Flow]
    syscalls: list[Syscall]  # of every route and port
    stacks: list[Stack]
    unseen: list[BlindSpot]
    read_bytes: int = 0  # into user space, from sockets and large files
    fast_stacks: list[Stack] = []
    sending: bool = False  # a blocking fast call had not returned
    sources: list[SourceShare] = []  # of each port, the heaviest first
    started_at: float | None = None
    build: Build | None = None
    what_changed: WhatChanged | None = None  # since the run that it was compared with

    @property
    def release(self) -> Release:
        return Release(started_at=self.started_at, build=self.build)


@dataclass
class _Seen:
    pids: set[int] = field(default_factory=set)
    unseen: set[BlindSpot] = field(default_factory=set)
    sources: PortSources = field(default_factory=PortSources)


class Survey:
    """Remembers what the inventory, which is made to run for ever, forgets."""

    def __init__(self, inventory: Inventory, good: Sequence[Finding] = ()) -> None:
        """`good` is a healthy run, since which files may have changed."""
        self._inventory = inventory
        self._good = {finding.program: finding.release for finding in reversed(good)}
        self._seen: dict[LiveService, _Seen] = {}

    @property
    def good_since(self) -> float | None:
        return min(filter(None, (good.started_at for good in self._good.values())), default=None)

    def note(self) -> None:
        """Call after each reading."""
        for deployment, outputs in self._inventory.latest.traffic.items():
            if service := self._inventory.services.get(deployment.record.service_id):
                self._seen.setdefault(service, _Seen()).sources.add(outputs)
        for process in (*self._inventory.processes.values(), *self._inventory.exited):
            seen = self._seen.setdefault(process.service, _Seen())
            if len(seen.pids) < MAX_PIDS:
                seen.pids.add(process.task.pid)
            if process.unseen:
                seen.unseen.update(process_view(self._inventory, process).unseen)

    def findings(
        self, seconds: float | None = None, wanted: Callable[[FlowKey], bool] = lambda key: True
    ) -> list[Finding]:
        """Busiest first. With `seconds`, the cost is also given in cores."""
        sending = self._inventory.sending_services
        found = [
            _finding(
                service,
                self._seen.get(service, _Seen()),
                wanted,
                service in sending,
                self._good.get(service.record.name),
            )
            for service in dict.fromkeys([*self._inventory.services.values(), *self._seen])
        ]
        return sorted((diagnosed(each, seconds) for each in found), key=_volume, reverse=True)


def diagnosed(
    finding: Finding,
    seconds: float | None = None,
    *,
    regressed: bool = False,
    good: Finding | None = None,
) -> Finding:
    """The finding with its diagnosis. `good` is the same program in a healthy run."""
    diagnosis = diagnose(
        runtime=finding.runtime,
        flows=finding.flows,
        syscalls=finding.syscalls,
        chunk_bytes=finding.chunk_bytes,
        stacks=finding.stacks,
        cpu_ms_per_gib_before=cpu_ms_per_gib(good.flows) if good else None,
        bytes_per_second=sum_of(finding.flows).weight / seconds if seconds else None,
        program=finding.program,
        toolchain=finding.toolchain,
        changed=_changes(good, finding) if good else (),
        before=_before(good) if good else None,
        fast_stacks=finding.fast_stacks,
        read_bytes=finding.read_bytes,
        sending=finding.sending,
        tls=_tls(finding),
        regressed=regressed,
    )
    changed = finding.what_changed
    if good:
        files = ChangedFiles(changed.files, changed.more_files) if changed else None
        changed = what_changed(good.release, finding.release, diagnosis.culprit, files)
    return structs.replace(finding, diagnosis=diagnosis, what_changed=changed)


def _tls(finding: Finding) -> Tls | None:
    """Of the port that copies most, or else of the busiest."""

    def load(flow: Flow) -> tuple[int, int]:
        copied = flow.copied_weight + flow.bytes.other
        return copied if copied >= BULK_BYTES else 0, flow.bytes.fast + flow.copied_weight

    return max(finding.flows, key=load).tls if finding.flows else None


def _before(good: Finding) -> Before:
    fastest = max(good.flows, key=lambda flow: flow.bytes.fast, default=None)
    return Before(
        stacks=[*good.fast_stacks, *good.stacks],
        toolchain=good.toolchain,
        route=fastest.route if fastest and fastest.bytes.fast else None,
        tls=good.diagnosis.tls,
    )


def _changes(good: Finding, now: Finding) -> list[Change]:
    pairs: dict[Change, tuple[str | None, str | None]] = {
        "binary": (good.build_id, now.build_id),
        "toolchain": (good.toolchain, now.toolchain),
    }
    changes = [change for change, (old, new) in pairs.items() if old and new and old != new]
    return changes or ["restart"]  # with whatever configuration it has now


def _volume(finding: Finding) -> tuple[int, int]:
    relayed = sum_of(finding.flows).weight
    return max(relayed, finding.bytes.other, finding.read_bytes), relayed


def _finding(
    service: LiveService,
    seen: _Seen,
    wanted: Callable[[FlowKey], bool],
    sending: bool,
    good: Release | None,
) -> Finding:
    flows = [
        flow for flow in service.flows.flows(service.tls) if wanted(FlowKey(flow.route, flow.port))
    ]
    usage = sum_of(flows)
    deployments = service.deployments
    inspected = [deployment for deployment in deployments if deployment.record.build_id]
    busiest = max(inspected or deployments, key=lambda g: sum(u.relayed for u in g.flows.values()))
    record, changed = busiest.record, None
    if good:
        files = changed_files(busiest, good, seen.sources.has)
        changed = what_changed(good, record.release, None, files)
    chunks, copying, fast = Chunks(), StackTable(), StackTable()
    for deployment in deployments:
        keys = [key for key in deployment.flows if wanted(key)]
        for count in deployment.chunks_of(keys).counts():
            chunks.add(count.size, count.calls, count.bytes)
        _gather(deployment.stacks, keys, copying)
        _gather(deployment.fast_stacks, keys, fast)
    return Finding(
        program=service.record.name,
        pids=sorted(seen.pids),
        runtime=record.runtime,
        toolchain=record.toolchain,
        build_id=record.build_id,
        started_at=record.started_at,
        build=record.build,
        what_changed=changed,
        ratio=usage.ratio,
        bytes=usage.bytes,
        chunk_bytes=chunks.most_common,
        diagnosis=Diagnosis(verdict="idle", summary=""),
        flows=flows,
        syscalls=merge_calls(call for deployment in deployments for call in deployment.syscalls()),
        stacks=copying.stacks(),
        unseen=sorted(seen.unseen),
        read_bytes=max(service.read_bytes, sum(flow.read_bytes for flow in flows)),
        sending=sending,
        fast_stacks=fast.stacks(),
        sources=[row for row in seen.sources.listing() if row.port in {f.port for f in flows}],
    )


def _gather(source: StackTable, keys: Sequence[FlowKey], target: StackTable) -> None:
    for key in keys:
        for stack in source.stacks(key):
            # One that was sampled by time comes with every flow.
            if stack.unit == "bytes" or key == keys[0]:
                target.add(None, stack)
