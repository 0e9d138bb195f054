"""A long blocking sendfile counts as it goes, and its total stays exact."""

import contextlib
import os
import socket
import struct
import subprocess
import sys
from collections import Counter

import pytest

from fastpath.probes import sends
from fastpath.probes.abi import Kind, Path
from fastpath.probes.loader import Probes
from fastpath.probes.scope import Scope
from tests.support.programs import MIB, PROGRAMS, wait_for

SIZE = 24 * MIB + 5
SENT = SIZE - 4093
BUFFERED = 6 * MIB  # the most that both ends' sockets hold


class Server:
    """long_send.py, with the fast bytes that each reading has shown of it, by port."""

    def __init__(self, spawn, folder, kind="tcp"):
        self.path, self.kind = folder / "file", kind
        self.path.write_bytes(os.urandom(SIZE))
        command = [sys.executable, PROGRAMS / "long_send.py", self.path, kind]
        self.process = spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.port = self.says() or None
        self.fast, self.calls, self.sending = Counter(), 0, False
        self.probes = None

    def watched_by(self, probes):
        self.probes = probes
        probes.watch(self.process.pid)
        return self

    def says(self):
        return int(self.process.stdout.readline())

    def connect(self, request):
        client = socket.socket(socket.AF_UNIX if self.kind == "unix" else socket.AF_INET)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        client.settimeout(30)
        client.connect(("127.0.0.1", self.port) if self.port else f"{self.path}.socket")
        client.sendall(request)
        return client

    def read(self):
        ours = [a for a in self.probes.read().activities if a.task.origin_pid == self.process.pid]
        self.sending = any(activity.sending for activity in ours)
        for tally in (t for a in ours for t in a.tallies if t.path == Path.FAST):
            assert tally.bytes >= 0
            assert tally.target == Kind.SOCKET
            self.fast[tally.port] += tally.bytes
            self.calls += tally.calls
        return self.fast.total()

    def has_counted(self, received, clients=1):
        """About what the clients have, and never more than the sockets can have taken."""
        wait_for(lambda: self.read() >= received - clients * MIB // 8 and self.sending, "progress")
        assert self.fast.total() <= received + clients * BUFFERED
        assert set(self.fast) == {self.port}

    def ends_with(self, total, calls=1):
        wait_for(lambda: self.read() and self.calls == calls, "the calls' results")
        assert (self.read(), self.sending) == (total, False)


def receive(client, count):
    while count:
        count -= len(client.recv(min(count, MIB))) or pytest.fail("the server hung up")


@pytest.fixture
def server(spawn, tmp_path, probes):
    return Server(spawn, tmp_path).watched_by(probes)


@pytest.mark.parametrize(
    ("kind", "ask"), [("tcp", b"g"), ("tcp", b"h"), ("tcp", b"w"), ("fork", b"g"), ("unix", b"g")]
)
def test_it_counts_as_it_goes_on_a_socket_that_is_used_again(
    either_ledger, spawn, tmp_path, kind, ask
):
    server = Server(spawn, tmp_path, kind).watched_by(either_ledger.probes)
    with server.connect(ask) as client:
        for done in (0, SENT):
            receive(client, len("header") * (ask == b"h"))
            for part in (8, 16):
                receive(client, 8 * MIB)
                server.has_counted(done + part * MIB)
            receive(client, SENT - 16 * MIB)
            assert server.says() == SENT
            client.sendall(b"" if done else ask)
        server.ends_with(2 * SENT, calls=2)
    assert either_ledger.dropped() == {}


def test_the_end_of_one_download_takes_nothing_from_the_others(server):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(server.connect(b"g")) for _ in range(4)]
        for client in clients:
            receive(client, 16 * MIB)
        for ended, client in enumerate(clients):
            server.has_counted(ended * SENT + (4 - ended) * 16 * MIB, 4 - ended)
            receive(client, SENT - 16 * MIB)
            assert server.says() == SENT
    server.ends_with(4 * SENT, calls=4)


def test_the_socket_makes_up_for_pages_that_fall_short(server, monkeypatch):
    monkeypatch.setattr(server.probes._reader._sends, "pages_fall_short", True)
    monkeypatch.setattr(sends, "_PARTIAL_PAGES", SIZE)
    with server.connect(b"h") as client:
        receive(client, len("header") + MIB)
        wait_for(lambda: server.read() >= 0 and server.sending, "the call")
        receive(client, 16 * MIB)
        wait_for(lambda: server.read() >= 16 * MIB - BUFFERED, "progress")
        receive(client, SENT - 17 * MIB)
        server.ends_with(server.says())


def test_a_client_that_resets_leaves_the_calls_result(server):
    with server.connect(b"g") as client:
        receive(client, 8 * MIB)
        server.has_counted(8 * MIB)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    server.ends_with(server.says())


def test_a_killed_process_has_sent_what_its_client_gets(server):
    with server.connect(b"g") as client:
        receive(client, 8 * MIB)
        server.has_counted(8 * MIB)
        server.process.kill()
        server.ends_with(8 * MIB + sum(map(len, iter(lambda: client.recv(MIB), b""))))


@pytest.mark.parametrize("ask", [b"s", b"j"])
def test_a_descriptor_that_is_taken_away_counts_nothing_twice(server, ask):
    with server.connect(ask) as client:
        receive(client, 8 * MIB)
        server.has_counted(8 * MIB)
        print(file=server.process.stdin, flush=True)
        assert server.process.stdout.readline() == "taken\n"
        receive(client, 8 * MIB)
        server.has_counted(16 * MIB)
        receive(client, SENT - 16 * MIB)
        server.ends_with(server.says())


def test_a_call_that_is_older_than_the_probes_counts_from_their_start(spawn, tmp_path):
    server = Server(spawn, tmp_path)
    with server.connect(b"g") as client:
        receive(client, 12 * MIB)
        with Probes(Scope((server.process.pid,))) as server.probes:
            assert (server.read(), server.sending) == (0, True)
            receive(client, SENT - 12 * MIB)
            wait_for(lambda: server.read() and server.calls, "its result")
    assert SENT - 12 * MIB - BUFFERED <= server.fast[server.port] <= SENT - 12 * MIB + MIB


def test_a_network_namespace_hides_nothing(ledger, start, tmp_path):
    (tmp_path / "file").write_bytes(bytes(SIZE))
    stall = (
        "import os, socket, sys; near, far = socket.socketpair();"
        "os.sendfile(near.fileno(), os.open(sys.argv[1], 0), 0, 1 << 30)"
    )
    process = start(["unshare", "--net", sys.executable, "-c", stall, tmp_path / "file"])

    def counted():
        ours = [account for account in ledger.accounts() if account.task.pid == process.pid]
        return sum(account.delivered["fast file socket"] for account in ours)

    assert wait_for(counted, "progress") < MIB
