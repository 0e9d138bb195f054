"""Gathers the counts of frequent readings into seconds, over which rebuffering is judged. Pure."""

import math
import operator

from msgspec import structs

from fastpath.monitor.accounting.chunks import bucket_of
from fastpath.probes.readings import Activity, Reading, Tally

MAX_STACKS = 64  # of one task that is held


class Batcher:
    """Holds counts back. New tasks, stacks and exits cannot wait, and go through at once."""

    def __init__(self) -> None:
        self._due = -math.inf
        self._known: set[int] = set()
        self._held: dict[int, Activity] = {}

    def drain(self) -> None:
        """The next reading brings all that was held."""
        self._due = -math.inf

    def pass_on(self, reading: Reading) -> Reading:
        hold = reading.time < self._due
        passed = []
        for activity in reading.activities:
            serial = activity.task.serial
            if earlier := self._held.pop(serial, None):
                activity = merged(earlier, activity)
            if activity.exited:
                self._known.discard(serial)
            elif hold and serial in self._known:
                self._held[serial] = structs.replace(activity, stacks=[])
                activity = Activity(
                    activity.task,
                    unseen=activity.unseen,
                    stacks=activity.stacks,
                    calls=activity.calls,
                    sending=activity.sending,
                )
            else:
                self._known.add(serial)
            passed.append(activity)
        if not hold:
            passed += self._held.values()
            self._held.clear()
            self._due = reading.time + 1
        return Reading(reading.time, passed, reading.signals)


def merged(earlier: Activity, later: Activity) -> Activity:
    before, after = earlier.cpu_seconds, later.cpu_seconds
    return structs.replace(
        later,
        cpu_seconds=None if before is None or after is None else before + after,
        stacks=(earlier.stacks + later.stacks)[-MAX_STACKS:],
        tallies=_summed(earlier.tallies + later.tallies),
        bulk_file_bytes=earlier.bulk_file_bytes + later.bulk_file_bytes,
        bulk_socket_bytes=earlier.bulk_socket_bytes + later.bulk_socket_bytes,
        read_bytes=earlier.read_bytes + later.read_bytes,
        small_file_bytes=earlier.small_file_bytes + later.small_file_bytes,
        tls=later.tls or earlier.tls,
        start_files=earlier.start_files + later.start_files,
        readings=max(earlier.readings, later.readings),
        turns=earlier.turns + later.turns,
        ticks=tuple(map(operator.add, earlier.ticks, later.ticks)),
    )


def _summed(tallies: list[Tally]) -> list[Tally]:
    sums: dict[object, Tally] = {}
    for t in tallies:
        key = (t.path, t.source, t.target, t.port, t.small, t.inbound, bucket_of(t.chunk))
        old = sums.get(key)
        sums[key] = (
            t
            if old is None
            else structs.replace(
                t,
                bytes=old.bytes + t.bytes,
                calls=old.calls + t.calls,
                reclaimed=old.reclaimed + t.reclaimed,
                read=old.read + t.read,
                sources=old.sources + t.sources,
                read_elsewhere=old.read_elsewhere + t.read_elsewhere,
                sending=old.sending + t.sending,
                working=old.working + t.working,
                ticked=old.ticked + t.ticked,
            )
        )
    return list(sums.values())
