"""The running state of a deployment: one generation of a service's processes."""

from collections.abc import Iterable, Iterator

from fastpath.monitor.accounting.accountant import flow_key
from fastpath.monitor.accounting.chunks import Chunks
from fastpath.monitor.accounting.costs import CostTable
from fastpath.monitor.accounting.source_names import PortSources
from fastpath.monitor.accounting.usage import Flows, Usage
from fastpath.monitor.host.identity import Identity, Origin
from fastpath.monitor.inventory.reloads import Signs
from fastpath.monitor.inventory.start_inputs import StartInputs
from fastpath.monitor.records import Deployment, FlowKey, Runtime, Stack, Syscall, Tls
from fastpath.monitor.symbols.stack_table import StackTable
from fastpath.monitor.symbols.symbolizer import BinaryInfo
from fastpath.probes.readings import Activity, Tally, unpack_calls

MAX_ORIGINS = 2048
MAX_STORED = 64  # origins, and digests of arguments
BRIEF_SECONDS = 3  # a program that ends this soon is a crash loop, or runs once a request
RECENT_READINGS = 10  # with traffic; a diagnosis is of the last 10 to 20


class LiveDeployment:
    """A deployment's record, with the running state that is folded into it on demand."""

    def __init__(self, record: Deployment, started: float) -> None:
        self.record = record
        self.started = started  # since boot
        self.origins = {origin.image: origin for origin in map(Origin.parse, record.origins)}
        self._stored_origins = set(self.origins)  # their clock may be an earlier boot's
        self._orphaned: dict[str, float] = {}  # images, and when their origins were seen to end
        self.brief = False  # its last origin ended almost at once
        self.calls: dict[int, bytes] = {}  # each live task's packed totals
        self.flows = Flows({FlowKey(f.route, f.port): Usage.from_flow(f) for f in record.flows})
        self.chunks = Chunks(record.chunks)
        self.flow_chunks: dict[FlowKey, Chunks] = {}
        self.stacks = StackTable(record.stacks)
        self.fast_stacks = StackTable(record.fast_stacks)
        self.tls = {flow.port: flow.tls for flow in record.flows if flow.tls}
        self.sources = PortSources()  # since the monitor started
        self.inputs = StartInputs(started)
        self.costs = CostTable(record)
        self.signs = Signs()
        self.partly_unseen = False  # one of its processes, even an ended one, has a blind spot
        self.watched_share = 1.0  # of the time of its last reading
        self._ended_calls = record.syscalls
        self._recent, self._earlier, self._readings = Flows(), Flows(), 0
        self._recent_read = self._earlier_read = 0

    def admit(self, identity: Identity) -> bool:
        """Returns whether that changed the record."""
        digests = self.record.arguments_digests
        if identity.arguments and identity.arguments not in digests and len(digests) < MAX_STORED:
            digests.append(identity.arguments)
        self.record.live, self.record.ended_at = True, None
        self.record.image = self.record.image or identity.container_image
        if identity.origin.image in self.origins or len(self.origins) >= MAX_ORIGINS:
            return False
        if self.is_inherited_by(identity.origin):
            self.brief = False  # it only went into the background
        self.origins[identity.origin.image] = identity.origin
        return True

    def is_inherited_by(self, origin: Origin) -> bool:
        """Whether that is a fork whose parent has ended: a daemon, or a session that runs on."""
        return origin.started <= self._orphaned.get(origin.image, -1)

    def take_over(self, old: "LiveDeployment", image: str) -> None:
        """A reload runs the same program on, in the same process."""
        record, before = self.record, old.record
        self.origins[image] = old.origins.pop(image)
        self.inputs.take_over(old.inputs)
        record.changed, record.runtime = ["reload"], before.runtime
        record.build_id, record.toolchain = before.build_id, before.toolchain
        record.image, record.build = before.image, before.build

    def note_activity(self, activity: Activity) -> None:
        self.record.read_bytes += activity.read_bytes
        self._recent_read += activity.read_bytes
        for sign in activity.tls:
            if sign.port in self.tls or len(self.tls) < Flows.LIMIT:
                self.tls[sign.port] = Tls(mode=sign.mode, errno=sign.errno)

    def note_traffic(self, flows: Flows, wall: float) -> None:
        if self._readings == RECENT_READINGS:
            self._earlier, self._earlier_read = self._recent, self._recent_read
            self._recent, self._recent_read, self._readings = Flows(), 0, 0
        self._readings += 1
        self._recent.add(flows)
        self.flows.add(flows)
        self.record.last_seen = wall

    def note_chunks(self, tallies: list[Tally]) -> int | None:
        """Returns the busiest."""
        chunk = None
        for tally in sorted(tallies, key=lambda tally: tally.calls):
            if tally.chunk:
                self.chunks.add(chunk := tally.chunk, tally.calls, tally.bytes)
                key = flow_key(tally)
                if key in self.flow_chunks or len(self.flow_chunks) < Flows.LIMIT:
                    self.flow_chunks.setdefault(key, Chunks()).add(chunk, tally.calls, tally.bytes)
        return chunk

    def chunks_of(self, keys: Iterable[FlowKey]) -> Chunks:
        """Of all its flows together, for those that were only stored."""
        known = [self.flow_chunks[key] for key in keys if key in self.flow_chunks]
        counts = (count for chunks in known for count in chunks.counts())
        return Chunks(counts) if self.flow_chunks else self.chunks

    def note_stack(self, key: FlowKey | None, stack: Stack) -> None:
        (self.fast_stacks if stack.moved == "fast" else self.stacks).add(key, stack)

    def note_binary(self, binary: BinaryInfo) -> None:
        record = self.record
        record.build_id, record.toolchain = binary.build_id, binary.toolchain
        record.build = binary.build
        record.runtime = "go" if binary.is_go else record.runtime or "native"

    def note_runtime(self, runtime: Runtime) -> None:
        """A known server, such as nginx, stays that whichever interpreter it embeds."""
        if self.record.runtime in (None, "native"):
            self.record.runtime = runtime

    def end_origin(self, origin: Origin, now: float) -> None:
        del self.origins[origin.image]
        self._orphaned[origin.image] = now
        if len(self._orphaned) > MAX_STORED:
            del self._orphaned[next(iter(self._orphaned))]
        # It is seen to have ended up to a reading late.
        short = now - origin.started < BRIEF_SECONDS + 1
        self.brief = short and not self.origins and origin.image not in self._stored_origins

    def end_by_exec(self, successor: Origin) -> bool:
        """End the origin whose own process now runs `successor`, if there is one."""
        for origin in self.origins.values():
            if origin.pid == successor.pid and abs(origin.started - successor.started) < 0.02:
                del self.origins[origin.image]
                self.record.live = bool(self.origins or self.calls)
                return True
        return False

    def end_task(self, serial: int) -> bytes:
        packed = self.calls.pop(serial, b"")
        self._ended_calls = merge_calls([*self._ended_calls, *_unpacked([packed])])
        return packed

    def bring_task(self, serial: int, packed: bytes) -> None:
        """One that made these calls in another deployment."""
        self.calls[serial] = packed
        owed = (
            Syscall(name=call.name, calls=-call.calls, errors=-call.errors, bytes=-call.bytes)
            for call in _unpacked([packed])
        )
        self._ended_calls = [*self._ended_calls, *owed]

    def forget_sources(self) -> bool:
        """Returns whether it had any."""
        had = self.costs.forget_sources() or bool(self.sources or self.record.sources)
        self.sources, self.record.sources = PortSources(), []
        self.inputs.clear()
        return had

    def age(self, now: float) -> float:
        """Of its eldest running origin."""
        return now - min((origin.started for origin in self.origins.values()), default=now)

    def recent_flows(self) -> Flows:
        recent = Flows()
        recent.add(self._earlier)
        recent.add(self._recent)
        return recent

    @property
    def recent_readings(self) -> int:
        return self._readings + (RECENT_READINGS if self._earlier else 0)

    @property
    def recent_read_bytes(self) -> int:
        return self._earlier_read + self._recent_read

    def syscalls(self) -> list[Syscall]:
        return merge_calls([*self._ended_calls, *_unpacked(self.calls.values())])

    def snapshot(self) -> Deployment:
        """Bring the record's counts up to date."""
        record = self.record
        record.origins = [str(origin) for origin in self.origins.values()][:MAX_STORED]
        record.flows = self.flows.flows(self.tls)
        record.chunks, record.chunk_bytes = self.chunks.counts(), self.chunks.most_common
        record.syscalls = self.syscalls()
        record.sources = self.sources.listing() if self.sources else record.sources
        if not record.live and not self.brief:
            self.sources = PortSources()
            self.inputs.clear()
        record.costs = self.costs.stored()
        record.stacks = self.stacks.stacks()
        record.fast_stacks = self.fast_stacks.stacks()
        return record


def merge_calls(syscalls: Iterable[Syscall]) -> list[Syscall]:
    """One entry a name, with the most bytes first."""
    table: dict[str, Syscall] = {}
    for call in syscalls:
        total = table.setdefault(call.name, Syscall(name=call.name, calls=0, errors=0, bytes=0))
        total.calls += call.calls
        total.errors += call.errors
        total.bytes += call.bytes
        total.refusal = call.refusal or total.refusal
    return sorted((call for call in table.values() if call.calls), key=lambda call: -call.bytes)


def _unpacked(packed: Iterable[bytes]) -> Iterator[Syscall]:
    for name, counts in unpack_calls(*packed).items():
        yield Syscall(name=name, **counts._asdict())
