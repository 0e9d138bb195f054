"""What differs between the last good release and the one that copies. Pure."""

from urllib.parse import unquote

from msgspec import structs

from fastpath.monitor.accounting.source_table import SourceTable
from fastpath.monitor.baselines.last_good import last_good
from fastpath.monitor.diagnosis.changed_files import ChangedFiles, changed_files
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import (
    Baseline,
    Build,
    Culprit,
    Diagnosis,
    ModuleChange,
    Release,
    WhatChanged,
)

MAX_MODULES = 5


def since_last_good(
    baseline: Baseline | None,
    service: LiveService,
    deployment: LiveDeployment,
    diagnosis: Diagnosis,
) -> WhatChanged | None:
    if not baseline or baseline.deployment_id == deployment.record.id:
        return None
    if not (good := last_good(baseline, service)):
        return None
    served = SourceTable(map(structs.replace, baseline.sources))
    since = good
    if baseline.imported_from and good.started_at is not None:
        # A file that came with this host is newer than any release that ran on another.
        first = service.deployments[0].record.started_at
        since = structs.replace(good, started_at=max(good.started_at, first))
    files = changed_files(deployment, since, served.has)
    return what_changed(good, deployment.record.release, diagnosis.culprit, files)


def what_changed(
    good: Release, now: Release, culprit: Culprit | None, files: ChangedFiles | None = None
) -> WhatChanged:
    before, after = good.build or Build(), now.build or Build()
    modules = _modules(before, after, culprit)
    commits = _commit(before), _commit(after)
    differ = all(commits) and commits[0] != commits[1]
    return WhatChanged(
        last_good=good.without_modules(),
        commit_before=commits[0] if differ else None,
        commit_after=commits[1] if differ else None,
        modules=modules[:MAX_MODULES],
        more_modules=len(modules[MAX_MODULES:]),
        files=files.listed if files else [],
        more_files=files.more if files else 0,
    )


def _commit(build: Build) -> str | None:
    return f"{build.commit}-dirty" if build.commit and build.modified else build.commit


def _modules(before: Build, after: Build, culprit: Culprit | None) -> list[ModuleChange]:
    if before.modules is None or after.modules is None:
        return []
    guilty = _holder(after.modules, (culprit.wrapper or culprit.caller) if culprit else None)
    suspects = (culprit.wrapped_in, culprit.caller, *culprit.candidates) if culprit else ()
    involved = {_holder(after.modules, function) for function in suspects}
    changes = [
        ModuleChange(path=path, before=old, after=version, holds_culprit=path == guilty)
        for path, version in after.modules.items()
        if (old := before.modules.get(path)) != version
    ]
    return sorted(changes, key=lambda m: (not m.holds_culprit, m.path not in involved, m.path))


def _holder(modules: dict[str, str], function: str | None) -> str | None:
    """Modules nest, so the longest path wins. A symbol escapes the dots of its last element."""
    folder, slash, last = (function or "").partition("[")[0].rpartition("/")
    package = unquote(folder + slash + last.partition(".")[0])
    return max((m for m in modules if f"{package}/".startswith(f"{m}/")), key=len, default=None)
