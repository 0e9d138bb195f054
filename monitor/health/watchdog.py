"""Checks once a second what the monitor is missing, and logs and alerts about it."""

import logging
import threading
import time
from collections.abc import Callable, Mapping

from fastpath.monitor.health.alarm import BlindAlarm
from fastpath.monitor.records import Alert

_log = logging.getLogger(__name__)


class Watchdog(threading.Thread):
    """A thread of its own, since the reading loop may be the very thing that has stopped."""

    def __init__(
        self,
        alarm: BlindAlarm,
        find_losses: Callable[[], Mapping[str, str]],
        notify: Callable[[Alert], None],
    ) -> None:
        super().__init__(name="watchdog", daemon=True)
        self._alarm, self._find_losses, self._notify = alarm, find_losses, notify
        self._losses: Mapping[str, str] = {}
        self._closing = threading.Event()
        self._alarming = threading.Lock()
        self._quiet_until = 0.0

    def run(self) -> None:
        while not self._closing.wait(1):
            try:
                self._check()
            except Exception:
                _log.exception("the check of the monitor's own health failed")

    def close(self) -> None:
        self._closing.set()
        self.join(2)

    def stand_down(self, seconds: float) -> None:
        """Ends its alert, and raises none for so long."""
        with self._alarming:
            self._quiet_until = time.monotonic() + seconds
            if alert := self._alarm.end(time.time()):
                self._notify(alert)

    def _check(self) -> None:
        before, self._losses = self._losses, self._find_losses()
        for kind in self._losses.keys() - before.keys():
            _log.warning("%s", self._losses[kind])
        if before and not self._losses:
            _log.info("the monitor sees everything again")
        with self._alarming:
            now = time.monotonic()
            losses = self._losses if now >= self._quiet_until else {}
            if alert := self._alarm.update(losses, now, time.time()):
                self._notify(alert)
