"""What it would save to put a copy's bytes on the fast path. Pure."""

import math
from typing import NamedTuple

from msgspec import structs

from fastpath.monitor.records import Cost, Method, Route


class Range(NamedTuple):
    low: float
    likely: float
    high: float


# The part of each kind of time that a fix ends. `benchmarks.savings` shows how well they hold.
_ALL = Range(1.0, 1.0, 1.0)
# What stays of a call is the network stack's work, or the file system's: a fast call needs it too.
_OF_SENDING = Range(0.1, 0.4, 0.7)
# A fast call takes a whole file, but from a socket no more than has arrived.
_OF_CALLING, _OF_RELAYING = Range(0.7, 1.0, 1.0), Range(0.0, 1.0, 1.0)
_OF_REPLYING = Range(0.0, 0.0, 0.3)
# Work that changes no byte may be a checksum that has to stay, and a helper may do other work.
_OF_DOUBTFUL_WORK = Range(0.0, 1.0, 1.0)
_CIPHER_SECONDS = 2e-9  # a byte; more than any cipher of TLS takes on a server
_SHRUNK = 0.98


def saving(cost: Cost, route: Route | None, method: Method, tick_seconds: float) -> Range:
    """In CPU seconds. The range covers the model's doubt, and two standard errors of the ticks."""
    is_relay = bool(route and route.startswith("socket"))
    if is_relay:
        cost = _with_reads_as_writes(cost)
    parts = [
        (cost.reading, _ALL),
        (cost.working, _OF_DOUBTFUL_WORK if method == "bounced" else _ALL),
        (cost.helping, _OF_DOUBTFUL_WORK),
        (cost.sending, _OF_SENDING),
        (cost.calling, _OF_RELAYING if is_relay else _OF_CALLING),
        (cost.replying, _OF_REPLYING),
    ]
    low, likely, high = (sum(spent * part[end] for spent, part in parts) for end in range(3))
    error = 2 * math.sqrt(tick_seconds * (high + tick_seconds))
    return Range(max(0.0, low - error * low / (high or 1)), likely, high + error)


def _with_reads_as_writes(cost: Cost) -> Cost:
    """A relay's reads are calls on a socket too, of the same size, so as much of them stays."""
    writing = cost.sending + cost.calling + cost.replying
    if not writing:
        return structs.replace(cost, reading=0.0, sending=cost.reading)
    both = 1 + cost.reading / writing
    return structs.replace(
        cost,
        reading=0.0,
        sending=both * cost.sending,
        calling=both * cost.calling,
        replying=both * cost.replying,
    )


def beside_encryption(cost: Cost) -> Cost | None:
    """Of bytes that leave under TLS: the work that shrinks them first, if that is most of it."""
    cipher = _CIPHER_SECONDS * cost.delivered
    work = cost.working + cost.helping
    if cost.delivered > _SHRUNK * cost.weight or work <= 2 * cipher:
        return None
    part = 1 - cipher / work
    return Cost(
        cost.weight, cost.delivered, working=part * cost.working, helping=part * cost.helping
    )


def without_work(cost: Cost) -> Cost:
    """With kTLS the kernel encrypts, so only the copies go."""
    return structs.replace(cost, working=0.0, helping=0.0)
