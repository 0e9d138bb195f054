"""Node, Ruby and PHP."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis.catalogue.cause import NOT_FAST, RELAYS, SAVES, SENDS, Cause, always
from fastpath.monitor.diagnosis.facts import Facts

_HAND_OVER = "an `X-Accel-Redirect` header, so that nginx in front sends the file."


def causes(facts: Facts) -> Sequence[Cause]:
    return _OF_RUNTIME.get(facts.runtime or "", ()) if facts.is_faulty else ()


def _never_was_fast(facts: Facts) -> bool:
    """Otherwise an extension has what the runtime lacks."""
    return not facts.was_fast and not facts.attempts


_OF_RUNTIME = {
    "ruby": (
        Cause(
            "ruby-send-loop",
            "the file passes through Ruby strings, or a wrapper hides it from `IO.copy_stream`",
            "Give `IO.copy_stream` the real `File` and `IO`.",
            NOT_FAST,
            (*SENDS, *SAVES),
        ),
    ),
    "php": (
        Cause(
            "php-send",
            "PHP sends the file itself; before 8.6, even `readfile` maps or reads it",
            f"Answer with {_HAND_OVER}",
            NOT_FAST,
            SENDS,
        ),
        Cause(
            "php-file-copy",
            "the file passes through PHP strings, or PHP is older than 8.2",
            "Copy with `copy` or `stream_copy_to_stream`, on 8.2 or later.",
            routes=SAVES,
        ),
    ),
    "node": (
        Cause(
            "node-send",
            "the files go through Node's own sockets, which have no sendfile",
            f"Nothing can be done within Node. Answer with {_HAND_OVER}",
            routes=SENDS,
            evidence=_never_was_fast,
            hint=always,
        ),
        Cause(
            "node-file-copy",
            "the file passes unchanged through Node's streams or buffers",
            "Copy with `fs.copyFile`.",
            routes=SAVES,
        ),
        Cause(
            "script-relay",
            "Node has no splice",
            "Nothing can be done within Node. Let HAProxy relay the bulk data.",
            routes=RELAYS,
            evidence=_never_was_fast,
            fixable=False,
        ),
    ),
}
CAUSES = tuple(cause for causes in _OF_RUNTIME.values() for cause in causes)
