"""The last few readings of a process, a service or the host."""

from collections import deque
from typing import NamedTuple

from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.records import Bytes, per_gib, ratio_of

SPARKLINE_READINGS = 30
WINDOW_READINGS = 3


class Figures(NamedTuple):
    ratio: float | None
    rate: Bytes
    copied: float  # the copies' weight a second
    cpu_ms_per_gib: float | None
    cpu_cores: float | None


class _Entry(NamedTuple):
    reading: int
    bytes: Bytes
    copied: int
    cpu_seconds: float | None
    timed: int


class Window:
    __slots__ = ("_entries",)

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque(maxlen=SPARKLINE_READINGS)

    def add(self, reading: int, usage: Usage, cpu_seconds: float | None) -> None:
        self._entries.append(_Entry(reading, usage.bytes, usage.copied, cpu_seconds, usage.timed))

    def figures(self, reading: int, seconds: float, frozen: bool = False) -> Figures:
        """`seconds` is how long the window's readings took.

        Rates are those of the window. The ratio outlasts a pause of up to 30 readings, or any
        pause if `frozen`, so that bursty traffic does not flicker.
        """
        moved, weight, cpu, unknown = Bytes(), 0, 0.0, False
        fast, copied, relay_cpu, timed, last = 0, 0, 0.0, 0, None
        for entry in reversed(self._entries):
            if entry.reading > reading - WINDOW_READINGS:
                moved += entry.bytes
                weight += entry.copied
                cpu += entry.cpu_seconds or 0.0
                unknown = unknown or entry.cpu_seconds is None
            elif last is not None and entry.reading <= last - WINDOW_READINGS:
                break
            if entry.bytes.relayed and (frozen or entry.reading > reading - SPARKLINE_READINGS):
                last = entry.reading if last is None else last
                fast, copied = fast + entry.bytes.fast, copied + entry.copied
                relay_cpu += (entry.cpu_seconds or 0.0) if entry.timed else 0.0
                timed += entry.timed
        rate = Bytes(
            round(moved.fast / seconds),
            round(moved.bounced / seconds),
            round(moved.rebuffered / seconds),
            round(moved.other / seconds),
        )
        cores = None if unknown or moved == Bytes() else cpu / seconds
        return Figures(
            ratio_of(fast, copied), rate, weight / seconds, per_gib(relay_cpu * 1000, timed), cores
        )

    def sparkline(self, reading: int) -> list[float | None]:
        line: list[float | None] = [None] * SPARKLINE_READINGS
        for entry in self._entries:
            age = reading - entry.reading
            ratio = ratio_of(entry.bytes.fast, entry.copied)
            if age < SPARKLINE_READINGS and ratio is not None:
                line[-1 - age] = round(ratio, 3)
        return line
