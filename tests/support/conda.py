"""Programs from conda-forge, for what Debian does not package."""

import subprocess

from tests.support.debian import cached
from tests.support.programs import peer


def environment(name, packages):
    """The prefix of those packages, in the cache."""

    def fill(folder):
        create = [peer("micromamba"), "create", "-qy", "--no-rc", "-c", "conda-forge"]
        subprocess.run([*create, "-p", folder / "conda", *packages], check=True)

    return cached(name, packages, fill) / "conda"
