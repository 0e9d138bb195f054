"""A virtual environment that works with whichever served Python its `bin/python` links to.

Compiled modules carry their Python's version in their names, so one folder holds them all.
"""

import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from distribution.release import PYTHON_MINORS, ROOT
from distribution.tools import BuildError, run, write
from distribution.unused import is_unused
from distribution.wheels import Library
from fastpath.cli.commands.install import installation
from fastpath.cli.commands.install.systemd import PACKAGE_PREFIX

SITE = "site-packages"


def make(folder: Path, libraries: list[Library]) -> None:
    write(folder / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n")
    write(folder / "bin" / "fastpath", installation.launcher(PACKAGE_PREFIX), 0o755)
    (folder / "bin" / "python").symlink_to("../../../bin/python3")
    (folder / "lib64").symlink_to("lib")
    for minor in PYTHON_MINORS:
        library = folder / "lib" / f"python3.{minor}"
        library.mkdir(parents=True)
        (library / SITE).symlink_to(f"../../{SITE}")
    (folder / "deploy").symlink_to(f"{SITE}/fastpath/deploy")
    _add_fastpath(folder / SITE)
    for wheel in (wheel for library in libraries for wheel in library.wheels):
        _add_wheel(wheel, folder)


def _add_fastpath(site: Path) -> None:
    """By way of its wheel, built from a copy so that no earlier build's files get in."""
    with tempfile.TemporaryDirectory() as name:
        source = Path(name)
        for package in installation.PACKAGES:
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / package, source / package, ignore=ignored)
        for file in "pyproject.toml", "README.md":
            shutil.copy(ROOT / file, source)
        offline = "--no-deps", "--no-index", "--no-build-isolation"
        run(sys.executable, "-m", "pip", "wheel", "--quiet", *offline, "-w", source, source)
        with zipfile.ZipFile(next(source.glob("*.whl"))) as wheel:
            for member in wheel.namelist():
                if ".dist-info/" not in member or member.endswith("/METADATA"):
                    content = wheel.read(member)
                    write(site / member, content, 0o755 if content.startswith(b"#!") else 0o644)


def _add_wheel(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path) as wheel:
        for name in wheel.namelist():
            if name.endswith("/") or is_unused(name):
                continue
            is_program = ".data/scripts/" in name
            target = folder / "bin" / Path(name).name if is_program else folder / SITE / name
            content = wheel.read(name)
            if not target.exists():
                write(target, content, 0o755 if is_program else 0o644)
            elif ".dist-info/" not in name and target.read_bytes() != content:
                raise BuildError(f"{name} differs between wheels, so one package cannot hold both.")
