"""The JVM, whose functions come from its own thread dumps. The kernel sees only unnamed code."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.runtimes import timed
from fastpath.monitor.diagnosis.suspects import Suspect, heaviest, unknown
from fastpath.monitor.records import Culprit, Frame, Stack

DEFAULT_SERVLET = "org.apache.catalina.servlets.DefaultServlet."
FALLBACK = ("transferToArbitraryChannel", "transferFromArbitraryChannel")

_STANDARD = ("java.", "javax.", "jakarta.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.")
_TOMCAT = ("org.apache.catalina.", "org.apache.coyote.", "org.apache.tomcat.")
_LIBRARIES = (
    *_TOMCAT,
    *("org.apache.commons.", "org.apache.kafka.", "kafka.", "org.springframework.", "okio."),
    *("org.eclipse.jetty.", "io.undertow.", "org.xnio.", "com.google.common."),
    *("io.netty.", "io.vertx.", "reactor."),
)
_FAST = re.compile(
    r"\.(transferToDirect\w*|transferFromDirect\w*|processSendfile|sendFile|splice)$"
)
_READS_FILE = re.compile(r"\.(FileInputStream|FileChannelImpl|RandomAccessFile)\.read")
_WRITES_FILE = re.compile(r"\.(FileOutputStream|FileChannelImpl|RandomAccessFile)\.write")
_READS_SOCKET = re.compile(r"Socket[\w$]*\.(read|implRead)")
_WRITES_SOCKET = re.compile(r"(Socket|Epoll)[\w$]*\.(write|implWrite|doWrite)")
_LIBRARY_COPY = re.compile(r"\.(transfer(To|From)\w*|copy|copyLarge|copyRange|readChunk)$")
_TRANSFER = re.compile(r"\.(read|write|readChunk)$")
_DISPATCH = re.compile(r"HttpServlet\.service$|\.doFilter$")
_MIN_SAMPLES = 2


def culprit(facts: Facts) -> Culprit | None:
    stacks = copying(facts)
    if sum(stack.weight for stack in stacks) < _MIN_SAMPLES:
        return None
    findings = [(stack, _suspect(stack.frames)) for stack in stacks]
    own = [pair for pair in findings if (s := pair[1]) and s.caller and _is_own(s.caller)]
    found = heaviest(own or findings, is_standard=lambda frame: not _is_own(frame))
    if found is None:
        return None
    if not found.wrapper:  # It may have been caught on the other side, or below another caller.
        wrappers = Counter(s.wrapper.function for _, s in findings if s and s.wrapper)
        found.wrapper = next((name for name, _ in wrappers.most_common(1)), None)
    if not own and not found.wrapper:
        return _filters(stacks)
    return found


def copier_of(stack: Stack) -> str | None:
    return None  # Time says nothing certain about bytes.


def why_unknown(facts: Facts) -> str:
    if sum(stack.weight for stack in copying(facts)) >= _MIN_SAMPLES:
        return "the server's own code copies, and none of the application's is on the stack."
    return timed.why_unknown(facts)


def copying(facts: Facts) -> list[Stack]:
    """The samples of the one loop that most likely moves the bytes in question."""
    source, _, target = (facts.route or "file_to_socket").partition("_to_")
    reads = _READS_FILE if source == "file" else _READS_SOCKET
    writes = _WRITES_FILE if target == "file" else _WRITES_SOCKET
    loops: defaultdict[str | None, list[Stack]] = defaultdict(list)
    for stack in timed.samples(facts.stacks):
        if (_has(stack, reads) or _has(stack, writes)) and not _has(stack, _FAST):
            loops[_loop(stack)].append(stack)
    known = _known(facts)

    def likelihood(loop: str | None) -> tuple[bool, bool, int]:
        # A thread that only writes may be stuck, or be sending a log, and so be in every dump.
        stacks = loops[loop]
        both = any(_has(s, reads) for s in stacks) and any(_has(s, writes) for s in stacks)
        copies = both or any(_has(stack, _LIBRARY_COPY) for stack in stacks)
        return copies, loop not in known, sum(stack.weight for stack in stacks)

    best = max(loops, key=likelihood, default=None)
    return loops[best] if loops and likelihood(best)[0] else []


def _known(facts: Facts) -> set[str | None]:
    """The loops of the healthy run, with an empty name for its fast calls."""
    healthy = timed.samples(facts.before.stacks if facts.before else ())
    return {"" if _has(stack, _FAST) else _loop(stack) for stack in healthy}


def _loop(stack: Stack) -> str | None:
    """Netty's loop runs below whichever handler or event happened to flush."""
    if any("ChunkedWriteHandler." in _name(frame) for frame in stack.frames):
        return "ChunkedWriteHandler"
    suspect = _suspect(stack.frames)
    return _name(suspect.caller) if suspect and suspect.caller else None


def _suspect(frames: Sequence[Frame]) -> Suspect | None:
    # A filter is under every request, and does not call the copy in any sense that matters.
    end = next((at for at, f in enumerate(frames) if _DISPATCH.search(_name(f))), len(frames))
    frames = frames[: end + (end < len(frames) and _is_own(frames[end]))]
    names = list(map(_name, frames))
    loop = next((at for at, name in enumerate(names) if _LIBRARY_COPY.search(name)), None)
    if loop is None:
        callers = [f for f in frames if _is_own(f) and not _TRANSFER.search(_name(f))]
        outermost = max((at for at, n in enumerate(names) if _TRANSFER.search(n)), default=-1)
        callers += [f for f in frames[outermost + 1 :] if not _name(f).startswith(_STANDARD)]
        return Suspect(callers[0]) if callers else None
    outward = [f for f in frames[loop:] if not _name(f).startswith(_STANDARD)]
    own = (f for f in outward if _is_own(f) and not _name(f).endswith((".readChunk", ".flush")))
    return Suspect(next(own, outward[0] if outward else None), _wrapper(frames, loop))


def _wrapper(frames: Sequence[Frame], loop: int) -> Frame | None:
    """Only where the copy would have been fast without it."""
    name = _name(frames[loop])
    if name.endswith(".readChunk"):
        return frames[loop]
    below = [frame for frame in frames[:loop][::-1] if _TRANSFER.search(_name(frame))]
    if name.endswith(FALLBACK):
        return next((f for f in below[:1] if not _name(f).startswith("sun.nio.ch.")), None)
    if name.startswith(DEFAULT_SERVLET):
        return next((f for f in below if not _name(f).startswith((*_STANDARD, *_TOMCAT))), None)
    return None


def _filters(stacks: list[Stack]) -> Culprit | None:
    """A filter that wraps the response keeps Tomcat from sendfile, and looks like any other."""
    filters = dict.fromkeys(
        f"{frame.function} ({frame.file}:{frame.line})" if frame.line else _name(frame)
        for stack in stacks
        if any(_name(frame).startswith(DEFAULT_SERVLET) for frame in stack.frames)
        for frame in stack.frames
        if _name(frame).endswith((".doFilter", ".doFilterInternal"))
        and not _name(frame).startswith((*_STANDARD, *_TOMCAT))
    )
    return unknown(filters, "time") if filters else None


def _has(stack: Stack, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(_name(frame)) for frame in stack.frames)


def _is_own(frame: Frame) -> bool:
    return bool(frame.function) and not _name(frame).startswith((*_STANDARD, *_LIBRARIES))


def _name(frame: Frame) -> str:
    return frame.function or ""
