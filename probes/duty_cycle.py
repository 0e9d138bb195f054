"""Has the probes watch for a share of the time, in windows that come at random."""

import random
import threading
import time
from collections.abc import Callable

from fastpath.probes.errors import ProbeError

PERIOD_SECONDS = 0.25  # from one window to the next, on average
LEAST_SHARE = 0.02  # a window of 5 ms, which is still ten times what attaching takes
_LONGEST_GAP = 0.75  # so that every reading has a window


class DutyCycle:
    """It has a thread only while the share is below 1."""

    def __init__(self, set_gap: Callable[[bool], None]) -> None:
        self._set_gap = set_gap
        self._share = 1.0
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._failure: ProbeError | None = None
        self._lock = threading.Lock()  # of the times below
        self._taken_at = time.monotonic()
        self._gap_began: float | None = None
        self._gap_seconds = 0.0

    def set_share(self, share: float) -> None:
        self._share = max(share, LEAST_SHARE)
        if share >= 1:
            self.close()
        elif not self._thread:
            self._stopping.clear()
            self._thread = threading.Thread(target=self._run, name="duty cycle", daemon=True)
            self._thread.start()

    def take_share(self) -> float:
        """Of the time since the last call, as it was measured. It is exactly 1 without a gap."""
        if self._failure:
            raise self._failure
        with self._lock:
            now = time.monotonic()
            gaps, elapsed = self._gap_seconds, now - self._taken_at
            if self._gap_began is not None:
                gaps, self._gap_began = gaps + now - self._gap_began, now
            self._taken_at, self._gap_seconds = now, 0.0
        return max(1 - gaps / elapsed, LEAST_SHARE / 4) if gaps else 1.0

    def close(self) -> None:
        """Leaves the probes watching."""
        if self._thread:
            self._stopping.set()
            self._thread.join()
            self._thread = None

    def _run(self) -> None:
        window = self._share * PERIOD_SECONDS
        try:
            while not self._stopping.is_set():
                # A window that ran over, as when this thread had to wait, earns a longer gap.
                gap = window * (1 / self._share - 1) * random.uniform(0, 2)
                opened = self._rest(min(gap, _LONGEST_GAP))
                self._stopping.wait(self._share * PERIOD_SECONDS)
                window = time.monotonic() - opened
        except ProbeError as error:  # nothing is being counted, so the next reading must fail
            self._failure = error

    def _rest(self, seconds: float) -> float:
        """Returns when it ended."""
        with self._lock:
            self._gap_began = time.monotonic()
        self._set_gap(True)
        self._stopping.wait(seconds)
        self._set_gap(False)
        with self._lock:
            now = time.monotonic()
            self._gap_seconds += now - self._gap_began
            self._gap_began = None
        return now
