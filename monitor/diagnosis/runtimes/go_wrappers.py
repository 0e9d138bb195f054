"""Which of the wrappers around a destination has no ReadFrom, and which middleware applies it.

The loop calls Write on each, and the binary says which of their types has a ReadFrom. But a newer
Go leaves no frame for a promoted method, so the guilty one may not show. Then the middleware that
the healthy stack lacks is all that there is.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from fastpath.monitor.diagnosis.compression import GO_PACKAGES
from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.runtimes.go_copies import Copy, healthy, still_fast
from fastpath.monitor.diagnosis.runtimes.go_names import (
    is_dependency,
    is_forwarder,
    is_generated,
    is_standard,
    lasting_name,
    name,
    shows_promoted_methods,
    type_of,
    words,
)
from fastpath.monitor.records import Frame

# These libraries give their wrapper a ReadFrom exactly when the writer inside it has one.
_MIRRORS = re.compile(
    r"go-chi/chi(/v\d+)?/middleware\.\(\*(basic|flush|hijack|flushHijack|httpFancy)Writer\)"
    r"|/promhttp\.|felixge/httpsnoop\."
)


class Blame(NamedTuple):
    wrapper: str | None = None
    site: Frame | None = None  # where it is applied
    others: Sequence[Frame] = ()  # what else could be at fault


def blame_compressor(copy: Copy) -> Blame:
    """The method that calls the compressor. If the handler does so itself, nothing is wrapped."""
    for side in copy.writes, copy.reads:
        outside = list(takewhile(lambda frame: not _compresses(frame), side))
        own = [frame for frame in outside if not is_standard(frame)]
        if own and len(outside) < len(side):
            return Blame(name(own[-1]), _owner(own[-1], copy.middlewares, copy))
    return Blame()


def blame_destination(copy: Copy, facts: Facts) -> Blame:
    good = healthy(facts)
    fast = [*good, *still_fast(facts)]
    # A middleware whose wrapper passed the copy on just now is innocent.
    passed = [_owner(frame, copy.middlewares, copy) for frame in copy.forwarders]
    suspects = [frame for frame in copy.middlewares if frame not in passed]
    new = _new(suspects, copy, fast) if fast else []

    first = first_wrapper([frame for frame in copy.writers if not _MIRRORS.search(name(frame))])
    if first and is_standard(first):
        return Blame(name(first))  # such as io.MultiWriter, which no middleware applies
    if first and first.has_read_from is not True:
        return _visible(first, copy, suspects, new, facts)
    if first:  # It was not offered the copy, so a wrapper without a frame is in front of it.
        owner = _owner_before(first, copy, good, suspects)
        suspects, new = _applied_after(owner, suspects, copy), _applied_after(owner, new, copy)
    if new:
        return Blame(site=new[0]) if len(new) == 1 else Blame(others=new)
    return _among(suspects, copy, fast, lost=None if first else _lost(copy, good))


def _visible(
    wrapper: Frame, copy: Copy, suspects: Sequence[Frame], new: Sequence[Frame], facts: Facts
) -> Blame:
    good = healthy(facts)
    owner = _owner_before(wrapper, copy, good, suspects) or _owner(wrapper, new, copy)
    if owner is None:
        has_lost_it = type_of(wrapper) in _forwarding(good)
        return Blame(name(wrapper), new[0] if len(new) == 1 and good and not has_lost_it else None)
    rivals = [] if owner in new else _applied_after(owner, new, copy)
    if rivals and not shows_promoted_methods(facts.toolchain):
        # It may be embedded in a type that has a ReadFrom, and whose Write leaves no frame.
        return Blame(others=[*rivals, wrapper])
    return Blame(name(wrapper), owner)


def _among(
    middlewares: Sequence[Frame], copy: Copy, fast: Sequence[Copy], lost: Frame | None
) -> Blame:
    """Any function on the way may be the one that wraps, and a ReadFrom may never pass it on."""
    handlers = [f for f in copy.callers if not is_forwarder(f) and f not in copy.middlewares]
    doubtful = [frame for frame in copy.forwarders[-1:] if type_of(frame) not in _forwarding(fast)]
    if lost and not _MIRRORS.search(name(lost)):
        doubtful.append(lost)
    if len(middlewares) == 1 and not handlers and not doubtful:
        return Blame(site=middlewares[0])
    everyone = [*doubtful, *sorted([*middlewares, *handlers], key=is_dependency)]
    return Blame(others=everyone if middlewares or doubtful else ())


def _forwarding(fast: Sequence[Copy]) -> set[str]:
    return {type_of(frame) for each in fast for frame in each.forwarders}


def _compresses(frame: Frame) -> bool:
    return any(package in name(frame) for package in GO_PACKAGES)


def first_wrapper(wrappers: Sequence[Frame]) -> Frame | None:
    """The outermost, by its written method rather than the compiler's stub for it."""
    same = (f for f in wrappers if type_of(f) == type_of(wrappers[0]) and not is_generated(f))
    return next(same, wrappers[0] if wrappers else None)


