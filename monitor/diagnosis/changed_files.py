"""A short, ranked list of the files that are newer than the last good deployment. Pure."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from fastpath.monitor.accounting.inputs import Input, Kind
from fastpath.monitor.accounting.sources import Source
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.records import FileChange, Release

MAX_FILES = 5
MAX_A_FOLDER = 3  # files of code, beyond which the folder stands for them
COMPILING_SECONDS = 30  # after its start, in which the good deployment wrote its own bytecode

_FOR_BROWSERS = (".js", ".mjs", ".wasm")  # which a server may load to send from memory


class ChangedFiles(NamedTuple):
    listed: list[FileChange]
    more: int


def changed_files(
    deployment: LiveDeployment, good: Release, was_served: Callable[[Source], bool]
) -> ChangedFiles:
    record, since = deployment.record, good.started_at
    if since is None:
        return ChangedFiles([], 0)

    def is_newer(each: Input) -> bool:
        return each.changed_at > since + (COMPILING_SECONDS if each.is_bytecode else 0)

    def is_change(each: Input) -> bool:
        """What changed after its reader began is that program's own work."""
        read_from = record.started_at + (each.start - deployment.started)
        is_served = was_served(each.source) or deployment.sources.has(each.source)
        is_asset = each.source.ending in _FOR_BROWSERS and record.runtime != "node"
        return is_newer(each) and each.changed_at <= read_from and not (is_served or is_asset)

    read = deployment.inputs.own
    files = _ranked(filter(is_change, read))
    has_new_image = bool(good.image and record.image and good.image != record.image)
    has_old_file = any(each.follows_old or each.changed_at <= since for each in read)
    if has_new_image or (len(files) > MAX_FILES and not has_old_file):
        return ChangedFiles([], len(files))
    return ChangedFiles(files[:MAX_FILES], len(files[MAX_FILES:]))


def _ranked(inputs: Iterable[Input]) -> list[FileChange]:
    """Settings before code, and then the latest first."""
    ranked = sorted(inputs, key=lambda each: (each.kind, -each.changed_at))
    code = {each.path for each in ranked if each.kind == Kind.CODE}
    crowds = Counter(map(posixpath.dirname, code))
    times: dict[str, float] = {}
    for each in ranked:
        folder = posixpath.dirname(each.path)
        is_crowded = each.path in code and crowds[folder] > MAX_A_FOLDER
        times.setdefault(posixpath.join(folder, "") if is_crowded else each.path, each.changed_at)
    return [FileChange(path=path, changed_at=time) for path, time in times.items()]
