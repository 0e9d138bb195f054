"""Workload names under real Docker and Podman, with the daemon watching a whole guest."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support import guest
from tests.support.programs import CACHE, build_go, peer

PACKAGES = (
    "docker.io containerd runc podman conmon golang-github-containers-common "
    "golang-github-containers-image libdevmapper1.02.1 libgpgme11 libassuan0 libsubid4 libglib2.0-0"
)


@pytest.mark.full
@pytest.mark.guest
@pytest.mark.timeout(1200)
def test_a_workload_outlives_its_container_and_shares_nothing_with_a_stranger(tmp_path):
    # Unpacked, never installed; and in the cache, which the guest reads much faster than a share.
    runtimes = CACHE / "runtimes"
    shutil.rmtree(runtimes, ignore_errors=True)
    runtimes.mkdir(parents=True)
    download = [peer("apt-get"), "-qq", "-oAPT::Sandbox::User=root", "download", *PACKAGES.split()]
    if subprocess.run(download, cwd=tmp_path).returncode:
        pytest.skip("Debian 12's docker.io and podman are not offered; try `apt-get update`")
    for package in tmp_path.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, runtimes], check=True)

    command = [sys.executable, "-m", "tests.programs.containers", runtimes, build_go("copier")]
    done = guest.run("6.1", command, timeout=1100)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"remapped": 2} | {
        f"{runtime}-{name}": deployments
        for runtime in ("docker", "podman")
        for name, deployments in (("shop", 2), ("blog", 1))
    }
