"""The JDK, and the servers that run on it."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis import compression
from fastpath.monitor.diagnosis.catalogue.cause import NOT_FAST, RELAYS, SAVES, SENDS, Cause, Test
from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.runtimes import java

_TOMCAT_PROGRAMS = ("org.apache.catalina.startup.Bootstrap", "bootstrap.jar")


def causes(facts: Facts) -> Sequence[Cause]:
    is_plain = facts.is_faulty and not compression.is_seen(facts)
    return CAUSES if facts.runtime == "java" and is_plain else ()


def _under(*parts: str) -> Test:
    """Whether the loop that copies runs below one of these, whatever other threads are doing."""
    return lambda facts: any(
        part in (frame.function or "")
        for stack in java.copying(facts)
        for frame in stack.frames
        for part in parts
    )


def _may_be_tomcats(facts: Facts) -> object:
    if java.copying(facts):
        return _under(java.DEFAULT_SERVLET)(facts)
    return facts.program in _TOMCAT_PROGRAMS


def _is_own_copy(facts: Facts) -> bool:
    """A library that copies has its own reasons, and often a setting."""
    is_plain = not _under("SSL", "Ssl", "Cipher", java.DEFAULT_SERVLET)(facts)
    return is_plain and bool(facts.culprit and facts.culprit.caller) and not facts.shrinks


def _is_in_a_servlet(facts: Facts) -> object:
    return _is_own_copy(facts) and _under("org.apache.catalina.")(facts)


def _is_on_a_socket(facts: Facts) -> object:
    return _is_own_copy(facts) and not _under("HttpServlet.service", "io.netty.")(facts)


def _is_unsampled(facts: Facts) -> bool:
    return not java.copying(facts) and facts.program != "kafka.Kafka"


CAUSES = (
    Cause(
        "kafka-copies",
        "consumers have moved to an `SSL` listener, or need their messages converted down "
        "(`FetchMessageConversionsPerSec` shows it)",
        "Accept the first, or upgrade those consumers.",
        NOT_FAST,
        SENDS,
        hint=lambda facts: facts.program == "kafka.Kafka",
        tested=False,
    ),
    Cause(
        "tomcat-default-servlet",
        "the connector's `useSendfile` is off, a filter wraps the request or the response, or the "
        "files are below `sendfileSize`",
        "Turn the first on, or keep that filter off these paths.",
        routes=SENDS,
        hint=_may_be_tomcats,
    ),
    Cause(
        "java-unknown-channel",
        "`FileChannel.transferTo` is given a channel that is not one of the JDK's own",
        "Pass it the `SocketChannel` or `FileChannel` itself, with no wrapper and no "
        "`Channels.newChannel`. To count bytes, use the number that it returns.",
        routes=(*SENDS, *SAVES),
        evidence=lambda facts: _under(*java.FALLBACK)(facts) and not facts.errno,
        hint=_is_unsampled,
    ),
    Cause(
        "netty-chunked-file",
        "Netty's `ChunkedWriteHandler` reads the file into buffers",
        "Where the pipeline has no `SslHandler` or compressor, write a `DefaultFileRegion` in "
        "place of the `ChunkedFile`.",
        routes=SENDS,
        evidence=_under("io.netty.handler.stream.Chunked"),
    ),
    Cause(
        "tomcat-servlet-copy",
        "a servlet writes the file to the response, which never uses sendfile",
        "Set the response's length and the request attributes "
        "`org.apache.tomcat.sendfile.filename`, `.start` and `.end`, and write nothing.",
        routes=SENDS,
        evidence=_is_in_a_servlet,
    ),
    Cause(
        "java-stream-copy",
        "your code sends the file through a stream or a buffer",
        "Send what passes unchanged with `FileChannel.transferTo`, to the `SocketChannel` itself.",
        routes=SENDS,
        evidence=_is_on_a_socket,
        hint=_is_unsampled,
    ),
    Cause(
        "java-file-copy",
        "your code reads one file and writes another",
        "Copy what passes unchanged with `FileChannel.transferTo`.",
        routes=SAVES,
        evidence=_is_own_copy,
        hint=_is_unsampled,
    ),
    Cause(
        "java-relay",
        "the bytes pass unchanged through the JDK's sockets, which have no splice",
        "Use `spliceTo` of Netty 4.1's epoll transport, or relay with HAProxy.",
        routes=RELAYS,
        tested=False,
    ),
)
