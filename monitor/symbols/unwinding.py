"""From the snapshot of a stack to its return addresses. The worker reads the rules for that."""

from collections.abc import Callable
from typing import NamedTuple

from fastpath.monitor.symbols.messages import Rule
from fastpath.probes.readings import IN_REGISTER, Snapshot

MAX_DEPTH = 48


class Trail(NamedTuple):
    """The words that unwinding looked at, by place. Most of a snapshot is left from older calls."""

    code: dict[int, int | None]
    frames: dict[int, int | None]

    def fits(self, snapshot: Snapshot) -> bool:
        """Whether one that starts at the same instruction has the same frames."""
        return _agree(self.code, snapshot.code) and _agree(self.frames, snapshot.frames)


def _agree(looked_at: dict[int, int | None], words: dict[int, int]) -> bool:
    return list(map(words.get, looked_at)) == list(looked_at.values())


def unwind(
    snapshot: Snapshot, rule_for: Callable[[int], Rule | None]
) -> tuple[tuple[int, ...], Trail]:
    """Innermost first. It stops where a rule or a word is missing, and never guesses a frame."""
    addresses, trail = [snapshot.pc], Trail({}, {})

    def follow(place: int) -> int | None:
        return trail.frames.setdefault(place, snapshot.frames.get(place))

    stack_pointer, frame_pointer_at = 0, IN_REGISTER
    while len(addresses) < MAX_DEPTH and (rule := rule_for(addresses[-1])):
        base = follow(frame_pointer_at) if rule.from_frame else stack_pointer
        if base is None:
            break
        # The canonical frame address, which is the caller's stack pointer.
        cfa = follow(base + rule.offset) if rule.realigned else base + rule.offset
        if cfa is None:
            break
        if rule.return_at is None and len(addresses) == 1:
            return_at = IN_REGISTER
        elif rule.return_at is not None and cfa > stack_pointer:
            return_at = cfa + rule.return_at
        else:
            break
        if not (caller := trail.code.setdefault(return_at, snapshot.code.get(return_at))):
            break
        addresses.append(caller)
        stack_pointer = cfa
        if rule.realigned:
            frame_pointer_at = base
        elif rule.frame_at is not None:
            frame_pointer_at = cfa + rule.frame_at
    return tuple(addresses), trail
