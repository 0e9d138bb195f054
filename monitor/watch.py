"""Probes, inventory and stacks together: the monitor without its database or its alerts."""

import contextlib
import os
import resource
import secrets
import time
from collections.abc import Set

from fastpath.monitor.accounting.accounts import Accounting
from fastpath.monitor.accounting.batching import Batcher
from fastpath.monitor.diagnosis import answers
from fastpath.monitor.errors import MonitorError
from fastpath.monitor.host.identity import Host
from fastpath.monitor.inventory.exclusion import Exclusion
from fastpath.monitor.inventory.identification import Identification
from fastpath.monitor.inventory.inventory import Inventory
from fastpath.monitor.inventory.steps import Step
from fastpath.monitor.records import Deployment, Overview
from fastpath.monitor.symbols.profiler import Profiler
from fastpath.monitor.symbols.symbolizer import Symbolizer
from fastpath.monitor.views import summaries
from fastpath.probes.loader import Probes
from fastpath.probes.reader import boot_time
from fastpath.probes.readings import Reading
from fastpath.probes.scope import Scope

MIN_DESCRIPTORS = 256


def require_descriptors() -> None:
    if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < MIN_DESCRIPTORS:
        raise MonitorError(
            f"the limit on open files is {limit}, and the monitor needs {MIN_DESCRIPTORS}",
            "raise it with `ulimit -n 1024`, or with LimitNOFILE= in a unit.",
        )


class Watch:
    """Watches from construction until `close`. Call `read` about once a second.

    This process is left out, and so are the children that it starts from now on.
    """

    def __init__(
        self,
        scope: Scope,
        engine: str = "auto",
        python_stacks: bool = False,
        secret: bytes | None = None,
        java_stacks: bool = False,
    ) -> None:
        require_descriptors()
        with contextlib.ExitStack() as stack:
            self.probes = stack.enter_context(Probes(scope, engine))
            self.probes.leave_out(os.getpid())
            self.symbolizer = stack.enter_context(
                Symbolizer(python_stacks, java_stacks=java_stacks)
            )
            self.profiler = Profiler(self.symbolizer)
            self._host = Host(secret or secrets.token_bytes(32))
            self.accounting = Accounting()
            self.identification = Identification(self._host)
            self.exclusion = Exclusion(self.probes)
            self.watched_share = 1.0  # of the last reading's time
            self.inventory = Inventory(self.identification, boot_time())
            self._resources = stack.pop_all()

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def read(self, batcher: Batcher | None = None) -> Step:
        """A caller that reads many times a second passes a batcher, drained for the last."""
        return self.file(self.gather(batcher))

    def gather(self, batcher: Batcher | None = None, urgent: Set[int] | None = None) -> Reading:
        """The slow half of `read`. It changes nothing that the other methods show."""
        reading = self.probes.read(urgent)
        self.watched_share = reading.watched_share
        reading = batcher.pass_on(reading) if batcher else reading
        known = self.inventory.processes
        reading = self.identification.let_in(reading, known)
        return self.exclusion.sift(reading, self.identification.identities, known)

    def file(self, reading: Reading) -> Step:
        self.inventory.file(self.profiler.collect())
        step = self.inventory.apply(self.accounting.account(reading), time.time())
        self.profiler.submit(step.subjects, step.now)
        self.inventory.file(self.profiler.collect())
        return step

    def finish_stacks(self, seconds: float = 2.0, deployments: list[str] | None = None) -> None:
        """Wait for the stacks that are being resolved: all, or those of these deployment ids."""
        self.profiler.wait(seconds, deployments)
        self.inventory.file(self.profiler.collect())

    def overview(self) -> Overview:
        return summaries.overview(self.inventory)

    def deployments(self, service_id: str) -> list[Deployment]:
        """With their totals, system calls, stacks and diagnosis. Newest first."""
        service = self.inventory.services[service_id]
        for deployment in service.deployments:
            deployment.record.diagnosis = answers.of_deployment(service, deployment)
        return [deployment.snapshot() for deployment in reversed(service.deployments)]

    def warnings(self) -> list[str]:
        return self.probes.warnings() + self._host.places.warnings(boot_time())

    def dropped(self) -> dict[str, int]:
        return {
            **self.probes.dropped(),
            **self.inventory.dropped,
            **self.profiler.dropped,
            **self.symbolizer.dropped(),
        }
