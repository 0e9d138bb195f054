"""Decodes the entries of the map of stacks."""

import random
from collections.abc import Container, Iterable, Iterator
from itertools import takewhile
from typing import Any

from fastpath.probes.abi import Kind, Path, Place
from fastpath.probes.readings import Snapshot, StackSample

_KINDS, _PATHS = tuple(Kind), tuple(Path)
_OF_FRAME = int(Place.OF_FRAME)
_THINNING = 16


def thinned(
    entries: Iterable[tuple[Any, Any]], waiting: Container[int]
) -> Iterator[tuple[int, StackSample]]:
    """With their tasks' serials. Those that wait for their turn keep a few, which weigh more."""
    for key, taken in entries:
        if key.serial not in waiting:
            yield key.serial, _sample(key, taken, taken.weight)
        elif not random.randrange(_THINNING):
            yield key.serial, _sample(key, taken, taken.weight * _THINNING)


def _sample(key: Any, taken: Any, weight: int) -> StackSample:
    snapshot = None if taken.is_unwound else _snapshot(taken)
    return StackSample(
        bool(key.reading),
        _KINDS[key.source],
        _KINDS[key.target],
        key.port or None,
        (snapshot.pc,) if snapshot else tuple(takewhile(bool, taken.words[: taken.count])),
        weight,
        _PATHS[key.path],
        snapshot,
    )


def _snapshot(taken: Any) -> Snapshot:
    words = taken.words[: taken.count]
    code, frames = {}, {}
    for place, word in zip(taken.places[: taken.count], words, strict=True):
        if place & _OF_FRAME:
            frames[place ^ _OF_FRAME] = word
        else:
            code[place] = word
    return Snapshot(taken.pc, code, frames)
