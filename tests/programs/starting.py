"""A master that reads files as it starts and reloads, and a worker that serves: starting.py DIR"""

import ctypes
import os
import signal
import socket
import sys
from pathlib import Path

os.chdir(sys.argv[1])
Path("/proc/self/comm").write_text("starting")
for name in "old.conf", "conf.d/new.conf", "moved.conf", "/proc/self/status":
    Path(name).read_bytes()
Path("/sys/devices/system/cpu/online").read_bytes()
with open("state.db", "r+b") as state:
    state.read()
ctypes.CDLL("./libnew.so")


def serve(name):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = socket.create_connection(listener.getsockname())
        client.sendall(b"GET")
        connection, _ = listener.accept()
        connection.recv(64)
        connection.sendall(Path(name).read_bytes())


if not os.fork():
    serve("served.html")
    os._exit(0)
os.wait()
serve("served.html")
Path("late.conf").read_bytes()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
os.kill(os.getpid(), signal.SIGHUP)
Path("reloaded.conf").read_bytes()
serve("busy.html")
