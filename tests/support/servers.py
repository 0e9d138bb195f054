"""Starting the bundled server and proxy, and talking to them."""

import contextlib
import http.client
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import FASTPATH, Children, free_port, peer, wait_for


class Running:
    def __init__(self, children, *arguments, prefix=(), listen=None):
        listen = listen or f"127.0.0.1:{free_port()}"
        self._errors = children.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command = [*prefix, FASTPATH, *arguments, "--listen", listen]
        self.process = children.spawn(command, stdout=subprocess.PIPE, stderr=self._errors)
        self.pid = self.process.pid
        self.banner = self.process.stdout.readline().decode().strip()
        assert self.banner, self.errors()
        self.port = int(self.banner.rpartition(":")[2])
        self.address = f"127.0.0.1:{self.port}"

    def errors(self):
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def get(self, path, headers=None, method="GET"):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=30)) as client:
            client.request(method, path, headers=headers or {})
            response = client.getresponse()
            response.body = response.read()
            return response

    def exchange(self, data):
        """Send bytes, and return all that comes back before the server closes."""
        with self.connect() as sock:
            sock.sendall(data)
            return read_all(sock)

    def children(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                if f"\nPPid:\t{self.pid}\n" in path.read_text():
                    found.append(int(path.parent.name))
        return found


class Servers(Children):
    def serve(self, folder, *flags, **options):
        server = Running(self, "serve", folder, *flags, **options)
        self.callback(_assert_no_traceback, server)
        return server

    def proxy(self, upstream, *flags, **options):
        proxy = Running(self, "proxy", "--upstream", upstream, *flags, **options)
        self.callback(_assert_no_traceback, proxy)
        return proxy


def _assert_no_traceback(server):
    assert "Traceback" not in server.errors()


def request(path, *headers, method="GET"):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: a", *headers, "", ""]).encode()


def read_all(sock):
    with sock.makefile("rb") as stream:
        return stream.read()


def statuses(data):
    return [int(code) for code in re.findall(rb"HTTP/1\.1 (\d{3}) ", data)]


def wait_until_refused(server):
    def refused():
        with socket.socket() as sock:
            return sock.connect_ex(("127.0.0.1", server.port))

    wait_for(refused, "the port to close")


def strace(log, calls, *flags):
    """A command prefix. Buffers are shown as addresses, and every number in hexadecimal."""
    options = ["-e", f"trace={calls},listen", "-e", "raw=all", *flags]
    return [peer("strace"), "-f", "--seccomp-bpf", "-qq", "-o", log, *options]


def traced_calls(server, log):
    """Stop a server run under strace; list (name, arguments, result) of its successful calls."""
    os.kill(server.children()[0], 15)
    server.process.wait()
    serving = log.read_text().partition("listen(")[2]
    return [
        (name, [int(argument, 16) for argument in arguments.split(",")], int(result, 16))
        for name, arguments, result in re.findall(r"(\w+)\((.*)\) += (0x\w+)", serving)
    ]
