"""When a deployment is worth sampling, which costs it or the monitor something. Pure."""

from dataclasses import dataclass
from typing import Literal

from fastpath.monitor.records import Deployment

MIN_BYTES = 1 << 20  # a trickle, as of headers or a log, is not worth a run
FRESH_SECONDS = 6  # how long the kernel's last sample vouches for traffic
COPYING_REST_SECONDS = 300
HEALTHY_REST_SECONDS = 900
MAX_PLANS = 1024
_ENOUGH = {"python": 60, "java": 6}  # samples that can show a copy
_PROMPT_RUNS = 3  # that follow each other at once, since an alert is near

Moved = Literal["fast", "bounced", "rebuffered", "other"]


@dataclass
class Plan:
    deployment: Deployment
    pid: int
    moved: Moved
    seen: float
    bytes: int = 0
    due: float = 0.0
    runs: int = 0
    samples: int = 0
    running: bool = False

    @property
    def urgent(self) -> bool:
        return self.moved != "fast"

    def finish(self, samples: int, now: float, hopeless: bool = False) -> None:
        """Try again, ever less often, until the runs together have caught enough."""
        self.running, self.runs, self.samples = False, self.runs + 1, self.samples + samples
        rest = COPYING_REST_SECONDS if self.urgent else HEALTHY_REST_SECONDS
        if hopeless or self.samples >= _ENOUGH[str(self.deployment.runtime)]:
            self.bytes = self.runs = self.samples = 0
            self.due = now + rest
        elif self.runs >= _PROMPT_RUNS or not self.urgent:
            self.due = now + min(rest, 2 << min(self.runs, 10))


class Schedule:
    """A plan each for a deployment's fast calls, its copies, and its writes from memory."""

    def __init__(self) -> None:
        self._plans: dict[tuple[str, Moved], Plan] = {}

    def note(self, deployment: Deployment, pid: int, moved: Moved, count: int, now: float) -> None:
        key: tuple[str, Moved] = deployment.id, "bounced" if moved == "rebuffered" else moved
        plan = self._plans.pop(key, None) or Plan(deployment, pid, moved, now)
        plan.pid, plan.moved, plan.seen, plan.bytes = pid, moved, now, plan.bytes + count
        self._plans[key] = plan
        if len(self._plans) > MAX_PLANS:
            del self._plans[next(iter(self._plans))]

    def due(self, now: float) -> list[Plan]:
        """The newest deployment first. A healthy run never shares one with a run for an alert."""
        ready = [
            plan
            for plan in self._plans.values()
            if now >= plan.due and now - plan.seen <= FRESH_SECONDS and plan.bytes >= MIN_BYTES
        ]
        copying = {plan.deployment.id for plan in ready if plan.urgent}
        return sorted(
            (p for p in ready if not p.running and (p.urgent or p.deployment.id not in copying)),
            key=lambda plan: -plan.deployment.started_at,
        )
