"""What many instances of one service cost the collector, beside as many services.

python -m benchmarks.instances [--count N] [--readings N]
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.support.daemon import Daemon
from tests.support.programs import build_c, kill_group

TARGET_FACTOR = 1.5  # of what as many services cost
# Where each one's program is. A copy is another binary, and so a deployment of its own.
LAYOUTS = {
    "services": "{0}/service{0}",
    "instances of one binary": "0/files",
    "instances, each a deployment": "{0}/files",
}


def start(daemon, program):
    if not program.exists():
        program.parent.mkdir()
        shutil.copy(build_c("instance"), program)
    return daemon.spawn([program])


def measure(layout, count, readings):
    """Percent of a core, and the longest wait for a reading. One instance a second restarts."""
    with tempfile.TemporaryDirectory() as name, Daemon(folder := Path(name)) as daemon:
        programs = [folder / layout.format(index) for index in range(count)]
        clock = ~daemon.client.status().collector_pid << 3 | 2  # the process's CPU time
        cpu, began = time.clock_gettime(clock), time.monotonic()
        running = [start(daemon, program) for program in programs]
        longest, last = 0.0, time.monotonic()
        for index in range(readings):
            kill_group(running[index % count])
            running[index % count] = start(daemon, programs[index % count])
            daemon.wait_for_readings(1)
            if index % 5 == 4:
                daemon.get(f"/api/v1/services/{programs[0].name}")
            daemon.get("/api/v1/processes")
            longest, last = max(longest, time.monotonic() - last), time.monotonic()
        return 100 * (time.clock_gettime(clock) - cpu) / (last - began), longest


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--readings", type=int, default=45)
    options = parser.parse_args()
    print(f"{'':34}{'CPU':>7}{'longest reading':>17}   on {len(os.sched_getaffinity(0))} cores")
    costs = []
    for title, layout in LAYOUTS.items():
        percent, longest = measure(layout, options.count, options.readings)
        print(f"{f'{options.count} {title}':34}{percent:6.1f}%{longest:15.1f} s", flush=True)
        costs.append(percent)
    return max(costs) > TARGET_FACTOR * costs[0]


if __name__ == "__main__":
    sys.exit(main())
