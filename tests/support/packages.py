"""The deb, the rpm and the image of this checkout, each built once for each state of the source."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tomli

from fastpath.cli.commands.install.installation import PACKAGES
from tests.support import debian
from tests.support.programs import CACHE, ROOT, peer

VERSION = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
IMAGE = f"localhost/fastpath:{VERSION}"

_HOME = CACHE / "packages"
_KEPT = 16  # builds, of which the oldest gives way
_SLIMMED = ("doc", "info", "locale", "man")
_INPUTS = (*PACKAGES, "distribution", "requirements/run.lock", "pyproject.toml")
_INPUTS += ("Containerfile", "CHANGELOG.md", "README.md")


def build(kind, *arguments):
    """The path that `scripts/package` prints. The SBOM and SHA256SUMS are beside it."""
    peer({"deb": "dpkg-deb", "rpm": "rpmbuild", "image": "buildah"}[kind])
    _HOME.mkdir(parents=True, exist_ok=True)
    folder = _HOME.resolve() / f"{kind}-{_digest(arguments)}"
    with open(_HOME / f"{kind}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "SHA256SUMS").exists():  # which is written last
            builds = sorted(_HOME.glob("*-*"), key=lambda path: path.stat().st_mtime)
            for old in builds[:-_KEPT]:
                shutil.rmtree(old, ignore_errors=True)
            package(kind, f"--output={folder}", *arguments)
    return next(path for path in folder.glob("fastpath*") if path.suffix != ".json")


def package(*arguments):
    with tempfile.TemporaryDirectory(prefix="fastpath-images-") as storage:
        command = [sys.executable, "-m", "distribution", *arguments]
        printed = subprocess.check_output(command, cwd=ROOT, env=_private(storage), text=True)
    return Path(printed.strip())


def image():
    """An OCI archive, on a base of Debian's packages, since a test may reach no registry."""
    return build("image", f"--base=oci-archive:{_base()}", "--", "--isolation=chroot")


def _base():
    """Like debian:12-slim, it has apt and no Python, so the Containerfile installs the rest."""

    def fill(folder):
        context = folder / "context"
        context.mkdir()
        unused = (f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in _SLIMMED)
        bootstrap = [peer("mmdebstrap"), "--quiet", "--variant=apt", *unused, "bookworm"]
        subprocess.run([*bootstrap, context / "root.tar", debian.MIRROR], check=True)
        (context / "Containerfile").write_text("FROM scratch\nADD root.tar /\n")
        tag = f"--tag=oci-archive:{folder / 'image.tar'}:localhost/base:latest"
        with tempfile.TemporaryDirectory(prefix="fastpath-images-") as storage:
            command = [peer("buildah"), "build", "--quiet", tag, context]
            subprocess.run(command, env=_private(storage), stdout=subprocess.DEVNULL, check=True)
        shutil.rmtree(context)

    return debian.cached("base", ("bookworm", _SLIMMED), fill) / "image.tar"


def _private(storage):
    """An environment in which buildah needs no overlay, and leaves this machine's images alone."""
    settings = Path(storage, "storage.conf")
    settings.write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{storage}/images"\nrunroot = "{storage}/run"\n'
    )
    return os.environ | {"CONTAINERS_STORAGE_CONF": str(settings)}


def _digest(arguments):
    digest = hashlib.sha256(repr(arguments).encode())
    for name in _INPUTS:
        for path in sorted([ROOT / name, *(ROOT / name).rglob("*")]):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    return digest.hexdigest()[:12]
