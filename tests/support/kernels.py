"""Debian's kernels, unpacked into the cache for a guest to boot. None is installed."""

import lzma
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.debian import Suite, cached
from tests.support.programs import peer

SERIES = ("6.1", "6.12", "7")

_SUITES = {"5.10": "bullseye", "6.1": "bookworm", "6.12": "trixie", "7": "forky"}
_DRIVERS = ("gpu", "infiniband", "media", "net/ethernet", "net/wireless", "scsi", "staging")
_UNUSED = ("sound", *(f"drivers/{kind}" for kind in _DRIVERS))


@dataclass(frozen=True)
class Kernel:
    folder: Path
    architecture: str = "amd64"

    @property
    def image(self):
        return next(self.folder.glob("boot/vmlinuz-*"), self.modules / "vmlinuz")

    @property
    def release(self):
        return self.modules.name

    @property
    def modules(self):
        return next(self.folder.glob("lib/modules/*"))

    def load_order(self, names):
        """The contents of these modules, each after those that it needs."""
        query = [peer("modprobe"), "-d", self.folder, "-S", self.release, "-Da", *names]
        plan = subprocess.check_output(query, text=True)
        for path in dict.fromkeys(re.findall(r"^insmod (.*\.ko(?:\.xz)?)", plan, re.MULTILINE)):
            content = Path(path).read_bytes()
            yield lzma.decompress(content) if path.endswith(".xz") else content


def fetch(series, architecture="amd64"):
    """The suite's build of a series at the time that it was first asked for."""

    def fill(folder):
        without = [f"*/kernel/{part}" for part in _UNUSED]
        suite = Suite(_SUITES[series], architecture)
        suite.unpack([f"linux-image-{architecture}"], folder, dependencies=False, without=without)
        subprocess.run([peer("depmod"), "-b", folder, Kernel(folder).release], check=True)

    return Kernel(cached(f"linux-{series}-{architecture}", _UNUSED, fill), architecture)
