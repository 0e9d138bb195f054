"""Busy threads count in their CPUs' lanes, which are cleared and claimed again as periods turn."""

import subprocess
import sys
import time

import pytest

from fastpath.probes.abi import GRACE_SECONDS

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("probes")]

THREADS, ROUNDS, COPIES, SIZE = 3, 5, 1009, 4099
COPIER = f"""
import os, threading, time
def copy(cpu):
    os.sched_setaffinity(0, [cpu])
    source, target, buffer = os.memfd_create("in"), os.memfd_create("out"), bytearray({SIZE})
    os.ftruncate(source, 1 << 20)
    for _ in range({ROUNDS}):
        for _ in range({COPIES}):
            os.preadv(source, [buffer], 0)
            os.pwrite(target, buffer, 0)
        time.sleep({GRACE_SECONDS})
cpus = sorted(os.sched_getaffinity(0))
for n in range({THREADS}):
    threading.Thread(target=copy, args=[cpus[n % len(cpus)]]).start()
"""


def test_totals_are_exact(either_ledger, start):
    copier = start([sys.executable, "-c", COPIER], either_ledger.probes, stdout=subprocess.DEVNULL)
    while copier.poll() is None:
        either_ledger.accounts()
        time.sleep(0.2)
    (account,) = (a for a in either_ledger.accounts() if "pwrite64" in a.calls)
    calls = THREADS * ROUNDS * COPIES
    assert +account.delivered == {"bounced file file": calls * SIZE}
    for name in "preadv2", "pwrite64":
        assert (account.calls[name].calls, account.calls[name].bytes) == (calls, calls * SIZE)
    assert 0 <= account.read - calls * SIZE < 1 << 20  # Python reads as it starts
    assert account.sources["bounced"].total() == pytest.approx(calls * SIZE, rel=0.5)
    assert either_ledger.dropped() == {}
