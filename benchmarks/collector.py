"""The collector's CPU and memory with many busy processes, and its time until healthy.

.venv/bin/python -m benchmarks.collector [--readings N] [--starts N]
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.daemon import Daemon
from tests.support.programs import Children, build_c, wait_for

CORES = sorted(os.sched_getaffinity(0))
CPU_TARGETS = {100: 1, 1000: 4}  # busy processes, and percent of a core
MEMORY_TARGET_MIB = 150
START_TARGET_SECONDS = 2
SETTLING_READINGS = 30  # a new process is named once, and at first is in every reading


def is_healthy(daemon):
    try:
        return bool(daemon.get("/healthz"))
    except OSError:
        return False


def time_until_healthy(pid):
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        with Daemon(Path(folder), pids=[pid]) as daemon:
            wait_for(lambda: is_healthy(daemon), "the daemon to be healthy", interval=0.01)
            return time.monotonic() - began


def resident_mib(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def measure(count, readings):
    with tempfile.TemporaryDirectory() as folder, Children() as children:
        pinned = ["taskset", "-c", CORES[0], build_c("swarm"), count]
        swarm = children.spawn(pinned, stdout=subprocess.PIPE)
        swarm.stdout.readline()
        with Daemon(Path(folder), pids=[swarm.pid]) as daemon:
            pid = daemon.client.status().collector_pid
            os.sched_setaffinity(pid, CORES[-1:])
            daemon.wait_for_readings(SETTLING_READINGS)
            clock = ~pid << 3 | 2  # the process's CPU time
            cpu, began = time.clock_gettime(clock), time.monotonic()
            time.sleep(readings)  # asking for its status would add to the figure
            percent = 100 * (time.clock_gettime(clock) - cpu) / (time.monotonic() - began)
            now, peak = resident_mib(pid, "VmRSS"), resident_mib(pid, "VmHWM")
            tracked = daemon.client.status().maps["processes"].entries
            assert tracked >= count, f"only {tracked} processes were tracked"
    print(
        f"CPU with {count:5,} busy processes    {percent:6.2f}%    (target {CPU_TARGETS[count]}%)"
    )
    print(
        f"memory with them            {now:10.0f} MiB (target {MEMORY_TARGET_MIB}; peak {peak:.0f})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--readings", type=int, default=45, help="to average the CPU over")
    parser.add_argument("--starts", type=int, default=5, help="to take the median of")
    options = parser.parse_args()
    with Children() as children:
        idle = children.spawn(["sleep", "1h"])
        seconds = statistics.median(time_until_healthy(idle.pid) for _ in range(options.starts))
    print(f"time until healthy          {seconds:10.2f} s   (target {START_TARGET_SECONDS})")
    for count in CPU_TARGETS:
        measure(count, options.readings)


if __name__ == "__main__":
    main()
