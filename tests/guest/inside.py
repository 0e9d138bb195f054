"""In the guest, writes down what the probes saw: inside.py FOLDER MOVER RINGER STACKED PART..."""

import json
import os
import platform
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from fastpath.probes import engines, programs
from fastpath.probes.btf import Types
from fastpath.probes.errors import ProbeError
from fastpath.probes.library import load_bcc
from fastpath.probes.loader import Probes
from fastpath.probes.scope import Scope
from tests.support.ledger import Ledger, total
from tests.support.movements import (
    BY_RING,
    DELIVERED,
    READ,
    TURNS,
    UNDECODED,
    WORKERS,
    build_contenders,
)
from tests.support.sources import NAMED, named, sourcing
from tests.support.stacks import CALLERS, callers
from tests.support.start_files import files_read
from tests.support.ticks import CLOCKS, shares_of_ticks

folder, mover, ringer, stacked, *parts = sys.argv[1:]
CGROUP = Path("/sys/fs/cgroup/watched")
WAYS = [way for way in DELIVERED if way != "int80" or platform.machine() == "x86_64"]


def record(name, value):
    Path(folder, f"{name}.json").write_text(json.dumps(value))


def accounts_of(probes, program, way, cgroup=None):
    ledger = Ledger(probes)
    join = ["sh", "-c", f'echo 0 >{cgroup}/cgroup.procs && exec "$@"', "sh"] if cgroup else []
    subprocess.run([*join, program, *way.split()], check=True, input=b"")
    return ledger.accounts(Path(program).name), ledger.dropped()


def move(probes, way, cgroup=None, program=mover):
    accounts, dropped = accounts_of(probes, program, way, cgroup)
    return {"delivered": total(accounts), "dropped": dropped}


def account_of(probes, way, program=mover):
    return accounts_of(probes, program, way)[0][0]


def runs_for(probes, call):
    """How often a program runs during a thousand such calls, give or take the measuring."""
    with programs.timed():
        before = probes.cost().runs
        for _ in range(1000):
            call()
        middle = probes.cost().runs
        return (middle - before) - (probes.cost().runs - middle)


def rings(probes):
    if not probes.sees_io_uring:
        return {"ways": {}, "unseen": [account_of(probes, "read file tcp", ringer).unseen]}
    return {
        "ways": {way: move(probes, way, program=ringer) for way in BY_RING},
        "unseen": [account_of(probes, way, ringer).unseen for way in UNDECODED],
    }


def stacks(probes):
    return {way: callers(stacked, account_of(probes, way, stacked).stacks) for way in CALLERS}


def sources(probes):
    ledger, scratch = Ledger(probes), tempfile.mkdtemp()
    subprocess.run(sourcing(scratch, *NAMED), check=True)
    return named(ledger, scratch)


def ticks(probes):
    def run(command):
        subprocess.run(command, check=True)

    return {kind: shares_of_ticks(probes, kind, run, tempfile.mkdtemp()) for kind in CLOCKS}


def contend(probes):
    """What each of the workers that share a CPU was seen to do. No reading comes between."""
    ledger, before = Ledger(probes), probes.runs()
    command = ["chrt", "--other", "0", build_contenders(), WORKERS, TURNS, 2000]
    subprocess.run(list(map(str, command)), check=True)
    workers = sorted(
        (a for a in ledger.accounts("contenders") if a.calls), key=lambda a: a.task.pid
    )
    return {
        "delivered": [total([worker]) for worker in workers],
        "calls": [{name: c.calls for name, c in worker.calls.items()} for worker in workers],
        "dropped": ledger.dropped(),
        "runs": before and probes.runs()[0].done - before[0].done,
    }


def kprobe_owners():
    events = Path("/sys/kernel/tracing/kprobe_events").read_text()
    return sorted({int(pid) for pid in re.findall(r"fastpath_\w+_(\d+) ", events)})


def verified_instructions():
    details = "".join(p.read_text() for p in Path("/proc/self/fdinfo").iterdir() if p.exists())
    return max(map(int, re.findall(r"verified_insns:\s*(\d+)", details)), default=None)


