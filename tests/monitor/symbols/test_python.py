import sys

import pytest

from fastpath.monitor.diagnosis.culprit import find_culprit
from fastpath.monitor.records import Culprit
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.symbolizer import Symbolizer
from tests.support import conda
from tests.support.programs import wait_for

PROGRAM = """\
import shutil
def send(source, sink):
    shutil.copyfileobj(source, sink)
print(0, flush=True)
send(open("/dev/zero", "rb"), open("/dev/null", "wb"))
"""


@pytest.mark.kernel
def test_py_spy_names_the_function_and_line(reporting, tmp_path):
    (script := tmp_path / "app.py").write_text(PROGRAM)
    pid, _ = reporting(sys.executable, script)
    announced = []
    with Symbolizer(python_stacks=True, on_spawn=announced.append) as symbolizer:
        culprit = wait_for(
            lambda: find_culprit(symbolizer.sample("python", pid).result().stacks, "python"),
            "samples",
        )
        assert announced and not symbolizer.pids()
    assert culprit == Culprit(caller="send", location=f"{script}:3", sampled_by="time")


POOL = """\
import os, time
def bounce():
    while True:
        os.write(sink, os.read(source, 65536))
source, sink = os.open("/dev/zero", os.O_RDONLY), os.open("/dev/null", os.O_WRONLY)
if not os.fork():
    bounce()
if not os.fork():
    print(os.getpid(), flush=True)
time.sleep(600)
"""


@pytest.fixture(params=["ours", pytest.param("3.10", marks=pytest.mark.full)])
def python(request):
    """Before 3.11, py-spy cannot tell a thread that runs from one that sleeps."""
    if request.param == "ours":
        return sys.executable
    return conda.environment("python", (f"python={request.param}",)) / "bin/python"


@pytest.mark.kernel
def test_a_workers_siblings_are_sampled_with_it_and_no_argument_is_kept(
    reporting, tmp_path, python
):
    (script := tmp_path / "app.py").write_text(POOL)
    _, idle = reporting(python, script, "hunter2")
    with Symbolizer(python_stacks=True) as symbolizer:
        stacks = wait_for(lambda: symbolizer.sample("python", idle).result().stacks, "samples")
    assert find_culprit(stacks, "python").caller == "bounce"
    assert {stack.frames[0].function for stack in stacks} == {"bounce"}
    assert "hunter2" not in repr(stacks)


@pytest.mark.kernel
def test_a_copy_on_one_line_is_named_though_the_stack_never_changes(reporting, tmp_path, python):
    (script := tmp_path / "app.py").write_text(
        POOL.partition("if not")[0] + "print(0, flush=True)\nbounce()\n"
    )
    pid, _ = reporting(python, script)
    with Symbolizer(python_stacks=True) as symbolizer:
        for _ in range(3):
            stacks = symbolizer.sample("python", pid).result().stacks
            assert find_culprit(stacks, "python").caller == "bounce"


def test_sampling_is_opt_in(symbolizer, spawn):
    assert symbolizer.sample("python", spawn(["sleep", "60"]).pid) is None
    assert not symbolizer.pids()


def test_a_failure_is_counted(spawn):
    with Symbolizer(python_stacks=True) as symbolizer:
        sampling = symbolizer.sample("python", spawn(["sleep", "60"]).pid).result()
        assert (sampling.stacks, sampling.failure) == ([], failures.PY_SPY_FAILED)
        assert symbolizer.dropped()["python_stacks_failed"] == 1
