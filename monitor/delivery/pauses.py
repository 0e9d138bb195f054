"""How long a receiver is left alone after it fails."""

import math
import random
import time
from typing import NamedTuple

from fastpath.monitor.config.settings import Format
from fastpath.monitor.delivery.transport import SendResult

ROUND_FAILURES = 10  # in a row, which end a round; enough to find one bad alert among 100
FIRST_RETRY_SECONDS = 1.0
MAX_RETRY_SECONDS = 30.0
MAX_RETRY_AFTER_SECONDS = 300.0
FIRST_GONE_SECONDS = 60.0
MAX_GONE_SECONDS = 900.0

# Their 404 means that the webhook or its channel was deleted, and Discord bans those who go on.
# Anyone else's may be an ingress in mid-rollout, or be about one alert.
_VENDORS: tuple[Format, ...] = ("slack", "discord", "teams", "pagerduty")


class Pause(NamedTuple):
    """Not even a new alert is sent during it."""

    seconds: float
    reason: str
    asked_for: bool


def doubling(failures: int, first: float, most: float) -> float:
    ceiling = min(first * 2.0 ** min(failures - 1, 16), most)
    return random.uniform(ceiling / 2, ceiling)


def backoff(failures: int) -> float:
    return doubling(failures, FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS)


def pause_after(result: SendResult, format: Format, not_found: int) -> Pause | None:
    """`not_found` counts the answers of 404 or 410 in a row."""
    if result.status in (429, 503) and result.retry_after:
        seconds = min(result.retry_after, MAX_RETRY_AFTER_SECONDS)
        return Pause(seconds, f"The receiver asked for a pause ({result.detail}).", asked_for=True)
    if result.status == 410 or (result.status == 404 and format in _VENDORS):
        seconds = doubling(not_found, FIRST_GONE_SECONDS, MAX_GONE_SECONDS)
        return Pause(seconds, f"The receiver's address is gone ({result.detail}).", asked_for=False)
    return None


class Schedule:
    """When one receiver is next tried, on the monotonic clock. Its sender's lock guards it."""

    def __init__(self) -> None:
        self.retry_at = self.resend_at = self._quiet_until = 0.0
        self._pause: Pause | None = None  # the one that ends at `_quiet_until`
        self._not_found = 0  # answers of 404 or 410 in a row

    @property
    def pause(self) -> Pause | None:
        return self._pause if self._quiet_until > time.monotonic() else None

    def next(self, retries: bool, resends: bool) -> tuple[float, bool]:
        """The seconds until one of those is due, and whether it is the retry."""
        retry_at = self.retry_at if retries else math.inf
        due = min(retry_at, self.resend_at if resends else math.inf)
        return max(due, self._quiet_until) - time.monotonic(), due == retry_at

    def note(self, result: SendResult, format: Format, may_pause: bool) -> None:
        self._not_found = self._not_found + 1 if result.not_found else 0
        if may_pause and (pause := pause_after(result, format, self._not_found)):
            self._pause, self._quiet_until = pause, time.monotonic() + pause.seconds

    def backoff(self, failures: int) -> float:
        """A missing address is seldom back in seconds, so the waits go on doubling."""
        missing = min(failures, self._not_found)
        longer = doubling(missing, FIRST_RETRY_SECONDS, MAX_GONE_SECONDS)
        return max(backoff(failures), longer) if missing else backoff(failures)

    def put_off(self, failures: int) -> None:
        self.retry_at = self.resend_at = time.monotonic() + backoff(failures)

    def hasten(self) -> None:
        """But for a pause that the receiver itself asked for."""
        self.retry_at = self.resend_at = 0.0
        if self._pause and not self._pause.asked_for:
            self._quiet_until = 0.0

    def clear(self) -> None:
        self.retry_at = self.resend_at = self._quiet_until = 0.0

    def outlook(self) -> str:
        """Says so where the next try is further off than usual."""
        wait, paused = max(self._quiet_until, self.retry_at) - time.monotonic(), self.pause
        if paused and paused.asked_for:
            return f"; it asked for a pause, of which {math.ceil(wait)} s are left"
        if paused or (self._not_found and wait > MAX_RETRY_SECONDS):
            return (
                f"; its alerts are kept, and the next try is in {math.ceil(wait / 60)} min."
                " Check its URL, and then run `fastpath test-alert`"
            )
        return ""
