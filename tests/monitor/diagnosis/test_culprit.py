"""Stacks that the test programs cannot produce: dependencies, odd names and plain noise."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastpath.monitor.diagnosis.culprit import copier_of, find_culprit, telling_stacks
from fastpath.monitor.diagnosis.facts import Before, Facts
from fastpath.monitor.records import Culprit, Frame, Stack

MODULES = "/go/pkg/mod/github.com"
READ = ["syscall.read", "internal/poll.(*FD).Read", "os.(*File).Read"]
WRITE = ["syscall.write", "internal/poll.(*FD).Write", "net.(*conn).Write"]
HTTP = [*WRITE, "bufio.(*Writer).Write", "net/http.(*response).Write"]
COPY = ["io.copyBuffer", "io.Copy"]
HANDLER = Frame("main.handle", "/src/main.go", 7)


def stack(*frames, side="read", weight=1, unit="bytes", moved="bounced"):
    frames = tuple(Frame(f, "/go/src/std.go", 1) if isinstance(f, str) else f for f in frames)
    return Stack(side=side, frames=frames, weight=weight, unit=unit, moved=moved)


def own(function, line=1):
    return Frame(function, "/src/main.go", line)


def blamed(wrapper):
    return Culprit(wrapper=wrapper, caller="main.handle", location="/src/main.go:7")


def test_a_dependency_is_the_wrapper_and_the_user_is_the_caller():
    def gin(name):
        return Frame(f"github.com/gin-gonic/gin.{name}", f"{MODULES}/gin@v1.9.1/a.go", 3)

    writer, serve = gin("(*responseWriter).Write"), ["net/http.ServeFile", gin("(*Context).File")]
    stacks = [
        stack(*READ, "io.(*LimitedReader).Read", *COPY, *serve, HANDLER),
        stack(*HTTP, writer, *COPY, *serve, HANDLER, gin("(*Engine).ServeHTTP"), side="write"),
    ]
    assert find_culprit(stacks, "go") == blamed(writer.function)


def test_a_forwarding_method_is_not_the_caller():
    reader, forwarder = own("main.(*meter).Read"), own("main.(*logged).ReadFrom", 30)
    frames = [*READ, reader, *COPY, "net.(*TCPConn).ReadFrom", *COPY, forwarder, *COPY, HANDLER]
    assert find_culprit([stack(*frames)], "go") == blamed(reader.function)


def test_the_outermost_of_nested_wrappers_is_named():
    frames = [*READ, own("main.(*inner).Read"), own("main.(*outer).Read"), *COPY, HANDLER]
    assert find_culprit([stack(*frames)], "go") == blamed("main.(*outer).Read")


@pytest.mark.parametrize(
    "wrapper",
    [
        "myapp/internal/io.(*meter).Read",
        "net.example.com/x.(*meter).Read",
        "go.uber.org/x.meter[go.shape.*net/http.Request].Read",
        "io.(*SectionReader).Read",
        "bufio.(*Reader).Read",
        "go:(*struct { io.Reader }).Read",
    ],
)
def test_wrappers_of_any_package(wrapper):
    assert find_culprit([stack(*READ, own(wrapper), *COPY, HANDLER)], "go") == blamed(wrapper)


def test_the_buffers_of_net_http_are_not_wrappers():
    assert find_culprit([stack(*HTTP, *COPY, HANDLER, side="write")], "go") == blamed(None)
    assert find_culprit([stack(*HTTP, *COPY, "net/http.serveContent")], "go") is None


def test_a_loop_written_by_hand_outweighs_a_smaller_copy():
    stacks = [
        stack(*READ, HANDLER, weight=10),
        stack(*WRITE, own("main.handle", 9), side="write", weight=9),
        stack(*READ, own("main.(*meter).Read"), *COPY, own("main.backup"), weight=15),
    ]
    assert find_culprit(stacks, "go") == blamed(None)


SERVE = "net/http.HandlerFunc.ServeHTTP"
SENDFILE = ["syscall.sendfile", "net.(*TCPConn).ReadFrom", "net/http.(*response).ReadFrom", *COPY]


def served(*inner, middlewares, end=("runtime.goexit",), **more):
    chain = (frame for name in middlewares for frame in (SERVE, own(f"main.{name}.func1")))
    return stack(*inner, HANDLER, *chain, *end, side="write", **more)


def compared(good, bad, **cut):
    before = Before(stacks=[served(*SENDFILE, middlewares=good, moved="fast", **cut)])
    return find_culprit([served(*HTTP, *COPY, middlewares=bad)], "go", before)


def test_two_new_middlewares_that_leave_no_frame_are_undecided():
    culprit = compared(["auth"], ["trace", "auth", "limit"])
    assert (culprit.found_by, culprit.wrapped_in) == ("undecided", None)
    assert [c.split()[0] for c in culprit.candidates] == ["main.trace.func1", "main.limit.func1"]


def test_what_was_cut_off_the_healthy_stack_is_not_new():
    assert compared(["auth"], ["trace", "auth", "limit"], end=()).wrapped_in == "main.trace.func1"


def test_a_read_from_that_is_not_reached_may_be_lost_or_hidden_by_the_handler():
    good = served(
        *SENDFILE,
        own("main.(*traceWriter).ReadFrom"),
        *COPY,
        middlewares=["auth", "trace"],
        moved="fast",
    )
    bad = served(*HTTP, *COPY, middlewares=["auth", "trace"])
    culprit = find_culprit([bad], "go", Before(stacks=[good]))
    assert culprit.found_by == "undecided"
    suspects = [candidate.split()[0] for candidate in culprit.candidates]
    assert suspects == [
        "main.(*traceWriter).ReadFrom",
        "main.auth.func1",
        "main.trace.func1",
        "main.handle",
    ]


def test_the_flush_after_a_handler_does_not_stand_for_its_copy():
    flush = stack(*WRITE, "net/http.(*response).finishRequest", side="write", weight=99)
    assert find_culprit([flush, stack(*HTTP, *COPY, HANDLER, side="write")], "go") == blamed(None)


def test_the_flush_after_a_handler_does_not_hide_its_compressor():
    flush = stack(*WRITE, "net/http.(*response).finishRequest", side="write", weight=99)
    packed = stack(*HTTP, "compress/gzip.(*Writer).Write", *COPY, HANDLER, side="write")
    plain = stack(*HTTP, *COPY, HANDLER, side="write", weight=2)
    assert Facts(runtime="go", stacks=[flush, packed]).shows("compress/gzip.")
    assert not Facts(runtime="go", stacks=[flush, packed, plain]).shows("compress/gzip.")


def test_a_small_read_does_not_stand_for_the_bytes_that_were_rebuffered():
    link = stack(*READ, own("main.readLink"), HANDLER, weight=99, moved="rebuffered")
    blob = stack(*HTTP, *COPY, own("main.serveBlob"), HANDLER, side="write", moved="rebuffered")
    assert find_culprit([link, blob], "go").caller == "main.serveBlob"


def test_a_copier_keeps_its_name_across_builds():
    builds = own("main.download.func1", 7), own("main.main.download.func3", 90)
    names = {copier_of(stack(*READ, *COPY, frame), "go") for frame in builds}
    assert names == {"download closure"}


def test_a_copier_of_the_healthy_run_is_passed_over_unless_it_copied_only_a_sliver():
    backup, handler = stack(*COPY, own("main.backup"), weight=900), stack(*COPY, HANDLER, weight=99)
    healthy = [backup, stack(*COPY, HANDLER), stack(*SENDFILE, HANDLER, weight=999, moved="fast")]
    assert telling_stacks([backup, handler], "bounced", "go", Before(stacks=healthy)) == [handler]


@pytest.mark.parametrize("runtime", ["python", "node", "java"])
def test_an_interpreter_is_never_blamed(runtime):
    frames = [Frame(name, "/opt/interpreter") for name in ("read", "evaluate", "main")]
    assert find_culprit([stack(*frames)], "native") == Culprit(caller="evaluate")
    assert find_culprit([stack(*frames)], runtime) is None


def test_python_wrappers_and_libraries():
    copy = Frame("copyfileobj", "/usr/lib/python3.11/shutil.py", 197)
    server = Frame("copyfile", "/usr/lib/python3.11/http/server.py", 877)
    wrapped = [Frame("read", "/app.py", 3), copy, Frame("send", "/app.py", 8)]
    library = [copy, server, Frame("<module>", "/app.py", 20)]
    assert find_culprit([stack(*wrapped, weight=9, unit="samples")], "python") == Culprit(
        wrapper="read", caller="send", location="/app.py:8", sampled_by="time"
    )
    assert find_culprit([stack(*library, weight=9, unit="samples")], "python").caller == "copyfile"
    assert find_culprit([stack(*library, weight=2, unit="samples")], "python") is None


def sampled(weight, *names):
    frames = (Frame(name.split(":")[0], "/app.py", int(name.split(":")[1])) for name in names)
    return stack(*frames, weight=weight, unit="samples")


WAKING = sampled(27, "Loop.turn:1", "run:2")
COPYING = ["copy:7", "respond:5", "handle:4", "Loop.turn:3", "run:2"]


def test_one_sample_in_a_python_wrapper_shows_the_loop():
    writing = sampled(17, "Transfer._write:9", "copy:8", *COPYING[1:])
    stacks = [WAKING, writing, sampled(1, "Wrapped.readinto:6", *COPYING)]
    assert find_culprit(stacks, "python") == Culprit(
        wrapper="Wrapped.readinto", caller="copy", location="/app.py:7", sampled_by="time"
    )


def test_neither_an_event_loop_nor_a_log_is_a_python_culprit():
    stacks = [WAKING, sampled(17, *COPYING), sampled(3, "Log.write:6", "note:9", "run:2")]
    assert find_culprit(stacks, "python") == Culprit(
        caller="copy", location="/app.py:7", sampled_by="time"
    )


frames = st.builds(
    Frame,
    st.none() | st.text(max_size=8) | st.sampled_from([*HTTP, *COPY, "main", "read", "main.f"]),
    st.none() | st.sampled_from(["a.go", "/lib/libc.so.6", "<autogenerated>", "/app.py"]),
    st.none() | st.integers(1, 9),
)
stacks = st.builds(
    Stack,
    side=st.sampled_from(["read", "write"]),
    frames=st.lists(frames, max_size=8).map(tuple),
    weight=st.integers(0, 9),
    unit=st.sampled_from(["bytes", "bytes", "samples"]),
)


@given(st.lists(stacks, max_size=4), st.sampled_from([None, "go", "native", "python"]))
def test_a_culprit_is_always_taken_from_the_stacks(stacks, runtime):
    if culprit := find_culprit(stacks, runtime):
        names = {frame.function for stack in stacks for frame in stack.frames}
        assert {culprit.wrapper, culprit.caller} - {None} <= names
        assert culprit.wrapper or culprit.caller
