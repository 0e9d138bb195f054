"""The anatomy of a copy in Go, and what kept it from the fast path.

io.Copy offers the copy to the source's WriteTo, then to the destination's ReadFrom, and each may
offer it on. Whoever runs out of options runs the loop. So the function just above the loop says
which end was hidden, and the methods just below it say by what.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from fastpath.monitor.diagnosis import compression
from fastpath.monitor.diagnosis.facts import LAST_FLUSH, Facts
from fastpath.monitor.diagnosis.runtimes.go_names import (
    is_dependency,
    is_factory_closure,
    is_forwarder,
    is_generated,
    is_standard,
    minor_release,
    name,
    shows_promoted_methods,
    type_of,
)
from fastpath.monitor.records import Frame, Stack

Obstacle = Literal[
    "reverse_proxy",
    "http2",
    "compression",
    "own_loop",
    "incoming_body",
    "chunked_request",
    "chunked_response",
    "connection",
    "chunked_or_connection",
    "http_fs",
    "nested_limits",
    "file_write_to",
    "old_release",
    "source",
    "destination",
]

_PROXY_LOOP = "net/http/httputil.(*ReverseProxy).copyBuffer"
_RESPONSE = "net/http.(*response).ReadFrom"
_LIMITED = "io.(*LimitedReader).Read"
_TRANSFERS = (".Read", ".ReadAt", ".Write", ".WriteAt")
# What lies between a copy loop and the kernel even when nothing is wrapped.
_PLUMBING = re.compile(r"(internal|runtime|syscall|os|net)[./]|io\.\(\*LimitedReader\)")
_DISGUISE = re.compile(r"^go[.:]\(?\*?struct |riterOnly|eaderOnly|Without(ReadFrom|WriteTo)")
_FIRST_SPLICE_TO_FILE = 21


class Copy(NamedTuple):
    above: tuple[Frame, ...]  # from the loop outward
    reads: tuple[Frame, ...] = ()  # from the loop inward, or empty if that side was not sampled
    writes: tuple[Frame, ...] = ()

    @property
    def driver(self) -> Frame | None:
        """The function that gave up and ran the loop."""
        return next((frame for frame in self.above if not name(frame).startswith("io.")), None)

    @property
    def callers(self) -> list[Frame]:
        """The program's functions above the loop, innermost first."""
        return [f for f in self.above if not is_standard(f) and not is_generated(f)]

    @property
    def caller(self) -> Frame | None:
        """The user's own code before a dependency's, and either before one that only forwards."""
        return min(self.callers, key=lambda f: (is_forwarder(f), is_dependency(f)), default=None)

    @property
    def middlewares(self) -> list[Frame]:
        """The functions that pass a request on to another handler, innermost first."""
        written = [frame for frame in self.above if not is_generated(frame)]
        in_http = any(name(frame).endswith(".ServeHTTP") for frame in written)
        first = self.caller
        outer = written[written.index(first) + 1 :] if first and in_http else []
        return [
            frame
            for callee, frame in pairwise(written)
            if not is_standard(frame)
            and (
                name(callee).endswith((".ServeHTTP", "gin.(*Context).Next"))
                or (frame in outer and is_factory_closure(frame))  # it calls `next(w, r)`
            )
        ]

    @property
    def readers(self) -> list[Frame]:
        """Each of them hides the source, so the program's own come before the library's."""
        return sorted(_wrappers(self.reads), key=is_standard)

    @property
    def forwarders(self) -> list[Frame]:
        """The program's ReadFrom and WriteTo methods, in the order that they were offered it."""
        inner = (frame for frame in self.writes if not is_standard(frame))
        return [frame for frame in (*reversed(self.callers), *inner) if is_forwarder(frame)]

    @property
    def writers(self) -> list[Frame]:
        """Without those whose ReadFrom was called: their Write is only its fallback's."""
        asked = {type_of(frame) for frame in self.forwarders if name(frame).endswith(".ReadFrom")}
        wrappers = _wrappers(self.writes)
        for outer, inner in pairwise(wrappers):
            embeds = type_of(outer) in asked and is_generated(outer)
            if embeds and inner.has_read_from is False and not is_generated(inner):
                asked.add(type_of(inner))  # most likely the type that its Write is promoted from
        wrappers = [frame for frame in wrappers if type_of(frame) not in asked]
        return [frame for frame in wrappers if not (asked and _DISGUISE.search(name(frame)))]

    @property
    def connection_wrappers(self) -> list[Frame]:
        return [frame for frame in self.writes if not is_standard(frame)]

    def under(self, *functions: str) -> bool:
        return any(name(frame) in functions for frame in self.above)

    def through(self, *starts: str) -> bool:
        return any(name(frame).startswith(starts) for frame in (*self.reads, *self.writes))

    def caller_of(self, function: str) -> Frame | None:
        """The program's nearest function above this one of the standard library."""
        depth = next((n for n, frame in enumerate(self.above) if name(frame) == function), None)
        return None if depth is None else next(iter(Copy(self.above[depth:]).callers), None)


def copy_of(stack: Stack) -> Copy:
    frames = tuple(frame for frame in stack.frames if frame.function)
    loop = _loop(frames)
    above, below = frames[loop:], frames[:loop][::-1]
    return Copy(above, reads=below) if stack.side == "read" else Copy(above, writes=below)


