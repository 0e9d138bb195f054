"""The inventory's result."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fastpath.monitor.accounting.accountant import Outputs
from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Deployment, Service
from fastpath.monitor.symbols.profiler import Subject


class Spent(NamedTuple):
    usage: Usage
    cpu_seconds: float
    readings: int  # that it covers: more than one if all its processes waited for their turn


@dataclass
class Step:
    """What one reading changed."""

    reading: int  # counted from 1
    now: float  # since boot
    wall: float
    traffic: dict[LiveDeployment, Outputs] = field(default_factory=dict)
    usage: dict[LiveService, Spent] = field(default_factory=dict)
    subjects: list[Subject] = field(default_factory=list)  # for the profiler
    changed: set[LiveDeployment] = field(default_factory=set)  # worth storing now
    inspected: set[LiveDeployment] = field(default_factory=set)  # their binaries became known
    forgotten: list[Service | Deployment] = field(default_factory=list)
