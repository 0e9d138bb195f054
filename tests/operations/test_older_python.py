"""The rpm where /usr/bin/python3 is 3.9, as on RHEL 9 and Amazon Linux 2023.

The root is Debian 11's files, with its BCC where those systems keep theirs and conda-forge's Python
beside its own. Empty packages with Red Hat's names let rpm check dependencies and run triggers.
"""

import os
import shutil
import subprocess

import pytest

from tests.support import conda, packages
from tests.support.debian import Suite, cached
from tests.support.programs import peer

pytestmark = [pytest.mark.full, pytest.mark.kernel, pytest.mark.timeout(1800)]

DEBIAN = "python3 python3-bpfcc base-passwd coreutils dash findutils grep libc-bin passwd"
BINDINGS = "usr/lib/python3.9/site-packages"
PROVIDED = (
    "python3-bcc = 0.18, glibc = 2.31, ca-certificates, libgcc, shadow-utils, coreutils,"
    " findutils, grep, /bin/sh"
)
# The mounts end with this namespace, so removing the root never reaches into them.
ENTER = 'for d in proc sys dev; do mount --rbind /$d "$0/$d" || exit; done; exec chroot "$0" "$@"'


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def succeed(*command):
    done = run(*command)
    assert done.returncode == 0, done.stdout
    return done.stdout


def fill(tree):
    Suite("bullseye").unpack(DEBIAN.split(), tree)
    for name in "proc", "sys", "dev", "tmp", BINDINGS:
        (tree / name).mkdir(exist_ok=True)
    (tree / "tmp").chmod(0o1777)
    (tree / "usr/lib/python3/dist-packages/bcc").rename(tree / BINDINGS / "bcc")
    for name in "passwd", "group":
        shutil.copy(tree / f"usr/share/base-passwd/{name}.master", tree / "etc" / name)
    newer = conda.environment("python", ("python=3.11",))
    shutil.copytree(newer / "lib/python3.11", tree / "usr/lib/python3.11", symlinks=True)
    for library in newer.glob("lib/*.so.*"):
        shutil.copy(library, tree / "usr/lib", follow_symlinks=False)
    shutil.copy(newer / "bin/python3.11", tree / "usr/bin")


@pytest.fixture
def stand_in(tmp_path):
    def build(name, version, provides="nothing"):
        spec = tmp_path / "stand-in.spec"
        spec.write_text(
            f"Name: {name}\nVersion: {version}\nRelease: 1\nSummary: none\nLicense: none\n"
            f"BuildArch: noarch\nProvides: {provides}\n%description\n%files\n"
        )
        folders = f"--define=_topdir {tmp_path}", f"--define=_dbpath {tmp_path}/database"
        succeed(peer("rpmbuild"), "-bb", *folders, spec)
        return tmp_path / f"RPMS/noarch/{name}-{version}-1.noarch.rpm"

    return build


def test_it_runs_on_a_newer_python_with_the_systems_bcc(tmp_path, stand_in):
    root, package = tmp_path / "root", packages.build("rpm")
    succeed("cp", "-a", cached("debian-11-as-rhel-9", (DEBIAN, BINDINGS), fill), root)
    rpm = peer("rpm"), f"--root={root}", "--dbpath=/var/lib/rpm"
    inside = peer("unshare"), "--mount", "--propagation=private", "sh", "-c", ENTER, root
    link = root / "usr/lib/fastpath/bin/python"

    succeed(*rpm, "--install", stand_in("python3", "3.9.2", PROVIDED))
    assert succeed(*inside, "/usr/bin/python3", "--version").startswith("Python 3.9.")
    assert "or python3.11 or" in run(*rpm, "--install", package).stdout
    succeed(*rpm, "--install", package, stand_in("python3.11", "3.11.9"))
    assert os.readlink(link).endswith("/python3.11")
    assert list(root.glob("usr/lib/fastpath/site-packages/fastpath/cli/*/main.cpython-311.pyc"))
    script = "from fastpath.probes.library import load_bcc; print(load_bcc().__file__)"
    found = succeed(*inside, "/usr/lib/fastpath/bin/python", "-Ic", script)
    assert found == f"/{BINDINGS}/bcc/__init__.py\n"
    story = succeed(*inside, "/usr/bin/fastpath", "demo", "--once", "--listen=127.0.0.1:0")
    assert story.count("the webhook received BounceRegression") == 2

    # The link follows the Pythons that come and go, and prefers the system's own.
    shutil.copy(root / "usr/bin/python3.11", root / "usr/bin/python3.12")
    succeed(*rpm, "--install", stand_in("python3.12", "3.12.5"))
    assert os.readlink(link).endswith("/python3.12")
    (root / "usr/bin/python3.12").unlink()
    succeed(*rpm, "--erase", "python3.12")
    assert os.readlink(link).endswith("/python3.11")
    assert run(*rpm, "--erase", "python3.11").returncode
    succeed("ln", "-sf", "python3.11", root / "usr/bin/python3")
    succeed(*rpm, "--upgrade", stand_in("python3", "3.11.9", PROVIDED))
    succeed(*rpm, "--erase", "python3.11")
    assert os.readlink(link).endswith("/python3")
    succeed(*rpm, "--erase", "fastpath")
    assert not (root / "usr/lib/fastpath").exists()
