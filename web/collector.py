"""The collector as the web process sees it: many readers, few questions."""

import os

from fastpath.monitor.control.client import Client
from fastpath.monitor.records import Overview, Role, Status
from fastpath.web.cache import Cache

THREADS = 40
STATUS_TIMEOUT_SECONDS = 2.0


class Collector:
    def __init__(self, state_dir: str | os.PathLike[str]) -> None:
        self.client = Client(state_dir)
        self._impatient_client = Client(state_dir, STATUS_TIMEOUT_SECONDS)
        # Unlimited: every caller but /healthz already holds a seat in the cache of answers.
        self._cache = Cache(max_waiting=THREADS)

    def status(self) -> Status:
        return self._cache.get("status", self._impatient_client.status, seconds=0.25)

    def overview(self) -> Overview:
        return self._cache.get("overview", self.client.overview, seconds=0.25)

    def redeem_login_code(self, code: str) -> Role | None:
        return self._impatient_client.redeem_login_code(code)

    def end_logins(self, logins: dict[str, int]) -> dict[str, int]:
        return self._impatient_client.end_logins(logins)

    def forget(self) -> None:
        self._cache.clear()
