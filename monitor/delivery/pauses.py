"""How long a receiver is left alone after it fails."""

import random
from typing import NamedTuple

from fastpath.monitor.config.settings import Format
from fastpath.monitor.delivery.transport import SendResult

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


def pause_after(result: SendResult, format: Format, not_found: int) -> Pause | None:
    """`not_found` counts the answers of 404 or 410 in a row."""
    if result.status in (429, 503) and result.retry_after:
        seconds = min(result.retry_after, MAX_RETRY_AFTER_SECONDS)
        return Pause(seconds, f"The receiver asked for a pause ({result.detail}).", asked_for=True)
    if result.status == 410 or (result.status == 404 and format in _VENDORS):
        seconds = doubling(not_found, FIRST_GONE_SECONDS, MAX_GONE_SECONDS)
        return Pause(seconds, f"The receiver's address is gone ({result.detail}).", asked_for=False)
    return None
