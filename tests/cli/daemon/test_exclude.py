"""The setting `exclude`, on a real daemon."""

import signal
import subprocess
import sys

import pytest

from tests.support.daemon import Daemon
from tests.support.programs import MIB, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = pytest.mark.kernel

# Each request is served by a fork. A line of input turns it into another program.
FORKER = """
import os, select, sys
while not select.select([0], [], [], 0.02)[0]:
    if not os.fork():
        os.write(os.memfd_create("out"), bytes(1000))
        os._exit(0)
    os.wait()
os.read(0, 1)
os.execv(sys.executable, [sys.executable, sys.argv[1], sys.argv[1]])
"""


def names(daemon):
    return {process["service"] for process in daemon.get("/api/v1/processes")["processes"]}


def test_excluded_programs_are_left_until_they_exec_or_the_setting_changes(tmp_path):
    file = make_file(tmp_path / "file", MIB)
    for script in "cache-1.py", "successor.py":
        (tmp_path / script).write_text(FORKER)
    with Daemon(tmp_path, config='exclude = ["cache*", "early", "/bin/x"]') as daemon:
        command = [sys.executable, tmp_path / "cache-1.py", tmp_path / "successor.py"]
        forker = daemon.spawn(command, stdin=subprocess.PIPE)
        early, late = (
            Copier(daemon.spawn, tmp_path, name, "-file", file).deploy("raw")
            for name in ("early", "late")
        )
        with Load(early, mib_per_second=8), Load(late, mib_per_second=8):
            wait_for(lambda: "late" in names(daemon), "the program that is not excluded")
            daemon.wait_for_readings(4)
            assert not names(daemon) & {"cache-1.py", "early"}
            assert daemon.client.status().unmatched_rules == ["exclude (/bin/x)"]
            assert daemon.client.status().maps["processes"].entries < 10  # none for the forks

            daemon.config.write_text('exclude = ["cache*", "late"]')
            daemon.process.send_signal(signal.SIGHUP)
            wait_for(lambda: "early" in names(daemon), "the program that is watched again")
            left = daemon.process_view(late.process.pid)
            daemon.wait_for_readings(2)
            assert daemon.process_view(late.process.pid)["bytes"] == left["bytes"]

        forker.stdin.write(b"x")
        forker.stdin.flush()
        wait_for(lambda: "successor.py" in names(daemon), "what the excluded program became")
