"""Python's own stacks, which the kernel cannot walk, from py-spy."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable

import msgspec
from msgspec import Struct

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.frames import MAX_FRAMES
from fastpath.monitor.symbols.messages import MAX_MESSAGE_BYTES, MAX_NAME_BYTES
from fastpath.monitor.symbols.sampling import activity

MAX_SECONDS = 1.8
MAX_WORKERS = 8  # that are sampled together; each costs py-spy time
_START_SECONDS = 0.2  # in which py-spy is not sampling yet
_MIN_SECONDS = 0.5
_CPU_SECONDS = 0.06  # of the process's; a run that has seen this much can end
_REPORT_SECONDS = 1.0
_RATE = 1000  # a light load gives a sample in one try of twenty
_MOVING_BYTES = 256 << 10
_THREAD_ID = re.compile(r"(?:Process \d+ )?Thread (\d+)\b")
_PROCESS_ID = re.compile(r"Process (\d+) ")
# Where a thread sleeps. py-spy takes it for running if it wakes during a sample, and often in a
# container or before Python 3.11, where it cannot ask the kernel.
_WAITING = re.compile(r"_?(wait\w*|select|poll|accept|sleep|acquire|get|join|worker)")
_WAITING_IN = re.compile(
    r"/(threading|selectors|socket|queue|futures/thread|connection|gunicorn/(workers/\w+|arbiter))\.py$"
)
_POOL = re.compile(r"/(threading|futures/\w+|asyncio/\w+)\.py$")

_Counts = Counter[tuple[Frame, ...]]


class _Frame(Struct):
    name: str
    file: str | None = None
    line: int | None = None


class _Shared(Struct):
    frames: list[_Frame]


class _Thread(Struct):
    name: str
    samples: list[tuple[int, ...]]  # indexes of frames, outermost first


class _Speedscope(Struct):
    shared: _Shared
    profiles: list[_Thread]


def program() -> str | None:
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    return shutil.which("py-spy", path=os.pathsep.join(folders))


def sample(pid: int, on_spawn: Callable[["subprocess.Popen[bytes]"], None]) -> _Counts:
    """Where the threads at work were, without pausing them."""
    if (path := program()) is None:
        raise failures.SamplingError(failures.NO_PY_SPY)
    if not hasattr(os, "memfd_create"):
        raise failures.SamplingError(failures.PY_SPY_FAILED)
    # Under a light load, the next request is unlikely to go to the same worker.
    family = activity.master_and_workers(pid)
    pids = family if 2 < len(family) <= 1 + MAX_WORKERS else [pid]
    before = activity.bytes_by_thread(pids)
    with open(os.memfd_create("py-spy"), "rb") as report:
        # The duration only ends a py-spy whose parent has died: it takes whole seconds.
        options = f"--nonblocking --full-filenames --format speedscope --rate {_RATE} --duration 3"
        options += " --subprocesses" * (len(pids) > 1)
        output = f"/proc/self/fd/{report.fileno()}"
        with subprocess.Popen(
            [path, "record", *options.split(), "--pid", str(pids[0]), "--output", output],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[report.fileno()],
            env={},
            start_new_session=True,
        ) as process:
            on_spawn(process)
            working = _record(process, pids)
        try:
            profile = msgspec.json.decode(report.read(MAX_MESSAGE_BYTES), type=_Speedscope)
            return _stacks(profile, pids[0], _bystanders(pids, before), working)
        except (msgspec.DecodeError, UnicodeError, IndexError) as error:
            gone = not activity.threads(pid)
            raise failures.SamplingError(
                failures.GONE if gone else failures.PY_SPY_FAILED
            ) from error


def shows_a_job(frames: tuple[Frame, ...]) -> bool:
    """A pool's thread that runs a function written in C, such as zlib's, shows only the pool."""
    return not all(_POOL.search(frame.file or "") for frame in frames)


def _record(process: "subprocess.Popen[bytes]", pids: list[int]) -> set[int]:
    """Returns the processes whose only thread was at work meanwhile."""
    start = time.monotonic()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_START_SECONDS)
    before = {pid: activity.cpu_seconds(pid) for pid in pids}
    used: dict[int, float] = {}
    while process.poll() is None and (age := time.monotonic() - start) < MAX_SECONDS:
        used = {pid: activity.cpu_seconds(pid) - before[pid] for pid in pids}
        if age >= _MIN_SECONDS and sum(used.values()) >= _CPU_SECONDS:
            break
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    try:
        process.wait(_REPORT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
    return {pid for pid in used if used[pid] >= _CPU_SECONDS and len(activity.threads(pid)) == 1}


def _bystanders(pids: list[int], before: dict[int, int]) -> set[int]:
    """Threads that read and wrote next to nothing while another did.

    The main thread is never one: an event loop there sends, uncounted, what its pool has read.
    """
    moved = {t: count - before.get(t, 0) for t, count in activity.bytes_by_thread(pids).items()}
    most = max(moved.values(), default=0)
    return {t for t in moved if most >= _MOVING_BYTES and moved[t] < most / 100} - set(pids)


def _stacks(report: _Speedscope, pid: int, bystanders: set[int], working: set[int]) -> _Counts:
    frames = [
        Frame(f.name[:MAX_NAME_BYTES], f.file and f.file[:MAX_NAME_BYTES], f.line or None)
        for f in report.shared.frames
    ]
    counts: _Counts = Counter()
    for thread in report.profiles:
        if (known := _THREAD_ID.match(thread.name)) and int(known[1]) in bystanders:
            continue
        places = Counter(filter(None, thread.samples))
        owner = int(named[1]) if (named := _PROCESS_ID.match(thread.name)) else pid
        if len(places) == 1 and not known and owner not in working:
            continue  # It never moved, and nothing else shows that it ran.
        for place, count in places.items():
            # py-spy adds a frame with no file for each process, and names it by its arguments.
            stack = tuple(frames[index] for index in place[::-1] if frames[index].file)
            if stack and not _waits(stack[0]):
                counts[stack[:MAX_FRAMES]] += count
    return counts


def _waits(frame: Frame) -> bool:
    name = (frame.function or "").rpartition(".")[2]
    return bool(_WAITING.fullmatch(name) and _WAITING_IN.search(frame.file or ""))
