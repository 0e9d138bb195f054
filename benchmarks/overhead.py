"""What the probes add to a system call, to nginx and to Redis, beside other tracers.

.venv/bin/python -m benchmarks.overhead [--only SECTION ...] [--runs N] [--seconds S]
                                        [--engine NAME] [--portable]

The sections are calls, nginx, large, redis and idle, and together take about six minutes. Tracers
take turns on one pinned process, and a run's figure is the median over neighbouring turns, so that
drift cancels. Each run has a new process. Any other tracer on the machine spoils the result.
"""

import argparse
import contextlib
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.saturated import (
    CORES,
    busy_nginx,
    busy_redis,
    empty_tracepoint,
    measure,
    pinned,
    report,
    resumed,
    start_nginx,
)
from fastpath.probes import programs
from fastpath.probes.engines import ENGINES
from fastpath.probes.loader import Probes
from fastpath.probes.scope import Scope
from tests.support.daemon import Daemon
from tests.support.movements import build_mover
from tests.support.programs import MIB, Children, build_c, peer

SECTIONS = ("calls", "nginx", "large", "redis", "idle")
# What stopwatch.c calls it, what it is, and how many batches a turn has.
WORKS = {
    "unrelated": ("unrelated call", 400),
    "byte": ("1-byte read", 400),
    "bounce": ("each call of a 4 KiB bounce", 400),
    "threads": ("the same, beside a second thread", 400),
    "scattered": ("1-byte read, a new address each time", 400),
    "scattered_bulk": ("worst read: the same with 128 bytes", 400),
    "vectored": ("worst call: 1,024 one-byte vectors", 4),
}
TARGETS = {
    "unrelated": {"empty": "1.1x"},
    "byte": {"empty": "1.7x", "bpftrace": "0.6x"},
    "bounce": {"bpftrace": "0.6x"},
    "threads": {"bpftrace": None},
    "scattered": {"bpftrace": "1x"},
}
# The best batch of two threads is one in which the other stood still, so that row takes the p50.
COLUMNS = defaultdict(int, threads=1)
IDLE_PROCESSES, IDLE_SECONDS, IDLE_TARGET = 7000, 10, 5
BPFTRACE_CALLS = ("read", "write", "readv", "writev", "recvfrom", "sendto", "sendfile64", "splice")
BPFTRACE = """
%s /pid == %d && args->ret > 0/ { @bytes[pid] = sum(args->ret); @calls[pid] = count(); }
interval:s:1 { printf("ready\\n"); }
"""


class Stopwatch:
    def __init__(self, children, *wrapper):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = children.spawn(pinned(-1, *wrapper, build_c("stopwatch")), **pipes)

    def time(self, work, batches):
        """Nanoseconds a call: the best batch, p50, p99 and p99.9."""
        print(work, batches, file=self.process.stdin)
        return [float(word) for word in self.process.stdout.readline().split()]


@contextlib.contextmanager
def bpftrace(pid):
    events = ",".join(f"tracepoint:syscalls:sys_exit_{call}" for call in BPFTRACE_CALLS)
    mount = 'cd /sys/kernel/debug; [ -d tracing ] || mount -t debugfs none .; cd /; exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", mount, "sh", peer("bpftrace"), "-q", "-B", "line"]
    with subprocess.Popen(
        [*command, "-e", BPFTRACE % (events, pid)], stdout=subprocess.PIPE, text=True
    ) as tracer:
        try:
            if tracer.stdout.readline() != "ready\n":
                raise SystemExit("bpftrace did not start; see its message above.")
            yield
        finally:
            tracer.terminate()
            totals = tracer.stdout.read()
    assert f"@calls[{pid}]" in totals, "bpftrace counted nothing"


