"""The rule that ends an alert: the mirror image of the CUSUM that fired it. Pure."""

from collections.abc import Hashable

from fastpath.monitor.detection.cusum import JITTER, Balance

RECOVERY_BURSTS = 16  # times the bytes that came with each bad reading
ROLLBACK_BURSTS = 6  # the same, once what regressed has ended


class Recovery:
    """Healthy bytes add up for as long as nobody's suspect ones pass a third of the allowance."""

    def __init__(self) -> None:
        self.fast = 0.0
        self.since = self.last = 0.0
        self.witnesses: set[Hashable] = set()
        self._debts: dict[Hashable, float] = {}

    def add(self, witness: Hashable, reading: Balance, evidence: float, now: float) -> bool:
        """Returns False at a relapse. A healthy peer cannot make up for one that still copies."""
        debt = self._debts.get(witness, 0.0) + reading.suspect
        debt -= reading.allowance / 3 * reading.total
        self._debts[witness] = debt
        # An instance that was taken out of service still answers health checks.
        if debt > (0 if reading.fast else evidence / 4):
            return False
        if reading.fast:
            self.fast += reading.fast
            self.since, self.last = self.since or now, now
            self.witnesses.add(witness)
        return True

    def has_lasted(self, seconds: float, until: float | None = None) -> bool:
        return bool(self.since) and (until or self.last) - self.since >= seconds - JITTER
