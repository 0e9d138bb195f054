"""Alertmanager forgets alerts when it restarts, and resolves those that it stops hearing."""

from collections import deque
from collections.abc import Callable, Sequence

from fastpath.monitor.delivery import formats, outbox
from fastpath.monitor.delivery.announcement import Announcement
from fastpath.monitor.delivery.pauses import ROUND_FAILURES
from fastpath.monitor.delivery.transport import SendResult


def resend(
    alerts: Sequence[Announcement], send: Callable[[Sequence[Announcement], str], SendResult]
) -> list[SendResult]:
    """In groups, each halved if it is refused. Returns the failures."""
    size = formats.GROUP_LIMITS["alertmanager"]
    groups = deque(alerts[start : start + size] for start in range(0, len(alerts), size))
    failed: list[SendResult] = []
    while groups and len(failed) < ROUND_FAILURES:
        group = groups.popleft()
        if not (result := send(group, outbox.new_message_id())).delivered:
            failed.append(result)
            if result.status in (None, 404, 410, 429, 503):
                break
            if half := len(group) // 2:
                groups.extendleft([group[half:], group[:half]])
    return failed
