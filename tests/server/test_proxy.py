import array
import contextlib
import fcntl
import os
import select
import socket
import termios
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fastpath.server.tcp import reset
from tests.support.crowd import descriptors, open_files
from tests.support.programs import wait_for
from tests.support.servers import read_all, wait_until_refused


@pytest.fixture
def upstream():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        yield listener


@pytest.fixture
def relay(servers, upstream):
    """Starts a proxy, and gives it a `pair()` that returns the two ends of a new tunnel."""

    def start(*flags):
        proxy = servers.proxy(f"127.0.0.1:{upstream.getsockname()[1]}", *flags)

        def pair():
            near = servers.enter_context(proxy.connect())
            far = servers.enter_context(upstream.accept()[0])
            far.settimeout(30)
            return near, far

        proxy.pair = pair
        return proxy

    return start


def send_and_end(sock, data):
    sock.sendall(data)
    sock.shutdown(socket.SHUT_WR)


def send_until_stalled(sock):
    sent = 0
    while select.select([], [sock], [], 0.3)[1]:
        sent += sock.send(b"x" * (1 << 20))
        assert sent < 256 << 20, "the proxy takes bytes that it cannot pass on"
    return sent


def pipes(proxy):
    """The bytes waiting in each of the proxy's own pipes."""
    links, waiting = open_files(proxy.pid), {}
    for path in Path(f"/proc/{proxy.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if (link := os.readlink(path)).startswith("pipe:") and links.count(link) == 2:
                fd, count = os.open(path, os.O_RDONLY | os.O_NONBLOCK), array.array("i", [0])
                fcntl.ioctl(fd, termios.FIONREAD, count)
                os.close(fd)
                waiting[link] = count[0]
    return list(waiting.values())


@pytest.mark.parametrize("mode", ["raw", "counted", "wrapped"])
def test_both_directions_at_once(relay, content, tmp_path, mode):
    proxy = relay("--mode", mode, "--access-log", tmp_path / "log")
    near, far = proxy.pair()
    with ThreadPoolExecutor(4) as pool:
        pool.submit(send_and_end, near, content)
        pool.submit(send_and_end, far, content[5:])
        assert list(pool.map(read_all, [far, near])) == [content, content[5:]]
    line = wait_for((tmp_path / "log").read_text, "the log")
    assert line.endswith(f"] closed {len(content)} {len(content) - 5}\n")
    assert Path(f"/proc/{proxy.pid}/comm").read_text() == "fastpath-proxy\n"


def test_either_side_can_half_close(relay):
    proxy = relay()
    for first, second in proxy.pair(), proxy.pair()[::-1]:
        send_and_end(first, b"question")
        assert read_all(second) == b"question"
        send_and_end(second, b"answer")
        assert read_all(first) == b"answer"


def test_the_tail_of_a_bulk_stream_and_later_messages_are_not_held_back(relay, content):
    near, far = relay().pair()
    with ThreadPoolExecutor(1) as pool, near.makefile("rb") as stream:
        for data in content, content, b"a", content, b"b":
            pool.submit(far.sendall, data)
            assert stream.read(len(data)) == data


def test_a_stalled_client_holds_back_its_sender_alone(relay):
    proxy = relay()
    near, far = proxy.pair()
    sent = send_until_stalled(far)
    other_near, other_far = proxy.pair()
    send_and_end(other_far, b"other")
    assert read_all(other_near) == b"other"
    far.shutdown(socket.SHUT_WR)
    assert read_all(near) == b"x" * sent


def test_bytes_left_in_a_pipe_reach_nobody_else(relay):
    proxy = relay()
    near, far = proxy.pair()
    wait_for(lambda: send_until_stalled(far) >= 0 and any(pipes(proxy)), "a full pipe")
    before = descriptors(proxy.pid)
    reset(near)
    wait_for(lambda: descriptors(proxy.pid) == before - 2, "the tunnel to close")
    assert not any(pipes(proxy))
    near, far = proxy.pair()
    send_and_end(far, b"fresh")
    assert read_all(near) == b"fresh"


def test_idle_connections_hold_no_pipe(relay):
    proxy = relay()
    for near, far in [proxy.pair() for _ in range(20)]:
        for sender, receiver in (near, far), (far, near):
            sender.sendall(b"a")
            assert receiver.recv(1) == b"a"
    assert pipes(proxy) == [0]


def test_urgent_data_does_not_stop_the_stream(relay):
    near, far = relay().pair()
    near.sendall(b"before")
    near.send(b"!", socket.MSG_OOB)
    send_and_end(near, b"after")
    assert read_all(far) == b"before!after"


def test_a_reset_is_passed_on_and_not_made_a_clean_end(relay):
    near, far = relay().pair()
    far.sendall(b"a")
    assert near.recv(1) == b"a"
    reset(far)
    with pytest.raises(ConnectionResetError):
        near.recv(1)


def assert_turned_away(proxy):
    with pytest.raises(ConnectionResetError), proxy.connect() as sock:
        sock.recv(1)


def test_a_dead_upstream_closes_that_client_alone(relay, upstream):
    proxy = relay()
    near, far = proxy.pair()
    upstream.shutdown(socket.SHUT_RD)  # stops listening, but keeps the port
    assert_turned_away(proxy)
    send_and_end(far, b"still here")
    assert read_all(near) == b"still here"
    assert "Connection refused" in proxy.errors()


def test_an_upstream_that_does_not_answer_times_out(relay, upstream):
    proxy = relay("--connect-timeout", 0.2)
    upstream.listen(0)
    with socket.create_connection(upstream.getsockname()):  # fills the backlog
        assert_turned_away(proxy)
    assert "timed out" in proxy.errors()


def test_only_silence_in_both_directions_is_idle(relay):
    proxy = relay("--idle-timeout", 1.5)
    near, far = proxy.pair()
    silent, _ = proxy.pair()
    while not select.select([silent], [], [], 0.05)[0]:
        far.sendall(b"a")
        assert near.recv(1) == b"a"
    with pytest.raises(ConnectionResetError):
        silent.recv(1)
    near.sendall(b"b")
    assert far.recv(1) == b"b"


def test_the_connection_limit_and_a_graceful_stop(relay):
    proxy = relay("--max-connections", 1, "--grace", 100)
    near, far = proxy.pair()
    assert_turned_away(proxy)
    proxy.process.terminate()
    wait_until_refused(proxy)
    send_and_end(near, b"question")
    send_and_end(far, b"answer")
    assert (read_all(far), read_all(near)) == (b"question", b"answer")
    assert proxy.process.wait() == 0


@pytest.mark.parametrize("mode", ["raw", "wrapped"])
def test_a_killed_proxy_resets_every_stream_that_had_not_ended(relay, mode):
    proxy = relay("--mode", mode)
    (near, far), (asker, answerer) = proxy.pair(), proxy.pair()
    for sender, receiver in (near, far), (far, near), (answerer, asker):
        sender.sendall(b"a part")
        assert receiver.recv(99) == b"a part"
    send_and_end(asker, b"all of it")
    assert read_all(answerer) == b"all of it"
    proxy.process.kill()
    proxy.process.wait()
    for sock in near, far, asker:
        with pytest.raises(ConnectionResetError):
            sock.recv(1)


@pytest.mark.parametrize("mode", ["raw", "wrapped"])
def test_a_stop_delivers_a_finished_reply_and_resets_a_cut_one(relay, content, mode):
    proxy, reply = relay("--mode", mode, "--grace", 0.3), content[: 1 << 20]
    (near, far), (cut, unfinished) = proxy.pair(), proxy.pair()
    send_and_end(far, reply)
    unfinished.sendall(reply)
    proxy.process.terminate()
    assert proxy.process.wait() == 0
    assert read_all(near) == reply
    with pytest.raises(ConnectionResetError):
        read_all(cut)
