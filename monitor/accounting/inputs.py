"""Which of the files that a program starts with can be a change to it, and their names. Pure.

Only settings and code are kept. So data that it loads to serve, its logs and its state are not.
"""

import posixpath
from enum import IntEnum
from typing import NamedTuple

from fastpath.base.text import printable
from fastpath.monitor.accounting.sources import Naming, Source, generalised
from fastpath.probes.readings import StartFile

_SETTINGS = {".conf", ".cnf", ".cfg", ".config", ".ini", ".toml", ".yaml", ".yml", ".properties"}
_SETTINGS |= {".env", ".hcl", ".vcl"}
_SETTINGS_OR_DATA = {".json", ".xml", ""}
_CODE = {".so", ".jar", ".war", ".class", ".dll", ".beam", ".node", ".wasm", ".lua", ".pm", ".pl"}
_CODE |= {".py", ".pyc", ".rb", ".php", ".js", ".mjs", ".cjs"}
_STATE = {".pid", ".log", ".lock", ".cache"}
_STATE_FOLDERS = {"log", "logs", "cache", "spool", "dev"}
_OF_THE_HOST = {"passwd", "group", "shadow", "hosts", "hostname", "resolv.conf", "machine-id"}
_PACKAGE_FOLDERS = {"site-packages", "dist-packages", "node_modules", "gems"}


class Kind(IntEnum):
    """The likeliest cause first."""

    SETTINGS = 0
    CODE = 1
    OTHER = 2


class Input(NamedTuple):
    path: str  # of the file, or of its package's folder
    kind: Kind
    changed_at: float
    start: float  # of the process that read it, or of its reload; since boot
    source: Source  # what it would be called if it were served
    is_bytecode: bool
    follows_old: bool


def input_of(file: StartFile, naming: Naming) -> Input | None:
    if (kind := _kind(file)) is None:
        return None
    folders, name = _owner(file)
    stem, ending = posixpath.splitext(name)
    name = stem and naming.hide(stem) + ending
    return Input(
        path=printable("/".join(["", *naming.hide_path("file", folders), name])),
        kind=kind,
        changed_at=file.changed_at,
        start=file.start,
        source=naming.file_source(file.folders, posixpath.splitext(file.name)[1].lower()),
        is_bytecode=file.name.endswith(".pyc"),
        follows_old=file.follows_old,
    )


def _kind(file: StartFile) -> Kind | None:
    ending = ".so" if ".so." in file.name else posixpath.splitext(file.name)[1].lower()
    folder = file.folders[-1] if file.folders else ""
    in_settings = "etc" in file.folders or folder in ("conf", "config", "conf.d")
    if ending in _STATE or file.name in _OF_THE_HOST or file.name == "pid":
        return None
    if ending in _SETTINGS or (in_settings and ending in _SETTINGS_OR_DATA):
        return Kind.SETTINGS
    if in_settings:
        return Kind.OTHER
    if file.while_serving or folder.endswith((".dist-info", ".egg-info")):
        return None
    if ending in _CODE:
        return Kind.CODE
    is_state = not _STATE_FOLDERS.isdisjoint(file.folders[:2])
    is_generated = generalised(file.name) != printable(file.name)  # it has a PID, a date or a hash
    return Kind.OTHER if ending in _SETTINGS_OR_DATA and not (is_state or is_generated) else None


def _owner(file: StartFile) -> tuple[tuple[str, ...], str]:
    """Bytecode goes by its source's name, and a package's file by the package's."""
    folders, name = file.folders, file.name
    if folders[-1:] == ("__pycache__",):
        folders, name = folders[:-1], f"{name.partition('.')[0]}.py"
    homes = [depth for depth, folder in enumerate(folders[:-1]) if folder in _PACKAGE_FOLDERS]
    return (folders[: homes[-1] + 2], "") if homes else (folders, name)
