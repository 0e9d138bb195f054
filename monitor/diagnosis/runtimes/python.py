"""CPython, whose functions py-spy samples by time. The kernel sees only the interpreter's own."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile
from posixpath import basename

from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.runtimes import timed, wsgi
from fastpath.monitor.diagnosis.suspects import (
    MAX_CANDIDATES,
    Suspect,
    heaviest,
    label,
    location,
    unknown,
)
from fastpath.monitor.records import Culprit, Frame, Stack

_DEPENDENCY = re.compile(r"/(site|dist)-packages/")
_PLUMBING = re.compile(r"/(shutil|socket|socketserver|ssl)\.py$")
# What lies above these started a loop or a pool, and has nothing to do with its jobs.
_SCHEDULER = re.compile(r"/(asyncio/(base_events|events|runners)|futures/thread|threading)\.py$")
_TRANSFERS = ("read", "readinto", "recv", "recv_into", "write", "send", "sendall")
_FAST = re.compile(r"_sendfile_(use_sendfile|zerocopy)$|_sock_sendfile_native|_fastcopy_")
_MIN_SAMPLES = 3
_MIN_LOOP_SHARE = 0.2  # of all samples, for a function to be taken for the copy loop
_DISPATCH_DEPTH = 3


def culprit(facts: Facts) -> Culprit | None:
    if is_asgi(facts):
        return None
    healthy = timed.samples(facts.before.stacks if facts.before else ())
    if body := body_of(facts):
        return _hider(body, healthy)
    # What kept the healthy run busy too is not what changed.
    known = {_lasting(frame) for stack in healthy for frame in stack.frames}
    stacks = _copying(facts)
    if wsgi.is_asgi(stacks):  # Its event loop and its pool are busy whatever happens.
        stacks = [stack for stack in stacks if _is_own(stack.frames[0]) or _is_copy(stack)]
    new = [stack for stack in stacks if not known.issuperset(map(_lasting, stack.frames))]
    return (_busiest(new) if healthy else None) or _busiest(stacks)


def is_own_code(culprit: Culprit | None) -> bool:
    if culprit is None or culprit.caller is None:
        return False
    return not _DEPENDENCY.search(culprit.location or "")


def is_in(facts: Facts, *calls: str) -> bool:
    """Whether a sample has these functions, each called by the next, given as `file:function`."""
    pattern = re.compile(" ".join(rf"\S*{call}" for call in calls) + "( |$)")
    paths = (" ".join(f"{f.file}:{f.function}" for f in s.frames) for s in _copying(facts))
    return any(map(pattern.search, paths))


def is_asgi(facts: Facts) -> bool:
    if stacks := _copying(facts):
        return _responds(facts) and wsgi.sends_by_asgi(stacks)
    return _responds(facts) and facts.program in ("uvicorn", "hypercorn", "daphne")


def body_of(facts: Facts) -> wsgi.Body | None:
    return wsgi.body(_copying(facts)) if _responds(facts) else None


def copier_of(stack: Stack) -> str | None:
    return None  # Time says nothing certain about bytes.


def why_unknown(facts: Facts) -> str:
    if is_asgi(facts):
        return "no line of the application is at fault, since the server has no sendfile."
    if (body := body_of(facts)) and body.samples >= _MIN_SAMPLES:
        return "the samples show the server's own loop, and nothing between it and the file."
    return timed.why_unknown(facts)


def _responds(facts: Facts) -> bool:
    return facts.route not in ("file_to_file", "socket_to_file")


def _copying(facts: Facts) -> list[Stack]:
    return [
        stack
        for stack in timed.samples(facts.stacks)
        if not any(_FAST.search(frame.function or "") for frame in stack.frames)
    ]


def _hider(body: wsgi.Body, healthy: list[Stack]) -> Culprit | None:
    """The middleware or generator that the server gets in place of the file."""
    if body.samples < _MIN_SAMPLES or not body.wrappers:
        return None
    streamed = wsgi.body(healthy)
    known = set(map(_lasting, streamed.wrappers if streamed else ()))
    first, *others = sorted(body.wrappers, key=lambda frame: _lasting(frame) in known)
    return Culprit(
        wrapper=first.function,
        location=location(first),
        sampled_by="time",
        candidates=[str(f.function) for f in others if _lasting(f) not in known][:MAX_CANDIDATES],
    )


def _lasting(frame: Frame) -> tuple[str | None, str]:
    """Lines move between releases, and so do their folders."""
    return frame.function, basename(frame.file or "")


def _busiest(stacks: list[Stack]) -> Culprit | None:
    """Time is not bytes, so the busiest function is the culprit only if it has no close rival."""
    if found := heaviest(_around_a_wrapper(stacks), floor=_MIN_SAMPLES):
        return found
    working = [stack for stack in stacks if not _is_dispatcher(stack, stacks)]
    findings = [(stack, _suspect(stack.frames)) for stack in working]
    weights: Counter[str | None] = Counter()
    for stack, suspect in findings:
        if suspect and suspect.caller:
            weights[suspect.caller.function] += stack.weight
    first, second, *_ = *sorted(weights.values(), reverse=True), 0, 0
    total = sum(stack.weight for stack in working)
    if first >= _MIN_LOOP_SHARE * total and first > 2 * second:
        return heaviest(findings, floor=_MIN_SAMPLES)
    ranked = sorted(working, key=lambda stack: -stack.weight)
    leaves = (_job(stack.frames) for stack in ranked if stack.weight >= _MIN_SAMPLES)
    candidates = [label(f) for job in leaves for f in [f for f in job if not _is_standard(f)][:1]]
    return unknown(candidates, "time") if candidates else None


def _around_a_wrapper(stacks: list[Stack]) -> list[tuple[Stack, Suspect | None]]:
    """Time is spread over a copy loop's helpers, and one sample in a wrapper shows the loop."""
    total = sum(stack.weight for stack in stacks)
    for stack in sorted(stacks, key=lambda stack: -stack.weight):
        suspect = _suspect(stack.frames)
        if suspect and suspect.wrapper and (loop := suspect.caller):
            inside = [s for s in stacks if _place(loop) in map(_place, s.frames)]
            if sum(s.weight for s in inside) >= max(total * _MIN_LOOP_SHARE, _MIN_SAMPLES):
                return [(each, suspect) for each in inside]
    return []


