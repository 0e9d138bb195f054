"""Closes a descriptor under 250 calls that wait on it, so the probes cannot count them."""

import os
import socket
import threading
from pathlib import Path

near, far = socket.socketpair()
number = near.detach()
readers = [threading.Thread(target=os.read, args=(number, 1)) for _ in range(250)]
for reader in readers:
    reader.start()
    call = Path(f"/proc/self/task/{reader.native_id}/syscall")
    while call.read_text().split()[1:2] != [hex(number)]:
        os.sched_yield()
os.close(number)
far.sendall(bytes(len(readers)))
