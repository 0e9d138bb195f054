"""Python's web servers. Their write loop is never the culprit: what hides the file from them is."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fastpath.monitor.records import Frame, Stack

SERVERS = re.compile(r"/(gunicorn|waitress|wsgiref|uvicorn|uvicorn_worker|hypercorn|daphne)/")
STANDARD = re.compile(r"^<frozen |/lib(64)?/python\d\.\d+t?/(?!(site|dist)-packages/)")

_ASGI = re.compile(r"/(uvicorn|uvicorn_worker|hypercorn|daphne|gunicorn/asgi)/")
_RESPONDING = re.compile(r"/django/(core/handlers/asgi|http/response)|/starlette/responses")
_LOOPS = re.compile(
    r"/gunicorn/workers/\w+\.py:handle_request|/gunicorn/http/wsgi\.py:write_file"
    r"|/(waitress/task|werkzeug/serving)\.py:execute|/wsgiref/handlers\.py:finish_response"
)
# They pass a file wrapper on as it is, and iterate only over what is no file any more.
_FRAMEWORKS = re.compile(r"/(werkzeug/(wsgi|wrappers/)|flask/helpers|django/http/)")
_RANGE = re.compile(r"_RangeWrapper\.|_next$")  # but for this; names have no class before 3.11
_PACKAGE = re.compile(r".*/(site|dist)-packages/[^/]+")
_ITERATORS = ("__next__", "__iter__", "__getitem__")
_LOOP_LINES = 3  # from `for piece in body` to the write
_MIN_SHARE = 0.2  # of the samples in requests, for the body to be what the server is busy with


class Body(NamedTuple):
    """What the samples show of the responses that a WSGI server writes piece by piece."""

    samples: int
    wrappers: list[Frame]  # what it gets the pieces through, the likeliest culprit first
    offered: bool  # it was given its own file wrapper, and iterated over it all the same


def is_asgi(stacks: Sequence[Stack]) -> bool:
    return any(_ASGI.search(frame.file or "") for stack in stacks for frame in stack.frames)


def sends_by_asgi(stacks: Sequence[Stack]) -> bool:
    """Whether an ASGI server was caught sending a response, and not merely running."""
    return is_asgi(stacks) and any(
        _RESPONDING.search(frame.file or "")
        or (_ASGI.search(frame.file or "") and "send" in _method(frame))
        for stack in stacks
        for frame in stack.frames
    )


def body(stacks: Sequence[Stack]) -> Body | None:
    """None if no server spends its time on bodies."""
    served = [(stack, at) for stack in stacks if (at := _loop(stack.frames)) is not None]
    writing = [(s, at) for s, at in served if at and _method(s.frames[at - 1]).startswith("write")]
    writes = {s.frames[at] for s, at in writing}
    reading = [(s, at) for s, at in served if (s, at) not in writing and _iterates(s, at, writes)]
    samples = sum(stack.weight for stack, _ in (*writing, *reading))
    if not samples or samples < _MIN_SHARE * sum(stack.weight for stack, _ in served):
        return None
    # Each link of a chain hides the file, but the innermost one did so first.
    next_to_file: Counter[Frame] = Counter()
    innermost: Counter[Frame] = Counter()
    links: dict[Frame, None] = {}
    for stack, at in reading:
        if chain := _chain(stack.frames[:at][::-1]):
            at_file = any("FileWrapper." in (f.function or "") for f in stack.frames[:at])
            (next_to_file if at_file else innermost)[chain[-1]] += stack.weight
            links.update(dict.fromkeys(chain if at_file else chain[:-1]))
    ranked = [frame for frame, _ in (next_to_file or innermost).most_common()]
    wrappers: dict[str | None, Frame] = {}
    for frame in *ranked, *links:
        wrappers.setdefault(frame.function, frame)
    offered = any(_method(s.frames[at]) == "write_file" for s, at in (*writing, *reading))
    return Body(samples, list(wrappers.values()), offered)


def _loop(frames: Sequence[Frame]) -> int | None:
    places = (f"{frame.file}:{_method(frame)}" for frame in frames)
    return next((at for at, place in enumerate(places) if _LOOPS.search(place)), None)


def _iterates(stack: Stack, at: int, writes: set[Frame]) -> bool:
    """A generator has any name, so it is told from the application by the line that resumes it."""
    loop = stack.frames[at]
    return bool(at and _method(stack.frames[at - 1]) in _ITERATORS) or any(
        write.function == loop.function and 0 < (write.line or 0) - (loop.line or 0) <= _LOOP_LINES
        for write in writes
    )


def _chain(outermost_first: Sequence[Frame]) -> list[Frame]:
    """Without the helpers that a link calls, in the standard library or in its own package."""
    chain: list[Frame] = []
    for frame in outermost_first:
        file = frame.file or ""
        if STANDARD.search(file) or (chain and (frame.function or "").endswith(">")):
            break
        package = _PACKAGE.match(file)
        helper = package and chain and (chain[-1].file or "").startswith(package[0])
        passes_files = _FRAMEWORKS.search(file) and not _RANGE.match(frame.function or "")
        if not (helper or SERVERS.search(file) or passes_files):
            chain.append(frame)
    return chain


def _method(frame: Frame) -> str:
    return (frame.function or "").rpartition(".")[2]
