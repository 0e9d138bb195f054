"""Go's causes, on three toolchains: a good run of `check` is saved, and a bad one compared."""

from types import SimpleNamespace
from typing import NamedTuple

import pytest

from fastpath.cli.output.findings import diagnosed
from tests.support import golang
from tests.support.answers import possible
from tests.support.lineup import GET, Lineup, origin
from tests.support.suspects import location

# With a cold cache, most of the time is Go compiling.
pytestmark = [pytest.mark.kernel, pytest.mark.timeout(900)]

BYTES = 4 << 20
PUT = b"PUT / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % BYTES
ALL, NEWER = golang.TOOLCHAINS, ("middle", "current")


class Case(NamedTuple):
    good: str  # the mode that is healthy, which is also the fix applied
    bad: str
    cause: str
    wrapper: str | None = None
    line: str | None = None  # the marker of the copy's line
    wrapped: str | None = None  # the marker of the line that wraps
    promoted: bool = False  # the wrapper has no frame on the newest Go
    toolchains: tuple = ALL
    program: str = "site"
    good_toolchain: str | None = None


RESPONSE, STATUS, LOG = "go-response-wrapper", "statusWriter", "logWriter"
CASES = {
    "outer": Case("files,size", "files,size,status", RESPONSE, STATUS, "status", "status", True),
    "inner": Case("files,size", "files,status,size", RESPONSE, STATUS, "status", "status", True),
    "among": Case(
        "content,size,forwarding-log,header",
        "content,size,status,forwarding-log,header",
        *(RESPONSE, STATUS, "content", "status", True),
    ),
    "written": Case("content,size", "content,header,log,size", RESPONSE, LOG, "content", "log"),
    "lost": Case("files,forwarding-log,size", "files,log,size", RESPONSE, LOG, "log", "log"),
    "plain": Case(
        "content,header", "content,recording,header", RESPONSE, STATUS, "content", "recording", True
    ),
    "handler": Case(
        "content,header", "content-recorded,header", RESPONSE, STATUS, "recorded", None, True
    ),
    "clocked": Case(
        "content,clock", "content-recorded,clock", RESPONSE, STATUS, "recorded", None, True
    ),
    "fs": Case("files", "fs", "go-http-fs"),
    "chunked": Case("copy-n", "chunked", "go-chunked-response", line="copy-n"),
    "conn": Case(
        "content", "content,counting-conn", "go-connection-wrapper", "countingConn", "content"
    ),
    "bare-conn": Case(
        "content,one-limit",
        "content,opaque-conn",
        *("go-connection-wrapper", "opaqueConn", "content", None, True),
    ),
    "limits": Case("files,one-limit", "files,two-limits", "go-nested-limits", line="two-limits"),
    "metered": Case("content", "content-metered", "go-served-wrapper", "meteredFile", "metered"),
    "opaque": Case(
        "content", "content-opaque", "go-served-wrapper", "opaqueFile", "opaque", promoted=True
    ),
    "loop": Case("copy-n", "loop", "go-own-loop", line="loop"),
    "gzip": Case("content", "content,gzip", "compression", wrapped="gzip"),
    "gzip-in": Case("content,clock", "content,clock,gzip", "compression", wrapped="gzip"),
    "packs": Case("copy-n,clock", "packed,clock", "compression", line="packed"),
    "hashes": Case("copy-n,clock", "hashed,clock", RESPONSE, "io.(*multiWriter)", "hashed"),
    "behind": Case("files,clock", "files,clock,status", RESPONSE, STATUS, "status", "status", True),
    "body": Case("hijack", "body", "go-incoming-body", line="body", toolchains=NEWER),
    "no-length": Case("plain", "no-length", "go-chunked-request", program="sender"),
    "progress": Case("plain", "progress", "go-request-body-wrapper", "progress", program="sender"),
    "hidden": Case(
        "plain", "opaque", "go-request-body-wrapper", "opaque", promoted=True, program="sender"
    ),
    "upgraded": Case(
        "copy", "copy", "go-new-toolchain", None, "copy", None, False, ("middle",), "site", "debian"
    ),
    "newer": Case(
        "copy",
        "copy",
        "go-new-toolchain",
        None,
        "copy",
        None,
        False,
        ("middle",),
        "site",
        "current",
    ),
    "unsized": Case("copy-n", "copy", "go-toolchain", line="copy", toolchains=("middle",)),
    "recipe": Case(
        "read-from,forwarding-log",
        "read-from,size",
        "go-readfrom-calls-copy",
        line="size-copy",
        toolchains=("middle",),
    ),
    "old": Case(
        *("hijack", "hijack", "go-no-splice-to-file"),
        line="hijack",
        toolchains=("debian",),
        good_toolchain="middle",
    ),
}
FRAMEWORKS = {
    "chi": ("chi", "chi-status"),
    "prom-outer": ("promhttp", "promhttp-status"),
    "prom-inner": ("promhttp", "status-promhttp"),
    "gin": ("beside-gin", "gin"),
}
RUNS = [(name, toolchain) for name, case in CASES.items() for toolchain in case.toolchains]


def swallow(connection):
    with connection.makefile("rb") as request:
        request.read(BYTES)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        request.read()


