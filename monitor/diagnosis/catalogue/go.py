"""Go's standard library, and the frameworks on it."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis.catalogue.cause import Cause, Test
from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.runtimes.go_copies import Obstacle, main_copy, obstacle
from fastpath.monitor.diagnosis.runtimes.go_names import is_forwarder, minor_release

_WRAPS_FILES = range(22, 25)
_WRAPPING = "from Go 1.22 to 1.24, `io.Copy` wraps a file unless it goes to a bare connection"
_SIZED_COPY = "Use `io.CopyN(w, f, size)` or `http.ServeContent`, or build with Go 1.25 or later."
_COUNTING = "Count with the number that `io.Copy` returns, and bound with one `io.LimitReader`."


def causes(facts: Facts) -> Sequence[Cause]:
    return CAUSES if facts.runtime == "go" and facts.route is not None else ()


def _is(*kinds: Obstacle) -> Test:
    return lambda facts: obstacle(facts) in kinds


def _hides(kind: Obstacle, *under: str) -> Test:
    """A wrapper is only in the way of bytes that pass it unchanged. Otherwise it has work to do."""

    def test(facts: Facts) -> bool:
        copy = main_copy(facts)
        if not copy or obstacle(facts) != kind or facts.symptom != "bounced":
            return False
        return not under or copy.under(*under)

    return test


def _forwarder_copies(facts: Facts) -> bool:
    caller = (facts.culprit and facts.culprit.caller) or ""
    return obstacle(facts) == "file_write_to" and caller.endswith(".ReadFrom")


def _new_toolchain(facts: Facts) -> bool:
    earlier = minor_release(facts.before.toolchain) if facts.before else None
    return obstacle(facts) == "file_write_to" and earlier not in (None, *_WRAPS_FILES)


def _gin(facts: Facts) -> bool:
    wrapper = (facts.culprit and facts.culprit.wrapper) or ""
    return obstacle(facts) == "destination" and "gin-gonic/gin.(*responseWriter)" in wrapper


def _in_a_response(facts: Facts) -> bool:
    copy = main_copy(facts)
    return bool(_hides("destination")(facts) and copy and copy.through("net/http.(*response)"))


def _lacks_read_from(facts: Facts) -> bool:
    """A ReadFrom that runs the loop itself may have found none inside, or may never look."""
    copy = main_copy(facts)
    if not copy or not _hides("destination")(facts):
        return False
    is_named = facts.culprit and facts.culprit.found_by != "undecided"
    return bool(is_named) or not (copy.driver and is_forwarder(copy.driver))


CAUSES = (
    Cause(
        "go-readfrom-calls-copy",
        f"a `ReadFrom` method calls `io.Copy`, and {_WRAPPING}",
        "Call the inner writer's `ReadFrom` directly, as in "
        "`w.ResponseWriter.(io.ReaderFrom).ReadFrom(r)`, or build with Go 1.25 or later.",
        evidence=_forwarder_copies,
    ),
    Cause(
        "go-new-toolchain",
        f"the toolchain is new: {_WRAPPING}",
        _SIZED_COPY,
        evidence=_new_toolchain,
    ),
    Cause("go-toolchain", _WRAPPING, _SIZED_COPY, evidence=_is("file_write_to")),
    Cause(
        "go-nested-limits",
        "two `io.LimitedReader`s are nested, and Go sees through only one. `io.CopyN`, "
        "`http.ServeContent` and the HTTP client each add their own",
        "If the source is an `*io.LimitedReader` already, limit its `R` to the smaller length "
        "and subtract what was sent from its `N`.",
        evidence=_is("nested_limits"),
    ),
    Cause(
        "go-chunked-response",
        "the response has no length, so net/http sends it in chunks",
        "Set `Content-Length` and copy with `io.CopyN`, or use `http.ServeContent`.",
        evidence=_is("chunked_response"),
        hint=_is("chunked_or_connection"),
    ),
    Cause(
        "go-connection-wrapper",
        "the listener wraps each connection in a type that has no `ReadFrom`",
        "Embed `*net.TCPConn` in the wrapper instead of `net.Conn`, or give it a `ReadFrom` "
        "method that calls the connection's.",
        evidence=_is("connection"),
        hint=_is("chunked_or_connection"),
    ),
    Cause(
        "go-chunked-request",
        "the request has no length, so net/http sends its body in chunks",
        "Set `Request.ContentLength`.",
        evidence=_is("chunked_request"),
    ),
    Cause(
        "go-request-body-wrapper",
        "the request's body hides the file from the transport",
        "Make the `*os.File` itself the request's `Body`. No wrapper but `io.NopCloser` is "
        "seen through.",
        evidence=_hides("source", "net/http.(*transferWriter).writeBody"),
    ),
    Cause(
        "go-incoming-body",
        "net/http reads the `Body` of a request or a response through a buffer of its own",
        "In a server, hijack the connection, drain its buffer, and `io.CopyN` the rest from "
        "the connection. Splicing to a file needs Go 1.22 or later.",
        evidence=_is("incoming_body"),
    ),
    Cause(
        "go-no-splice-to-file",
        "this release of Go cannot splice from a connection to a file",
        "Build with Go 1.22 or later.",
        evidence=_is("old_release"),
    ),
    Cause(
        "go-http-fs",
        "`http.FS`, which `http.FileServerFS` and `http.ServeFileFS` use too, wraps each file",
        "Serve files on disk with `http.FileServer(http.Dir(path))` or `http.ServeFile`.",
        evidence=_is("http_fs"),
    ),
    Cause(
        "go-served-wrapper",
        "`http.ServeContent` or `io.CopyN` is given a wrapper, and not the file or the connection",
        "Pass the `*os.File` or the connection itself; with `http.FileServer`, return it from "
        "`Open`. No method on the wrapper helps, since an `io.LimitReader` is put around it.",
        evidence=_hides("source", "net/http.serveContent", "io.CopyN"),
    ),
    Cause(
        "go-source-wrapper",
        "a wrapper hides the source from `io.Copy`",
        f"Pass the `*os.File` or the connection itself. {_COUNTING} If the wrapper must stay, "
        "give it a `WriteTo` method that copies from what it wraps.",
        evidence=_hides("source"),
        hint=lambda facts: obstacle(facts) == "source" and facts.was_fast,
    ),
    Cause(
        "go-gin",
        "gin's response writer has no `ReadFrom`, so nothing behind gin can use sendfile",
        "Serve the files from an `http.ServeMux` in front of the gin engine.",
        evidence=_gin,
    ),
    Cause(
        "go-response-wrapper",
        "a wrapper around the `http.ResponseWriter` does not pass `ReadFrom` on",
        "Give the wrapper a `ReadFrom` method that calls that of the `http.ResponseWriter` in it, "
        "as in `w.ResponseWriter.(io.ReaderFrom).ReadFrom(r)`, or do not wrap this route.",
        evidence=lambda facts: _in_a_response(facts) and _lacks_read_from(facts),
        hint=_in_a_response,
    ),
    Cause(
        "go-destination-wrapper",
        "the destination of `io.Copy` has no `ReadFrom`",
        f"Pass the connection or the file itself. {_COUNTING} If a wrapper must stay, give it a "
        "`ReadFrom` method that calls the inner one's.",
        evidence=_lacks_read_from,
        hint=lambda facts: obstacle(facts) == "destination" and facts.was_fast,
    ),
    Cause(
        "go-own-loop",
        "the program reads and writes the bytes itself",
        "Hand the file or the connection to `io.CopyN`, or the file to `http.ServeContent`.",
        ["bounced"],
        evidence=_is("own_loop"),
    ),
    Cause(
        "go-reverse-proxy",
        "`httputil.ReverseProxy` always copies bodies",
        "Nothing can be done within httputil.ReverseProxy. Relay the TCP connections with "
        "`io.Copy`, or use HAProxy.",
        evidence=_is("reverse_proxy"),
        fixable=False,
    ),
    Cause(
        "go-http2",
        "Go's HTTP/2 builds every frame in user space",
        "Nothing can be done within HTTP/2. Send bulk data over HTTP/1.1.",
        evidence=_is("http2"),
        fixable=False,
    ),
)
