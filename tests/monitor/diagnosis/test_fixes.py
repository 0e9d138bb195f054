"""Each way of losing the fast path is diagnosed, and each fix that is advised brings it back."""

import contextlib
import os
import socket
import ssl
import subprocess
import sys
import threading

import pytest

from fastpath.cli.output.findings import Survey
from fastpath.monitor.host import ktls
from fastpath.monitor.records import Culprit
from fastpath.monitor.watch import Watch
from fastpath.probes.scope import Scope
from tests.support import suspects
from tests.support.answers import advice, answer, possible
from tests.support.programs import PROGRAMS, build_c, build_go, free_port, peer, wait_for_port
from tests.support.suspects import FILE_BYTES, GET, READER, go_suspect, location

pytestmark = pytest.mark.kernel
both_toolchains = pytest.mark.parametrize("toolchain", ["debian", "current"])

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; sendfile {sendfile};
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; root {root}; }}
}}
"""
HAPROXY = """
global
    maxconn 50
    {tuning}
listen relay
    mode tcp
    bind 127.0.0.1:{port}
    timeout client 60s
    timeout server 60s
    timeout connect 60s
    {option}
    server origin 127.0.0.1:{upstream}
"""
NODE = """
const [mode, port, file] = process.argv.slice(2);
require("net").createServer((client) => require("fs").createReadStream(file).pipe(client))
    .listen(port, "127.0.0.1", () => console.log("ready"));
