"""Sends a file in one blocking call to each client: long_send.py FILE [tcp|unix|fork]

A client asks with one byte. `h` puts a header first, `w` has another thread write meanwhile, and
`s` and `j` take the source or the socket away from under the call, when a line comes on stdin.
"""

import os
import socket
import sys
import threading
import time

path, kind = sys.argv[1:]


def write_to_a_log():
    with open(f"{path}.log", "wb", buffering=0) as log:
        while log.write(b"x" * 100):
            time.sleep(0.01)


def take_away(descriptor, close):
    sys.stdin.readline()
    if close:
        os.close(descriptor)
    else:
        os.dup2(socket.socketpair()[0].detach(), descriptor)
    print("taken", flush=True)


def serve(connection):
    while request := connection.recv(1):
        source = os.open(path, os.O_RDONLY)
        if request == b"h":
            connection.sendall(b"header")
        meanwhile = {
            b"w": write_to_a_log,
            b"s": lambda source=source: take_away(source, close=True),
            b"j": lambda: take_away(connection.fileno(), close=False),
        }
        threading.Thread(target=meanwhile.get(request), daemon=True).start()
        # From an odd place, so that the first page and the last are partial.
        print(os.sendfile(connection.fileno(), source, 4093, 1 << 30), flush=True)


if kind == "unix":
    listener = socket.create_server(f"{path}.socket", family=socket.AF_UNIX)
else:
    listener = socket.create_server(("127.0.0.1", 0))
print(0 if kind == "unix" else listener.getsockname()[1], flush=True)
while True:
    client = listener.accept()[0]
    if kind != "fork":
        threading.Thread(target=serve, args=[client], daemon=True).start()
    elif not os.fork():
        serve(client)
        os._exit(0)
