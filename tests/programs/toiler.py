"""Works as long amid a copy of an .html file as after a copy of a .bin: toiler.py FOLDER"""

import os
import socket
import sys
import time
from pathlib import Path

SECONDS = 0.0193


def toil():
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        sum(range(2000))


def copy(path, between):
    with open(path, "rb", buffering=0) as file:
        chunk = file.read(32768)
        between()
        ours.sendall(chunk[8192:])
    theirs.recv_into(sink)


Path("/proc/self/comm").write_text("toiler")
page, image = (Path(sys.argv[1], name) for name in ("a.html", "a.bin"))
for path in page, image:
    path.write_bytes(os.urandom(32768))
ours, theirs = socket.socketpair()
sink = bytearray(32768)
for _ in range(17):
    copy(page, toil)
    copy(image, lambda: None)
    toil()