def reuse_a_pid(probes):
    ledger = Ledger(probes)
    for way in ("sendfile", "read"):
        Path("/proc/sys/kernel/ns_last_pid").write_text("19999")
        subprocess.run([mover, way], check=True)
    return [(account.task.pid, total([account])) for account in ledger.accounts("mover")]


def follow_a_cgroup(probes):
    seen = {"warnings": probes.warnings(), "outside": move(probes, "sendfile"), "inside": []}
    for _ in range(2):
        ledger = Ledger(probes)  # no reading comes between making the cgroup and using it
        (CGROUP / "child").mkdir(parents=True)
        join = f"echo 0 >{CGROUP}/child/cgroup.procs && exec {mover} sendfile"
        subprocess.run(["sh", "-c", join], check=True)
        (CGROUP / "child").rmdir()
        CGROUP.rmdir()
        seen["inside"].append(total(ledger.accounts("mover")))
    return seen


def killed():
    """A kprobe monitor of one cgroup, with too few return slots, that ends by SIGKILL."""
    if child := os.fork():
        os.waitpid(child, 0)
        return record("killed", {"pid": child, "owners": kprobe_owners()})
    engines.kprobes._MAXACTIVE = 64
    probes = Probes(Scope(cgroups=(str(CGROUP),)), "kprobe")
    record("cgroup", follow_a_cgroup(probes))
    CGROUP.mkdir()
    record("starved", move(probes, "blocked_readers", CGROUP))
    return os.kill(os.getpid(), signal.SIGKILL)


def whole_host(engine):
    with Probes(Scope(), engine) as probes, open("/dev/zero", "rb", buffering=0) as zeros:
        reads = {way: account_of(probes, way) for way in READ}
        seen = {
            "engine": probes.engine,
            "system": [platform.machine(), load_bcc().__version__, sysconfig.get_python_version()],
            "pid": os.getpid(),
            "owners": kprobe_owners(),
            "instructions": verified_instructions(),
            "ways": {way: move(probes, way) for way in WAYS},
            "features": [probes.loads, probes.sees_io_uring, probes.rejections],
            "read": {way: [account.read, +account.credited] for way, account in reads.items()},
            "rings": rings(probes),
            "sources": sources(probes),
            "ticks": ticks(probes),
            "stacks": stacks(probes),
            "start_files": files_read(probes, tempfile.mkdtemp()),
            "contended": platform.machine() == "x86_64" and contend(probes),
            "ktls": KTLS and move(probes, "ktls"),
            "runs": [runs_for(probes, os.getppid), runs_for(probes, lambda: zeros.read(1))],
            "reuse": reuse_a_pid(probes),
        }
    record(engine, seen | {"owners_after": kprobe_owners()})


def fallback():
    """The kernel refuses a tracepoint that it lacks."""
    engines.TracepointEngine.tracepoint = "no_such_tracepoint"
    with Probes(Scope(), "auto") as probes:
        record("fallback", [probes.engine, probes.fallback_reason, move(probes, "sendfile")])


def preempting():
    """Why fexit is refused in each state of a kernel that chooses whether to preempt."""

    def refusal():
        try:
            return engines.FexitEngine.require_support(types)
        except ProbeError as error:
            return error.cause

    types, mode = Types(), Path("/sys/kernel/debug/sched/preempt")
    seen = {"fixed": b"tramp_linked" in Path("/sys/kernel/btf/vmlinux").read_bytes()}
    for name in ("full", "voluntary"):
        mode.write_text(name)
        seen[name] = refusal()
    subprocess.run(["mount", "-t", "tmpfs", "hidden", mode.parent], check=True)
    seen["hidden"] = refusal()
    Path(f"/boot/config-{platform.release()}").write_text("CONFIG_PREEMPT_VOLUNTARY=y\n")
    seen["built voluntary"] = refusal()
    record("preempting", seen)


KTLS = not subprocess.run(["modprobe", "-q", "tls"]).returncode  # Debian's 5.10 has none
PARTS = {"killed": killed, "fallback": fallback, "preempting": preempting}
for part in parts:
    PARTS.get(part, lambda engine=part: whole_host(engine))()
