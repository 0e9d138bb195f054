"""The last few readings of a process, a service or the host."""

from collections import deque
from typing import NamedTuple

from msgspec import Struct, structs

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
    copy_cores: float | None


class _Entry(Struct, gc=False):
    reading: int
    readings: int  # that it covers. It stands for as many to come, until the next is due.
    bytes: Bytes
    copied: int
    cpu_seconds: float | None
    copy_cpu: float
    timed: int

    def part_within(self, first: int, last: int) -> float:
        end = min(last + 1, self.reading + self.readings)
        return max(0, end - max(first, self.reading)) / self.readings


class Window:
    __slots__ = ("_entries",)

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque(maxlen=SPARKLINE_READINGS)

    def add(self, reading: int, usage: Usage, cpu: float | None, readings: int = 1) -> None:
        self._entries.append(
            _Entry(reading, readings, usage.bytes, usage.copied, cpu, usage.copy_cpu, usage.timed)
        )

    def figures(self, reading: int, seconds: float, frozen: bool = False) -> Figures:
        """`seconds` is how long the window's readings took.

        Rates are those of the window. The ratio outlasts a pause of up to 30 readings, or any
        pause if `frozen`, so that bursty traffic does not flicker.
        """
        moved, weight, cpu, copy_cpu, unknown = [0.0] * 4, 0.0, 0.0, 0.0, False
        fast, copied, relay_cpu, timed, last = 0, 0, 0.0, 0, None
        for entry in reversed(self._entries):
            if part := entry.part_within(reading - WINDOW_READINGS + 1, reading):
                counts = zip(moved, structs.astuple(entry.bytes), strict=True)
                moved = [so_far + part * count for so_far, count in counts]
                weight += part * entry.copied
                cpu += part * (entry.cpu_seconds or 0.0)
                copy_cpu += part * entry.copy_cpu
                unknown = unknown or entry.cpu_seconds is None
            elif last is not None and entry.reading <= last - WINDOW_READINGS:
                break
            if entry.bytes.relayed and (frozen or entry.reading > reading - SPARKLINE_READINGS):
                last = entry.reading if last is None else last
                fast, copied = fast + entry.bytes.fast, copied + entry.copied
                relay_cpu += (entry.cpu_seconds or 0.0) if entry.timed else 0.0
                timed += entry.timed
        is_timed = any(moved) and not unknown
        return Figures(
            ratio_of(fast, copied),
            Bytes(*(round(count / seconds) for count in moved)),
            weight / seconds,
            per_gib(relay_cpu * 1000, timed),
            cpu / seconds if is_timed else None,
            copy_cpu / seconds if is_timed else None,
        )

    def sparkline(self, reading: int) -> list[float | None]:
        line: list[float | None] = [None] * SPARKLINE_READINGS
        for entry in self._entries:
            age = reading - entry.reading
            if (ratio := ratio_of(entry.bytes.fast, entry.copied)) is not None:
                for covered in range(age, min(age + entry.readings, SPARKLINE_READINGS)):
                    line[-1 - covered] = round(ratio, 3)
        return line
