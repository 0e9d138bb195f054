"""Packages of any Debian suite and architecture, unpacked into the cache. None is installed."""

import fcntl
import hashlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.programs import CACHE, peer

_HOME = CACHE / "suites"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
MIRROR = "http://deb.debian.org/debian"


def cached(name, recipe, fill):
    """A folder that `fill` is called on once for each recipe."""
    _HOME.mkdir(parents=True, exist_ok=True)
    folder = _HOME.resolve() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            # Renamed when complete, so that an interrupted fetch leaves no half of it.
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


@dataclass(frozen=True)
class Suite:
    name: str
    architecture: str = "amd64"

    def unpack(self, packages, folder, *, dependencies=True, without=()):
        """Put the packages' files in a folder, but for the patterns in `without`."""
        state = folder / "apt"
        options = self._update(state)
        archives = state / "archives"
        if dependencies:
            fetch = ["install", "--download-only", "--no-install-recommends", "-y", *packages]
        else:
            fetch = ["download", *(part for name in packages for part in _parts(options, name))]
        subprocess.run(["apt-get", *options, "-qq", *fetch], cwd=archives, check=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (folder / "usr" / name).mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(f"usr/{name}")
        untar = ["tar", "-xC", folder, "--keep-directory-symlink"]
        untar += [f"--exclude={pattern}" for pattern in ("./usr/share/doc", *without)]
        for package in archives.glob("*.deb"):
            read = ["dpkg-deb", "--fsys-tarfile", package]
            with subprocess.Popen(read, stdout=subprocess.PIPE) as tar:
                subprocess.run(untar, stdin=tar.stdout, check=True)
        shutil.rmtree(state)

    def _update(self, state):
        """Returns the options that keep apt to this suite, as if nothing were installed."""
        if not _KEYRING.exists():
            pytest.skip("debian-archive-keyring is not installed")
        for name in ("lists/partial", "archives/partial", "none"):
            (state / name).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(
            f"deb [signed-by={_KEYRING}] {MIRROR} {self.name} main\n"
        )
        settings = {
            "Dir::State": state,
            "Dir::State::Status": state / "status",
            "Dir::Cache": state,
            "Dir::Cache::PkgCache": "packages.bin",
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "none",
            "Dir::Etc::PreferencesParts": state / "none",
            "APT::Architecture": self.architecture,
            "APT::Architectures": self.architecture,
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
        }
        options = [f"-o{name}={value}" for name, value in settings.items()]
        subprocess.run([peer("apt-get"), *options, "-qq", "update", "--error-on=any"], check=True)
        return options


def _parts(options, name):
    """A kernel's metapackage stands for the current build, which newer suites split in several."""
    if not name.startswith("linux-image-"):
        return [name]
    needs = subprocess.check_output(["apt-cache", *options, "depends", name], text=True)
    builds = re.findall(r"Depends: (linux-(?:image|base|binary|modules)-\d\S+)", needs)
    return [part for build in builds for part in _parts(options, build)] or [name]
