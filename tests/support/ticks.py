"""What the clock charged to the sources of toiler.py, in a form that a guest can write down."""

import contextlib
import os
import sys
from collections import Counter
from unittest import mock

import msgspec

from fastpath.monitor.records.costs import Costs
from fastpath.probes import clock
from fastpath.probes.errors import EngineError
from tests.support.programs import PROGRAMS

CLOCKS = ("perf", "scheduler")


@contextlib.contextmanager
def clocked(probes, kind, host_ticks):
    with contextlib.ExitStack() as stack:
        stack.callback(probes.clock.start)
        if kind == "scheduler":
            skipped = EngineError("it was not tried")
            stack.enter_context(mock.patch.object(clock.Clock, "_open_events", side_effect=skipped))
        probes.clock.start(host_ticks)
        assert probes.clock.kind == kind, probes.clock.refusals
        yield


def shares_of_ticks(probes, kind, run, folder):
    """Each ending's share of the CPU time of the copies and of the work beside them."""
    with clocked(probes, kind, 251 * os.cpu_count()):
        probes.read()
        run([sys.executable, "-S", PROGRAMS / "toiler.py", folder])
        (activity,) = (a for a in probes.read().activities if a.task.comm == "toiler")
    seconds = Counter()
    for tally in activity.tallies:
        for sample in tally.ticked:
            seconds[f"/*{sample.ending}"] += sample.weight * activity.tick_seconds
    del seconds["/*.pyc"]  # Python's start, which in a guest takes as long as the work
    return {ending: spent / (3 * 17 * 0.0193) for ending, spent in seconds.items()}


def charged_seconds(deployment):
    """What a daemon's clock has charged to the transfers of a deployment, as the API gives it."""
    periods = msgspec.convert(deployment["costs"] or {}, Costs).periods
    return sum(each.cost.seconds for p in periods if p.tick_seconds for each in p.costs)
