"""The commit and the modules in a Go program's build information, as `go version -m` shows them."""

from fastpath.monitor.records import Build

MAX_MODULES = 1024
MAX_FIELD = 200  # characters of a path, a version or a commit


def parse(text: str) -> Build | None:
    """None for a program that was built without modules."""
    modules: dict[str, str] = {}
    settings: dict[str, str] = {}
    last = None
    for line in text.split("\n"):
        match [field[:MAX_FIELD] for field in line.split("\t")]:
            case ["dep", path, version, *_]:
                modules[last := path] = version
            case ["=>", path, version, *_] if last:
                modules[last] = _replacement(last, path, version)
            case ["build", setting]:
                name, _, settings[name] = setting.partition("=")
    if not text.startswith("path\t"):
        return None
    return Build(
        commit=settings.get("vcs.revision"),
        modified=settings.get("vcs.modified") == "true",
        modules=modules if len(modules) <= MAX_MODULES else None,
    )


def _replacement(module: str, path: str, version: str) -> str:
    """What a `replace` directive put in the module's place: a version, a fork or a folder."""
    if path == module:
        return version
    return path if version in ("", "(devel)") else f"{path}@{version}"
