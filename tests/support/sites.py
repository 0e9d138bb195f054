"""A made-up site, for replays: its deployments, and a second of its traffic."""

from fastpath.probes.abi import Path
from tests.support.synthetic import IDENTITY, TASK, second, tally

FAST, BOUNCED, GZIPPED, MAPPED = Path.FAST, Path.BOUNCED, Path.REBUFFERED, Path.LARGE


def deploy(replay, old=None, **changes):
    if old:
        replay.stop(old)
    return replay.start(TASK, IDENTITY, **changes)


def site(*parts, port=80):
    return second(*(tally(path, mib, source, port) for path, mib, source in parts))
