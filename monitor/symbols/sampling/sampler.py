"""Runs the samplers, a few at a time, with room always kept for a deployment that copies."""

import contextlib
import logging
import subprocess
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from fastpath.monitor.records import Frame, Runtime, Stack
from fastpath.monitor.symbols import failures, pyspy
from fastpath.monitor.symbols.failures import FailureReason, SamplingError
from fastpath.monitor.symbols.sampling import jvm

MAX_URGENT = 3
MAX_UNHURRIED = 1
MAX_STACKS = 24  # from one run

_SAMPLERS = {"python": pyspy.sample, "java": jvm.sample}
_CAN_TELL = {"python": pyspy.shows_a_job, "java": jvm.shows_source}
_log = logging.getLogger(__name__)


class Sampling(NamedTuple):
    stacks: list[Stack]  # heaviest first; `side` and `moved` say nothing
    failure: FailureReason | None = None
    telling: int = 0  # samples that can show a copy


class Sampler:
    def __init__(
        self, on_spawn: Callable[[int], None], on_drop: Callable[[FailureReason], None]
    ) -> None:
        self._on_spawn, self._on_drop = on_spawn, on_drop
        self._lock = threading.Lock()
        self._runs: dict[threading.Thread, bool] = {}  # and whether each is urgent
        self._helpers: dict[threading.Thread, subprocess.Popen[bytes]] = {}
        self._closed = False

    def start(self, runtime: Runtime, pid: int, urgent: bool) -> Future[Sampling] | None:
        future: Future[Sampling] = Future()
        thread = threading.Thread(
            target=lambda: future.set_result(self._run(runtime, pid)), name="sampler", daemon=True
        )
        with self._lock:
            alike = list(self._runs.values()).count(urgent)
            if self._closed or alike >= (MAX_URGENT if urgent else MAX_UNHURRIED):
                return None
            self._runs[thread] = urgent
            thread.start()
        return future

    def pids(self) -> set[int]:
        with self._lock:
            return {helper.pid for helper in self._helpers.values() if helper.returncode is None}

    def close(self) -> None:
        with self._lock:
            self._closed = True
            helpers, threads = list(self._helpers.values()), list(self._runs)
        for helper in helpers:
            with contextlib.suppress(PermissionError):  # it has a time limit of its own
                helper.kill()
        for thread in threads:
            thread.join(2)

    def _run(self, runtime: Runtime, pid: int) -> Sampling:
        counts: Counter[tuple[Frame, ...]] = Counter()
        failure = None
        try:
            counts = _SAMPLERS[runtime](pid, self._started)
        except SamplingError as error:
            failure = error.failure
        except OSError as error:
            failure = failures.of_error(error)
        except Exception:
            _log.exception("could not sample process %d", pid)
            failure = FailureReason(f"{runtime}_stacks_failed", "sampling failed, as the log tells")
        if failure:
            self._on_drop(failure)
        with self._lock:
            del self._runs[threading.current_thread()]
            self._helpers.pop(threading.current_thread(), None)
        stacks = [
            Stack(side="write", frames=frames, weight=count, unit="samples")
            for frames, count in counts.most_common(MAX_STACKS)
        ]
        telling = (s.weight for s in stacks if _CAN_TELL[runtime](s.frames))
        return Sampling(stacks, failure, sum(telling))

    def _started(self, helper: "subprocess.Popen[bytes]") -> None:
        with self._lock:
            self._helpers[threading.current_thread()] = helper
            if self._closed:
                helper.kill()
        self._on_spawn(helper.pid)