def _is_dispatcher(stack: Stack, stacks: Sequence[Stack]) -> bool:
    """A loop written in C has no frame, but the one line that runs it calls all sorts of things."""
    depth = len(stack.frames)
    deeper = (s.frames for s in stacks if len(s.frames) > depth)
    callees = {
        frames[-depth - 1].function
        for frames in deeper
        if frames[-depth:] == stack.frames and not _is_standard(frames[-depth - 1])
    }
    jobs = {name for name in callees if (name or "").rpartition(".")[2] not in _TRANSFERS}
    return len(jobs) > 1 or any(_dispatches(stack, other) for other in stacks)


def _place(frame: Frame) -> tuple[str | None, str | None]:
    return frame.function, frame.file


def _dispatches(stack: Stack, other: Stack) -> bool:
    """An event loop is sampled as it wakes, far above the work that it hands out."""
    depth = len(other.frames) - len(stack.frames)
    return (
        other.weight >= max(stack.weight * _MIN_LOOP_SHARE, _MIN_SAMPLES)
        and sum(not _is_standard(f) for f in other.frames[: max(depth, 0)]) >= _DISPATCH_DEPTH
        and list(map(_place, other.frames[depth:])) == list(map(_place, stack.frames))
    )


def _is_standard(frame: Frame) -> bool:
    return bool(wsgi.STANDARD.search(frame.file or ""))


def _is_own(frame: Frame) -> bool:
    return not _is_standard(frame) and not _DEPENDENCY.search(frame.file or "")


def _is_copy(stack: Stack) -> bool:
    return any(map(_is_plumbing, stack.frames[:2])) and any(map(_is_own, stack.frames))


def _is_plumbing(frame: Frame) -> bool:
    return _is_standard(frame) and bool(_PLUMBING.search(frame.file or ""))


def _wrapper(frames: Sequence[Frame]) -> int | None:
    """The depth of a read or write method that a library's copy calls, or that calls no other."""
    found, innermost = None, True
    for depth, (frame, parent) in enumerate(pairwise(frames)):
        # Names have their class only from Python 3.11 on.
        owner, _, name = (frame.function or "").rpartition(".")
        if name not in _TRANSFERS:
            innermost = False
        elif not _is_plumbing(frame):
            if _is_plumbing(parent):
                return depth
            # `send` is as likely to be the copy loop itself.
            if innermost and (name.endswith("into") or (owner and name != "send")):
                found = depth
    return found


def _suspect(frames: Sequence[Frame]) -> Suspect | None:
    wrapper = None
    if (depth := _wrapper(frames)) is not None:
        wrapper, frames = frames[depth], frames[depth + 1 :]
    above = [frame for frame in _job(frames) if frame.function and not _is_plumbing(frame)]
    # Own code above a library's may only have started it, or passed the request on.
    near = takewhile(lambda frame: not _DEPENDENCY.search(frame.file or ""), above)
    own = [frame for frame in near if _is_own(frame)]
    if own and (own[0] == above[0] or own[0].function not in ("<module>", "main")):
        return Suspect(own[0], wrapper)
    calls_a_copy = any((frame.file or "").endswith("/shutil.py") for frame in frames[:1])
    return Suspect(above[0], wrapper) if above and calls_a_copy else None


def _job(frames: Sequence[Frame]) -> list[Frame]:
    """The frames below the server, the event loop or the pool that runs them."""

    def is_inside(frame: Frame) -> bool:
        return not (wsgi.SERVERS.search(frame.file or "") or _SCHEDULER.search(frame.file or ""))

    return list(takewhile(is_inside, frames))
