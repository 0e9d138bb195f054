"""Bytes, calls and CPU that add up: over a reading, a minute or a whole deployment."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from fastpath.monitor.records import Bytes, Flow, FlowKey, Tls, per_gib, ratio_of

_MAX_SHARED = 0.1  # of a flow's bytes; beyond it, the flow's CPU time is not known


class Usage(Struct, gc=False):
    fast: int = 0
    bounced: int = 0
    rebuffered: int = 0
    other: int = 0
    fast_calls: int = 0
    bounced_calls: int = 0
    rebuffered_calls: int = 0
    other_calls: int = 0
    read: int = 0  # into user space, from sockets and large files
    cpu_seconds: float = 0.0
    timed: int = 0  # the weight that `cpu_seconds` was measured over
    shared: int = 0  # the part of that which moved while its process served other flows too
    copied: int = 0  # the copies' weight: for each, the larger of what it read and delivered
    read_and_sent: int = 0  # read into user space, and then sent by a fast call all the same
    copy_cpu: float = 0.0  # the seconds that were charged to bounced and rebuffered bytes
    bounce_cpu: float = 0.0

    def add(self, more: "Usage") -> None:
        # Spelled out, because this runs for every busy process in every reading.
        self.fast += more.fast
        self.bounced += more.bounced
        self.rebuffered += more.rebuffered
        self.other += more.other
        self.fast_calls += more.fast_calls
        self.bounced_calls += more.bounced_calls
        self.rebuffered_calls += more.rebuffered_calls
        self.other_calls += more.other_calls
        self.read += more.read
        self.cpu_seconds += more.cpu_seconds
        self.timed += more.timed
        self.shared += more.shared
        self.copied += more.copied
        self.read_and_sent += more.read_and_sent
        self.copy_cpu += more.copy_cpu
        self.bounce_cpu += more.bounce_cpu

    def halved(self) -> "Usage":
        return Usage(*(type(value)(value / 2) for value in structs.astuple(self)))

    @property
    def relayed(self) -> int:
        return self.fast + self.bounced + self.rebuffered

    @property
    def weight(self) -> int:
        return self.fast + self.copied

    @property
    def ratio(self) -> float | None:
        return ratio_of(self.fast, self.copied)

    @property
    def untouched(self) -> float:
        """The share of all bytes, `other` too, that never were in user space."""
        return max(self.fast - self.read_and_sent, 0) / max(self.weight + self.other, 1)

    @property
    def bytes(self) -> Bytes:
        return Bytes(self.fast, self.bounced, self.rebuffered, self.other)

    @property
    def cpu_ms_per_gib(self) -> float | None:
        return per_gib(self.cpu_seconds * 1000, self.timed)

    @property
    def is_shared(self) -> bool:
        return self.shared > _MAX_SHARED * self.timed

    def as_flow(self, key: FlowKey, tls: Tls | None = None) -> Flow:
        calls = Bytes(self.fast_calls, self.bounced_calls, self.rebuffered_calls, self.other_calls)
        return Flow(
            route=key.route,
            port=key.port,
            bytes=self.bytes,
            calls=calls,
            read_bytes=self.read,
            tls=tls,
            cpu_seconds=self.cpu_seconds,
            ratio=self.ratio,
            calls_per_gib=per_gib(calls.relayed, self.weight),
            cpu_ms_per_gib=None if self.is_shared else self.cpu_ms_per_gib,
            timed_bytes=self.timed,
            copied_weight=self.copied,
            read_and_sent_bytes=self.read_and_sent,
        )

    @classmethod
    def from_flow(cls, flow: Flow) -> "Usage":
        usage = cls(*structs.astuple(flow.bytes), *structs.astuple(flow.calls))
        usage.read, usage.read_and_sent = flow.read_bytes, flow.read_and_sent_bytes
        usage.copied = flow.copied_weight
        if flow.timed_bytes:
            usage.cpu_seconds, usage.timed = flow.cpu_seconds, flow.timed_bytes
            usage.shared = flow.timed_bytes if flow.cpu_ms_per_gib is None else 0
        return usage


def total(usages: Iterable[Usage]) -> Usage:
    result = Usage()
    for usage in usages:
        result.add(usage)
    return result


def sum_of(flows: Iterable[Flow]) -> Usage:
    return total(map(Usage.from_flow, flows))


class Flows(dict[FlowKey, Usage]):
    """Usage by key. Past the limit, new ports are counted together, without a port."""

    LIMIT = 256

    def __missing__(self, key: FlowKey) -> Usage:
        if len(self) >= self.LIMIT:
            key = FlowKey(key.route, None)
        return self.setdefault(key, Usage())

    def add(self, more: "Flows") -> None:
        for key, usage in more.items():
            self[key].add(usage)

    def flows(self, tls: Mapping[int | None, Tls] | None = None) -> list[Flow]:
        flows = [
            usage.as_flow(key, tls.get(key.port) if tls else None) for key, usage in self.items()
        ]
        return sorted(
            flows, key=lambda flow: (-flow.bytes.fast - flow.copied_weight, -flow.bytes.other)
        )