def _applied_after(owner: Frame | None, middlewares: Sequence[Frame], copy: Copy) -> list[Frame]:
    """Those whose wrappers would be offered the copy before the owner's."""
    chain = copy.middlewares
    return [f for f in middlewares if owner is None or chain.index(f) < chain.index(owner)]


def _new(frames: Sequence[Frame], copy: Copy, fast: Sequence[Copy]) -> list[Frame]:
    known: Counter[str] = Counter()
    for each in fast:
        known |= Counter(map(lasting_name, each.middlewares))
    extra = Counter(map(lasting_name, copy.middlewares)) - known
    seen = copy.middlewares
    if not any(each.under("runtime.goexit") for each in fast):
        # The fast stacks were cut off, so what lies outside their last middleware is unknown.
        while seen and lasting_name(seen[-1]) not in known:
            seen.pop()
    return [frame for frame in frames if frame in seen and lasting_name(frame) in extra]


def _lost(copy: Copy, good: Sequence[Copy]) -> Frame | None:
    """The first ReadFrom of the healthy run that was not reached, on the same handlers."""
    reached = set(map(type_of, copy.forwarders))
    return next((f for f in _twin(copy, good).forwarders if type_of(f) not in reached), None)


def _twin(copy: Copy, good: Sequence[Copy]) -> Copy:
    chain = list(map(lasting_name, copy.middlewares))
    twins = (each for each in good if list(map(lasting_name, each.middlewares)) == chain)
    return next(twins, Copy(()))


def _owner_before(
    method: Frame, copy: Copy, good: Sequence[Copy], suspects: Sequence[Frame]
) -> Frame | None:
    """If each middleware had one ReadFrom, the two are in the same order."""
    types = list(map(type_of, _twin(copy, good).forwarders))
    if len(types) == len(copy.middlewares) and type_of(method) in types:
        return copy.middlewares[types.index(type_of(method))]
    return _owner(method, suspects, copy)


def _owner(method: Frame, middlewares: Sequence[Frame], copy: Copy) -> Frame | None:
    """The middleware that applies a wrapper, if the names or the files single one out."""
    package = _package(method)
    near = [m for m in middlewares if m.file == method.file or _package(m) == package]
    alike = [m for m in near if words(type_of(method)) & words(lasting_name(m))]
    beside = [m for m in near if m.file == method.file]
    # If the handler is of that package too, it may be the one that wraps.
    handlers = (f for f in copy.callers if not is_forwarder(f) and f not in copy.middlewares)
    clues = (alike,) if package in map(_package, handlers) else (alike, beside, near)
    return next((found[0] for found in clues if len(found) == 1), None)


def _package(frame: Frame) -> str:
    folder, slash, rest = name(frame).partition("[")[0].rpartition("/")
    return folder + slash + rest.partition(".")[0]
