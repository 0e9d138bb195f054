"""A bounded table of sources, in which a folder keeps its name while that tells something. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec import structs

from fastpath.monitor.accounting.sources import Source
from fastpath.monitor.records import SourceGroup

MAX_GROUPS = 256
MAX_SIBLINGS = 24
MANY = "**"  # in place of the names of a crowded folder's children

Path = tuple[str, ...]


def source_of(group: SourceGroup) -> Source:
    return Source(group.kind, group.path, group.ending, group.small)


def family_of(source: Source | SourceGroup, groups: Iterable[SourceGroup]) -> list[SourceGroup]:
    kind, ending, small = source.kind, source.ending, source.small
    return [g for g in groups if g.ending == ending and g.small == small and g.kind == kind]


def group_of(source: Source, fast: float, copied: float, samples: int = 0) -> SourceGroup:
    """One reading's."""
    kind, path, ending, small = source
    weight = fast + copied
    return SourceGroup(
        kind=kind,
        path=path,
        ending=ending,
        small=small,
        weight=weight,
        ratio=fast / weight,
        samples=samples,
    )


def merge(group: SourceGroup, more: SourceGroup) -> None:
    """The ratio and its variance become those of both, by weight."""
    weight = group.weight + more.weight
    part, difference = more.weight / weight, more.ratio - group.ratio
    within = (1 - part) * group.variance + part * more.variance
    group.variance = within + part * (1 - part) * difference**2
    group.ratio += part * difference
    group.weight = weight
    group.samples += more.samples
    group.readings += more.readings
    group.accepted |= more.accepted


def pooled(groups: Iterable[SourceGroup]) -> SourceGroup:
    first, *rest = groups
    whole = structs.replace(first)
    for group in rest:
        merge(whole, group)
    return whole


class SourceTable:
    """It owns the groups that it is given."""

    __slots__ = ("_children", "groups")

    def __init__(self, groups: Iterable[SourceGroup] = ()) -> None:
        self.groups: dict[Source, SourceGroup] = {}
        self._children: dict[tuple[str, Path], set[str]] = {}
        for group in groups:
            self._insert(source_of(group), group)

    def __iter__(self) -> Iterator[SourceGroup]:
        return iter(self.groups.values())

    def __len__(self) -> int:
        return len(self.groups)

    def copies(self) -> list[SourceGroup]:
        return [structs.replace(group) for group in self]

    def resolve(self, source: Source) -> Source:
        """The source as the table would call it, which need not be in it."""
        if source in self.groups:
            return source
        named, crowded = (source._replace(path=self._walk(source, keep)) for keep in (True, False))
        return crowded if named not in self.groups and crowded in self.groups else named

    def has(self, source: Source) -> bool:
        """Whatever the size of its files."""
        sizes = (source._replace(small=small) for small in (False, True))
        return any(self.resolve(each) in self.groups for each in sizes)

    def add(self, more: SourceGroup) -> None:
        source = source_of(more)
        alike = self.groups.get(known := self.resolve(source))
        if alike and (known == source or alike.travels in ("both", more.travels)):
            merge(alike, more)
            return
        self._insert(source, more)
        folders: list[tuple[str, Path]] = [
            (source.kind, source.path[:depth]) for depth in range(len(source.path))
        ]
        while crowded := next(filter(self._is_crowded, folders), None):
            self._fold_siblings(*crowded)
            folders = list(self._children)  # their children have become siblings
        if len(self.groups) > MAX_GROUPS:
            self._fold_lightest()

    def _is_crowded(self, folder: tuple[str, Path]) -> bool:
        return len(self._children[folder]) > MAX_SIBLINGS

    def _walk(self, source: Source, keep_names: bool) -> Path:
        path: Path = ()
        for name in source.path:
            children = self._children.get((source.kind, path), ())
            named = MANY not in children or (keep_names and name in children)
            path += (name if named else MANY,)
        return path

    def _insert(self, source: Source, group: SourceGroup) -> None:
        if source in self.groups:
            merge(self.groups[source], group)
            return
        self.groups[source], group.path = group, source.path
        for depth, name in enumerate(source.path):
            self._children.setdefault((source.kind, source.path[:depth]), set()).add(name)

    def _rebuild(self, moves: dict[Source, Path | None]) -> None:
        """Each of these groups gets another path, or with None goes."""
        groups, self.groups, self._children = self.groups, {}, {}
        for source, group in groups.items():
            if (path := moves.get(source, source.path)) is not None:
                self._insert(source._replace(path=path), group)

    def _fold_siblings(self, kind: str, folder: Path) -> None:
        """Those that travel as most of their siblings do lose their names."""
        depth = len(folder)
        below = [s for s in self.groups if s.kind == kind and s.path[:depth] == folder != s.path]
        votes: dict[Source, Counter[str]] = defaultdict(Counter)
        for source in below:
            crowd = source.path[depth] == MANY
            votes[source.family][self.groups[source].travels] += MAX_SIBLINGS if crowd else 1
        usual = {family: count.most_common(1)[0][0] for family, count in votes.items()}
        named = {s for s in below if usual[s.family] not in ("both", self.groups[s].travels)}
        if len({source.path[depth] for source in named}) >= MAX_SIBLINGS:
            named = set()
        self._rebuild({s: (*folder, MANY, *s.path[depth + 1 :]) for s in below if s not in named})

    def _fold_lightest(self) -> None:
        """A quarter of the groups join the nearest folder above them that travels alike."""
        lightest = sorted(self.groups, key=lambda source: self.groups[source].weight)
        moves = {source: self._home_of(source) for source in lightest[: MAX_GROUPS // 4]}
        self._rebuild(moves)
        if len(self.groups) > MAX_GROUPS:
            self._rebuild(dict.fromkeys(lightest[: MAX_GROUPS // 4]))
        if len(self.groups) > MAX_GROUPS:
            self._fold_lightest()

    def _home_of(self, source: Source) -> Path | None:
        for depth in reversed(range(len(source.path))):
            above = self.groups.get(source._replace(path=source.path[:depth]))
            if not above or above.travels in ("both", self.groups[source].travels):
                return source.path[:depth]
        return None
