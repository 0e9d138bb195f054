"""Finds the distribution's BCC from inside any Python environment."""

import ctypes
import functools
import glob
import importlib.util
import mmap
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from fastpath.probes.errors import OldBccError, ProbeError

_SYSTEM_FOLDERS = ("/usr/lib/python3/dist-packages", "/usr/lib*/python3.*/site-packages")
# In smaps: a read-only mapping of the compiler, and how much of it differs from the file.
_COMPILER_MAPPING = re.compile(
    rb"^(\w+)-(\w+) r-.p [^\n]*/lib(?:LLVM|clang|bcc|z3)[^\n]*$.*?^Anonymous: +(\d+)", re.M | re.S
)
INSTALL_BCC = "install python3-bpfcc (Debian, Ubuntu) or python3-bcc (Fedora, RHEL)"


@functools.cache
def load_bcc() -> Any:
    """Import that one package. It is pure ctypes, so one packaged for another Python 3 will do."""
    for spec in filter(_is_bcc, _packages_named_bcc()):
        assert spec.loader and spec.origin
        _require_version(Path(spec.origin).parent)
        module = sys.modules["bcc"] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except (OSError, ImportError, AttributeError) as error:
            del sys.modules["bcc"]
            raise ProbeError(f"BCC does not load ({error})", f"re{INSTALL_BCC}.") from error
        return module
    if impostor := find_impostor():
        raise ProbeError(f"{impostor} is the unrelated bcc from PyPI, not BCC", f"{INSTALL_BCC}.")
    raise ProbeError("BCC is not installed", f"{INSTALL_BCC}.")


def _require_version(folder: Path) -> None:
    """From its text, since an old one may not even import on this Python."""
    version, tables = (
        path.read_text(errors="replace") if path.exists() else ""
        for path in (folder / "version.py", folder / "table.py")
    )
    if found := re.search(r"""__version__ = ['"](\d+)\.(\d+)""", version):
        name, recent = f"BCC {found[1]}.{found[2]}", (int(found[1]), int(found[2])) >= (0, 18)
    else:  # built without its tags, so ask for the newest kind of map that the probes use
        name, recent = "the BCC", "QueueStack" in tables
    if not recent:
        raise OldBccError(
            f"{name} in {folder} is too old",
            "install BCC 0.18 or later, which Debian has from 11 and Ubuntu from 22.04.",
        )


def find_impostor() -> str | None:
    """The file of PyPI's unrelated bcc, if that is installed."""
    return next((spec.origin for spec in _packages_named_bcc() if not _is_bcc(spec)), None)


def _packages_named_bcc() -> list[ModuleSpec]:
    folders = [folder for pattern in _SYSTEM_FOLDERS for folder in sorted(glob.glob(pattern))]
    specs = (PathFinder.find_spec("bcc", [folder]) for folder in [*sys.path, *folders])
    return [spec for spec in specs if spec and spec.loader]


def _is_bcc(spec: ModuleSpec) -> bool:
    return bool(PathFinder.find_spec("libbcc", spec.submodule_search_locations or []))


def release_compiler_memory() -> None:
    """Unmap the pages of LLVM that compiling touched. They come back from the file if needed."""
    libc = ctypes.CDLL(None)
    for start, end, changed in _COMPILER_MAPPING.findall(Path("/proc/self/smaps").read_bytes()):
        if not int(changed):
            size = ctypes.c_size_t(int(end, 16) - int(start, 16))
            libc.madvise(ctypes.c_void_p(int(start, 16)), size, mmap.MADV_DONTNEED)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)
