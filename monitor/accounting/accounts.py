"""The stage's entry: from a reading to an account for each process in it. Pure."""

from collections import deque
from itertools import islice
from typing import NamedTuple

from fastpath.monitor.accounting.accountant import Accountant, Outputs
from fastpath.monitor.accounting.inputs import Input, input_of
from fastpath.monitor.accounting.scaling import Scaler
from fastpath.monitor.accounting.sources import Naming
from fastpath.monitor.accounting.usage import Usage, total
from fastpath.probes.readings import Activity, Reading, Signal

_SHARE_READINGS = 60


class Account(NamedTuple):
    activity: Activity
    outputs: Outputs
    usage: Usage  # of all its outlets
    cpu_seconds: float  # with its start, which the activity's leave out
    watched_share: float = 1.0  # of the time; below 1, its figures were scaled up


class Accounts(NamedTuple):
    time: float  # since boot
    accounts: list[Account]
    signals: list[Signal]
    inputs: dict[int, list[Input]]  # by the serial of a task, where it or its master read any


class Accounting:
    def __init__(self) -> None:
        self.naming = Naming()
        self._accountants: dict[int, Accountant] = {}  # by the serial of a live task
        self._scalers: dict[int, Scaler] = {}  # of those that have run through a gap
        self._shares: deque[float] = deque(maxlen=_SHARE_READINGS)

    def account(self, reading: Reading) -> Accounts:
        self._shares.append(reading.watched_share)
        accounts = [self._account(activity) for activity in reading.activities]
        inputs = {a.task.serial: self._inputs(a) for a in reading.activities if a.start_files}
        return Accounts(reading.time, accounts, reading.signals, inputs)

    def _inputs(self, activity: Activity) -> list[Input]:
        return [found for file in activity.start_files if (found := input_of(file, self.naming))]

    def _account(self, activity: Activity) -> Account:
        activity, share = self._scale(activity)
        task, cpu_seconds = activity.task, activity.cpu_seconds
        if task.serial not in self._accountants:
            self._accountants[task.serial] = Accountant(self.naming)
            if task.pid == task.origin_pid and not activity.exited:
                activity.cpu_seconds = None  # starting up is not the cost of copying
        outputs = self._accountants[task.serial].sort(activity)
        if activity.exited:
            del self._accountants[task.serial]
        for outlet, output in outputs.items():
            output.instances[outlet.port] = task.origin_pid
        usage = total(usage for output in outputs.values() for usage in output.usage.values())
        return Account(activity, outputs, usage, cpu_seconds or usage.copy_cpu, share)

    def _scale(self, activity: Activity) -> tuple[Activity, float]:
        serial, share = activity.task.serial, self._shares[-1]
        if activity.readings > 1:
            share = sum(islice(reversed(self._shares), activity.readings)) / activity.readings
        if share < 1 and serial not in self._scalers:
            self._scalers[serial] = Scaler(activity.calls if serial in self._accountants else b"")
        scaler = self._scalers.pop(serial, None) if activity.exited else self._scalers.get(serial)
        return scaler.scale(activity, share) if scaler else activity, share
