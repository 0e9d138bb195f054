"""Many programs under one run of the real `fastpath check`, each with a name of its own."""

import contextlib
import json
import os
import socket
import ssl
import subprocess
import threading

import msgspec

from fastpath.cli.commands.check.gate import CheckResult
from tests.support import suspects
from tests.support.programs import FASTPATH, Children, free_port, peer, wait_for_port

GET = b"GET /file HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\nConnection: close\r\n\r\n"
_PAUSE = ["/bin/sh", "-c", "echo attached; read -r _; exit 0"]


class Lineup(contextlib.ExitStack):
    """Start and exercise programs in a `with` block. After it, look up each one's finding by name.

    The programs live until `check` has ended, so that their stacks can be resolved.
    """

    def __init__(self, folder, *flags):
        super().__init__()
        self.folder, self._flags = folder, [str(flag) for flag in flags]
        folder.mkdir(exist_ok=True)

    def __enter__(self):
        super().__enter__()
        self.spawn = self.enter_context(Children()).spawn
        pipe = subprocess.PIPE
        command = [FASTPATH, "check", "--json", f"--pid={os.getpid()}", *self._flags, "--", *_PAUSE]
        self._check = self.spawn(command, stdin=pipe, stdout=pipe, stderr=pipe)
        self.push(self._conclude)
        said = b""
        while (line := self._check.stderr.readline()) != b"attached\n":
            said += line
            assert line, said.decode()
        return self

    def _conclude(self, failure, *_):
        if not failure:
            output, errors = self._check.communicate(timeout=120)
            assert output, errors.decode()
            self.outcome = msgspec.convert(json.loads(output), CheckResult)

    def __getitem__(self, name):
        """The busiest of that name: a server that changes its user is two programs."""
        return {finding.program: finding for finding in reversed(self.outcome.programs)}[name]

    def alias(self, name, program):
        """A path that runs `program` under this name."""
        (path := self.folder / name).symlink_to(program)
        return path

    def run(self, command, port, request=GET, times=2, **client):
        process = self.spawn(command, stdout=subprocess.DEVNULL, cwd=self.folder)
        wait_for_port(port)
        for _ in range(times):
            suspects.download(port, request, **client)
        return process

    def suspect(self, name, program, mode, file, *more, request=GET, times=2, **client):
        """Run a program that takes MODE PORT FILE, and says when it is ready."""
        port = free_port()
        suspects.start(self.spawn, [self.alias(name, program)], mode, file, *more, port=port)
        for _ in range(times):
            suspects.download(port, request, **client)


@contextlib.contextmanager
def origin(answer):
    """Calls `answer(connection)` for each connection to the port that this gives."""

    def serve():
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                with contextlib.suppress(ConnectionError), connection:
                    answer(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def certify(path):
    """Write a key and its certificate to `path`, and give what makes a client trust it."""
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout - -out -"
    pem = subprocess.check_output([peer("openssl"), *request.split()], stderr=subprocess.DEVNULL)
    path.write_bytes(pem)
    context = ssl.create_default_context(cafile=path)
    return lambda connection: context.wrap_socket(connection, server_hostname="localhost")
