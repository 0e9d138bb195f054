"""Some readings of one place, added up: what an alert shows, and what `accept` learns. Pure."""

from collections import Counter, defaultdict

from fastpath.monitor.accounting.outlets import CopierKey, Output
from fastpath.monitor.accounting.source_table import SourceTable, group_of
from fastpath.monitor.accounting.sources import UNKNOWN, Source
from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.baselines.places import Traffic
from fastpath.monitor.records import Route


class Observed:
    def __init__(self) -> None:
        self.seconds = 0.0
        self.usage: dict[Route | None, Usage] = defaultdict(Usage)
        self.sources = SourceTable()
        self.copiers: dict[CopierKey, float] = defaultdict(float)
        self.suspect: dict[CopierKey, SourceTable] = defaultdict(SourceTable)

    @property
    def blamed(self) -> Counter[CopierKey]:
        """The weight of each copier's suspect copies."""
        return Counter({k: round(sum(g.weight for g in t)) for k, t in self.suspect.items()})

    def note(self, output: Output, traffic: Traffic, suspect: set[Source], seconds: float) -> None:
        self.seconds += seconds
        for route, usage in output.usage.items():
            self.usage[route].add(usage)
        for source, portion in traffic.items():
            self.sources.add(portion.as_group(source))
            for copier, weight in portion.copies.items():
                self.copiers[copier._replace(exemption=None)] += weight
        for source, portion in output.sources.items():
            for copier, weight in portion.copies.items():
                # Estimated copies are judged as UNKNOWN, but have a likely source to show.
                judged = UNKNOWN if copier.how == "estimated" else source
                if judged in suspect and copier in traffic[judged].copies:
                    self.suspect[copier].add(group_of(source, 0, weight, portion.samples))

    def add(self, more: "Observed") -> None:
        self.seconds += more.seconds
        for route, usage in more.usage.items():
            self.usage[route].add(usage)
        for group in more.sources.copies():
            self.sources.add(group)
        for copier, table in more.suspect.items():
            for group in table.copies():
                self.suspect[copier].add(group)
        for copier, weight in more.copiers.items():
            self.copiers[copier] += weight
