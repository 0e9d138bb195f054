"""Starts the web process, and replaces it when it dies or hangs."""

import contextlib
import errno
import logging
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Mapping

import msgspec

from fastpath.cli.commands.daemon.token_watch import TokenWatch
from fastpath.cli.errors import CommandError
from fastpath.monitor.config import split_address
from fastpath.monitor.config.certificate import nameless_file
from fastpath.monitor.config.settings import Settings

_START_SECONDS = 120
_SILENT_SECONDS = 10
_MAX_PAUSE_SECONDS = 30
_HEALTHY_SECONDS = 5  # a process that dies sooner is restarted after a growing pause

_log = logging.getLogger(__name__)


def listen(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        family, _, _, _, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(where[:2], family=family, backlog=512)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = f"{address} is taken"
            remedy = "stop what listens there, or choose another address with --listen."
        else:
            cause = f"cannot listen on {address} ({(error.strerror or '').partition(' (')[0]})"
            remedy = "choose another address with --listen."
        raise CommandError(cause, remedy) from error


def url_of(listener: socket.socket, tls: bool = False) -> str:
    scheme = "https" if tls else "http"
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


class WebProcess:
    """The listening socket stays here, so a restart refuses no connection.

    The process prints `ready`, and then once a second, as its pulse, how many lines its log has
    dropped. Only `wait_until_ready` and `close` wait for it.
    """

    def __init__(
        self, listener: socket.socket, settings: Settings, certificate: bytes | None = None
    ) -> None:
        self.replacements = 0  # of a process that died or hung
        self.dropped_log_lines = 0
        self._listener = listener
        self._settings = settings
        self._certificate = certificate
        self._tokens = TokenWatch(settings.dashboard.token_dir)
        self._pause = 0.0
        self._restart_at: float | None = None
        self._killed: list[subprocess.Popen[bytes]] = []
        self._start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def url(self) -> str:
        return url_of(self._listener, tls=bool(self._certificate))

    def wait_until_ready(self) -> None:
        if not select.select([self._output], [], [], _START_SECONDS)[0] or not self._take_pulse():
            raise CommandError("the dashboard did not start", "see its message above.")

    def supervise(self) -> None:
        """Call it once a second. Silence is counted in calls, so a frozen host is no hang."""
        now = time.monotonic()
        self._killed = [process for process in self._killed if process.poll() is None]
        if self._tokens.take_change():
            _log.info("a token changed in %s", self._tokens.folder)
            self._retire()
        if self._restart_at is None and (trouble := self._trouble()):
            _log.error("the web process %s; starting it again", trouble)
            self.replacements += 1
            self._kill()
            brief = now - self._started_at < _HEALTHY_SECONDS
            self._restart_at = now + (self._pause if brief else 0)
            self._pause = min(self._pause * 2 + 1, _MAX_PAUSE_SECONDS) if brief else 0
        if self._restart_at is not None and now >= self._restart_at:
            try:
                self._start()
            except OSError as error:
                _log.error("cannot start the web process (%s); trying again", error.strerror)
                self._restart_at = now + _HEALTHY_SECONDS

    def reconfigure(self, settings: Settings, certificate: bytes | None) -> None:
        changed = (settings.dashboard, certificate) != (self._settings.dashboard, self._certificate)
        self._settings, self._certificate = settings, certificate
        if changed:
            self._retire()
            self.supervise()

    def close(self) -> None:
        self._tokens.close()
        self._kill()
        for process in self._killed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_HEALTHY_SECONDS)

    def _trouble(self) -> str | None:
        if (status := self._process.poll()) is not None:
            return f"ended with status {status}"
        self._patience -= 1
        if not self._take_pulse() and self._patience <= 0:
            return "is stopped or hung"
        return None

    def _take_pulse(self) -> bool:
        said = self._output.read(4096)
        if not said:
            return False
        self._patience = _SILENT_SECONDS
        # It is not trusted, and a line may be cut off.
        for line in said.split(b"\n")[:-1]:
            if line.isdigit() and len(line) < 16 and (more := int(line) - self._its_drops) > 0:
                self._its_drops += more
                self.dropped_log_lines += more
        return True

    def _retire(self) -> None:
        self._kill()
        self._restart_at = 0

    def _kill(self) -> None:
        # It holds no state, so there is nothing to stop gracefully.
        if not self._output.closed:
            self._process.kill()
            self._output.close()
            self._killed.append(self._process)

    def _start(self) -> None:
        orders = {
            "listen_fd": self._listener.fileno(),
            "state_dir": self._settings.state_dir,
            "dashboard": self._settings.dashboard,
            "certificate": self._certificate,
        }
        with nameless_file(msgspec.json.encode(orders)) as stdin:  # unlike a pipe, never full
            # -I: as root, import nothing from the working folder.
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-m", "fastpath.web.main"],
                bufsize=0,
                stdin=stdin,
                stdout=subprocess.PIPE,
                pass_fds=[self._listener.fileno()],
                # glibc would keep a heap for each of the server's threads.
                env=_without_secrets(os.environ) | {"MALLOC_ARENA_MAX": "2"},
            )
        assert self._process.stdout
        self._output = self._process.stdout
        os.set_blocking(self._output.fileno(), False)
        self._started_at, self._restart_at = time.monotonic(), None
        self._patience, self._its_drops = _START_SECONDS, 0


def _without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """A receiver's address or key may be in any other variable."""
    kept = ("PATH", "LANG", "LC_", "LD_", "TZ", "TMPDIR", "PYTHON")
    return {name: value for name, value in environment.items() if name.startswith(kept)}
