"""Go, whose stacks are whole even in a stripped binary."""

from collections import Counter

from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.runtimes.go_copies import (
    Copy,
    Obstacle,
    copy_of,
    main_copy,
    obstacle,
)
from fastpath.monitor.diagnosis.runtimes.go_names import is_forwarder, is_go, lasting_name, name
from fastpath.monitor.diagnosis.runtimes.go_wrappers import (
    Blame,
    blame_compressor,
    blame_destination,
    first_wrapper,
)
from fastpath.monitor.diagnosis.suspects import (
    MAX_CANDIDATES,
    label,
    location,
    unknown,
    why_unresolved,
)
from fastpath.monitor.records import Culprit, Frame, Stack

__all__ = ["copier_of", "culprit", "is_go", "why_unknown"]

_TRANSPORT = "net/http.(*transferWriter).writeBody"
# With these, the call that starts the copy is at fault, even in a method that only forwards.
_FAULTY_CALLS: dict[Obstacle | None, str] = {
    "file_write_to": "os.(*File).WriteTo",
    "nested_limits": "io.copyBuffer",
}


def culprit(facts: Facts) -> Culprit | None:
    if (copy := main_copy(facts)) is None:
        return None
    if facts.symptom == "rebuffered" and (ends := _unrelated_ends(copy, facts)):
        return unknown(map(label, ends))
    kind = obstacle(facts)
    blame = _blame(copy, kind, facts)
    caller = copy.caller_of(_FAULTY_CALLS[kind]) if kind in _FAULTY_CALLS else _handler(copy)
    caller = caller or blame.site
    candidates = [label(frame) for frame in blame.others][:MAX_CANDIDATES]
    named = blame.wrapper or blame.site
    if kind == "source" and not named and copy.under(_TRANSPORT):
        candidates = ["a type around the file in Request.Body, whose Read is promoted"]
    if not (named or caller or candidates):
        return None
    decided = named or not candidates
    return Culprit(
        wrapper=blame.wrapper,
        caller=caller.function if caller else None,
        location=location(caller),
        found_by="inference" if decided else "undecided",
        candidates=candidates,
        wrapped_in=blame.site.function if blame.site else None,
        wrapped_at=location(blame.site),
    )


def copier_of(stack: Stack) -> str | None:
    """Not a middleware, since adding one would make every copier behind it look new."""
    handler = _handler(copy_of(stack))
    return lasting_name(handler) if handler else None


def why_unknown(facts: Facts) -> str:
    if (copy := main_copy(facts)) and copy.under(_TRANSPORT):
        return "net/http sends a request's body on its own goroutine, without the caller's frames."
    return why_unresolved(facts.stacks) or "none shows the program's own call to the copy."


def _unrelated_ends(copy: Copy, facts: Facts) -> list[Frame]:
    """Where other goroutines do most of the reading, whatever joins them to it does not show."""
    own, related, apart = set(map(name, copy.callers)), 0, Counter[Frame]()
    for stack in facts.stacks:
        if stack.side != "read" or not (readers := copy_of(stack).callers):
            continue
        if own.intersection(map(name, readers)):
            related += stack.weight
        else:
            apart[readers[0]] += stack.weight
    if not own or apart.total() <= related:
        return []
    [(reader, _)] = apart.most_common(1)
    return [reader, copy.callers[0]]


def _blame(copy: Copy, kind: Obstacle | None, facts: Facts) -> Blame:
    if kind == "compression":
        return blame_compressor(copy)
    if kind == "destination":
        return blame_destination(copy, facts)
    if kind == "source" and (reader := first_wrapper(copy.readers)):
        return Blame(name(reader))
    wrapper = first_wrapper(copy.connection_wrappers)
    if kind == "connection" and wrapper:
        return Blame(name(wrapper))
    return Blame(others=[wrapper]) if kind == "chunked_or_connection" and wrapper else Blame()


def _handler(copy: Copy) -> Frame | None:
    """The program's call to the copy. Under http.FileServer there is none."""
    passing = copy.middlewares
    inner = copy.above[: copy.above.index(passing[0])] if passing else copy.above
    caller = Copy(inner).caller
    in_http = any(name(frame).startswith("net/http.") for frame in copy.above)
    return None if caller and is_forwarder(caller) and in_http else caller
