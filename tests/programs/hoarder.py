"""Compresses a whole file, for seconds, before it sends any of it: hoarder.py PORT FILE"""

import socket
import sys
import time
import zlib
from pathlib import Path

with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
    while True:
        with listener.accept()[0] as client:
            if client.recv(100):
                text, started = Path(sys.argv[2]).read_bytes(), time.monotonic()
                while time.monotonic() - started < 2.5:
                    reply = zlib.compress(text)
                client.sendall(reply)
