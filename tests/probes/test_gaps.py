"""The probes' own cost, and what they make of the edges of a gap."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fastpath.probes.abi import TIMED_ONE_IN
from fastpath.probes.tables import Table
from tests.support.ledger import total
from tests.support.programs import wait_for

pytestmark = pytest.mark.kernel

# It takes each step when a signal says so, since reading an order would end its run.
STEPPER = """
import os, signal, socket, sys
file, (near, far) = os.memfd_create("file"), socket.socketpair()
os.ftruncate(file, 1 << 20)
for step in ["", *sys.argv[1:]]:
    exec(step)
    os.kill(os.getpid(), signal.SIGSTOP)
"""
PACED = """
import os, time
file = os.memfd_create("file")
print(flush=True)
while os.pwrite(file, b"x", 0):
    time.sleep(0.001)
"""


def take_step(process):
    os.kill(process.pid, signal.SIGCONT)
    os.waitpid(process.pid, os.WUNTRACED)


def test_a_read_before_a_gap_feeds_no_reply_after_it(probes, ledger, spawn):
    steps = "os.pread(file, 65536, 0)", "near.send(bytes(20000))"
    process = spawn([sys.executable, "-c", STEPPER, *steps])
    os.waitpid(process.pid, os.WUNTRACED)
    probes.watch(process.pid)
    take_step(process)
    probes.pause()
    probes.resume()
    take_step(process)
    assert total(ledger.accounts(), "classes") == {"other": 20000}


def test_forks_and_execs_in_a_gap_are_followed(probes, ledger, spawn):
    then = [sys.executable, "-c", STEPPER, "near.send(b'22')"]
    fork = f"import subprocess; child = subprocess.Popen({then}); print(child.pid, flush=True)"
    steps = "near.send(b'1')", f"{fork}; os.waitpid(child.pid, os.WUNTRACED)"
    command = [sys.executable, "-c", STEPPER, *steps, f"os.execv(sys.executable, {then})"]
    process = spawn(command, stdout=subprocess.PIPE)
    os.waitpid(process.pid, os.WUNTRACED)
    probes.watch(process.pid)
    take_step(process)
    probes.pause()
    take_step(process)
    take_step(process)
    probes.resume()
    take_step(process)
    os.kill(child := int(process.stdout.readline()), signal.SIGCONT)
    wait_for(lambda: len(ledger.accounts()) == 3, "the child's call")
    found = {(a.task.pid, a.exited, a.classes["other"]) for a in ledger.accounts()}
    assert found == {(process.pid, True, 1), (process.pid, False, 2), (child, False, 2)}


@pytest.mark.parametrize("may_detach", [True, False])
def test_the_calls_that_are_seen_are_the_share_that_is_reported(
    probes, start, monkeypatch, may_detach
):
    if not may_detach:  # as on every engine but the tracepoint
        monkeypatch.setattr(probes._engine, "detaches_quickly", False)
    process = start([sys.executable, "-c", PACED], stdout=subprocess.PIPE)
    process.stdout.readline()
    probes.sample(0.4)
    try:
        probes.read()
        before = written_by(process)
        time.sleep(3)
        written, reading = written_by(process) - before, probes.read()
    finally:
        probes.sample(1)
    seen = sum(t.bytes for a in reading.activities if a.task.pid == process.pid for t in a.tallies)
    assert reading.watched_share < 0.8
    assert seen / written == pytest.approx(reading.watched_share, abs=0.15)
    probes.read()
    assert probes.read().watched_share == 1


def written_by(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split()[3])


def test_each_process_is_charged_for_its_own_calls(probes, run):
    probes.overheads()
    calls = 400 * TIMED_ONE_IN
    busy = run(["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={calls // 2}", "status=none"])
    quiet = run(["true"])
    paid = {each.pid: each for each in probes.overheads()}
    assert (paid[busy.pid].name, paid[busy.pid].watched) == ("dd", True)
    assert 5e-9 < paid[busy.pid].seconds / calls < 5e-6
    assert quiet.pid not in paid or paid[quiet.pid].seconds < paid[busy.pid].seconds / 2


def test_timings_that_nobody_asks_for_do_not_pile_up(ledger, run):
    def timed_pids():
        return set(Table(ledger.probes._build.module, "run_times").read()[0])

    pid = run(["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=20000", "status=none"]).pid
    assert pid in timed_pids()
    ledger.probes.read()
    ledger.probes.read()
    assert pid not in timed_pids()
