"""The process that asks a JVM for thread dumps: as the JVM's own user, with no capabilities."""

import re
import signal
import socket
import sys

from fastpath.monitor.errors import MonitorError
from fastpath.monitor.privileges import drop_privileges
from fastpath.monitor.records import Frame
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.frames import MAX_FRAMES
from fastpath.monitor.symbols.messages import MAX_NAME_BYTES, ThreadDump, send
from fastpath.monitor.symbols.sampling.attach import Jvm

LIFE_SECONDS = 12
MAX_THREADS = 32  # from one dump

# at java.io.InputStream.transferTo(java.base@17.0.15/InputStream.java:783)
_FRAME = re.compile(
    r"^\s+at ([^(\n]+)\((?:[^/)\n]*/){0,2}([^:)\n]*)(?::(\d{1,9}))?\)$", re.MULTILINE
)
# A thread that only reads a socket is most likely waiting for a request.
_AT_WORK = re.compile(
    r"\.(write\w*|doWrite|transfer(To|From)\w*|copy|copyLarge|copyRange|readChunk)$"
    r"|\.(FileInputStream|FileChannelImpl|RandomAccessFile)\.read"
)
_LOADING = re.compile(r"ClassLoader\.loadClass$")


def main() -> None:
    signal.alarm(LIFE_SECONDS)
    channel = socket.socket(fileno=sys.stdin.fileno())
    try:
        jvm = Jvm(int(sys.argv[1]))
        drop_privileges(jvm.user)
        jvm.attach()
        send(channel, ThreadDump())
        while channel.recv(1):
            send(channel, ThreadDump(stacks=threads_at_work(jvm.thread_dump())))
    except failures.SamplingError as error:
        send(channel, ThreadDump(error.failure))
    except (MonitorError, PermissionError):
        send(channel, ThreadDump(failures.JVM_DENIED))
    except (FileNotFoundError, ProcessLookupError, ConnectionError):
        send(channel, ThreadDump(failures.GONE))


def threads_at_work(dump: str) -> list[tuple[Frame, ...]]:
    """Those that move bytes, or wait for a slow peer to take them. Their names are left behind."""
    stacks = []
    for thread in dump.split("\n\n"):
        rows = _FRAME.findall(thread)[:MAX_FRAMES]
        names = [name for name, _, _ in rows]
        if any(map(_AT_WORK.search, names)) and not any(map(_LOADING.search, names)):
            stacks.append(tuple(_frame(*row) for row in rows))
    return stacks[:MAX_THREADS]


def _frame(name: str, file: str, line: str) -> Frame:
    # A lambda's class ends in an address, which would make it new in every deployment.
    name = re.sub(r"\$\$Lambda[^.]*", "$$Lambda", name)[:MAX_NAME_BYTES]
    return Frame(name, file[:MAX_NAME_BYTES], int(line)) if line else Frame(name)


if __name__ == "__main__":
    main()
