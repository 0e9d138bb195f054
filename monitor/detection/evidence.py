"""The traffic behind a suspicion. Pure."""

from fastpath.monitor.baselines.model import LEAST_READINGS, SETTLED_READINGS
from fastpath.monitor.baselines.observed import Observed


class Evidence:
    """The latest minute or two of bad readings, with the healthy ones between them."""

    def __init__(self) -> None:
        self.current = Observed()
        self._earlier, self._turned_at = Observed(), 0

    def turn(self, bad_readings: int) -> None:
        # The first may have begun well, so it goes as soon as there are others.
        due = bad_readings in (1, LEAST_READINGS) or bad_readings % SETTLED_READINGS == 0
        if due and bad_readings > self._turned_at:
            self._earlier, self.current, self._turned_at = self.current, Observed(), bad_readings

    def shown(self) -> Observed:
        whole = Observed()
        whole.add(self._earlier)
        whole.add(self.current)
        return whole

    @property
    def is_bounce(self) -> bool:
        blamed = self._earlier.blamed + self.current.blamed
        bounced = sum(weight for copier, weight in blamed.items() if copier.how == "bounced")
        return 2 * bounced >= blamed.total()
