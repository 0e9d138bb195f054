"""Real servers and tools, each against strace."""

import contextlib
import os
import resource
import socket
import ssl
import subprocess
import sys
import threading

import pytest

from tests.support.ledger import Ledger, total
from tests.support.programs import build_go, free_port, peer, wait_for
from tests.support.strace import Strace, probed_counts

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("probes")]

SIZE = 4194319
KIB = 1024
REQUEST = b"GET /file HTTP/1.0\r\n\r\n"
REPLY = b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % SIZE

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log access.log; ssl_certificate PEM; ssl_certificate_key PEM;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:PORT %s; root ROOT; location / { %s } }
}
"""
HAPROXY = """
listen relay
    bind 127.0.0.1:PORT
    timeout connect 30s
    timeout client 30s
    timeout server 30s
    server origin 127.0.0.1:UPSTREAM
    %s
"""
CADDY = "{\nadmin off\n}\nhttp://:PORT {\nbind 127.0.0.1\nroot * ROOT\nfile_server\n}\n"
NODE = """require("http").createServer((_, reply) =>
    require("fs").createReadStream("ROOT/file").pipe(reply)).listen(PORT, "127.0.0.1")"""
GZIP = "gzip on; gzip_types *; gzip_http_version 1.0;"


def go(mode, source="-file=ROOT/file", toolchain="debian"):
    flags = ["-listen=127.0.0.1:PORT", f"-mode={mode}", "-pem=PEM", source]
    return lambda: ([build_go("copier", toolchain=toolchain), *flags], "")


def nginx(directives, listen=""):
    return lambda: (
        [peer("nginx"), "-e", "stderr", "-p", ".", "-c", "config"],
        NGINX % (listen, directives),
    )


def haproxy(option):
    return lambda: ([peer("haproxy"), "-db", "-n", "100", "-f", "config"], HAPROXY % option)


def caddy():
    return [peer("caddy"), "run", "--adapter", "caddyfile", "--config", "config"], CADDY


def node():
    return [peer("node"), "config"], NODE


def python():
    return [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", "ROOT", "PORT"], ""


RELAY = "-upstream=127.0.0.1:UPSTREAM"
PROXY = "proxy_pass http://127.0.0.1:UPSTREAM; proxy_buffering off;"
PYTHON_CHUNK = 256 * KIB if sys.version_info >= (3, 14) else 64 * KIB

# The program, how its payload travels, the chunk, and how many bytes may travel another way.
SERVERS = {
    "go": (go("raw"), "fast file socket", None, 0),
    "go limit": (go("limit"), "fast file socket", None, 0),
    "go current": (go("raw", toolchain="current"), "fast file socket", None, 0),
    "go relay": (go("raw", RELAY), "fast socket socket", None, 0),
    "go wrapped": (go("wrapped"), "bounced file socket", 32 * KIB, 0),
    "go wrapped relay": (go("wrapped", RELAY), "bounced socket socket", 32 * KIB, 0),
    "nginx": (nginx("sendfile on;"), "fast file socket", None, 0),
    "nginx sendfile off": (nginx("sendfile off;"), "bounced file socket", 32 * KIB, 0),
    "nginx proxy": (nginx(PROXY), "bounced socket socket", 4 * KIB, 0),
    "caddy": (caddy, "fast file socket", None, 512),
    "haproxy splice": (haproxy("option splice-response"), "fast socket socket", None, 64 * KIB),
    "haproxy": (haproxy(""), "bounced socket socket", 16 * KIB, 0),
    "python": (python, "bounced file socket", PYTHON_CHUNK, 0),
    "node": (node, "bounced file socket", 64 * KIB, SIZE % KIB),  # it copies a short read
}
TRANSFORMERS = {
    "nginx tls": nginx("", "ssl"),
    "nginx gzip": nginx(GZIP),
    "go tls": go("tls"),
    "go gzip": go("gzip"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    (root / "file").write_text(os.urandom(SIZE).hex()[:SIZE])  # gzip halves it
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    pem = subprocess.check_output([peer("openssl"), *request.split(), "-keyout", "-"])
    (root / "pem").write_bytes(pem)
    return root


@pytest.fixture(scope="module")
def upstream(site):
    def serve():
        while True:
            try:
                client, _ = listener.accept()
            except OSError:
                return
            with client:
                client.sendall(REPLY + (site / "file").read_bytes())
                client.shutdown(socket.SHUT_WR)
                while client.recv(4096):
                    pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def fetch_from(site, upstream, start, ledger, tmp_path):
    """Downloads once. Returns the server's account, once that agrees with strace."""

    def fetch(name, program):
        port, strace = free_port(), Strace(tmp_path)
        values = {"PORT": port, "UPSTREAM": upstream, "ROOT": site, "PEM": site / "pem"}

        def fill(text):
            for word, value in values.items():
                text = str(text).replace(word, str(value))
            return text

        command, config = program()
        (tmp_path / "config").write_text(fill(config))
        home = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "UV_USE_IO_URING": "0"}
        with open(tmp_path / "log", "w") as log:
            traced = strace.command(*map(fill, command))
            start(traced, cwd=tmp_path, env=home, stdout=log, stderr=log)
        request = b"" if name.startswith("go") else REQUEST
        if "gzip" in name and request:
            request = request.replace(b"\r\n", b"\r\nAccept-Encoding: gzip\r\n", 1)
        assert download(port, request, tls="tls" in name) > SIZE // 3

        def agreed():
            serving = [account for account in ledger.accounts() if port in account.ports]
            print(probed_counts(serving), strace.counts(), sep="\n")
            return probed_counts(serving) == strace.counts() and serving

        (account,) = wait_for(agreed, "the probes and strace to agree", 20, 0.2)
        assert ledger.dropped() == {}
        return account

    return fetch