"""


@pytest.fixture(scope="module")
def watch():
    with Watch(Scope(pids=(os.getpid(),))) as shared:
        yield shared


class Bench:
    """Runs each program under a name of its own, so that one set of probes serves every test."""

    def __init__(self, watch, spawn, folder, file):
        self.watch, self.spawn, self.folder, self.file = watch, spawn, folder, file

    def alias(self, program):
        self.name = f"p{os.urandom(4).hex()}"
        (self.folder / self.name).symlink_to(program)
        return self.folder / self.name

    def origin(self):
        return suspects.start(self.spawn, [build_c("suspect")], "sendfile", self.file)[1]

    def run(self, program, mode, *, relay=False, interpreter=None, **client):
        upstream = [self.origin()] if relay else []
        command = [*filter(None, [interpreter]), self.alias(program)]
        process, port = suspects.start(self.spawn, command, mode, self.file, *upstream)
        return self.examine(process, port, **client)

    def python(self, mode, **options):
        return self.run(PROGRAMS / "suspect.py", mode, interpreter=sys.executable, **options)

    def configured(self, program, flags, template, request=b"", **values):
        port, config = free_port(), self.folder / "config"
        config.write_text(template.format(port=port, **values))
        process = self.spawn([self.alias(peer(program)), *flags, config])
        wait_for_port(port)
        return self.examine(process, port, request=request)

    def examine(self, process, port, **client):
        self.watch.probes.watch(process.pid)
        for _ in range(2):
            suspects.download(port, **client)
        self.watch.read()
        self.watch.finish_stacks(30)
        (finding,) = (f for f in Survey(self.watch.inventory).findings() if f.program == self.name)
        assert finding.bytes.relayed >= FILE_BYTES
        return finding


@pytest.fixture
def bench(watch, spawn, tmp_path, file):
    return Bench(watch, spawn, tmp_path, file)


def assert_fast(finding):
    assert finding.diagnosis.verdict == "fast"
    assert finding.ratio > 0.95


def assert_bouncing(finding, words):
    assert (finding.diagnosis.verdict, finding.ratio) == ("bouncing", 0)
    assert words in advice(finding.diagnosis)


@both_toolchains
@pytest.mark.parametrize(
    ("mode", "wrapper"),
    [
        ("reader", READER),
        ("writer", "main.(*countingWriter).Write"),
        ("nested", READER),
        ("tee", "io.(*teeReader).Read"),
    ],
)
def test_go_culprits(bench, toolchain, mode, wrapper):
    finding = bench.run(go_suspect(toolchain), mode)
    causes = {"writer": "go-destination-wrapper", "nested": "go-served-wrapper"}
    assert_bouncing(finding, "io.LimitReader")
    assert finding.diagnosis.cause == causes.get(mode, "go-source-wrapper")
    assert finding.diagnosis.copier == "32 KiB read and write in Go"
    assert finding.diagnosis.fast_call == "never_tried"
    assert finding.diagnosis.culprit == Culprit(
        wrapper=wrapper, caller="main.send", location=location(mode)
    )


@both_toolchains
@pytest.mark.parametrize("relay", [False, True], ids=["file", "relay"])
@pytest.mark.parametrize("mode", ["direct", "limit", "copy-n", "writer-to", "reader-from"])
def test_go_fixes(bench, toolchain, mode, relay):
    assert_fast(bench.run(go_suspect(toolchain), mode, relay=relay))


@both_toolchains
def test_go_relay_culprit(bench, toolchain):
    culprit = bench.run(go_suspect(toolchain), "reader", relay=True).diagnosis.culprit
    assert (culprit.wrapper, culprit.location) == (READER, location("reader"))


@both_toolchains
def test_go_http_middleware(bench, toolchain):
    program = build_go("middleware", "-ldflags=-s -w", toolchain=toolchain)
    finding = bench.run(program, "wrapped", request=GET)
    assert_bouncing(finding, "http.ResponseWriter")
    assert finding.diagnosis.culprit == Culprit(
        wrapper="main.(*statusWriter).Write",
        caller="main.download",
        location=location("middleware", "middleware.go"),
    )
    assert_fast(bench.run(program, "reader-from", request=GET))


@both_toolchains
def test_go_http_without_a_wrapper(bench, toolchain, spawn, file):
    program = build_go("middleware", "-ldflags=-s -w", toolchain=toolchain)
    request = b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
    assert_bouncing(bench.run(program, "chunked", request=request), "Content-Length")
    assert_fast(bench.run(program, "sized", request=request))

    upstream = suspects.start(spawn, [program], "sized", file)[1]
    proxy = suspects.start(spawn, [bench.alias(program)], "reverse-proxy", file, upstream)
    assert bench.examine(*proxy, request=request).diagnosis.cause == "go-reverse-proxy"


def test_nginx(bench, file):
    def serve(sendfile):
        flags = ["-p", bench.folder, "-e", "stderr", "-c"]
        return bench.configured("nginx", flags, NGINX, GET, sendfile=sendfile, root=file.parent)

    before = serve("off")
    assert_bouncing(before, "sendfile on")
    assert before.diagnosis.copier.startswith("32 KiB pread64 and writev in nginx")
    assert_fast(serve("on"))


def test_haproxy(bench):
    def relay(option="", tuning=""):
        values = {"option": option, "tuning": tuning, "upstream": bench.origin()}
        return bench.configured("haproxy", ["-db", "-f"], HAPROXY, **values)

    assert_bouncing(relay(), "option splice-response")
    assert_fast(relay("option splice-response"))
    small = relay("option splice-response", "tune.pipesize 4096").diagnosis
    assert small.verdict == "inefficient"
    assert "tune.pipesize" in advice(small)
    assert_fast(relay("option splice-response", "tune.pipesize 1048576"))


def test_haproxy_uploads(bench):
    def swallow():
        with contextlib.suppress(OSError):
            while True:
                client, _ = sink.accept()
                # HAProxy may pass on the probe of its port as a reset.
                with contextlib.suppress(ConnectionError), client, client.makefile("rb") as upload:
                    upload.read(FILE_BYTES)

    def relay(option):
        values = {"option": option, "tuning": "", "upstream": sink.getsockname()[1]}
        return bench.configured("haproxy", ["-db", "-f"], HAPROXY, bytes(FILE_BYTES), **values)

    with socket.create_server(("127.0.0.1", 0)) as sink:
        threading.Thread(target=swallow, daemon=True).start()
        assert_bouncing(relay(""), "splice-request")
        assert_fast(relay("option splice-request"))
        sink.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("before", "relay", "cause", "fixes"),
    [
        ("copyfileobj", False, "python-send-loop", ["sendfile", "loop-sendfile"]),
        ("wrapper", False, "python-send-loop", ["fileno"]),
        ("loop", True, "python-relay", ["splice"]),
        ("save-loop", True, "python-relay", ["save-splice"]),
        ("save-copyfileobj", False, "python-file-copy", ["save-copyfile", "save-range"]),
    ],
)
def test_python(bench, before, relay, cause, fixes):
    diagnosis = bench.python(before, relay=relay).diagnosis
    assert (diagnosis.verdict, possible(diagnosis)[0]) == ("bouncing", cause)
    assert "--python-stacks" in diagnosis.stack_note
    for fix in fixes:
        assert_fast(bench.python(fix, relay=relay))


@pytest.mark.parametrize(
    ("before", "relay", "cause", "fix"),
    [
        ("loop", False, "native-send-loop", "sendfile"),
        ("loop", True, "native-relay", "splice"),
        ("save-loop", True, "native-relay", "save-splice"),
        ("save-loop", False, "native-file-copy", "save-range"),
    ],
)
def test_native(bench, before, relay, cause, fix):
    program = build_c("suspect")
    diagnosis = bench.run(program, before, relay=relay).diagnosis
    # Without debug information, nothing says that its user has the source.
    assert (diagnosis.verdict, possible(diagnosis)) == ("bouncing", [cause])
    assert diagnosis.culprit == Culprit(caller="bounce")
    assert_fast(bench.run(program, fix, relay=relay))


def test_native_code_without_symbols_has_no_culprit(bench):
    diagnosis = bench.run(build_c("suspect", "-s"), "loop").diagnosis
    assert diagnosis.culprit is None
    assert "lacks symbols" in diagnosis.stack_note


def test_a_refused_call(bench):
    finding = bench.run(build_c("suspect"), "save-append-sendfile")
    assert answer(finding.diagnosis) == ["refused-descriptors"]
    assert (finding.diagnosis.fast_call, finding.diagnosis.errno) == ("refused", "EINVAL")
    assert_fast(bench.run(build_c("suspect"), "save-sendfile"))


def test_small_splices(bench):
    diagnosis = bench.run(build_c("suspect"), "small-splice").diagnosis
    assert diagnosis.verdict == "inefficient"
    assert "4 KiB" in diagnosis.summary
    assert possible(diagnosis) == ["small-splices"]
    assert_fast(bench.run(build_c("suspect"), "splice"))


def test_an_extra_buffer(bench):
    """A raw socket file's read copies into a second buffer."""
    diagnosis = bench.python("copyfileobj", relay=True).diagnosis
    assert diagnosis.verdict == "rebuffering"
    assert possible(diagnosis) == ["python-relay"]
    assert_fast(bench.python("splice", relay=True))


def test_node_has_no_fix(bench):
    (script := bench.folder / "server.js").write_text(NODE)
    diagnosis = bench.run(script, "pipe", interpreter=peer("node")).diagnosis
    assert diagnosis.culprit is None
    assert diagnosis.fixes[0].startswith("Nothing can be done within Node")


def test_tls_has_no_fix(bench, file):
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout - -out -"
    pem = subprocess.check_output([peer("openssl"), *request.split()], stderr=subprocess.DEVNULL)
    file.with_suffix(".pem").write_bytes(pem)
    context = ssl.create_default_context(cafile=file.with_suffix(".pem"))
    finding = bench.python(
        "tls", wrap=lambda c: context.wrap_socket(c, server_hostname="localhost")
    )
    assert finding.diagnosis.verdict == "rebuffering"
    assert finding.diagnosis.cause == ("tls" if ktls.is_loaded() else "tls-host-no-ktls")
