"""Says what a table of sources holds in a few rows, such as `/srv/www/history/**` (.gif). Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

from fastpath.monitor.accounting.outlets import Outlet, Output
from fastpath.monitor.accounting.source_table import MANY, SourceTable, pooled
from fastpath.monitor.accounting.sources import MEMORY, Source
from fastpath.monitor.records import FAST_SHARE, SourceGroup, SourceShare

MAX_PORTS = 16
MAX_ROWS = 20  # for one port
MAX_ENDINGS = 6
LEAST_READINGS = 3  # with fewer, a folder is shown as going both ways if its ending does

_UNSAMPLED = {"file": "files not sampled", "upstream": "sockets not sampled"}
_NAMELESS = {"clients": "clients", "memory": "memory", "unknown": "an unknown source"}

Groups = Sequence[SourceGroup]


def listing(groups: Iterable[SourceGroup], port: int | None) -> list[SourceShare]:
    """The heaviest first. What was generated has no source, and is left out."""
    relayed = [group for group in groups if group.kind != "memory"]
    mixed = {(g.ending, g.small) for g in relayed if g.travels == "both"}
    by_travel = defaultdict(list)
    for group in relayed:
        doubtful = group.readings < LEAST_READINGS and (group.ending, group.small) in mixed
        by_travel["both" if doubtful else group.travels].append(group)
    whole, rows = sum(group.weight for group in relayed), []
    for travel, members in by_travel.items():
        others = [g for other, alike in by_travel.items() if other != travel for g in alike]
        rows += named(members, others, whole, port)
    return sorted(rows, key=lambda row: -row.share)[:MAX_ROWS]


def named(members: Groups, others: Groups, whole: float, port: int | None) -> list[SourceShare]:
    """The fewest rows that cover the members, and next to none of the others.

    A row whose share rounds to 0 is left out.
    """
    files = [g for g in members if g.kind == "file" and g.ending is not None]
    rest = [g for g in members if g.kind != "file" or g.ending is None]
    parts = [*(_cover(files, others) if files else ()), *((_name(g), [g]) for g in rest)]
    rows = (_row(name, groups, whole, port) for name, groups in parts)
    return sorted((row for row in rows if row.share), key=lambda row: -row.share)


def covers(row: SourceShare, group: SourceGroup) -> bool:
    """Whether the group is among those that the row names."""
    if group.kind != "file" or group.ending is None:
        return (group.kind, _name(group)) == (row.kind, row.name)
    *folder, last = row.name.split("/")[1:] or [""]
    deep_enough = len(group.path) == len(folder) or (last == "**" and len(group.path) > len(folder))
    within = all(name in ("*", own) for name, own in zip(folder, group.path, strict=False))
    return deep_enough and within and group.ending in row.endings


def _cover(members: Groups, others: Groups) -> Iterator[tuple[str, Groups]]:
    levels = zip(*(group.path for group in members), strict=False)
    folder = tuple(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
    families = {(group.ending, group.small) for group in members}
    rivals = [
        group
        for group in others
        if group.path[: len(folder)] == folder and (group.ending, group.small) in families
    ]
    rivalry = sum(group.weight for group in rivals) / sum(group.weight for group in members)
    if rivalry <= 1 - FAST_SHARE:
        yield _pattern(folder, "**"), members
        return
    by_child = defaultdict(list)
    for group in members:
        by_child[group.path[len(folder) :][:1]].append(group)
    for child, groups in by_child.items():
        if child:
            yield from _cover(groups, rivals)
        else:
            yield _pattern(folder, "*"), groups


def _pattern(folder: tuple[str, ...], last: str) -> str:
    names = ["*" if name == MANY else name for name in folder]
    while last == "**" and names[-1:] == ["*"]:
        names.pop()
    return "/".join(["", *names, last])


def _name(group: SourceGroup) -> str:
    if group.kind in _NAMELESS:
        return _NAMELESS[group.kind]
    if not group.path:
        return _UNSAMPLED[group.kind] if group.ending is None else "several upstreams"
    return "several upstreams" if group.path[0] == MANY else group.path[0]


def _row(name: str, groups: Groups, whole: float, port: int | None) -> SourceShare:
    together, endings = pooled(groups), Counter[str]()
    for group in groups:
        if group.kind == "file" and group.ending is not None:
            endings[group.ending] += round(group.weight)
    return SourceShare(
        kind=together.kind,
        name=name,
        endings=[ending for ending, _ in endings.most_common(MAX_ENDINGS)],
        small=all(group.small for group in groups),
        port=port,
        share=round(min(together.weight / whole, 1.0), 4),
        ratio=round(together.ratio, 4),
        travels=together.travels,
        samples=together.samples,
    )


class PortSources:
    """The sources of each port. Past the limit, new ports are listed together, without a port."""

    def __init__(self) -> None:
        self._tables: dict[int | None, SourceTable] = {}

    def __bool__(self) -> bool:
        return bool(self._tables)

    def add(self, outputs: Mapping[Outlet, Output]) -> None:
        for (_, port), output in outputs.items():
            for source, portion in output.sources.items():
                if source != MEMORY:
                    self._table(port).add(portion.as_group(source))

    def has(self, source: Source) -> bool:
        return any(table.has(source) for table in self._tables.values())

    def listing(self) -> list[SourceShare]:
        return [row for port, table in self._tables.items() for row in listing(table, port)]

    def fast_groups(self, port: int | None) -> list[SourceGroup]:
        return [group for group in self._tables.get(port, ()) if group.travels == "fast"]

    def _table(self, port: int | None) -> SourceTable:
        if port not in self._tables:
            port = port if len(self._tables) < MAX_PORTS else None
            self._tables.setdefault(port, SourceTable())
        return self._tables[port]
