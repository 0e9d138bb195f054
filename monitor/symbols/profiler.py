"""Has binaries inspected and sampled stacks resolved, and hands back the answers as they arrive."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from msgspec import structs

from fastpath.monitor.records import Deployment, FlowKey, Frame, Runtime, Stack
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.failures import FailureReason
from fastpath.monitor.symbols.frame_cache import FrameCache
from fastpath.monitor.symbols.frames import Named
from fastpath.monitor.symbols.sampling.sampler import Sampling
from fastpath.monitor.symbols.sampling.schedule import Moved, Plan, Schedule
from fastpath.monitor.symbols.symbolizer import BinaryInfo, Symbolizer
from fastpath.probes.abi import Path
from fastpath.probes.readings import StackSample

MAX_REQUESTS_A_READING = 8  # for copies; as many again for the stacks that no alert waits on

_CLASSES: dict[Path, Moved] = {
    Path.FAST: "fast",
    Path.BOUNCED: "bounced",
    Path.REBUFFERED: "rebuffered",
}
_COPIES = (Path.BOUNCED, Path.REBUFFERED)
_INTERPRETED = ("python", "java", "node")


class Subject(NamedTuple):
    """A process that begins a deployment, or whose stacks were sampled."""

    deployment: Deployment
    pid: int | None  # a live process with its memory map
    image: int
    samples: list[tuple[FlowKey, StackSample]]


class Inspected(NamedTuple):
    deployment: Deployment
    binary: BinaryInfo


class Recognised(NamedTuple):
    """By what it has mapped when it moves bulk, which is after it has loaded its plug-ins."""

    deployment: Deployment
    runtime: Runtime


class Resolved(NamedTuple):
    deployment: Deployment
    key: FlowKey | None  # unknown for a stack that was sampled by time
    stack: Stack


Answer = Inspected | Recognised | Resolved


class _Request(NamedTuple):
    deployment: Deployment
    future: Future[Any]
    note: Callable[[Any], None]
    urgent: bool = True


class Profiler:
    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self._pending: list[_Request] = []
        self._answers: list[Answer] = []
        self._frames = FrameCache()
        self._schedule = Schedule()
        self._now = 0.0
        self.dropped = Counter(unresolved_stacks=0)

    def submit(self, subjects: Iterable[Subject], now: float) -> None:
        self._now = now
        self._frames.sweep(now)
        # The newest deployment is the likeliest to be needed for an alert.
        subjects = sorted(subjects, key=lambda subject: -subject.deployment.started_at)
        for subject in subjects:
            if not subject.samples:
                self._inspect(subject)
            self._plan(subject)
        for urgent in True, False:
            budget = MAX_REQUESTS_A_READING
            for subject in subjects:
                budget -= self._name(subject, urgent, affordable=budget > 0)
        for plan in self._schedule.due(now):
            self._sample(plan)

    def collect(self) -> list[Answer]:
        """What has become known since the last call."""
        for request in [request for request in self._pending if request.future.done()]:
            self._pending = [other for other in self._pending if other is not request]
            request.note(request.future.result())
        answers, self._answers = self._answers, []
        return answers

    def wait(self, seconds: float, deployments: Iterable[str] | None = None) -> None:
        """Give time to all that is under way, or to the copies of these deployments, by id."""
        requests = self._pending
        if deployments is not None:
            wanted = set(deployments)
            requests = [r for r in requests if r.urgent and r.deployment.id in wanted]
        wait([request.future for request in requests], timeout=seconds)

    def _inspect(self, subject: Subject) -> None:
        def note(info: BinaryInfo) -> None:
            if info != BinaryInfo():  # otherwise a later process gets another try
                self._answers.append(Inspected(subject.deployment, info))

        if subject.pid:
            future = self._symbolizer.inspect(subject.pid)
            self._pending.append(_Request(subject.deployment, future, note))

    def _name(self, subject: Subject, urgent: bool, affordable: bool) -> bool:
        """Answer for its copies, or for its other stacks. Returns whether that took a request."""
        if not urgent and subject.deployment.runtime in _INTERPRETED:
            return False  # The kernel sees only the interpreter, which compares with nothing.
        unknown = []
        for key, sample in subject.samples:
            if (sample.path in _COPIES) != urgent:
                continue
            if frames := self._frames.get(subject.image, sample.stack):
                self._answer(subject, key, sample, frames)
            else:
                unknown.append((key, sample))
        if unknown and subject.pid and affordable:
            if subject.deployment.runtime is None:
                self._inspect(subject)
            self._resolve(subject._replace(samples=unknown), subject.pid, urgent)
            return True
        for key, sample in unknown:
            self.dropped["unresolved_stacks"] += sample.path == Path.BOUNCED
            self._answer(subject, key, sample, (), failures.BUSY if subject.pid else failures.GONE)
        return False

    def _resolve(self, subject: Subject, pid: int, urgent: bool) -> None:
        met: list[FailureReason] = []
        mapped: list[Runtime] = []

        def note(resolved: list[Named]) -> None:
            self._answers += [Recognised(subject.deployment, runtime) for runtime in mapped]
            for (key, sample), named in zip(subject.samples, resolved, strict=True):
                frames = named.frames
                whole = frames and all(frame.function for frame in frames)
                failure = met[0] if met and not whole else None
                if frames and not failure:  # or else the next sample gets another try
                    self._frames.put(subject.image, sample.stack, named)
                self._answer(subject, key, sample, frames, failure)

        stacks = [sample.stack for _, sample in subject.samples]
        future = self._symbolizer.resolve(pid, stacks, urgent, met.append, mapped.append)
        self._pending.append(_Request(subject.deployment, future, note, urgent))

    def _answer(
        self,
        subject: Subject,
        key: FlowKey,
        sample: StackSample,
        frames: tuple[Frame, ...],
        failure: FailureReason | None = None,
    ) -> None:
        # A fast stack without names is nothing to compare with, and explains nothing.
        if sample.path == Path.FAST and failure:
            return
        stack = Stack(
            side="read" if sample.reading else "write",
            frames=frames,
            weight=sample.bytes,
            moved=_CLASSES.get(sample.path, "other"),
            trouble=failure.words if failure else None,
        )
        if frames or failure:
            self._answers.append(Resolved(subject.deployment, key, stack))

    def _plan(self, subject: Subject) -> None:
        deployment = subject.deployment
        if not subject.pid or deployment.runtime not in failures.SWITCHED_OFF:
            return
        is_allowed = self._symbolizer.samples(deployment.runtime)
        for _, sample in sorted(subject.samples, key=lambda pair: pair[1].bytes):
            moved = _CLASSES.get(sample.path, "other")
            if is_allowed:
                self._schedule.note(deployment, subject.pid, moved, sample.bytes, self._now)
            elif moved != "fast":
                excuse = _excuse(moved, failures.SWITCHED_OFF[deployment.runtime])
                self._answers.append(Resolved(deployment, None, excuse))

    def _sample(self, plan: Plan) -> None:
        deployment, moved = plan.deployment, plan.moved

        def note(sampling: Sampling) -> None:
            stacks = [structs.replace(stack, moved=moved) for stack in sampling.stacks]
            hopeless = sampling.failure in (failures.NO_PY_SPY, *failures.OF_JVMS)
            plan.finish(sampling.telling, self._now, hopeless)
            if not stacks and plan.urgent:
                words = sampling.failure.words if sampling.failure else failures.NEVER_CAUGHT
                stacks = [_excuse(moved, words)]
            self._answers += [Resolved(deployment, None, stack) for stack in stacks]

        if deployment.runtime and (
            future := self._symbolizer.sample(deployment.runtime, plan.pid, plan.urgent)
        ):
            plan.running = True
            self._pending.append(_Request(deployment, future, note, plan.urgent))


def _excuse(moved: Moved, words: str) -> Stack:
    """Stands for the samples by time that there are not, and says why."""
    return Stack(side="write", frames=(), weight=0, unit="samples", moved=moved, trouble=words)
