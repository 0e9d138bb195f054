"""The frames of stacks that were resolved lately, so that a steady copy asks the worker nothing."""

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols.frames import Named
from fastpath.probes.readings import RawStack, Snapshot

MAX_STACKS = 8192
MAX_ALIKE = 64  # snapshots of one image that start at the same instruction
SECONDS = 120  # each image has stacks of its own, and those of an ended one never recur

_Key = tuple[int, int | tuple[int, ...]]


class FrameCache:
    def __init__(self) -> None:
        self._known: dict[_Key, list[Named]] = {}
        self._used: set[_Key] = set()  # since it was last swept
        self._size = 0
        self._swept_at = 0.0

    def get(self, image: int, stack: RawStack) -> tuple[Frame, ...] | None:
        key = _key(image, stack)
        for frames, trail in self._known.get(key, []):
            if not isinstance(stack, Snapshot) or (trail and trail.fits(stack)):
                self._used.add(key)
                return frames
        return None

    def put(self, image: int, stack: RawStack, named: Named) -> None:
        if self._size >= MAX_STACKS:
            self._known, self._size = {}, 0
        alike = self._known.setdefault(_key(image, stack), [])
        if named not in alike:
            self._size += len(alike) < MAX_ALIKE
            alike[:] = [named, *alike][:MAX_ALIKE]

    def sweep(self, now: float) -> None:
        if now - self._swept_at >= SECONDS:
            self._known = {key: alike for key, alike in self._known.items() if key in self._used}
            self._size = sum(map(len, self._known.values()))
            self._used, self._swept_at = set(), now


def _key(image: int, stack: RawStack) -> _Key:
    return image, stack.pc if isinstance(stack, Snapshot) else stack