def download(port, request, tls):
    def connect():
        client = socket.socket()
        return client.close() if client.connect_ex(("127.0.0.1", port)) else client

    client = wait_for(connect, "the server to listen", 60)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        client = context.wrap_socket(client)
    with client:
        client.sendall(request)
        return drain(client)


def drain(client):
    return sum(map(len, iter(lambda: client.recv(1 << 16), b"")))


@pytest.mark.parametrize("name", SERVERS)
def test_server(name, fetch_from):
    program, way, chunk, slack = SERVERS[name]
    account = fetch_from(name, program)
    framing = len(REQUEST + REPLY) if way.endswith("socket socket") else 0
    assert SIZE - slack <= account.delivered[way] <= SIZE + framing
    assert account.classes["rebuffered"] == 0
    if chunk:
        assert account.chunks.most_common(1)[0][0] == pytest.approx(chunk, rel=0.07)
    else:
        assert account.classes["bounced"] <= slack + framing


@pytest.mark.parametrize(("mode", "path"), [("raw", "fast"), ("wrapped", "bounced")])
def test_a_thousand_connections_at_once(mode, path, start, ledger, tmp_path):
    size, port = 300007, free_port()
    (tmp_path / "file").write_bytes(bytes(size))
    flags = [f"-listen=127.0.0.1:{port}", f"-mode={mode}", f"-file={tmp_path}/file"]
    start([build_go("copier"), *flags], stdout=subprocess.PIPE).stdout.readline()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.socket()) for _ in range(1000)]
        for client in clients:
            # Small segments keep the server's send buffer small, so its writes have to wait.
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
            client.connect(("127.0.0.1", port))
        assert [drain(client) for client in clients] == [size] * 1000
    assert total(ledger.accounts("copier")) == {f"{path} file socket": 1000 * size}
    assert ledger.dropped() == {}


@pytest.mark.parametrize("ending", [".png", ""])  # without one, Go first sniffs the type
def test_small_files_that_go_copies_are_not_taken_for_its_own_output(
    ending, start, probes, tmp_path
):
    sizes, port = [int(KIB * 60 ** (step / 52)) for step in range(53)], free_port()
    for size in sizes:
        (tmp_path / f"{size}{ending}").write_bytes(bytes(size))
    start([build_go("folder"), f"127.0.0.1:{port}", tmp_path])
    requests = [f"GET /{size}{ending} HTTP/1.0\r\n\r\n".encode() for size in sizes]
    download(port, requests[0], tls=False)  # for this one it also reads the table of types
    ledger = Ledger(probes)
    received = sum(download(port, request, tls=False) for request in requests)
    (account,) = ledger.accounts("folder")
    assert account.classes.total() == received
    assert account.classes["other"] < 0.05 * received
    assert account.copied == pytest.approx(sum(sizes), rel=0.06)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_transform_is_rebuffered_and_never_bounced(name, fetch_from):
    account = fetch_from(name, TRANSFORMERS[name])
    assert account.classes["bounced"] == account.classes["fast"] == 0
    assert account.classes["rebuffered"] > 0.9 * account.delivered["unmatched socket"]


@pytest.mark.parametrize(
    ("command", "way"),
    [
        ("cp --reflink=never {} copy", "bounced file file"),
        ("cp {} copy", "fast file file"),
        ("dd if={} of=copy bs=32k status=none", "bounced file file"),
    ],
)
def test_tool(command, way, site, run, ledger, tmp_path):
    strace, words = Strace(tmp_path), [word.format(site / "file") for word in command.split()]
    run(strace.command(*words), cwd=tmp_path)
    accounts = ledger.accounts(words[0])
    if not strace.counts().get("delivered"):
        pytest.skip("this file system lets cp clone the file, which moves no bytes")
    assert total(accounts) == {way: SIZE}
    assert probed_counts(accounts) == strace.counts()
