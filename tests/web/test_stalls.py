"""Slow clients, a log that nobody reads and a stopped web process stop nothing else."""

import contextlib
import logging
import os
import re
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from fastpath.cli.commands.daemon import web_process
from fastpath.monitor.config import load_settings
from fastpath.monitor.control.client import Client
from fastpath.web.collector import THREADS
from fastpath.web.serving import MAX_CONNECTIONS
from tests.support.crowd import open_files
from tests.support.dashboard import ask
from tests.support.programs import FASTPATH, wait_for

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("stalls")]

FLOOD = """
import logging, sys
from fastpath.cli.commands.daemon.journal import start_logging
log = start_logging()
for number in range(3000):
    logging.warning("line %d %s", number, "x" * 1000)
print(log.dropped, flush=True)
sys.stdin.read()
"""

STUCK_THREADS = """
import socket, sys, threading
from fastpath.web import serving
serving.THREADS, serving.HEADER_SECONDS = 1, 1
listener = socket.create_server(("127.0.0.1", 0))
server = serving.Server(lambda *_: threading.Event().wait(), listener)
print(listener.getsockname()[1], flush=True)
server.run(lambda: print("pulse", flush=True))
"""


def connect(stack, port, sent):
    client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
    client.sendall(sent)
    return client


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET / HTTP/1.1\r\nX-Slow: a", b"POST /login HTTP/1.1\r\nContent-Length: 99\r\n\r\n{"],
    ids=["silent", "header", "body"],
)
def test_more_slow_clients_than_the_limit_leave_room_for_health(daemon, sent):
    port = int(daemon.url.rpartition(":")[2])
    with contextlib.ExitStack() as stack:
        slow = [connect(stack, port, sent) for _ in range(MAX_CONNECTIONS + 50)]
        assert [ask(daemon.url + path).status for path in ("/healthz", "/metrics")] == [200, 200]
        # The oldest made way, and not because every one of them had timed out.
        with contextlib.suppress(ConnectionResetError):
            assert slow[0].recv(1) == b""
        slow[-1].setblocking(False)
        with pytest.raises(BlockingIOError):
            slow[-1].recv(1)


def test_clients_that_ask_for_much_and_read_nothing_hold_no_thread(daemon):
    port, first = int(daemon.url.rpartition(":")[2]), daemon.get("/api/v1/status")["web_pid"]
    with contextlib.ExitStack() as stack:
        greedy = b"GET /static/plotly.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 8
        for client in [connect(stack, port, greedy) for _ in range(THREADS + 2)]:
            with contextlib.suppress(ConnectionResetError):
                client.recv(1)
        for _ in range(20):  # enough for each pipeline to have had all its turns
            assert ask(f"{daemon.url}/healthz").status == 200
        assert daemon.get("/api/v1/status")["web_pid"] == first
        wait_for(lambda: len(open_files(first)) < THREADS, "their connections to be closed", 20)


def test_a_trickle_is_cut_off_and_stuck_threads_end_the_pulse(spawn):
    process = spawn([sys.executable, "-c", STUCK_THREADS], stdout=subprocess.PIPE, bufsize=0)
    port = int(process.stdout.readline())
    with contextlib.ExitStack() as stack:
        trickle = connect(stack, port, b"GET /")
        with contextlib.suppress(ConnectionError):
            wait_for(lambda: not trickle.send(b"a"), "the trickle to be cut off", 20)
        assert process.stdout.readline() == b"pulse\n"
        for _ in range(2):
            connect(stack, port, b"GET / HTTP/1.0\r\n\r\n")

        def silent():
            return not (select.select([process.stdout], [], [], 2.5)[0] and process.stdout.read(99))

        wait_for(silent, "the pulse to end")
        assert process.poll() is None


def test_lines_that_nobody_reads_are_counted_and_owned_up_to(spawn):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    read, unread = (spawn([sys.executable, "-c", FLOOD], text=True, **pipes) for _ in range(2))
    dropped, lines = int(read.stdout.readline()), []
    while "dropped" not in (line := read.stderr.readline()):
        lines.append(int(re.search(r"line (\d+)", line)[1]))
    assert line.endswith(f"warning: {dropped} lines of this log were dropped\n")
    assert (lines, len(lines)) == (sorted(lines), 3000 - dropped)
    assert dropped > 1000
    unread.stdin.close()
    assert unread.wait(30) == 0


def test_a_full_stderr_stops_neither_readings_nor_the_dashboard_nor_the_end(spawn, tmp_path):
    (tmp_path / "admin.token").write_text("weak")  # so that the web process has something to say
    unread, stderr = os.pipe()
    with open(unread, "rb"), open(stderr, "wb"):
        os.write(stderr, bytes(65536))
        flags = ["--state-dir", tmp_path, "--config", os.devnull, "--listen", "127.0.0.1:0"]
        watched = spawn(["sleep", "600"])
        command = [FASTPATH, "daemon", *flags, "--pid", watched.pid]
        daemon = spawn(command, stdout=subprocess.PIPE, stderr=stderr, text=True)
        assert select.select([daemon.stdout], [], [], 90)[0], "it froze while starting"
        url = daemon.stdout.readline().split()[-1]
        daemon.send_signal(signal.SIGHUP)
        with contextlib.closing(Client(tmp_path)) as client:
            wait_for(lambda: client.status().readings > 3, "readings")
        assert ask(f"{url}/healthz").status == 200
        daemon.terminate()
        assert daemon.wait(30) == 0


def test_a_stopped_web_process_is_logged_and_replaced(daemon, caplog):
    settings = load_settings(os.devnull, {"state_dir": str(daemon.state_dir)})
    with (
        web_process.listen("127.0.0.1:0") as listener,
        contextlib.closing(web_process.WebProcess(listener, settings)) as web,
    ):
        web.wait_until_ready()
        first = web.pid
        for _ in range(3):  # 15 calls in all, so only its pulse keeps it alive
            assert select.select([web._output], [], [], 30)[0]
            for _ in range(5):
                web.supervise()
        assert (web.pid, web.replacements) == (first, 0)

        os.kill(first, signal.SIGSTOP)
        wait_for(lambda: web.supervise() or web.pid != first, "a replacement")
        assert (logging.ERROR, "the web process is stopped or hung; starting it again") in [
            record[1:] for record in caplog.record_tuples
        ]
        assert ask(f"{web_process.url_of(listener)}/healthz").status == 200
        wait_for(lambda: web.supervise() or not Path(f"/proc/{first}").exists(), "its end")
        assert web.replacements == 1
