"""The measure of coverage agrees with coverage.py, even of a process that is killed."""

import subprocess
import sys

from coverage import Coverage

from tests.support import line_coverage

SAMPLE = '''\
"""A docstring."""
import functools

@functools.cache
def kind(value):
    try:
        match 1 // value:
            case 1:
                return "one"
            case _:
                return "never"
    except ZeroDivisionError:
        return (
            "zero"
        )

kind(1), kind(0)
'''
KILLED = "import os, sys; sys.path.append(sys.argv[1]); import sample; os.kill(os.getpid(), 9)"


def test_a_killed_process_is_measured_as_coverage_measures_one_that_exits(tmp_path):
    (sample := tmp_path / "sample.py").write_text(SAMPLE)
    status, ran = line_coverage.measure([sys.executable, "-I", "-c", KILLED, tmp_path], [sample])
    assert status == -9

    subprocess.run([sys.executable, "-m", "coverage", "run", sample], cwd=tmp_path, check=True)
    traced = Coverage(tmp_path / ".coverage", config_file=False)
    traced.load()
    _, statements, _, missed, _ = traced.analysis2(str(sample))
    assert ran[str(sample)] == set(statements) - set(missed)
    assert missed == [10, 11]
