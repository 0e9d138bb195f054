"""What the monitor may be missing, and when it last missed something. Pure."""

from collections.abc import Mapping

from fastpath.monitor.records import Status

RECENT_SECONDS = 15  # for which a dropped count keeps the monitor blind

# Other drops cost a culprit or a chart, or move bytes between two classes of copying.
LOSSES = {
    "processes_full": "the table of processes is full, so newcomers are not counted",
    "tallies_full": "the table of byte counts is full, so some bytes are not counted",
    "fills_full": "some reads could not be recorded, so bounces may go unnoticed",
    "scope_full": "the scope is full, so new children are not watched",
    "missed_calls": "the kernel skipped some probes, so their bytes are not counted",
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
        self._totals: Mapping[str, int] = {}
        self._dropped_at: dict[str, float] = {}

    def note(self, dropped: Mapping[str, int], now: float) -> None:
        """`dropped` has the totals at this reading."""
        risen = [
            cause
            for cause in LOSSES
            if dropped.get(cause, 0) - self._totals.get(cause, 0) > _STRAYS.get(cause, 0)
        ]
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