@lru_cache(maxsize=2)  # each entry of the catalogue asks
def main_copy(facts: Facts) -> Copy | None:
    """The copy behind the most bytes, with both its sides."""
    stacks = sorted((s for s in facts.stacks if s.unit == "bytes"), key=lambda s: -s.weight)
    # Unless it bounced, a read may be sampled for the bytes of an earlier one, however small it is.
    copies = [
        (copy, stack.weight if stack.side == "write" or stack.moved == "bounced" else 0)
        for stack in stacks
        if (copy := copy_of(stack)).above
    ]
    copies = [(copy, weight) for copy, weight in copies if not copy.under(LAST_FLUSH)] or copies
    if not copies:
        return None
    # A loop written by hand reads on one line and writes on another, so functions compete.
    weights: Counter[tuple[str, ...]] = Counter()
    for copy, weight in copies:
        weights[_path(copy)] += weight
    path = weights.most_common(1)[0][0]
    # A deep stack is cut off, and the two sides at different frames.
    sides = [c for c, _ in copies if all(a == b for a, b in zip(_path(c), path, strict=False))]
    above = max((copy.above for copy in sides), key=len)
    reads = next((copy.reads for copy in sides if copy.reads), ())
    return Copy(above, reads, next((copy.writes for copy in sides if copy.writes), ()))


@lru_cache(maxsize=2)
def obstacle(facts: Facts) -> Obstacle | None:
    copy = main_copy(facts)
    if copy is None or facts.symptom not in ("bounced", "rebuffered"):
        return None
    if copy.under(_PROXY_LOOP):
        return "reverse_proxy"
    if compression.is_seen(facts):
        return "compression"
    if facts.shows("net/http.(*http2", "/http2.(*"):
        return "http2"
    if copy.through("net/http.(*body).Read"):
        return "incoming_body"
    if not copy.under("io.copyBuffer"):
        return "own_loop" if copy.callers else None
    if copy.through("net/http/internal.(*chunkedWriter)"):
        return "chunked_request"
    driver = name(copy.driver) if copy.driver else ""
    if driver == _RESPONSE:
        return _in_response(copy, facts)
    if driver in ("net.genericReadFrom", "os.genericReadFrom"):
        return _in_source(copy, facts)
    return "source" if copy.readers and not _wrappers(copy.writes) else "destination"


def healthy(facts: Facts) -> list[Copy]:
    """The fast calls of the healthy run. Having no loop, each is all `above`."""
    return list(_fast(facts.before.stacks if facts.before else ()))


def still_fast(facts: Facts) -> list[Copy]:
    return list(_fast(facts.fast_stacks))


def _fast(stacks: Sequence[Stack]) -> Iterator[Copy]:
    for stack in stacks:
        if stack.moved == "fast" and (frames := tuple(f for f in stack.frames if f.function)):
            yield Copy(frames)


def _in_source(copy: Copy, facts: Facts) -> Obstacle | None:
    """The destination was reached, and could not see through to a file or a connection."""
    if copy.through("net/http.ioFile", "net/http.(*ioFile)"):
        return "http_fs"
    if copy.readers:
        return "source"
    if sum(name(frame) == _LIMITED for frame in copy.reads) > 1:
        return "nested_limits"
    if facts.route == "file_to_socket" and copy.under("os.genericWriteTo"):
        return "file_write_to"
    release = minor_release(facts.toolchain) or _FIRST_SPLICE_TO_FILE
    if facts.route == "socket_to_file" and release < _FIRST_SPLICE_TO_FILE:
        return "old_release"
    # With no wrapper where one would show, Go has no fast path for this kind of descriptor.
    return None if copy.reads and shows_promoted_methods(facts.toolchain) else "source"


def _in_response(copy: Copy, facts: Facts) -> Obstacle:
    """net/http gives up before its fast call for a wrapped connection, and after it if chunked."""
    same_release = facts.before and facts.toolchain and facts.before.toolchain == facts.toolchain
    fast = [*still_fast(facts), *(healthy(facts) if same_release else ())]
    fast_line = next((f.line for c in fast for f in c.above if name(f) == _RESPONSE), None)
    if fast_line and copy.driver and copy.driver.line:
        return "connection" if copy.driver.line < fast_line else "chunked_response"
    # Where net/http's own promoted Write has a frame, a connection's would have one too.
    if copy.through("net/http.(*writerOnly).Write") and not copy.connection_wrappers:
        return "chunked_response"
    return "chunked_or_connection"


def _path(copy: Copy) -> tuple[str, ...]:
    return tuple(map(name, copy.above))


def _loop(frames: Sequence[Frame]) -> int:
    for depth, frame in enumerate(frames):
        if name(frame) in ("io.copyBuffer", _PROXY_LOOP):
            return depth
    loop = 0
    for depth, frame in enumerate(frames):
        if name(frame).endswith(_TRANSFERS):
            loop = depth + 1
        elif not is_standard(frame):
            break
    return loop


def _wrappers(below: Sequence[Frame]) -> list[Frame]:
    """Outermost first, which is the one that io.Copy saw. net/http's buffers are none."""
    outside = list(
        takewhile(lambda f: not name(f).startswith("net/http") or "riterOnly" in name(f), below)
    )
    wrappers = [
        frame
        for frame in outside
        if not is_standard(frame)
        or (name(frame).endswith(_TRANSFERS) and not _PLUMBING.match(name(frame)))
    ]
    # A fallback hides its own ReadFrom in such a type, so that io.Copy does not call it again.
    return [frame for frame in wrappers if not _DISGUISE.search(name(frame))] or wrappers