def compare(folder, start):
    """`start(lineup, file, good)` runs every program, as it was or as it has become."""
    (file := folder / "file").write_bytes(bytes(range(256)) * (BYTES // 256))
    saved = folder / "good.json"
    with Lineup(folder / "good", "--min-ratio=0", "--save", saved) as good:
        start(good, file, True)
    with Lineup(folder / "bad", "--baseline", saved) as bad:
        start(bad, file, False)
    return SimpleNamespace(good=good, bad=bad)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    built = {(p, t): golang.build(p, t) for p in ("site", "sender") for t in ALL}

    def start(lineup, file, good):
        for name, toolchain in RUNS:
            case, alias = CASES[name], f"{toolchain[0]}_{name}"
            program = built[case.program, (good and case.good_toolchain) or toolchain]
            mode = case.good if good else case.bad
            if case.program == "sender":
                lineup.suspect(alias, program, mode, file, sink, request=b"")
            elif mode in ("body", "hijack"):
                lineup.suspect(alias, program, mode, f"{file}.up", request=PUT + bytes(BYTES))
            else:
                lineup.suspect(alias, program, mode, file, request=GET)

    with origin(swallow) as sink:
        return compare(tmp_path_factory.mktemp("go"), start)


def line(marker, source="site.go"):
    return location(marker, f"causes/{source}") if marker else None


def test_the_fix_works(runs):
    for name, toolchain in RUNS:
        assert runs.good[f"{toolchain[0]}_{name}"].diagnosis.verdict == "fast", (name, toolchain)


def each_run(check):
    """Reports every run that fails. One test for all, so that one worker makes the runs."""
    failures = []
    for name, toolchain in RUNS:
        try:
            check(CASES[name], toolchain, f"{toolchain[0]}_{name}")
        except (AssertionError, AttributeError) as failure:  # the latter for no culprit
            failures.append(f"{name} on {toolchain}: {failure}")
    assert not failures, "\n".join(failures)


def test_a_comparison_names_the_cause_the_wrapper_and_the_line(runs):
    def check(case, toolchain, alias):
        diagnosis = runs.bad[alias].diagnosis
        culprit = diagnosis.culprit
        assert alias in runs.bad.outcome.failing
        assert diagnosis.cause == case.cause
        hidden = case.promoted and toolchain == "current"
        if case.cause == "go-http-fs":
            assert culprit is None  # all of it is the standard library's
            return
        if hidden and case.bad == "content-recorded,header":
            assert (culprit.found_by, culprit.wrapped_at) == ("undecided", None)
            assert f"main.download at {line(case.line)}" in culprit.candidates
            return
        if case.program == "sender" and (hidden or not case.wrapper):
            assert culprit.found_by == "undecided" if hidden else culprit is None
            return
        assert "lock" not in f"{culprit.wrapper} {culprit.wrapped_in}"
        # Where only the toolchain or the handler's arguments differ, the stacks do not.
        is_new = case.wrapped or (case.wrapper and not hidden) or case.line == "size-copy"
        assert culprit.found_by == ("comparison" if is_new else "inference")
        assert culprit.wrapped_at == line(case.wrapped)
        if case.wrapped != "gzip":  # whose last block is written by the middleware
            assert (
                case.wrapper in culprit.wrapper
                if case.wrapper and not hidden
                else not culprit.wrapper
            )
            assert culprit.location in lines(case.line)

    def lines(marker):
        return [line("loop-read"), line("loop-write")] if marker == "loop" else [line(marker)]

    each_run(check)


def test_without_a_baseline_it_says_so_and_the_culprit_is_among_the_candidates(runs):
    def check(case, toolchain, alias):
        diagnosis = diagnosed(runs.bad[alias]).diagnosis
        cause = "go-toolchain" if case.cause == "go-new-toolchain" else case.cause
        assert diagnosis.cause == cause or cause in possible(diagnosis)
        if culprit := diagnosis.culprit:
            assert culprit.found_by != "comparison"
            assert "lock" not in f"{culprit.wrapper} {culprit.wrapped_in}"
            assert "sizeWriter" not in (culprit.wrapper or "")
        if case.wrapped:
            places = [culprit.wrapped_at, *(each.split()[-1] for each in culprit.candidates)]
            assert line(case.wrapped) in places or case.wrapper in culprit.wrapper

    each_run(check)


@pytest.mark.full
@pytest.mark.parametrize("toolchain", ["debian", "current"])
def test_frameworks(tmp_path, toolchain):
    program = golang.build("frameworks", toolchain, libraries=True)

    def start(lineup, file, good):
        for name, modes in FRAMEWORKS.items():
            lineup.suspect(name, program, modes[not good], file)

    runs = compare(tmp_path, start)
    for name in FRAMEWORKS:
        assert runs.good[name].diagnosis.verdict == "fast"
    for name in "chi", "prom-outer", "prom-inner":
        culprit = runs.bad[name].diagnosis.culprit
        assert (name, culprit.wrapped_at) == (name, line("status", "frameworks.go"))
        assert culprit.location == line("download", "frameworks.go")
        if toolchain == "current":  # which gives a promoted method no frame
            assert culprit.wrapper is None
        else:
            assert STATUS in culprit.wrapper
    gin = runs.bad["gin"].diagnosis
    assert (gin.cause, gin.culprit.location) == ("go-gin", line("gin", "frameworks.go"))
