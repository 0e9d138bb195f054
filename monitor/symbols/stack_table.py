"""The resolved stacks of one deployment."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from fastpath.monitor.records import FlowKey, Frame, Stack

MAX_STACKS = 48


class _Key(NamedTuple):
    flow: FlowKey | None  # unknown for stacks that were stored, or sampled by time
    side: Literal["read", "write"]
    unit: Literal["bytes", "samples"]
    frames: tuple[Frame, ...]
    moved: Literal["fast", "bounced", "rebuffered", "other"]
    trouble: str | None


class StackTable:
    __slots__ = ("_weights",)

    def __init__(self, stacks: Iterable[Stack] = ()) -> None:
        self._weights: dict[_Key, int] = {}
        for stack in stacks:
            self.add(None, stack)

    def add(self, flow: FlowKey | None, stack: Stack) -> None:
        key = _Key(flow, stack.side, stack.unit, stack.frames, stack.moved, stack.trouble)
        if (weight := self._weights.get(key)) is None and len(self._weights) >= MAX_STACKS:
            self._evict()
        self._weights[key] = (weight or 0) + stack.weight
        if stack.frames and not stack.trouble:
            # Names have arrived after all, so what kept them is no longer the reason for anything.
            for old in [k for k in self._weights if k.trouble and _kind(k) == _kind(key)]:
                del self._weights[old]

    def stacks(self, flow: FlowKey | None = None) -> list[Stack]:
        """Heaviest first. With a flow, without those known to be another flow's."""
        merged: Counter[_Key] = Counter()
        for key, weight in self._weights.items():
            if flow is None or key.flow in (flow, None):
                merged[key._replace(flow=None)] += weight
        return [
            Stack(
                side=key.side,
                frames=key.frames,
                weight=weight,
                unit=key.unit,
                moved=key.moved,
                trouble=key.trouble,
            )
            for key, weight in merged.most_common()
        ]

    def _evict(self) -> None:
        """From the most numerous kind: the weights of different kinds do not compare."""
        ((crowd, _),) = Counter(map(_kind, self._weights)).most_common(1)
        members = (key for key in self._weights if _kind(key) == crowd)
        del self._weights[min(members, key=self._weights.__getitem__)]


def _kind(key: _Key) -> tuple[str, str]:
    return key.unit, key.moved
