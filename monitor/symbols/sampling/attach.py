"""HotSpot's attach mechanism, which `jcmd` and `jstack` use too.

Speaking it directly runs no program of the JVM's choosing, and needs no JDK on the host or in the
container. Everything under the JVM's root is its own to forge, so no link there is followed.
"""

import contextlib
import os
import re
import signal
import socket
import stat
import struct
import time

from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.failures import SamplingError
from fastpath.monitor.symbols.sampling import activity

START_SECONDS = 3.0
MAX_DUMP_BYTES = 16 << 20
_MAX_READ_BYTES = 16 << 20
_MAX_COUNTERS_BYTES = 2 << 20
_THREAD_DUMP = b"1\0threaddump\0\0\0\0"  # the version, the command and three empty arguments
_PEER = struct.Struct("3i")
_COUNTERS = re.compile(rb"/(hsperfdata_[^/\n]+)/(\d+)$", re.MULTILINE)
_CANNOT_ATTACH = re.compile(rb"sun\.rt\.jvmCapabilities\0+0")


class Jvm:
    """Construct it with the monitor's rights, which only look. Use it with the JVM's."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        # This descriptor stays with the process, even for a signal, if its PID is used again.
        self._process = os.open(f"/proc/{pid}", os.O_RDONLY | os.O_DIRECTORY)
        maps, status = self._read("maps"), self._status()
        if b"/libjvm.so" not in maps or b"/libj9vm" in maps:
            raise SamplingError(failures.NOT_HOTSPOT)
        self.user = int(status[b"Uid"][1]), int(status[b"Gid"][1])
        self._inner_pid = int(status[b"NSpid"][-1])
        try:
            self._tmp = self._open("root/tmp", os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise SamplingError(failures.JVM_WITHOUT_TMP) from error
        counters = _COUNTERS.search(maps)
        self._counters = counters.groups() if counters else None
        self._flagged = b"\0-XX:+DisableAttachMechanism\0" in self._read("cmdline")

    def attach(self) -> None:
        """A JVM starts to listen when it gets SIGQUIT and finds a file that asks it to."""
        if self._listens():
            return
        if self._flagged or self._declines():
            raise SamplingError(failures.ATTACH_DISABLED)
        if not self._handles_quit():
            raise SamplingError(failures.JVM_NOT_READY)
        request = f".attach_pid{self._inner_pid}"
        try:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(request, dir_fd=self._tmp)
            os.close(os.open(request, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._tmp))
        except OSError as error:
            raise SamplingError(failures.JVM_WITHOUT_TMP) from error
        try:
            signal.pidfd_send_signal(self._process, signal.SIGQUIT)
            deadline = time.monotonic() + START_SECONDS
            while not self._listens():
                if time.monotonic() > deadline:
                    raise SamplingError(failures.JVM_SILENT)
                time.sleep(0.005)
        finally:
            os.unlink(request, dir_fd=self._tmp)

    def thread_dump(self) -> str:
        with self._connect() as connection, connection.makefile("rb") as reply:
            connection.sendall(_THREAD_DUMP)
            if reply.readline(16) != b"0\n":
                raise SamplingError(failures.JVM_SILENT)
            return reply.read(MAX_DUMP_BYTES).decode(errors="replace")

    def _listens(self) -> bool:
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError), self._connect():
            return True
        return False

    def _connect(self) -> socket.socket:
        with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as on_failure:
            name = f".java_pid{self._inner_pid}"
            handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self._tmp)
            cleanup.callback(os.close, handle)
            found = os.fstat(handle)
            if not stat.S_ISSOCK(found.st_mode) or found.st_uid != self.user[0]:
                raise SamplingError(failures.FOREIGN_SOCKET)
            connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(f"/proc/self/fd/{handle}")
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size)
            if _PEER.unpack(peer)[0] != self._pid:
                raise SamplingError(failures.FOREIGN_SOCKET)
            on_failure.pop_all()
            return connection

    def _declines(self) -> bool:
        """Its performance counters say so, wherever the option came from. They may be off."""
        if self._counters is None:
            return False
        with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
            handle = self._tmp
            for name in self._counters:
                handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=handle)
                cleanup.callback(os.close, handle)
            if stat.S_ISREG(os.fstat(handle).st_mode):
                with open(f"/proc/self/fd/{handle}", "rb") as counters:
                    return bool(_CANNOT_ATTACH.search(counters.read(_MAX_COUNTERS_BYTES)))
        return False

    def _handles_quit(self) -> bool:
        """SIGQUIT kills a JVM that is still starting, or that runs with -Xrs."""
        if not int(self._status()[b"SigCgt"][0], 16) >> (signal.SIGQUIT - 1) & 1:
            return False
        for thread in activity.threads(self._pid):
            with contextlib.suppress(OSError):
                if self._read(f"task/{thread}/comm") == b"Signal Dispatch\n":
                    return True
        return False

    def _status(self) -> dict[bytes, list[bytes]]:
        rows = (row.partition(b":") for row in self._read("status").split(b"\n"))
        return {name: values.split() for name, _, values in rows}

    def _read(self, name: str) -> bytes:
        with open(self._open(name, os.O_RDONLY), "rb") as file:
            return file.read(_MAX_READ_BYTES)

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags, dir_fd=self._process)
