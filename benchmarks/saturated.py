"""What the probes add to the CPU time of a saturated server. It is part of `overhead`."""

import contextlib
import ctypes
import os
import random
import re
import statistics
import struct
import subprocess
import time
from collections import defaultdict
from functools import partial
from itertools import count, pairwise, takewhile
from pathlib import Path

from fastpath.monitor.health.overhead import Budget, Payer
from fastpath.probes import programs
from fastpath.probes.architectures import this_architecture
from fastpath.probes.duty_cycle import DutyCycle
from tests.support.programs import free_port, peer, wait_for_port

CORES = sorted(os.sched_getaffinity(0))
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; sendfile on; keepalive_requests 100000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; root .; }
}
"""
SLICE_SECONDS, WARM_SECONDS = 0.02, 3
MAX_OVERHEAD = 0.02
_SOFTWARE, _TASK_CLOCK = 1, 1


def pinned(core, *command):
    return ["taskset", "-c", CORES[core], *command]


def start_nginx(children, folder, size):
    port = free_port()
    (folder / "config").write_text(NGINX % port)
    (folder / "file").write_bytes(os.urandom(size))
    command = pinned(-1, peer("nginx"), "-e", "stderr", "-p", folder, "-c", "config")
    pid = children.spawn(command).pid
    wait_for_port(port)
    return pid, port


def busy_nginx(children, folder):
    pid, port = start_nginx(children, folder, 1024)
    wrk = [peer("wrk"), "-t1", "-c16", "-d1h", f"http://127.0.0.1:{port}/file"]
    children.spawn(pinned(0, *wrk), stdout=subprocess.DEVNULL)
    return pid


def busy_redis(children, folder):
    """GET of a key that is not there, so that every reply is the same."""
    port = free_port()
    server = [peer("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    pid = children.spawn(pinned(-1, *server), cwd=folder, stdout=subprocess.DEVNULL).pid
    wait_for_port(port)
    client = [peer("redis-benchmark"), "-h", "127.0.0.1", "-p", port, "-c", 16, "-n", 10**9, "-q"]
    children.spawn(pinned(0, *client, "-t", "get"), stdout=subprocess.DEVNULL)
    return pid


@contextlib.contextmanager
def empty_tracepoint():
    program = programs.load("nothing", programs.RETURN_ZERO, programs.ProgramType.RAW_TRACEPOINT)
    link = programs.attach(program, "sys_exit")
    yield
    os.close(link)
    os.close(program)


@contextlib.contextmanager
def resumed(probes):
    probes.resume()
    yield
    probes.pause()


@contextlib.contextmanager
def metered(pid):
    """Gives its CPU time and the bytes that it wrote, which stand for requests.

    By a perf event, since the CPU clock of a process that is running moves only once a tick.
    """
    attributes = struct.pack("IIQ48x", _SOFTWARE, 64, _TASK_CLOCK)
    call, arguments = this_architecture().perf_syscall, map(ctypes.c_long, (pid, -1, -1, 0))
    if (event := ctypes.CDLL(None).syscall(ctypes.c_long(call), attributes, *arguments)) < 0:
        raise SystemExit("the kernel refused a perf event; run this as root.")

    def meter():
        written = re.search(r"wchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1]
        return struct.unpack("Q", os.read(event, 8))[0], int(written)

    yield meter
    os.close(event)


def cost(before, after):
    """None if it served nothing."""
    return (after[0] - before[0]) / (after[1] - before[1]) if after[1] > before[1] else None


def slice_cost(meter):
    time.sleep(SLICE_SECONDS / 10)  # in which the client catches up
    before = meter()
    time.sleep(SLICE_SECONDS)
    return cost(before, meter())


def compare(meter, tracers, read, seconds):
    """The share that each adds: the median over its slices, each against the two beside it."""
    added, before = defaultdict(list), slice_cost(meter)
    end = time.monotonic() + seconds
    for turn in takewhile(lambda _: time.monotonic() < end, count(1)):
        if turn % round(1 / SLICE_SECONDS) == 0:
            read()  # once in each second that they have watched, since a reading renews sampling
        for name in random.sample([*tracers], len(tracers)):
            with tracers[name]():
                during = slice_cost(meter)
            after = slice_cost(meter)
            if before and during and after:
                added[name].append(2 * during / (before + after) - 1)
            before = after
    return {name: statistics.median(shares) for name, shares in added.items()}


def estimated(probes, pid):
    """The overhead that the status would show."""
    budget = Budget()
    with resumed(probes):
        probes.overheads()
        for _ in range(WARM_SECONDS):
            time.sleep(1)
            budget.note(paid_by(probes, pid), 1, 1.0)
    return budget.cost.services[0].overhead


def paid_by(probes, pid):
    probes.read()
    return [(Payer("server"), each) for each in probes.overheads() if each.pid == pid]


def capped(meter, probes, pid, seconds):
    """Under the daemon's own budget. Each window, with attaching, is compared with its gap."""
    budget, edges = Budget(), []
    budget.limit = MAX_OVERHEAD

    def set_gap(begins):
        if begins:
            probes.pause()
        edges.append(meter())
        if not begins:
            probes.resume()

    probes.resume()
    probes.overheads()
    with contextlib.closing(DutyCycle(set_gap)) as cycle:
        for second in range(WARM_SECONDS + round(seconds)):
            time.sleep(1)
            budget.note(paid_by(probes, pid), 1, cycle.take_share())
            cycle.set_share(budget.share)
            if second < WARM_SECONDS:
                warm = len(edges) // 2 * 2
    probes.pause()

    spans = list(pairwise(edges[warm:]))
    pairs = zip(spans[::2], spans[1::2], strict=False)
    ratios = [cost(*window) / cost(*gap) for gap, window in pairs if cost(*gap) and cost(*window)]
    if not ratios:
        return None  # the cap never came into force
    watched = sum(after[1] - before[1] for before, after in spans[1::2])
    return (statistics.median(ratios) - 1) * watched / (edges[-1][1] - edges[warm][1])


def measure(pid, load, seconds, with_limits):
    """One run. `with_limits` adds the process as an excluded one, and under `max_overhead`."""
    with contextlib.ExitStack() as stack:
        meter = stack.enter_context(metered(pid))
        names = ("probes", "excluded") if with_limits else ("probes",)
        loaded = {name: stack.enter_context(load(pid)) for name in names}
        time.sleep(WARM_SECONDS)  # a new process is looked at more closely
        for name, probes in loaded.items():
            tasks = [activity.task for activity in probes.read().activities]
            assert tasks, "the probes counted nothing"
            if name == "excluded":
                probes.exclude(tasks)
            probes.pause()

        tracers = {name: partial(resumed, probes) for name, probes in loaded.items()}
        tracers["empty"] = empty_tracepoint
        added = compare(meter, tracers, lambda: [p.read() for p in loaded.values()], seconds)
        added["estimated"] = estimated(loaded["probes"], pid)
        if with_limits:
            assert not loaded["excluded"].read().activities, "an excluded process was counted"
            added["capped"] = capped(meter, loaded["probes"], pid, seconds / 2)
    return added


def report(title, figures, form, target=None):
    """The median of the runs, and their range."""
    if None in figures:
        print(f"{title:54}not measured, since the cap did not come into force")
        return
    middle, low, high = (form.format(f(figures)) for f in (statistics.median, min, max))
    target = f"; target {target}" if target else ""
    print(f"{title:54}{middle:>7}  ({low} to {high} in {len(figures)} runs{target})", flush=True)
