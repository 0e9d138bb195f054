"""The stage's entry: from a reading to an account for each process in it. Pure."""

from typing import NamedTuple

from fastpath.monitor.accounting.accountant import Accountant, Outputs
from fastpath.monitor.accounting.inputs import Input, input_of
from fastpath.monitor.accounting.sources import Naming
from fastpath.monitor.accounting.usage import Usage, total
from fastpath.probes.readings import Activity, Reading, Signal


class Account(NamedTuple):
    activity: Activity
    outputs: Outputs
    usage: Usage  # of all its outlets
    cpu_seconds: float  # with its start, which the activity's leave out


class Accounts(NamedTuple):
    time: float  # since boot
    accounts: list[Account]
    signals: list[Signal]
    inputs: dict[int, list[Input]]  # by the serial of a task, where it or its master read any


class Accounting:
    def __init__(self) -> None:
        self.naming = Naming()
        self._accountants: dict[int, Accountant] = {}  # by the serial of a live task

    def account(self, reading: Reading) -> Accounts:
        accounts = [self._account(activity) for activity in reading.activities]
        inputs = {a.task.serial: self._inputs(a) for a in reading.activities if a.start_files}
        return Accounts(reading.time, accounts, reading.signals, inputs)

    def _inputs(self, activity: Activity) -> list[Input]:
        return [found for file in activity.start_files if (found := input_of(file, self.naming))]

    def _account(self, activity: Activity) -> Account:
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
        return Account(activity, outputs, usage, cpu_seconds or usage.copy_cpu)
