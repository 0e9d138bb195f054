import subprocess
import sys

STOPPED_AS_IT_FORKS = """
import os, signal, subprocess, time
from fastpath.cli.unwinding import raise_on
raise_on([signal.SIGTERM])
os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGTERM))
try:
    subprocess.run(["true"], preexec_fn=os.getpid)
    time.sleep(30)
finally:
    print("cleaned")
"""


def test_a_signal_that_comes_within_a_fork_still_stops_the_command():
    done = subprocess.run([sys.executable, "-c", STOPPED_AS_IT_FORKS], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (143, b"cleaned\n", b"")
