"""Decides when the monitor's blindness is an alert. Pure."""

import secrets
from collections import deque
from collections.abc import Mapping

from msgspec import structs

from fastpath.monitor.records import Alert

LASTING_SECONDS = 60  # of blindness that fire, and of none that resolve
# Blindness recurs when this many periods add up to this much of the window.
RECURRING_PERIODS = 3
RECURRING_SECONDS = 300
WINDOW_SECONDS = 3600
QUIET_SECONDS = 600  # that resolve it then, so that each return is not an alert of its own


class BlindAlarm:
    """`stored` is the alert that was open when the monitor last stopped."""

    def __init__(self, stored: Alert | None = None) -> None:
        self._alert = stored
        self._blind = False
        self._since: float | None = None  # when `_blind` last changed
        self._periods: deque[tuple[float, float]] = deque()  # those that ended in the window

    def update(self, losses: Mapping[str, str], now: float, wall: float) -> Alert | None:
        """Call it about once a second. Returns an alert that has just fired or ended."""
        since = self._follow(bool(losses), now)
        periods = [*self._periods, (since, now)] if self._blind else self._periods
        blind_seconds = sum(end - max(start, now - WINDOW_SECONDS) for start, end in periods)
        recurs = len(periods) >= RECURRING_PERIODS and blind_seconds >= RECURRING_SECONDS

        if self._alert:
            quiet_needed = QUIET_SECONDS if recurs else LASTING_SECONDS
            if self._blind or now - since < quiet_needed:
                return None
            ended, self._alert = self._alert, None
            return structs.replace(ended, status="resolved", resolution="recovered", ended_at=wall)

        lasts = now - since >= LASTING_SECONDS
        if self._blind and (lasts or recurs):
            summary = f"fastpath may be missing regressions: {'; '.join(losses.values())}."
            if recurs:
                summary += (
                    f" It has been blind for {blind_seconds / 60:.0f} of the last 60 minutes."
                )
            self._alert = _alert(summary, wall)
        return self._alert

    def end(self, wall: float) -> Alert | None:
        """The host is going."""
        ended, self._alert = self._alert, None
        if not ended:
            return None
        return structs.replace(ended, status="resolved", resolution="gone", ended_at=wall)

    def _follow(self, blind: bool, now: float) -> float:
        """Returns when the present state began."""
        if self._since is None:
            self._since = now
        if blind != self._blind:
            if self._blind:
                self._periods.append((self._since, now))
            self._blind, self._since = blind, now
        while self._periods and self._periods[0][1] <= now - WINDOW_SECONDS:
            self._periods.popleft()
        return self._since


def _alert(summary: str, wall: float) -> Alert:
    return Alert(
        id=secrets.token_hex(8),
        name="MonitorBlind",
        service_id="",
        service_name="fastpath",
        route=None,
        port=None,
        started_at=wall,
        summary=summary,
    )
