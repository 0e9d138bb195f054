"""Estimates a whole reading from the windows in which the probes were attached. Pure."""

from array import array
from collections import defaultdict
from itertools import zip_longest

from msgspec import structs

from fastpath.monitor.accounting.outlets import Outlet, outlet_of
from fastpath.probes.abi import Call, Path
from fastpath.probes.readings import Activity, Tally

_EDGES = 8  # that a reading has, at most as a rule
_MEMORY = 0.7  # of the copies of one reading, in the next
_PIECE_BYTES = 1 << 10  # shorter writes are headers, unless the copies are as short


class Scaler:
    """Of one process, from its first reading with a gap."""

    __slots__ = ("_calls", "_copied", "_missed_calls")

    def __init__(self, calls: bytes) -> None:
        self._calls = array("Q", calls)
        self._missed_calls: list[float] = []
        self._copied: dict[Outlet, tuple[float, float]] = {}  # of late: bytes and calls

    def scale(self, activity: Activity, share: float) -> Activity:
        factor = 1 / share
        calls = self._scale_calls(activity.calls, factor)
        if share == 1:
            return structs.replace(activity, calls=calls)
        return structs.replace(
            activity,
            calls=calls,
            tallies=[_scaled(tally, factor) for tally in self._without_straddlers(activity)],
            bulk_file_bytes=round(activity.bulk_file_bytes * factor),
            bulk_socket_bytes=round(activity.bulk_socket_bytes * factor),
            read_bytes=round(activity.read_bytes * factor),
            small_file_bytes=round(activity.small_file_bytes * factor),
            tick_seconds=activity.tick_seconds and activity.tick_seconds * factor,
            # A refusal is told from the order of a connection's calls, which a gap breaks.
            tls=[sign for sign in activity.tls if sign.mode != "refused"],
        )

    def _scale_calls(self, packed: bytes, factor: float) -> bytes:
        """They are totals, so what was missed stays in them."""
        calls = array("Q", packed)
        if factor > 1:
            words = zip_longest(calls, self._calls, self._missed_calls, fillvalue=0)
            self._missed_calls = [
                0 if place % len(Call) == Call.REFUSAL else missed + (now - before) * (factor - 1)
                for place, (now, before, missed) in enumerate(words)
            ]
        self._calls = calls
        totals = zip_longest(calls, self._missed_calls, fillvalue=0)
        return array("Q", (round(seen + missed) for seen, missed in totals)).tobytes()

    def _without_straddlers(self, activity: Activity) -> list[Tally]:
        """A write whose read fell in a gap looks generated. It is left out, and not guessed at.

        Reads whose writes fell in a gap are about as many, and so tell how much that may be.
        """
        copies = [t for t in activity.tallies if t.path in (Path.BOUNCED, Path.REBUFFERED)]
        self._note_copies(copies)
        spent = sum(max(tally.read, tally.bytes) for tally in copies)
        unspent = max(0, activity.bulk_file_bytes + activity.bulk_socket_bytes - spent)
        pieces = sum(tally.reclaimed for tally in copies)  # which the accountant takes back
        kept = []
        for tally in activity.tallies:
            copied, calls = self._copied.get(outlet_of(tally), (0, 0))
            if tally.path not in (Path.UNMATCHED, Path.LARGE) or not (calls and tally.calls):
                kept.append(tally)
                continue
            size = tally.bytes / tally.calls
            if size < min(_PIECE_BYTES, copied / calls / 2):
                kept.append(tally)
                continue
            straddling = min(copied, unspent + _EDGES * copied / calls)
            if (rest := max(tally.bytes - straddling, min(pieces, tally.bytes))) > 0:
                writes = round(rest / size) or 1
                kept.append(structs.replace(tally, bytes=round(rest), calls=writes))
        return kept

    def _note_copies(self, copies: list[Tally]) -> None:
        sums: dict[Outlet, tuple[float, float]] = defaultdict(lambda: (0, 0))
        for outlet, (copied, calls) in self._copied.items():
            if copied >= 1:
                sums[outlet] = copied * _MEMORY, calls * _MEMORY
        for tally in copies:
            copied, calls = sums[outlet := outlet_of(tally)]
            sums[outlet] = copied + tally.bytes, calls + tally.calls
        self._copied = sums


def _scaled(tally: Tally, factor: float) -> Tally:
    """Its sources' weights are only proportions, and their numbers of samples stay true."""
    if not tally.calls:
        return tally  # the progress of a long call, which is seen in the gaps too
    return structs.replace(
        tally,
        bytes=round(tally.bytes * factor),
        calls=round(tally.calls * factor),
        reclaimed=round(tally.reclaimed * factor),
        read=round(tally.read * factor),
    )
