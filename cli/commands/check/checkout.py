"""The line of the checkout that a failure is due to. A file's name alone is never enough."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fastpath.cli.output.findings import Finding

MAX_FOLDERS = 20_000  # searched for a go.mod
MAX_GO_MOD_CHARACTERS = 1 << 20
_NOT_OURS = ("vendor", "node_modules", "testdata")


class Line(NamedTuple):
    file: str  # from the checkout's root
    number: int


class _Directive(NamedTuple):
    verb: str
    module: str
    rest: list[str]
    line: Line


class Checkout:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        folders = self._folder, *self._folder.parents
        self._root = next((f for f in folders if os.path.exists(f / ".git")), self._folder)
        self._directives = [d for path in self._go_mods() for d in self._read(path)]

    def guilty_line(self, finding: Finding) -> Line | None:
        """That of a changed module, or else the culprit's own, or else that of its module."""
        changes = finding.what_changed.modules if finding.what_changed else []
        lines = [self._requirement(m.path, m.after) for m in changes if m.holds_culprit]
        culprit = finding.diagnosis.culprit
        if culprit and culprit.found_by != "undecided":
            places = [place for place in (culprit.wrapped_at, culprit.location) if place]
            modules = (finding.build.modules if finding.build else None) or {}
            lines += map(self._own_line, places)
            lines += (
                self._requirement(module, version)
                for place in places
                for module, version in modules.items()
                if f"/{module}@".lower() in f"/{place}".replace("!", "").lower()
            )
        return next(filter(None, lines), None)

    def _own_line(self, place: str) -> Line | None:
        file, _, number = place.rpartition(":")
        if not number.isdecimal():
            return None
        paths = [self._folder / file]
        # With -trimpath, a file is named from its module.
        paths += (
            (self._root / own.line.file).parent / file.removeprefix(f"{own.module}/")
            for own in self._directives
            if own.verb == "module" and file.startswith(f"{own.module}/")
        )
        for path in (Path(os.path.realpath(path)) for path in paths if os.path.isfile(path)):
            if path.is_relative_to(self._root):
                return Line(str(path.relative_to(self._root)), int(number))
        return None

    def _requirement(self, module: str, version: str) -> Line | None:
        """Of several, the one that has the version that was built."""
        naming = [d for d in self._directives if d.module == module]
        naming = [d for d in naming if d.verb in ("require", "replace")]
        exact = [d for d in naming if d.rest[-1:] == [version.rpartition("@")[2]]]
        return next((directive.line for directive in (*exact, *naming)), None)

    def _go_mods(self) -> list[Path]:
        """Those of the working folder first."""
        found = []
        for folder, children, files in itertools.islice(os.walk(self._root), MAX_FOLDERS):
            children[:] = sorted(c for c in children if c not in _NOT_OURS and c[0] not in "._")
            if "go.mod" in files and os.path.isfile(path := Path(folder, "go.mod")):
                found.append(path)
        return sorted(found, key=lambda path: not path.is_relative_to(self._folder))

    def _read(self, path: Path) -> Iterator[_Directive]:
        block: list[str] = []
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            for number, text in enumerate(file.read(MAX_GO_MOD_CHARACTERS).split("\n"), 1):
                line = Line(str(path.relative_to(self._root)), number)
                match block + text.partition("//")[0].replace("(", " (").split():
                    case [verb, "("]:
                        block = [verb]
                    case [_, ")"]:
                        block = []
                    case [verb, module, *rest]:
                        yield _Directive(verb, module.strip('"'), rest, line)
