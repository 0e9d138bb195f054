"""What can happen in any program."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis import compression
from fastpath.monitor.diagnosis.catalogue.cause import NOT_FAST, Cause, always
from fastpath.monitor.diagnosis.catalogue.servers import server_of
from fastpath.monitor.diagnosis.facts import Facts


def causes(facts: Facts) -> Sequence[Cause]:
    return CAUSES if facts.is_faulty else ()


def _unlisted_server_was_fast(facts: Facts) -> bool:
    """A program that never was fast, such as a database, may have no fast path to find."""
    return facts.was_fast and not server_of(facts)


CAUSES = (
    Cause(
        "from-a-pipe",
        "the bytes come from a pipe or a device",
        "Read the file or the socket behind it directly, or move them from the pipe with "
        "splice(2).",
        ["bounced"],
        [None],
        evidence=always,
        tested=False,
    ),
    Cause(
        "compression",
        "the bytes are compressed or decompressed on the way",
        "Leave these files out of the compression, or store them in the form that is sent.",
        ["rebuffered", "from_memory"],
        evidence=compression.is_seen,
        hint=_unlisted_server_was_fast,
    ),
    Cause(
        "from-memory",
        "these are files that now pass through mmap or a cache in memory",
        "Send the files themselves.",
        ["from_memory"],
        hint=lambda facts: not server_of(facts),
    ),
    Cause(
        "needs-the-bytes",
        "a feature now has to see or pace the bytes, such as a rate limit, a checksum, a filter "
        "or HTTP/2",
        "Leave bulk data out of it: most servers then copy, whatever their other settings say.",
        hint=_unlisted_server_was_fast,
        tested=False,
    ),
    Cause(
        "switched-off",
        "the program has a setting for sendfile or splice, whose value has changed",
        "Restore it.",
        NOT_FAST,
        hint=_unlisted_server_was_fast,
        tested=False,
    ),
    Cause(
        "read-as-well",
        "a checksum or a filter reads the bytes before they are sent",
        "Work out the checksum once and keep it, or leave these files out of the filter.",
        ["read_as_well"],
        hint=lambda facts: not server_of(facts),
    ),
    Cause(
        "small-splices",
        "the pipe is small, or the program asks for little in each splice",
        "Enlarge the pipe: `tune.pipesize` in HAProxy, or fcntl(F_SETPIPE_SZ).",
        ["small_splices"],
        hint=lambda facts: facts.runtime != "go",  # which sizes its own pipes and splices
    ),
)
