"""Adds up readings, so that a test can compare totals."""

from collections import Counter, defaultdict

from fastpath.monitor.accounting.accountant import Accountant, flows_of
from fastpath.probes.abi import Path
from fastpath.probes.readings import unpack_calls
from tests.support.sources import spelt


class Account:
    """The totals of one task."""

    def __init__(self):
        self.task, self.exited, self.unseen, self.calls = None, False, 0, {}
        self.delivered, self.classes = Counter(), Counter()
        self.chunks, self.ports, self.stacks = Counter(), set(), []
        self.read, self.credited, self.tls = 0, Counter(), set()
        self.copied, self.start_files = 0, []
        self.sources = defaultdict(Counter)  # the samples' weights, by path and name
        self._accountant = Accountant()

    def add(self, activity):
        self.task, self.exited = activity.task, activity.exited
        self.unseen |= activity.unseen
        self.calls = unpack_calls(activity.calls)
        self.stacks += activity.stacks
        self.start_files += activity.start_files
        self.read += activity.read_bytes
        self.tls.update(activity.tls)
        for tally in activity.tallies:
            self.credited[tally.path.name.lower()] += tally.read
            source, target = tally.source.name.lower(), tally.target.name.lower()
            self.ports.add(tally.port)
            for sample in tally.sources:
                self.sources[tally.path.name.lower()][spelt(sample)] += sample.weight
            if tally.path > Path.BOUNCED:
                self.delivered[f"unmatched {target}"] += tally.bytes
            else:
                self.delivered[f"{tally.path.name.lower()} {source} {target}"] += tally.bytes
                self.delivered[f"unmatched {target}"] -= tally.reclaimed
                self.chunks[tally.chunk] += tally.bytes
        for usage in flows_of(self._accountant.sort(activity)).values():
            self.copied += usage.copied
            for name in ("fast", "bounced", "rebuffered", "other"):
                self.classes[name] += getattr(usage, name)


class Ledger:
    def __init__(self, probes):
        self.probes = probes
        probes.read()
        self._accounts = defaultdict(Account)
        self._dropped = Counter(probes.dropped())

    def accounts(self, *names):
        """Takes a reading. Returns the tasks with one of these names, or all, oldest first."""
        for activity in self.probes.read().activities:
            self._accounts[activity.task.serial].add(activity)
        found = [a for a in self._accounts.values() if not names or a.task.comm in names]
        return sorted(found, key=lambda account: account.task.started)

    def dropped(self):
        dropped = Counter(self.probes.dropped()) - self._dropped
        del dropped["lost_timings"]  # of the whole host, which another test's crowd can fill
        return dict(dropped)


def total(accounts, field="delivered"):
    return dict(sum((getattr(account, field) for account in accounts), Counter()))
