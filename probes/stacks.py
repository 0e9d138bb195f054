"""Decodes the entries of the map of stacks."""

from itertools import takewhile
from typing import Any

from fastpath.probes.abi import Kind, Path, Place
from fastpath.probes.readings import RawStack, Snapshot, StackSample

_KINDS, _PATHS = tuple(Kind), tuple(Path)
_OF_FRAME = int(Place.OF_FRAME)


def stack_sample(key: Any, taken: Any) -> StackSample:
    return StackSample(
        bool(key.reading),
        _KINDS[key.source],
        _KINDS[key.target],
        key.port or None,
        _raw_stack(taken),
        taken.weight,
        _PATHS[key.path],
    )


def _raw_stack(taken: Any) -> RawStack:
    words = taken.words[: taken.count]
    if taken.is_unwound:
        return tuple(takewhile(bool, words))
    code, frames = {}, {}
    for place, word in zip(taken.places[: taken.count], words, strict=True):
        if place & _OF_FRAME:
            frames[place ^ _OF_FRAME] = word
        else:
            code[place] = word
    return Snapshot(taken.pc, code, frames)
