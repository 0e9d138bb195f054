"""toiler.py FOLDER works equally long in three places.

They are between the read and the write of an .html file, between a write and the next read of a
large .iso, and after a copy of a .bin.
"""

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


def loop(path):
    with open(path, "rb", buffering=0) as file:
        ours.sendall(file.read(16384))
        toil()
        ours.sendall(file.read(16384))
    theirs.recv_into(sink)


Path("/proc/self/comm").write_text("toiler")
page, image = (Path(sys.argv[1], name) for name in ("a.html", "a.bin"))
for path in page, image:
    path.write_bytes(os.urandom(32768))
(film := Path(sys.argv[1], "a.iso")).write_bytes(os.urandom(1 << 20))
ours, theirs = socket.socketpair()
sink = bytearray(32768)
for _ in range(17):
    copy(page, toil)
    loop(film)
    copy(image, lambda: None)
    toil()
