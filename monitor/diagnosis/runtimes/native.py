"""Compiled code other than Go."""

import re
from collections.abc import Sequence

from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.suspects import Suspect, heaviest, label, unknown, why_unresolved
from fastpath.monitor.records import Culprit, Frame, Stack

_LIBC = re.compile(r"/(libc|libpthread|ld-musl)[.-][^/]*$")
_STUB = re.compile(r"__|_IO_|(p?read|p?write|recv|send)(v|v2|64|from|to|m?msg)?(_impl)?$")
# With the I/O libraries that programs use in the standard one's place.
_STANDARD = r"(std|core|alloc|__gnu_cxx|tokio|tokio_util|mio|futures_util|rustix|boost|asio)::"
# A Rust method is the library's if its type is, or if it is generic: <&mut W as std::io::Write>
_STANDARD_NAME = re.compile(rf"[<&]*(mut |dyn )?({_STANDARD}|[\w\[\]]+ as {_STANDARD})")
_STANDARD_FILE = re.compile(
    r"^/rustc/|^/usr/include/|/library/(std|core|alloc)/src/|/include/c\+\+/|/lib(std)?c\+\+\.so"
)
_TRANSFER = re.compile(r"::(read|read_buf|write|write_all|poll_read|poll_write)$")
_PACKAGED = re.compile(r"(/usr)?/(s?bin|lib\w*)/")  # where a frame has its binary for a file
_RUST_NAME = re.compile(r"[<&]*(std::(io|rt|sys|fs|net)|core|tokio)::")


def culprit(facts: Facts) -> Culprit | None:
    findings = [(stack, _suspect(stack.frames)) for stack in facts.stacks]
    found = heaviest(findings)
    if found is None or found.wrapper:
        return found
    usable = [stack for stack, suspect in findings if suspect]
    reads, writes = _heaviest_path(usable, "read"), _heaviest_path(usable, "write")
    loop = _loop(reads, writes, facts)
    if loop is None or (_PACKAGED.match(loop.file or "") and not loop.line):
        return unknown(map(label, [*_meeting(reads, writes), *reads[:1], *writes[:2]]))
    if loop.function == found.caller:
        return found
    return heaviest([(usable[0], Suspect(loop))], floor=0)


def copier_of(stack: Stack) -> str | None:
    suspect = _suspect(stack.frames)
    return suspect.caller.function if suspect and suspect.caller else None


def why_unknown(facts: Facts) -> str:
    if unresolved := why_unresolved(facts.stacks):
        return unresolved
    if any(s.frames[1:] and not _own(s.frames) for s in facts.stacks):
        return "none shows a function outside the standard library."
    return "the program lacks symbols or unwind tables."


def is_rust(frames: Sequence[Frame]) -> bool:
    return any(_RUST_NAME.match(frame.function or "") for frame in frames)


def _heaviest_path(stacks: Sequence[Stack], side: str) -> list[Frame]:
    """The program's own functions on one side of the copy, innermost first."""
    stack = max((s for s in stacks if s.side == side), key=lambda s: s.weight, default=None)
    own = (stack.frames[depth] for depth in _own(stack.frames)) if stack else ()
    return [frame for frame in own if frame.function]


def _meeting(reads: Sequence[Frame], writes: Sequence[Frame]) -> list[Frame]:
    """The innermost function that both sides run under, if there is one."""
    readers = {frame.function for frame in reads}
    return [frame for frame in writes if frame.function in readers][:1]


def _loop(reads: Sequence[Frame], writes: Sequence[Frame], facts: Facts) -> Frame | None:
    """The function that copies makes one of the calls itself. An event loop makes neither."""
    if not reads or not writes:
        is_whole_copy = facts.symptom == "bounced"  # otherwise it may be a helper that only writes
        return [*reads, *writes][0] if is_whole_copy else None
    innermost = reads[0].function, writes[0].function
    return next((f for f in _meeting(reads, writes) if f.function in innermost), None)


def _suspect(frames: Sequence[Frame]) -> Suspect | None:
    own = _own(frames)
    # A method of the program's is a wrapper if the library's copy calls it, and not the program.
    wrapper = None
    for at, depth in enumerate(own):
        if not _TRANSFER.search(frames[depth].function or ""):
            break
        if depth + 1 < len(frames) and _is_standard(frames[depth + 1]):
            wrapper, own = frames[depth], own[at + 1 :]
            break
    if not own or frames[own[0]].function is None:
        return None
    return Suspect(frames[own[0]], wrapper)


def _own(frames: Sequence[Frame]) -> list[int]:
    """The depths of the program's own functions. The first frame is the system call's stub."""
    return [depth for depth, frame in enumerate(frames) if depth and not _is_standard(frame)]


def _is_standard(frame: Frame) -> bool:
    name, file = frame.function or "", frame.file or ""
    return bool(
        _LIBC.search(file)
        or _STANDARD_FILE.search(file)
        or _STUB.match(name)
        or _STANDARD_NAME.match(name)
    )
