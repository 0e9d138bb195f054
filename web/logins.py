"""Logins that were ended. The collector keeps the list, since this process can write no file."""

import contextlib
import threading
from collections.abc import Iterable
from typing import NamedTuple

from fastpath.monitor.errors import MonitorError
from fastpath.monitor.records import Role
from fastpath.web.cache import Cache
from fastpath.web.collector import THREADS, Collector
from fastpath.web.errors import RequestError

MAX_UNRECORDED = 500  # so that one request to the collector holds them all


class Login(NamedTuple):
    cookie: str
    name: str  # ROLE.RANDOM
    role: Role
    issued: int


class EndedLogins:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._lock = threading.Lock()
        # Times of issue, by name. A role's name stands for all of its logins up to that time.
        self._recorded: dict[str, int] | None = None
        self._unrecorded: dict[str, int] = {}
        self._tries = Cache(max_waiting=THREADS // 2)

    def __contains__(self, login: Login) -> bool:
        """Raises until the collector has been heard from once: no login is believed blindly."""
        if self._recorded is None:
            self._tries.get("record", self._record)
        elif self._unrecorded:
            with contextlib.suppress(MonitorError, RequestError):
                self._tries.get("record", self._record)
        unrecorded = login.name in self._unrecorded  # first, since names move from it to the other
        ended = self._recorded or {}
        return unrecorded or login.name in ended or login.issued <= ended.get(login.role, -1)

    def add(self, logins: Iterable[Login]) -> None:
        """They end at once. It raises if they might return after a restart."""
        names = {login.name: login.issued for login in logins}
        if not names:
            return
        if len(self._unrecorded.keys() | names.keys()) > MAX_UNRECORDED:
            raise RequestError(503, "too many logouts are waiting for the collector; retry.")
        self._unrecorded.update(names)
        try:
            self._tries.get(object(), self._record)  # shared with nobody, but it takes a seat
        except MonitorError as error:
            raise RequestError(
                503, f"the logout is not recorded yet, so a restart could undo it: {error}"
            ) from error

    def _record(self) -> None:
        with self._lock:
            names = self._unrecorded.copy()
            self._recorded = self._collector.end_logins(names)
            for name in names:
                del self._unrecorded[name]
