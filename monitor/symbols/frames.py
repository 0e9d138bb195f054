"""From a process's raw stacks to frames, asking the worker twice for each file that they cross."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.mappings import Mapping, Target, mapping_at
from fastpath.monitor.symbols.messages import MAX_NAME_BYTES, Question, Reply, Rule
from fastpath.monitor.symbols.sandbox import Sandbox
from fastpath.monitor.symbols.unwinding import MAX_DEPTH, Trail, unwind
from fastpath.probes.readings import RawStack, Snapshot

MAX_FILES = 16  # in one request
MAX_FRAMES = 96  # in one stack, with its inlined calls
MAX_RULES = 256  # that one file is asked for at once


class Named(NamedTuple):
    frames: tuple[Frame, ...] = ()
    trail: Trail | None = None  # of a snapshot


class Resolver:
    def __init__(
        self,
        target: Target,
        sandbox: Sandbox,
        on_failure: Callable[[failures.FailureReason], None],
    ) -> None:
        self._target, self._sandbox, self._on_failure = target, sandbox, on_failure
        self._mappings = target.mappings()
        if not self._mappings:
            raise ProcessLookupError
        self._rules: dict[int, Rule | None] = {}
        self._failed: dict[Mapping, bool] = {}  # of each file that was asked about

    def resolve(self, stacks: Sequence[RawStack], lines: bool) -> list[Named]:
        code = [w for stack in stacks if isinstance(stack, Snapshot) for w in stack.code.values()]
        likely = self._by_mapping(code)
        unwound = [self._unwind(stack, likely) for stack in stacks]
        symbols: dict[int, tuple[Frame, ...]] = {}
        wanted = self._by_mapping(address for addresses, _ in unwound for address in addresses)
        for mapping, addresses in wanted.items():
            found = self._ask(mapping, addresses, "lines" if lines else "names").symbols
            binary = mapping.name[:MAX_NAME_BYTES] or None
            for number, address in enumerate(addresses):
                frames = found[number] if number < len(found) else ()
                symbols[address] = _placed(frames or (Frame(None),), binary)
        return [
            Named(tuple(f for address in addresses for f in symbols[address])[:MAX_FRAMES], trail)
            for addresses, trail in unwound
        ]

    def _unwind(
        self, stack: RawStack, likely: dict[Mapping, list[int]]
    ) -> tuple[tuple[int, ...], Trail | None]:
        """Stops at the first address outside any code: what follows it is not a stack."""
        trail = None
        if isinstance(stack, Snapshot):
            stack, trail = unwind(stack, lambda address: self._rule(address, likely))
        in_code = takewhile(lambda a: mapping_at(self._mappings, a), stack[:MAX_DEPTH])
        return tuple(in_code), trail

    def _rule(self, address: int, likely: dict[Mapping, list[int]]) -> Rule | None:
        """One question covers the other addresses of that file which may be needed."""
        if address not in self._rules and (mapping := mapping_at(self._mappings, address)):
            others = (other for other in likely.get(mapping, []) if other not in self._rules)
            addresses = [address, *others][:MAX_RULES]
            rules = self._ask(mapping, addresses, "rules").rules
            self._rules |= dict.fromkeys(addresses) | dict(zip(addresses, rules, strict=False))
        return self._rules.get(address)

    def _by_mapping(self, addresses: Iterable[int]) -> dict[Mapping, list[int]]:
        found = defaultdict(list)
        for address in dict.fromkeys(addresses):
            if mapping := mapping_at(self._mappings, address):
                found[mapping].append(address)
        return found

    def _ask(self, mapping: Mapping, addresses: list[int], question: Question) -> Reply:
        if not mapping.inode or self._failed.get(mapping):
            return Reply()
        has_room = mapping in self._failed or len(self._failed) < MAX_FILES
        reply = Reply(failures.UNOPENED)
        if has_room and (descriptor := self._target.open(mapping)) is not None:
            offsets = [address - mapping.start + mapping.offset for address in addresses]
            try:
                reply = self._sandbox.ask(descriptor, question, offsets)
            finally:
                os.close(descriptor)
        self._failed[mapping] = reply.failure is not None
        if reply.failure:
            self._on_failure(reply.failure)
        return reply


def _placed(frames: tuple[Frame, ...], binary: str | None) -> tuple[Frame, ...]:
    """Frames without a source position carry their binary's path as the file."""
    return tuple(frame if frame.file else Frame(frame.function, binary) for frame in frames)