def time_calls(children, load):
    """One run: the nanoseconds added by each tracer to each work, in each of the columns."""
    stopwatch = Stopwatch(children)
    straced = Stopwatch(children, peer("strace"), "-c", "-o", os.devnull)
    added = defaultdict(list)

    def turn(name, tracer, watch=stopwatch, share=1):
        before = {work: stopwatch.time(work, batches) for work, (_, batches) in WORKS.items()}
        with tracer:
            for work, (_, batches) in WORKS.items():
                during = watch.time(work, max(1, batches // share))
                added[name, work].append([b - a for a, b in zip(before[work], during, strict=True)])
                added["untraced", work].append(before[work])

    with load(stopwatch.process.pid) as probes:
        probes.pause()
        for _ in range(3):
            probes.read()
            turn("empty", empty_tracepoint())
            turn("fastpath", resumed(probes))
        turn("bpftrace", bpftrace(stopwatch.process.pid))
        turn("strace -c", contextlib.nullcontext(), straced, share=40)
        assert probes.read().activities, "the probes counted nothing"
    return {k: [statistics.median(c) for c in zip(*v, strict=True)] for k, v in added.items()}


def report_calls(runs):
    tracers = ("untraced", "empty", "fastpath", "bpftrace", "strace -c")

    def row(title, work, column):
        times = (statistics.median(run[name, work][column] for run in runs) for name in tracers)
        print(f"{title:38}", *(f"{ns:10.0f}" for ns in times))

    print(f"{'ns of a call, and added to it':38}", *(f"{name:>10}" for name in tracers))
    for work, (title, _) in WORKS.items():
        row(title, work, COLUMNS[work])
    for column, name in enumerate(("p50", "p99", "p99.9"), 1):
        row(f"{name} of a 4 KiB bounce", "bounce", column)
    for work, targets in TARGETS.items():
        for other, target in targets.items():
            column = COLUMNS[work]
            ratios = [run["fastpath", work][column] / run[other, work][column] for run in runs]
            report(f"{WORKS[work][0]}, against {other}", ratios, "{:.2f}x", target)


def time_large_files(children, folder, load, seconds):
    """The probes add less than nginx's CPU time varies by, so this is their own run time.

    The kernel times every run on the host, so the client takes each reply in one call.
    """
    pid, port = start_nginx(children, folder, 16 * MIB)
    clock, reply = ~pid << 3 | 2, bytearray(17 * MIB)
    with load(pid) as probes, programs.timed():
        spent, cpu = probes.cost().nanoseconds, time.clock_gettime_ns(clock)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.sendall(b"GET /file HTTP/1.0\r\n\r\n")
                assert client.recv_into(reply, 0, socket.MSG_WAITALL) > 16 * MIB
        share = (probes.cost().nanoseconds - spent) / (time.clock_gettime_ns(clock) - cpu)
        assert probes.read().activities, "the probes counted nothing"
    return share


def report_server(title, runs, targets):
    def added(name):
        return [run[name] for run in runs]

    def against_empty(name):
        return [run[name] / run["empty"] for run in runs]

    report(f"{title}: the empty tracepoint", added("empty"), "{:+.1%}")
    report("  the probes", added("probes"), "{:+.1%}", targets.get("added"))
    report("  the probes, against it", against_empty("probes"), "{:.2f}x", targets.get("ratio"))
    shown = [run["estimated"] / run["probes"] for run in runs]
    report("  the status's estimate, against the probes", shown, "{:.2f}x")
    if "capped" in runs[0]:
        report("  an excluded process, against it", against_empty("excluded"), "{:.2f}x", "1.1x")
        report("  the probes, with --max-overhead 2%", added("capped"), "{:+.1%}", "+2%")


def measure_idle(children, folder):
    """The collector's CPU, when most processes do nothing in most seconds."""
    crowd = [build_mover("throng"), "ticking", IDLE_PROCESSES]
    throng = children.spawn(pinned(0, *crowd), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    throng.stdout.readline()
    with Daemon(folder, pids=[throng.pid]) as daemon:
        pid = daemon.client.status().collector_pid
        os.sched_setaffinity(pid, CORES[-1:])
        daemon.wait_for_readings(IDLE_SECONDS + 3)  # each process is named once
        cpu, began = time.clock_gettime(~pid << 3 | 2), time.monotonic()
        time.sleep(2 * IDLE_SECONDS)
        percent = 100 * (time.clock_gettime(~pid << 3 | 2) - cpu) / (time.monotonic() - began)
        tracked = daemon.client.status().maps["processes"].entries
    assert tracked >= IDLE_PROCESSES, f"only {tracked} processes were tracked"
    title = f"collector, {IDLE_PROCESSES:,} that write every {IDLE_SECONDS} s"
    print(f"{title:54}{percent:6.1f}%  of a core (target {IDLE_TARGET}%)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--runs", type=int, default=3, help="of each section but idle")
    parser.add_argument("--seconds", type=float, default=24, help="of a run's slices of nginx")
    parser.add_argument("--engine", choices=list(ENGINES), default="tracepoint")
    parser.add_argument("--portable", action="store_true", help="without direct loads")
    options = parser.parse_args()
    os.sched_setaffinity(0, CORES[:1])
    seconds = options.seconds

    def load(pid):
        return Probes(Scope((pid,)), options.engine, portable=options.portable)

    def repeat(run, times=options.runs):
        results = []
        for _ in range(times):
            with tempfile.TemporaryDirectory() as folder, Children() as children:
                results.append(run(children, Path(folder)))
        return results

    if "calls" in options.only:
        report_calls(repeat(lambda children, _: time_calls(children, load)))
    if "nginx" in options.only:
        can_cap = options.engine == "tracepoint"
        runs = repeat(lambda *place: measure(busy_nginx(*place), load, seconds, can_cap))
        report_server("nginx's CPU, 1 KiB files", runs, {"added": "+6%", "ratio": "1.8x"})
    if "large" in options.only:
        runs = repeat(lambda *place: time_large_files(*place, load, seconds / 6))
        report("nginx's CPU, 16 MiB files: the probes' timed runs", runs, "{:.2%}", "1%")
    if "redis" in options.only:
        runs = repeat(lambda *place: measure(busy_redis(*place), load, seconds / 2, False))
        report_server("Redis's CPU, GET", runs, {})
    if "idle" in options.only:
        repeat(measure_idle, times=1)


if __name__ == "__main__":
    main()
