"""The worker is unprivileged and disposable, and the caller never waits for it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fastpath.monitor.symbols import sandbox
from fastpath.monitor.symbols.frames import Named
from fastpath.monitor.symbols.symbolizer import MAX_QUEUED, BinaryInfo, Symbolizer
from tests.support.programs import wait_for

ME = os.getpid()


def code_address():
    line = next(row for row in Path("/proc/self/maps").read_text().splitlines() if " r-xp " in row)
    return int(line.partition("-")[0], 16) + 64


@pytest.fixture
def started():
    """A symbolizer, its worker's PID, and every PID that it has announced."""
    announced = []
    with Symbolizer(on_spawn=announced.append) as symbolizer:
        assert symbolizer.pids() == set()
        assert symbolizer.inspect(ME).result().build_id
        (worker,) = symbolizer.pids()
        yield symbolizer, worker, announced
    assert not [pid for pid in announced if Path(f"/proc/{pid}").exists()]


def test_the_worker_has_no_privileges(started):
    _, worker, announced = started
    assert announced == [worker]
    rows = Path(f"/proc/{worker}/status").read_text().splitlines()
    status = {name: values for name, *values in map(str.split, rows)}
    assert "0" not in status["Uid:"]
    assert int(status["CapPrm:"][0], 16) == 0
    assert status["NoNewPrivs:"] == ["1"]
    assert str(512 << 20) in Path(f"/proc/{worker}/limits").read_text()


def test_the_caller_never_imports_a_parser():
    script = """
import os, sys
from fastpath.monitor.symbols.symbolizer import Symbolizer
with Symbolizer() as symbolizer:
    assert symbolizer.inspect(os.getpid()).result().build_id
print([name for name in sys.modules if "elftools" in name or "pclntab" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"


def test_a_binary_is_inspected_once(started):
    symbolizer, worker, _ = started
    os.kill(worker, signal.SIGSTOP)
    assert symbolizer.inspect(ME).result(timeout=0).build_id


def test_a_dead_worker_is_replaced(started):
    symbolizer, worker, announced = started
    os.kill(worker, signal.SIGKILL)
    wait_for(lambda: not symbolizer.pids(), "the worker to die")
    assert symbolizer.resolve(ME, [(code_address(),)]).result()[0].frames
    assert len(announced) == 2
    assert not any(symbolizer.dropped().values())


def test_an_overrun_is_cut_short_and_counted(started, spawn, monkeypatch):
    symbolizer, worker, announced = started
    os.kill(worker, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(sandbox, "REQUEST_SECONDS", 0.1)
        (frame,) = symbolizer.resolve(ME, [(code_address(),)]).result()[0].frames
    assert frame.function is None
    assert symbolizer.dropped()["symbols_timed_out"] == 1
    assert symbolizer.inspect(spawn(["sleep", "60"]).pid).result().build_id
    assert len(announced) == 2


def test_the_queue_is_bounded_and_closing_settles_it(started):
    symbolizer, worker, _ = started
    before = len(os.listdir("/proc/self/fd"))
    os.kill(worker, signal.SIGSTOP)
    address = code_address()
    futures = [symbolizer.resolve(ME, [(address,)]) for _ in range(MAX_QUEUED + 11)]
    assert symbolizer.dropped()["symbols_queue_full"] in (10, 11)
    symbolizer.close()
    assert all(len(future.result(timeout=30)) == 1 for future in futures)
    assert len(os.listdir("/proc/self/fd")) < before


def test_a_vanished_process_is_unknown(symbolizer, spawn):
    process = spawn(["true"])
    process.wait()
    assert symbolizer.inspect(process.pid).result() == BinaryInfo()
    assert symbolizer.resolve(process.pid, [(1, 2), (3,)]).result() == [Named(), Named()]
    assert symbolizer.dropped()["symbols_process_gone"] == 1
