"""What an administrator does and sees in the guest."""

import contextlib
import functools
import json
import os
import pwd
import shutil
import subprocess
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

from tests.support import programs
from tests.support.suspects import download

HOME = Path("/home/someone")
BY_HAND, PACKAGED = Path("/usr/local/lib/fastpath"), Path("/usr/lib/fastpath")
STATE, CONFIG = Path("/var/lib/fastpath"), Path("/etc/fastpath/fastpath.toml")
UNITS = Path("/etc/systemd/system")
PORT = 8000

_TRACES = (
    *(BY_HAND, BY_HAND.with_suffix(".new"), BY_HAND.with_suffix(".old")),
    *("/usr/local/bin/fastpath", UNITS / "fastpath.service"),
    *(PACKAGED, "/usr/bin/fastpath", "/usr/lib/systemd/system/fastpath.service"),
    *(STATE / "fastpath.db", CONFIG, STATE, UNITS / "fastpath.service.d"),
    UNITS / "multi-user.target.wants/fastpath.service",
)

wait_for = functools.partial(programs.wait_for, timeout=240, interval=1)


def attempt(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    return {"status": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


def succeed(*command):
    outcome = attempt(*command)
    assert outcome["status"] == 0, outcome
    return outcome


def run(*command):
    return succeed(*command)["stdout"]


def prepare(share):
    # A container's image forbids packages to start services, and indexing manuals takes minutes.
    for path in "/usr/sbin/policy-rc.d", "/var/lib/man-db/auto-update":
        Path(path).unlink(missing_ok=True)
    HOME.mkdir(0o700)
    os.mkdir("/srv/shop", 0o700)
    shutil.copy(share / "copier", "/srv/shop/shop")
    Path("/srv/shop/file").write_bytes(bytes(2 << 20))
    run("chown", "-R", "daemon", "/srv/shop")
    os.chmod("/srv/shop/shop", 0o700)
    # Another user's unit, whose binary only that user can read.
    (UNITS / "shop.service").write_text(
        "[Service]\nUser=daemon\nPrivateTmp=yes\nEnvironmentFile=/srv/mode\n"
        f"ExecStart=/srv/shop/shop -listen 127.0.0.1:{PORT} -file /srv/shop/file -mode ${{MODE}}\n"
    )
    with open(share / "journal", "w") as journal:
        follow = "journalctl", "--follow", "--unit=fastpath", "--unit=shop"
        subprocess.Popen(follow, stdout=journal)
    threading.Thread(target=_load, daemon=True).start()


def reset():
    """So that what one life leaves, or fails to remove, does not fail the next."""
    attempt("systemctl", "stop", "shop", "fastpath")
    if Path("/var/lib/dpkg/info/fastpath.list").exists():
        attempt("dpkg", "--purge", "fastpath")
    run("rm", "-rf", *_TRACES)
    attempt("userdel", "fastpath")
    drop_in("emulated", "TimeoutStartSec=900")


def present():
    users = [entry.pw_name for entry in pwd.getpwall() if entry.pw_name == "fastpath"]
    return [str(path) for path in _TRACES if os.path.lexists(path)] + users


def not_roots(folder):
    """The files in it that someone other than root could change."""
    return run("find", folder, "!", "-type", "l", "(", "!", "-uid", "0", "-o", "-perm", "/022", ")")


def unit():
    return dict(line.split("=", 1) for line in run("systemctl", "show", "fastpath").splitlines())


def drop_in(name, setting):
    path = UNITS / "fastpath.service.d" / f"{name}.conf"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"[Service]\n{setting}\n")


def add_receiver(receiver):
    CONFIG.parent.mkdir(exist_ok=True)
    CONFIG.touch(0o600)
    with open(CONFIG, "a") as file:
        file.write(f'\n[[receivers]]\nurl = "{receiver.url}"\n')
    return CONFIG.read_text()


def get(path):
    token = Path("/var/lib/fastpath/read.token").read_text().strip()
    headers = {"Authorization": f"Bearer {token}"}
    request = urllib.request.Request(f"http://127.0.0.1:9470{path}", headers=headers)
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)


def deploy(mode):
    Path("/srv/mode").write_text(f"MODE={mode}\n")
    run("systemctl", "restart", "shop")


def shop():
    """None until the monitor knows of it."""
    with contextlib.suppress(urllib.error.HTTPError):
        return get("/api/v1/services/shop")


def learn_baseline():
    deploy("raw")
    wait_for(lambda: (found := shop()) and found["baselines"], "a baseline")


def _load():
    while True:
        with contextlib.suppress(OSError):
            download(PORT)
        time.sleep(0.4)
