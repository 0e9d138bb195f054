"""What the probes cost each service, and for how much of the time they may watch. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from heapq import nlargest
from typing import NamedTuple

from fastpath.monitor.records import ProbeCost, ServiceCost
from fastpath.probes.duty_cycle import LEAST_SHARE
from fastpath.probes.overhead import Overhead

BUSY_CORES = 0.1  # a service that uses less has the budget of one that uses this much
AIM = 0.6  # of the budget. The rest is for attaching, and for the estimate's error.
MAX_LISTED = 5
_LEAST_LISTED_CORES = 1e-4  # less rests on a timed run or two
_MEMORY = 0.75  # of one reading in the next
_NOTHING_SECONDS = 1e-6


class Payer(NamedTuple):
    name: str
    service_id: str | None = None  # None for an excluded program, or one that delivers nothing


@dataclass(slots=True)
class _Bill:
    """Fading sums of seconds. Only the first includes processes whose CPU time is unknown."""

    paid: float = 0.0
    added: float = 0.0
    fixed: float = 0.0  # the part of that which no gap saves,
    avoidable: float = 0.0  # and the rest, as it would have been with no gaps
    own: float = 0.0

    def fade(self) -> None:
        self.paid *= _MEMORY
        self.added *= _MEMORY
        self.fixed *= _MEMORY
        self.avoidable *= _MEMORY
        self.own *= _MEMORY


class Budget:
    """The reading thread calls `note`, and any thread may take `cost`."""

    def __init__(
        self,
    ) -> None:
        self.limit: float | None = None
        self.share = 1.0  # of the time, for which to watch from now on
        self.cost: ProbeCost | None = None
        self._bills: dict[Payer | None, _Bill] = {}
        self._seconds = self._total = 0.0

    def note(
        self,
        overheads: Iterable[tuple[Payer | None, Overhead]],
        seconds: float,
        watched_share: float,
    ) -> None:
        """A process outside the scope has no payer, and counts only in the host's total."""
        self._seconds = self._seconds * _MEMORY + seconds
        self._bills = {p: bill for p, bill in self._bills.items() if bill.paid > _NOTHING_SECONDS}
        for bill in self._bills.values():
            bill.fade()
        for payer, overhead in overheads:
            paid, cpu_seconds = overhead.seconds, overhead.cpu_seconds
            bill = self._bills.setdefault(payer, _Bill())
            bill.paid += paid
            self._total += paid
            if cpu_seconds is not None:
                bill.added += paid
                bill.fixed += overhead.fixed_seconds
                bill.avoidable += (paid - overhead.fixed_seconds) / watched_share
                bill.own += max(cpu_seconds - paid, 0)
        self.share = self._affordable_share()
        self.cost = self._summary(watched_share)

    def warnings(self) -> list[str]:
        limit, share = self.limit, max(self.share, LEAST_SHARE)
        if limit and any(fixed > AIM * limit for fixed, _ in self._loads()):
            return [
                "max_overhead is not met, since this engine stays attached between its windows; "
                "raise it, or use --engine tracepoint."
            ]
        if limit and any(fixed + share * rest > limit for fixed, rest in self._loads()):
            return [
                f"max_overhead is not met, since the probes watch at least {LEAST_SHARE:.0%} of "
                "the time; raise it, or exclude the program that pays most."
            ]
        return []

    def _loads(self) -> Iterator[tuple[float, float]]:
        """For each payer, the overhead that stays in a gap, and the rest if there were none."""
        for payer, bill in self._bills.items():
            if payer:
                own = max(bill.own, BUSY_CORES * self._seconds)
                yield bill.fixed / own, bill.avoidable / own

    def _affordable_share(self) -> float:
        if not self.limit:
            return 1.0
        aim = AIM * self.limit
        # Once in force it lasts down to the aim, so that it does not come and go.
        tolerated = self.limit if self.share == 1 else aim
        shares = (
            max(aim - fixed, self.limit - aim) / rest  # blindness would not meet it either
            for fixed, rest in self._loads()
            if rest and fixed + rest > tolerated
        )
        return min((1.0, *shares))

    def _summary(self, watched_share: float) -> ProbeCost:
        least = _LEAST_LISTED_CORES * self._seconds
        named = ((p, bill) for p, bill in self._bills.items() if p and bill.paid >= least)
        return ProbeCost(
            cores=sum(bill.paid for bill in self._bills.values()) / self._seconds,
            cpu_seconds=self._total,
            max_overhead=self.limit,
            watched_share=watched_share,
            services=[
                ServiceCost(
                    name=payer.name,
                    service_id=payer.service_id,
                    cores=bill.paid / self._seconds,
                    overhead=bill.added / bill.own if bill.own else None,
                )
                for payer, bill in nlargest(MAX_LISTED, named, key=lambda each: each[1].paid)
            ],
        )
