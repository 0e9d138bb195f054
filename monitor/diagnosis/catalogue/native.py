"""C, C++ and Rust."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis.catalogue.cause import RELAYS, SAVES, SENDS, Cause
from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.records import Route


def causes(facts: Facts) -> Sequence[Cause]:
    return CAUSES if facts.runtime in ("native", "rust") else ()


def _in_rusts_copy(facts: Facts) -> bool:
    return facts.shows("std::io::copy")


def _may_be_the_only_path(facts: Facts) -> bool:
    """In a binary that has been fast, the loop is a fallback, and something else chose it."""
    is_same_binary = facts.was_fast and "binary" not in facts.changed
    return bool(facts.culprit and facts.culprit.caller) and not is_same_binary


def _is_in_own_source(facts: Facts) -> bool:
    """Packages come without debug information, so whoever has a line built the program."""
    has_line = facts.culprit and facts.culprit.location
    return bool(has_line) and _may_be_the_only_path(facts) and not facts.attempts


def _loop(id: str, routes: Sequence[Route], call: str) -> Cause:
    return Cause(
        id,
        "code of your own reads the bytes and writes them on unchanged",
        f"Move them with {call} instead.",
        ["bounced"],
        routes,
        evidence=_is_in_own_source,
        hint=_may_be_the_only_path,
    )


CAUSES = (
    Cause(
        "rust-send-loop",
        "Rust's `io::copy` does not use sendfile for a socket, as it did for a bare `File` in 1.63",
        "Call sendfile(2) on the two descriptors, as the `libc`, `nix` and `rustix` crates allow.",
        ["bounced"],
        SENDS,
        evidence=_in_rusts_copy,
    ),
    Cause(
        "rust-no-splice",
        "Rust's `io::copy` splices from a socket only into a pipe",
        "Move the bytes with splice(2) through a pipe, as the `nix` and `rustix` crates allow.",
        ["bounced"],
        RELAYS,
        evidence=_in_rusts_copy,
    ),
    Cause(
        "rust-wrapped",
        "a wrapper hides a `File` from Rust's `io::copy`",
        "Pass it the `File` itself. To count bytes, use the number that it returns; to bound "
        "them, use `take`.",
        ["bounced"],
        SAVES,
        evidence=lambda facts: _in_rusts_copy(facts) and not facts.attempts,
    ),
    _loop("native-send-loop", SENDS, "sendfile(2)"),
    _loop("native-relay", RELAYS, "splice(2), through a pipe,"),
    _loop("native-file-copy", SAVES, "copy_file_range(2)"),
)
