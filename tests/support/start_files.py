"""What the probes must say of starting.py, in a form that a guest can write down."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.support.ledger import Ledger
from tests.support.programs import PROGRAMS

# And whether each was read while it served.
FILES_READ = {
    "conf.d/new.conf": False,
    "moved.conf": False,
    "libnew.so": False,
    "reloaded.conf": False,
    "busy.html": True,
}
TICK = 0.03  # a file's times come from a coarse clock


def files_read(probes, folder, run=lambda command: subprocess.run(command, check=True)):
    folder, ledger = Path(folder), Ledger(probes)
    (folder / "conf.d").mkdir()
    for name in "old.conf", "draft":
        (folder / name).write_text("old")
    os.utime(folder / "draft", (0, 0))
    time.sleep(TICK)
    probes.note_files_since(since := time.time())
    try:
        time.sleep(TICK)
        (folder / "draft").rename(folder / "moved.conf")
        for name in "conf.d/new.conf", "state.db", "late.conf", "reloaded.conf":
            (folder / name).write_text("new")
        for name in "served.html", "busy.html":
            (folder / name).write_text("new" * 100)
        libm = re.search(r"/\S+/libm[.-]\S*", Path("/proc/self/maps").read_text())[0]
        shutil.copy(libm, folder / "libnew.so")
        run([sys.executable, "-S", PROGRAMS / "starting.py", folder])
    finally:
        probes.note_files_since(None)
    found = {}
    for file in (file for account in ledger.accounts("starting") for file in account.start_files):
        path = Path("/", *file.folders, file.name)
        assert since < file.changed_at < time.time()
        assert abs(file.changed_at - path.stat().st_ctime) < 1e-3
        found[str(path).removeprefix(f"{folder}/")] = file.while_serving
    return found
