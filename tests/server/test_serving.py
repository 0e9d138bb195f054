"""The file server as a process: limits, logs, workers and stopping."""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from fastpath.server import tcp
from tests.support.crowd import descriptors, download_at_once, open_files
from tests.support.programs import FASTPATH, peer, wait_for
from tests.support.servers import read_all, request, statuses, wait_until_refused


def stalled_download(server, path="/large"):
    sock = server.connect()
    sock.sendall(request(path))
    assert sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
    return sock


def test_slow_clients_are_timed_out(servers, www):
    flags = "--header-timeout", 1, "--idle-timeout", 0.5, "--send-timeout", 0.5
    server = servers.serve(www, *flags)
    with stalled_download(server) as reader, server.connect() as silent, server.connect() as drip:
        drip.sendall(b"GET / HTTP/1.1\r\nSlow: ")
        while not select.select([drip], [], [], 0.05)[0]:
            drip.sendall(b"a")
        assert statuses(read_all(drip)) == [408]
        assert read_all(silent) == b""
        assert statuses(server.exchange(request("/digits.txt"))) == [200]  # then closed as idle
        wait_for(lambda: str(www / "large") not in open_files(server.pid), "the send to time out")
        with pytest.raises(ConnectionResetError):
            read_all(reader)


def test_too_many_connections_get_503_while_the_others_carry_on(servers, www, content):
    server = servers.serve(www, "--max-connections", 2)
    with stalled_download(server) as first, stalled_download(server):
        refusal = server.get("/digits.txt")
        assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
        first.shutdown(socket.SHUT_WR)
        assert read_all(first).endswith(content)
    wait_for(lambda: server.get("/digits.txt").status == 200, "a free place")
    assert "--max-connections" in server.errors()


def test_the_access_log_escapes_and_follows_rotation(servers, www, tmp_path):
    log = tmp_path / "access.log"
    server = servers.serve(www, "--access-log", log)
    server.get("/digits.txt", {"Range": "bytes=0-3", "User-Agent": 'a"\x9bb'})
    line = wait_for(log.read_text, "a line")
    entry = re.escape(r'"GET /digits.txt HTTP/1.1" 206 4 "-" "a\x22\x9bb"')
    assert re.fullmatch(rf"127\.0\.0\.1 - - \[\d\d/\w+/[\d:]+ [-+]\d+\] {entry}\n", line)
    log.rename(tmp_path / "old")
    wait_for(lambda: server.get("/none") and log.exists() and log.read_text(), "a new log")


def test_ipv6_another_index_and_a_root_that_a_release_switches(servers, tmp_path):
    for release in "one", "two":
        (tmp_path / release).mkdir()
        (tmp_path / release / "home").write_text(release)
        (tmp_path / f"to-{release}").symlink_to(release)
    server = servers.serve(tmp_path / "to-one", "--index", "home", listen="[::1]:0")
    curl = [peer("curl"), "-sSg", "--noproxy", "*", server.banner.split()[-1]]
    assert curl[-1] == f"http://[::1]:{server.port}"
    assert subprocess.check_output(curl) == b"one"
    (tmp_path / "to-two").replace(tmp_path / "to-one")
    assert subprocess.check_output(curl) == b"two"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stop_finishes_downloads_and_frees_the_port(servers, www, content, workers):
    server = servers.serve(www, "--workers", workers, "--grace", 100)
    with server.connect() as idle, stalled_download(server) as busy:
        os.killpg(server.pid, signal.SIGTERM)  # as systemd does: workers hear of it twice
        assert read_all(idle) == b""
        wait_until_refused(server)
        assert read_all(busy).endswith(content)
    assert (server.process.wait(), server.errors()) == (0, "")
    assert servers.serve(www, listen=server.address).get("/digits.txt").status == 200


@pytest.mark.parametrize(("workers", "grace", "signals"), [(1, 0.1, 1), (1, 999, 2), (2, 999, 2)])
def test_a_stop_ends_with_the_grace_or_a_second_signal(servers, www, workers, grace, signals):
    server = servers.serve(www, "--workers", workers, "--grace", grace)
    with stalled_download(server):
        for _ in range(signals):
            server.process.terminate()
            wait_until_refused(server)
        assert server.process.wait(30) == 0
    assert "1 connection(s) still open" in server.errors()


def test_workers_are_named_replaced_and_end_with_their_supervisor(servers, www):
    server = servers.serve(www, "--workers", 2)
    first = wait_for(lambda: len(found := server.children()) == 2 and set(found), "workers")
    assert {Path(f"/proc/{p}/comm").read_text() for p in first} == {"fastpath-serve\n"}
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: len(set(server.children()) - first) == 2, "new workers")
    assert server.get("/digits.txt").status == 200
    server.process.kill()
    wait_until_refused(server)


def test_a_thousand_connections_get_their_own_bytes_and_leak_nothing(servers, tmp_path, content):
    data = content[: 200 << 10]
    (tmp_path / "file").write_bytes(data)
    server = servers.serve(tmp_path)
    proxy = servers.proxy(server.address)
    with proxy.connect() as held:
        held.sendall(request("/none"))
        held.recv(1)
        before = [descriptors(server.pid), descriptors(proxy.pid)]
        assert download_at_once(proxy.port, "/file", data, 1000) == 1000
        wait_for(lambda: [descriptors(server.pid), descriptors(proxy.pid)] == before, "closes")


def test_a_low_limit_on_open_files_lowers_the_connection_limit(servers, www):
    server = servers.serve(www, prefix=[peer("prlimit"), "--nofile=140"])
    assert "allows 6 connections" in server.errors()
    with contextlib.ExitStack() as stack:
        for _ in range(6):
            stack.enter_context(server.connect())
        assert server.get("/digits.txt").status == 503


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["serve", ".", "--listen", "TAKEN"], "already in use"),
        (["serve", "missing"], "not a folder"),
        (["serve", ".", "--listen", "8000"], "write HOST:PORT"),
        (["serve", ".", "--access-log", "missing/log"], "cannot open the access log"),
        (["proxy", "--upstream", "TAKEN", "--listen", "TAKEN"], "relay to itself"),
        (["bench", "--chart", "missing/chart.html"], "cannot write"),
        (["bench", "--cpus", "0,99999"], "choose from"),
    ],
)
def test_bad_input_is_one_sentence(tmp_path, arguments, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        command = [FASTPATH, *(address if a == "TAKEN" else a for a in arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr


def test_connections_to_a_loopback_address_are_not_paced():
    with tcp.listen(tcp.Address("127.0.0.1", 0)) as listener:
        listener.setblocking(True)
        with socket.create_connection(listener.getsockname()), listener.accept()[0] as accepted:
            chosen = accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16)
    assert chosen.rstrip(b"\0") == b"reno"
