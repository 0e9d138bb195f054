"""What differs from the last good deployment. Every name is untrusted text."""

from datetime import datetime, timezone

from msgspec import Struct, structs

SHORT_COMMIT = 12  # characters, as Go's own pseudo-versions have


class Build(Struct, frozen=True, kw_only=True):
    """From a Go binary's build information."""

    commit: str | None = None
    modified: bool = False  # the work tree had changes that the commit lacks
    modules: dict[str, str] | None = None  # each dependency's version; None if not all are known


class Release(Struct, frozen=True, kw_only=True):
    """A deployment, as far as it takes to roll back to it, and to tell what has changed since."""

    number: int | None = None  # None for a saved run, or another host's deployment
    version: str | None = None
    image: str | None = None
    started_at: float | None = None
    build: Build | None = None
    build_id: str | None = None

    @property
    def identity(self) -> tuple[str | None, ...]:
        """The same on every host that runs it."""
        return self.version, self.image, self.build_id

    @property
    def name(self) -> str | None:
        commit = self.build.commit if self.build else None
        return self.version or self.image or (commit and f"commit {commit[:SHORT_COMMIT]}")

    def without_modules(self) -> "Release":
        build = structs.replace(self.build, modules=None) if self.build else None
        return structs.replace(self, build=build)

    def describe(self) -> str:
        number = f"deployment {self.number}" if self.number else None
        if self.name and number:
            return f"{self.name} ({number})"
        started = f"started {_utc(self.started_at)}" if self.started_at else None
        return self.name or ", ".join(filter(None, [number, started])) or "unknown"


class ModuleChange(Struct, frozen=True, kw_only=True):
    path: str
    before: str | None  # None for one that was added
    after: str
    holds_culprit: bool = False

    def describe(self) -> str:
        versions = f"{self.before} → {self.after}" if self.before else f"{self.after} (added)"
        remark = ", which holds the culprit" if self.holds_culprit else ""
        return f"{self.path} {versions}{remark}"


class FileChange(Struct, frozen=True, kw_only=True):
    path: str  # as the process sees it; a package's folder ends with a slash
    changed_at: float

    def describe(self) -> str:
        return f"{self.path}, changed {_utc(self.changed_at)}"


class WhatChanged(Struct, frozen=True, kw_only=True):
    last_good: Release  # without its modules
    commit_before: str | None = None  # both or neither; "-dirty" follows that of a modified tree
    commit_after: str | None = None
    modules: list[ModuleChange] = []  # the one that holds the culprit first
    more_modules: int = 0
    files: list[FileChange] = []  # read as it started or reloaded; the likeliest first
    more_files: int = 0  # with no `files`, nearly everything that it read is new

    def describe(self) -> list[tuple[str, str]]:
        """As labels and untrusted text, in the order to show it."""
        facts = [("Module", module.describe()) for module in self.modules]
        if self.more_modules:
            facts.append(("Module", f"and {self.more_modules} more"))
        if self.commits:
            facts.append(("Commit", self.commits))
        facts += [("File", file.describe()) for file in self.files]
        if self.files and self.more_files:
            facts.append(("File", f"and {self.more_files} more"))
        return facts

    @property
    def commits(self) -> str | None:
        if not self.commit_before or not self.commit_after:
            return None
        return f"{_short(self.commit_before)} → {_short(self.commit_after)}"


def _short(commit: str) -> str:
    digits, dash, state = commit.partition("-")
    return digits[:SHORT_COMMIT] + dash + state


def _utc(time: float) -> str:
    return datetime.fromtimestamp(time, timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC")
