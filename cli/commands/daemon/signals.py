"""The daemon's signals, and a reload that cannot hold up the readings."""

import contextlib
import logging
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from fastpath.monitor.errors import MonitorError

Loaded = TypeVar("Loaded")

_log = logging.getLogger(__name__)


class Signals(Generic[Loaded]):
    """Any number of SIGHUPs make one reload at a time, and one more if they came during it."""

    def __init__(self, load: Callable[[], Loaded]) -> None:
        self._load = load
        self._stopping = self._wanted = False
        self._loader: threading.Thread | None = None
        self._loaded: list[Loaded] = []
        self._wakeups, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            signal.signal(number, self._note)

    def wait(self, until: float) -> bool:
        """False once the daemon is to stop."""
        while not self._stopping and (left := until - time.monotonic()) > 0:
            select.select([self._wakeups], [], [], left)
            with contextlib.suppress(BlockingIOError):
                os.read(self._wakeups, 1 << 16)
            self._start_loading()
        self._start_loading()
        if self._stopping:  # Python puts the default back as it exits, and that one kills
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        return not self._stopping

    def take_settings(self) -> Loaded | None:
        return self._loaded.pop() if self._loaded else None

    def _note(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:
            self._wanted = True
        else:
            self._stopping = True

    def _start_loading(self) -> None:
        if self._wanted and not self._loaded and not (self._loader and self._loader.is_alive()):
            self._wanted = False
            self._loader = threading.Thread(target=self._read, name="reload", daemon=True)
            self._loader.start()

    def _read(self) -> None:
        try:
            self._loaded.append(self._load())
        except MonitorError as error:
            _log.error("keeping the old settings: %s", error)
