"""What the monitor may be missing, and when it last missed something. Pure."""

from collections import deque
from collections.abc import Mapping, Sequence

from fastpath.monitor.records import Status
from fastpath.probes.readings import Runs

RECENT_SECONDS = 15  # for which a dropped count keeps the monitor blind
TOLERATED_SHARE = 0.01  # of skipped calls: well under the least fall that fires an alert
_SHARE_READINGS = 60

# Other drops cost a culprit or a chart, or move bytes between two classes of copying.
LOSSES = {
    "processes_full": "the table of processes is full, so newcomers are not counted",
    "tallies_full": "the table of byte counts is full, so some bytes are not counted",
    "fills_full": "some reads could not be recorded, so bounces may go unnoticed",
    "scope_full": "the scope is full, so new children are not watched",
    "missed_calls": "the kernel skipped some probes, so their bytes are not counted",
    "skipped_calls": "preemption made the kernel skip over 1% of calls, which are not counted",
    "closed_descriptors": "many calls' descriptors cannot be found, so their bytes are not counted",
    "unnamed_ports": "the table of byte counts is crowded, so some ports are not judged",
    "signals_full": "the table of signals is full, so a reload may not be seen as a deployment",
    "services_full": "the table of services is full, so new ones are not judged",
    "baselines_evicted": "the table of services is full, so old baselines are being forgotten",
    "alerts_full": "a service has too many open alerts, so further ones are not raised",
}
# So many between two readings are no loss: threads of healthy servers close each other's sockets.
_STRAYS = {"closed_descriptors": 100}
# These leave whole the counts of a service that is in the table.
_OF_OTHER_SERVICES = {"services_full", "baselines_evicted", "alerts_full"}


class Losses:
    """The reading thread notes drops, and any thread may ask. Times are since boot."""

    def __init__(self) -> None:
        self.skipped_share: float | None = None  # in the last minute, of the worst program's runs
        self._runs: deque[Sequence[Runs]] = deque(maxlen=_SHARE_READINGS + 1)
        self._totals: Mapping[str, int] = {}
        self._dropped_at: dict[str, float] = {}

    def note(self, dropped: Mapping[str, int], now: float, runs: Sequence[Runs] = ()) -> None:
        """`dropped` and `runs` have the totals at this reading."""
        self._runs.append(runs)
        self.skipped_share = max(map(_skipped_share, self._runs[0], runs), default=None)
        risen = [
            cause
            for cause in LOSSES
            if dropped.get(cause, 0) - self._totals.get(cause, 0) > _STRAYS.get(cause, 0)
        ]
        if "skipped_calls" in risen and (self.skipped_share or 0) <= TOLERATED_SHARE:
            risen.remove("skipped_calls")
        self._totals, self._dropped_at = dropped, self._dropped_at | dict.fromkeys(risen, now)

    def since(self, start: float) -> list[str]:
        """Why a service's counts from `start` on may be short. A drop names no process."""
        drops = self._dropped_at.items()
        return [cause for cause, at in drops if at >= start and cause not in _OF_OTHER_SERVICES]

    def current(self, status: Status, unidentified: list[int], now: float) -> dict[str, str]:
        """A sentence for each way in which the monitor is blind now."""
        losses = {
            cause: f"{LOSSES[cause]} ({cause})"
            for cause, at in self._dropped_at.items()
            if now - at < RECENT_SECONDS
        }
        if status.reason and status.readings:
            losses["readings"] = f"readings have stalled: {status.reason}"
        if status.store.error:
            losses["store"] = f"baselines and alerts are not being stored: {status.store.error}"
        if unidentified:
            losses["identity"] = (
                f"{len(unidentified)} processes, such as {unidentified[0]}, cannot be identified,"
                " since /proc or a name service does not answer; their bytes wait"
            )
        return losses


def _skipped_share(before: Runs, after: Runs) -> float:
    skipped = after.skipped - before.skipped
    return skipped / (skipped + after.done - before.done) if skipped else 0.0
