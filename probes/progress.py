"""Counts a long fast call as it goes, and takes that off its result when it returns. Pure."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import structs

from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import Tally

MAX_SENDS = 16384  # further calls count when they return
RETURN_SECONDS = 2  # from a call's last page until its result is in the tallies, at the most
_DESTINATIONS = (Kind.SOCKET, Kind.FILE)


class Send(NamedTuple):
    """A fast call that is under way."""

    serial: int
    thread: int
    call: int  # tells it from the thread's others
    tally: Tally  # of no more than it has delivered since it began
    connection: int = 0  # a TCP socket, where its own count is needed too
    sequence: int = 0  # of the next byte that it takes


class Progress(NamedTuple):
    """Of one task's calls, since the last reading."""

    tallies: list[Tally]
    sending: bool  # one of them was under way then, too


@dataclass(slots=True)
class _Advance:
    """Bytes of one call that its result must not count again."""

    tally: Tally  # as it was first seen, since its descriptors may be closed under it
    bytes: int
    returns: bool = True  # where the probes see it
    last: Send | None = None

    def gain(self, send: Send) -> int:
        """Since the last look. Neither count is ever too high, so the higher one is taken."""
        more, last = max(0, send.tally.bytes - self.bytes), self.last
        if last and send.connection and send.connection == last.connection:
            more = max(more, (send.sequence - last.sequence) % (1 << 32))
        self.bytes, self.last = self.bytes + more, send
        return more


class Advances:
    def __init__(self) -> None:
        self._open: dict[tuple[int, int, int], _Advance] = {}  # by serial, thread and call
        self._due: dict[int, list[tuple[float, _Advance]]] = {}  # by serial, and since when
        self.watched_share = 1.0  # the chance that a call's result is seen

    def __len__(self) -> int:
        return len(self._open)

    @property
    def tasks(self) -> set[int]:
        """Those with a call that is under way, or whose result is awaited."""
        return {serial for serial, _, _ in self._open} | self._due.keys()

    def start_from(self, sends: Iterable[Send], unseen: Iterable[Send] = ()) -> None:
        """Leaves out what calls have delivered so far. No probe will see `unseen` return."""
        no_result = {send[:3] for send in unseen}
        for send in sends:
            advance = self._open[send[:3]] = _Advance(send.tally, 0, send[:3] not in no_result)
            advance.gain(send)

    def advance(self, sends: Iterable[Send], now: float) -> dict[int, Progress]:
        """By serial. Look for `sends` after reading the tallies, so that no call is in both."""
        before, self._open = self._open, {}
        tallies, sending = defaultdict(list), set()
        for send in sends:
            if advance := before.pop(send[:3], None):
                sending.add(send.serial)
            elif send.tally.target in _DESTINATIONS and len(before) + len(self) < MAX_SENDS:
                advance = _Advance(send.tally, 0)
            else:
                continue
            self._open[send[:3]] = advance
            if more := advance.gain(send):
                tallies[send.serial].append(_part(advance.tally, more))
        for (serial, _, _), advance in before.items():
            if advance.returns and advance.bytes:
                self._due.setdefault(serial, []).append((now, advance))
        return {s: Progress(tallies[s], s in sending) for s in tallies.keys() | sending}

    def deduct(self, returned: Callable[[int], Iterable[Tally]], now: float) -> None:
        """Takes the advances of calls that have ended off the tallies of their tasks."""
        for serial, due in list(self._due.items()):
            results = [tally for tally in returned(serial) if tally.path == Path.FAST]
            if self.watched_share < 1:
                _expect_gaps([advance for _, advance in due], results, self.watched_share)
            for matches in (_same_flow, _closed_meanwhile):
                for _, advance in due:
                    for result in results:
                        is_other = self.watched_share < 1 and result.bytes < advance.bytes
                        if matches(result, advance.tally) and not is_other:
                            repaid = min(advance.bytes, result.bytes)
                            advance.bytes -= repaid
                            result.bytes -= repaid
                            _lighten(result, advance.tally, repaid)
            # A result that the probes dropped must not be taken from later calls.
            due[:] = [(since, a) for since, a in due if a.bytes and now - since < RETURN_SECONDS]
            if not due:
                del self._due[serial]


def _expect_gaps(advances: list[_Advance], results: list[Tally], share: float) -> None:
    """A call may have ended unseen. Among many other results, only the chance of that is known."""
    if sum(result.bytes for result in results) > 2 * sum(advance.bytes for advance in advances):
        for advance in advances:
            advance.bytes = round(advance.bytes * share)


def _part(tally: Tally, sent: int) -> Tally:
    sources = [structs.replace(source, weight=sent) for source in tally.sources]
    return structs.replace(tally, bytes=sent, sources=sources)


def _lighten(result: Tally, sent: Tally, repaid: int) -> None:
    """The sample of a call's result stands for all of the call, like its bytes."""
    for file in sent.sources:
        for sample in result.sources:
            if (sample.folders, sample.ending) == (file.folders, file.ending):
                taken = min(repaid, sample.weight - 1)
                sample.weight -= taken
                repaid -= taken


def _same_flow(result: Tally, sent: Tally) -> bool:
    return (result.source, result.target, result.port) == (sent.source, sent.target, sent.port)


def _closed_meanwhile(result: Tally, sent: Tally) -> bool:
    """Another thread closed a descriptor, or put a dead socket in its place as a JVM does."""
    lost_source = result.source == Kind.NONE and result.port == sent.port
    return result.target == sent.target and (lost_source or result.port is None)
