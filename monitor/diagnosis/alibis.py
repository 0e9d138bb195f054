"""The rules that every runtime's suspect has to pass before it is called the culprit."""

import re
from collections.abc import Iterable
from posixpath import basename

from msgspec import structs

from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.runtimes.go_names import lasting_name
from fastpath.monitor.diagnosis.suspects import unknown
from fastpath.monitor.records import Culprit, Frame, Stack

# Event loops and thread pools, by the names that they go by. They are above every copy.
_DISPATCHER = re.compile(
    r"(event|ev|io|main|poll|select|epoll)_?(base_)?loop|(thread|worker)_?pool"
    r"|(^|[.:])(uv_run|ev_run|run_app|run_forever|serve_forever|run_until_complete|block_on)$",
    re.IGNORECASE,
)


def cross_examined(suspect: Culprit, facts: Facts) -> Culprit:
    unit = "samples" if suspect.sampled_by == "time" else "bytes"
    healthy = [s for s in (facts.before.stacks if facts.before else ()) if s.unit == unit]
    if suspect.wrapper and _is_among(suspect.wrapper, (s for s in healthy if _is_good(s)), facts):
        return unknown([suspect.wrapper, *suspect.candidates], suspect.sampled_by)
    if suspect.caller and _DISPATCHER.search(suspect.caller):
        if not (suspect.wrapper or suspect.wrapped_in):
            return unknown([*suspect.candidates, suspect.caller], suspect.sampled_by)
        suspect = structs.replace(suspect, caller=None, location=None)
    if suspect.found_by == "undecided":
        return suspect
    accused = suspect.wrapper or suspect.wrapped_in or suspect.caller or ""
    can_compare = any(frame.function for stack in healthy for frame in stack.frames)
    is_new = can_compare and not _is_among(accused, healthy, facts)
    return structs.replace(suspect, found_by="comparison" if is_new else "inference")


def _is_good(stack: Stack) -> bool:
    """A wrapper that already copied a little may be at fault for copying much."""
    return stack.moved == "fast" or stack.unit == "samples"


def _is_among(function: str, stacks: Iterable[Stack], facts: Facts) -> bool:
    wanted = {
        _identity(frame, stack)
        for stack in facts.stacks
        for frame in stack.frames
        if frame.function == function
    }
    return any(_identity(frame, stack) in wanted for stack in stacks for frame in stack.frames)


def _identity(frame: Frame, stack: Stack) -> tuple[str, str]:
    """What the next release will have too. A Python function's name alone is ambiguous."""
    return lasting_name(frame), basename(frame.file or "") if stack.unit == "samples" else ""
