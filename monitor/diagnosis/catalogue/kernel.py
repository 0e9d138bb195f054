"""Fast calls that the kernel refuses."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis.catalogue.cause import Cause, Test
from fastpath.monitor.diagnosis.facts import Facts


def causes(facts: Facts) -> Sequence[Cause]:
    """Calls are counted by process, and a copy through a wrapper never made one."""
    wrapped = facts.culprit and (facts.culprit.wrapper or facts.culprit.wrapped_in)
    return () if wrapped else CAUSES


def _refused(*errnos: str) -> Test:
    return lambda facts: facts.errno in errnos


def _only_refused(*errnos: str) -> Test:
    """Where fast calls work too, the refusal may be of another file than those that are copied."""
    return lambda facts: facts.errno in errnos and not any(call.bytes for call in facts.attempts)


def _refusal(id: str, claim: str, fix: str, *errnos: str) -> Cause:
    return Cause(id, claim, fix, evidence=_only_refused(*errnos), hint=_refused(*errnos))


CAUSES = (
    _refusal(
        "refused-descriptors",
        "the fast call does not work on these descriptors",
        "Look for O_APPEND on the destination, and for a file system that cannot splice.",
        "EINVAL",
        "EBADF",
    ),
    _refusal(
        "refused-across-file-systems",
        "copy_file_range cannot cross these file systems",
        "Keep both files on one file system, or use sendfile.",
        "EXDEV",
    ),
    _refusal(
        "refused-by-sandbox",
        "the fast call is forbidden or filtered out",
        "Look for it in the seccomp profile, and in the unit's SystemCallFilter.",
        "ENOSYS",
        "EPERM",
    ),
)
