"""From a process's raw stacks to frames, asking the worker once for each mapped file."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.mappings import Mapping, Target, mapping_at
from fastpath.monitor.symbols.messages import MAX_NAME_BYTES, Site, Symbol
from fastpath.monitor.symbols.sandbox import Sandbox

MAX_FILES = 16  # in one request
MAX_FRAMES = 96  # in one stack, with its inlined calls

_Place = tuple[Mapping, Site]


def resolve(
    target: Target,
    stacks: Sequence[tuple[int, ...]],
    sandbox: Sandbox,
    lines: bool,
    on_failure: Callable[[failures.FailureReason], None],
) -> list[tuple[Frame, ...]]:
    if not (mappings := target.mappings()):
        raise ProcessLookupError
    located = [_locate(mappings, stack) for stack in stacks]
    wanted: defaultdict[Mapping, dict[Site, None]] = defaultdict(dict)
    for places in located:
        for mapping, site in places:
            if mapping.inode:
                wanted[mapping][site] = None
    symbols: dict[_Place, Symbol] = {}
    for number, (mapping, sites) in enumerate(wanted.items()):
        if number >= MAX_FILES or (descriptor := target.open(mapping)) is None:
            on_failure(failures.UNOPENED)
            continue
        try:
            reply = sandbox.ask(descriptor, list(sites), lines)
        finally:
            os.close(descriptor)
        if reply.failure:
            on_failure(reply.failure)
        for site, symbol in zip(sites, reply.symbols, strict=False):
            symbols[mapping, site] = symbol
    return [_frames(places, symbols) for places in located]


def _locate(mappings: list[Mapping], stack: tuple[int, ...]) -> list[_Place]:
    """Stops at the first address outside any code: what follows it is not a stack."""
    places = []
    for depth, address in enumerate(stack):
        if (mapping := mapping_at(mappings, address)) is None:
            break
        places.append((mapping, Site(address - mapping.start + mapping.offset, depth > 0)))
    return places


def _frames(places: list[_Place], symbols: dict[_Place, Symbol]) -> tuple[Frame, ...]:
    """Frames without a source position carry their binary's path as the file."""
    frames: list[Frame] = []
    for depth, place in enumerate(places):
        symbol = symbols.get(place, Symbol())
        if not symbol.genuine:
            break
        binary = place[0].name[:MAX_NAME_BYTES] or None
        # libc's system call stubs keep no frame, which hides the function that called one. The
        # call instruction in that function's own caller gives it back.
        hidden = symbol.callee if depth == 1 else None
        named = symbol.frames or (Frame(None),)
        if hidden and hidden.function != frames[-1].function:
            named = (hidden, *named)
        for frame in named:
            frames.append(frame if frame.file else Frame(frame.function, binary))
    return tuple(frames[:MAX_FRAMES])
