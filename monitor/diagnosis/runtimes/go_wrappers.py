"""Which of the wrappers around a destination has no ReadFrom, and which middleware applies it.

The loop calls the guilty wrapper's Write first. But a newer Go leaves no frame for a promoted
method, so the first Write on the stack may be an innocent one's, or there may be none. Then the
middleware that the healthy stack lacks is all that shows.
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
    forwarding = {type_of(frame) for each in fast for frame in _forwarders(each)}
    hides = not shows_promoted_methods(facts.toolchain)

    # A middleware whose wrapper passed the copy on just now is innocent.
    passed = [_owner(frame, copy.middlewares, copy) for frame in _forwarders(copy)]
    suspects = [frame for frame in copy.middlewares if frame not in passed]
    new = _new(suspects, copy, fast) if fast else []
    handlers = [f for f in copy.callers if not is_forwarder(f) and f not in copy.middlewares]
    first = first_wrapper([frame for frame in copy.writers if not _MIRRORS.search(name(frame))])

    if first and type_of(first) in forwarding:
        # It had a ReadFrom. Either it has lost it, or a wrapper without a frame is in front of it.
        owner = _owner_before(first, copy, good)
        hidden = _applied_after(owner, new, copy) if hides else []
        if len(hidden) == 1:
            return Blame(site=hidden[0])
        rivals = hidden or [*handlers, *_applied_after(owner, suspects, copy)]
        return Blame(others=[*rivals, first]) if hides and rivals else Blame(name(first), owner)
    if first and is_standard(first):
        return Blame(name(first))  # such as io.MultiWriter, which no middleware applies
    if first:
        owner = _owner(first, new, copy) or _owner(first, suspects, copy)
        owner = owner or (new[0] if len(new) == 1 and good else None)
        rivals = _applied_after(owner, new if fast else suspects, copy)
        return Blame(name(first), owner, rivals if hides else ())
    if len(new) == 1:
        return Blame(site=new[0])
    if new:
        return Blame(others=new)
    if (lost := _lost(copy, good)) and not _MIRRORS.search(name(lost)):
        owner = _owner_before(lost, copy, good)
        rivals = [*handlers, *_applied_after(owner, suspects, copy)]
        return Blame(others=[lost, *rivals]) if rivals else Blame(type_of(lost), owner)
    # Any function on the way may be the one that wraps, and a ReadFrom may never pass the copy on.
    unproved = [frame for frame in _forwarders(copy)[-1:] if type_of(frame) not in forwarding]
    everyone = [*unproved, *sorted([*suspects, *handlers], key=is_dependency)]
    if everyone == suspects and len(suspects) == 1:
        return Blame(site=suspects[0])
    return Blame(others=everyone if suspects or unproved else ())


def _compresses(frame: Frame) -> bool:
    return any(package in name(frame) for package in GO_PACKAGES)


def first_wrapper(wrappers: Sequence[Frame]) -> Frame | None:
    """The outermost, by its written method rather than the compiler's stub for it."""
    same = (f for f in wrappers if type_of(f) == type_of(wrappers[0]) and not is_generated(f))
    return next(same, wrappers[0] if wrappers else None)


def _forwarders(copy: Copy) -> list[Frame]:
    """In the order in which they were offered the copy."""
    return [frame for frame in reversed(copy.callers) if is_forwarder(frame)]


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
    reached = set(map(type_of, _forwarders(copy)))
    return next((f for f in _forwarders(_twin(copy, good)) if type_of(f) not in reached), None)


def _twin(copy: Copy, good: Sequence[Copy]) -> Copy:
    chain = list(map(lasting_name, copy.middlewares))
    twins = (each for each in good if list(map(lasting_name, each.middlewares)) == chain)
    return next(twins, Copy(()))


def _owner_before(method: Frame, copy: Copy, good: Sequence[Copy]) -> Frame | None:
    """If each middleware had one ReadFrom, the two are in the same order."""
    types = list(map(type_of, _forwarders(_twin(copy, good))))
    if len(types) == len(copy.middlewares) and type_of(method) in types:
        return copy.middlewares[types.index(type_of(method))]
    return _owner(method, copy.middlewares, copy)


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
