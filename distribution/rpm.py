"""The RPM package."""

from pathlib import Path

from distribution import payload
from distribution.release import PYTHON_MINORS, Release
from distribution.tools import run, write


def build(tree: Path, release: Release, work: Path) -> Path:
    zsh = tree / "usr/share/zsh"
    (zsh / "vendor-completions").rename(zsh / "site-functions")  # where Fedora's zsh looks
    payload.set_times(tree, release)
    functions = release.fill("functions.sh").replace("%", "%%")
    spec = work / "fastpath.spec"
    pythons = [f"python3.{minor}" for minor in reversed(PYTHON_MINORS)]
    names = {"pythons": " ".join(pythons), "any_python": " or ".join(pythons)}
    write(spec, release.fill("fastpath.spec", functions=functions, tree=tree, **names))
    folders = f"--define=_topdir {work}/rpm", f"--define=_dbpath {work}/database"
    command = "rpmbuild", "-bb", "--quiet", f"--target={release.machine}-linux", *folders, str(spec)
    run(*command, SOURCE_DATE_EPOCH=str(release.time))
    return next(work.glob("rpm/RPMS/*/*.rpm"))
