"""A daemon that forks for each client, as FTP servers do: sessions.py FILE PORT

A client sends a uid, and is told a new port from which to fetch the file. Each session signals
its master, as PostgreSQL's processes do.
"""

import contextlib
import os
import signal
import socket
import sys
import time

path, port = sys.argv[1:]
listener = socket.create_server(("127.0.0.1", int(port)))
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
signal.signal(signal.SIGUSR1, lambda *_: None)


def session(control):
    listener.close()
    os.kill(os.getppid(), signal.SIGUSR1)
    with open(path, "rb") as file:
        os.setuid(int(control.recv(16)))
        with socket.create_server(("127.0.0.1", 0)) as passive:
            control.sendall(b"%d" % passive.getsockname()[1])
            data = passive.accept()[0]
        with data:
            data.sendfile(file)
    control.recv(1)


with open(f"{path}.{port}.log", "w") as log:
    print("starting", file=log)
if os.fork():
    time.sleep(4)  # too long to pass for a crash
    os._exit(0)
while True:
    with listener.accept()[0] as client:
        if not os.fork():
            with contextlib.suppress(OSError, ValueError):
                session(client)
            os._exit(0)
