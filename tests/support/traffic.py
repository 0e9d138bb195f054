"""A Go service that can be redeployed, and a paced client for it."""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import threading
import time

from tests.support.programs import MIB, build_go, free_port, kill_group


def make_file(path, size=8 * MIB):
    path.write_bytes(os.urandom(size))
    return path


class Copier:
    """tests/programs/copier.go under a name of its own, which makes it a service of its own."""

    def __init__(self, spawn, folder, name, *flags, listen=True, toolchain="debian"):
        self.name = name
        self.binary = folder / name
        if not self.binary.exists():
            shutil.copy(build_go("copier", toolchain=toolchain), self.binary)
        self.port = free_port() if listen else None
        self.process = None
        self._spawn, self._flags = spawn, flags

    def deploy(self, mode, *flags, **options):
        """Stop it, and start it in that mode, on the same port unless `port` was set to 0."""
        self.stop()
        address = [] if self.port is None else ["-listen", f"127.0.0.1:{self.port}"]
        self.process = self._spawn(
            [self.binary, *address, *self._flags, *(["-mode", mode] if mode else []), *flags],
            stdout=subprocess.PIPE,
            text=True,
            **options,
        )
        line = self.process.stdout.readline()
        assert line, f"{self.name} did not start"
        if self.port is not None:
            self.port = int(line.rpartition(":")[2])
        return self

    def stop(self):
        if self.process:
            kill_group(self.process)


class Load(contextlib.AbstractContextManager):
    """Fetches from `target.port` again and again, at a steady rate, and counts the bytes.

    NEXT in a request stands for a number that is new each time. A target with `ports` is asked on
    any of them. It stops only between transfers, so `received` is all that a live server has sent.
    """

    def __init__(self, target, mib_per_second=16, request=b"", tls=None, bursts=None):
        """`bursts` is the seconds of traffic in each period, and the period."""
        self.target, self.request, self.tls = target, request, tls
        self.received = 0
        self._bursts, self._started = bursts, time.monotonic()
        self._rate = mib_per_second * MIB
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        due, buffer = time.monotonic(), bytearray(MIB)
        while not self._stopping.wait(max(0, due - time.monotonic())):
            if self._bursts and (due - self._started) % self._bursts[1] >= self._bursts[0]:
                due += 0.05
                continue
            before = self.received
            with contextlib.suppress(OSError):
                self._transfer(buffer)
            moved = self.received - before + len(self.request)
            due = max(due, time.monotonic() - 1) + max(moved / self._rate, 0.01)

    def _port(self):
        return random.choice(getattr(self.target, "ports", None) or [self.target.port])

    def _transfer(self, buffer):
        connection = socket.create_connection(("127.0.0.1", self._port()), timeout=20)
        with self.tls.wrap_socket(connection) if self.tls else connection as stream:
            stream.sendall(self.request.replace(b"NEXT", b"%d" % self.received, 1))
            if len(self.request) >= MIB:  # an upload, which ends when the sender does
                stream.shutdown(socket.SHUT_WR)
            while count := stream.recv_into(buffer):
                self.received += count


class SlowClients(contextlib.AbstractContextManager):
    """They start together, and each reads its downloads at so many MiB a second."""

    def __init__(self, target, count, mib_per_second, request):
        self._port, self._rate, self._request = target.port, mib_per_second * MIB, request
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, daemon=True) for _ in range(count)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _run(self):
        while not self._stopping.wait(0.05):
            with contextlib.suppress(OSError), socket.socket() as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
                connection.settimeout(20)
                connection.connect(("127.0.0.1", self._port))
                connection.sendall(self._request)
                due = time.monotonic()
                while chunk := connection.recv(1 << 17):
                    due += len(chunk) / self._rate
                    if self._stopping.wait(due - time.monotonic()):
                        return
