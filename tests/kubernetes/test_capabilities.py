"""The chart's capabilities are enough, and none is to spare. The daemon runs outside any pod."""

import json
import os
import re
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.kubernetes.control_plane import CHART
from tests.support import guest
from tests.support.daemon import Daemon
from tests.support.programs import FASTPATH, build_go, peer, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = pytest.mark.full

GRANTED = re.findall(r"^ +- ([A-Z_]+)\b", (CHART / "values.yaml").read_text(), re.MULTILINE)
NEEDED_TO_START = {
    "BPF": "grant CAP_BPF and CAP_PERFMON",
    "PERFMON": "grant CAP_BPF and CAP_PERFMON",
    "SETUID": "grant CAP_SETUID and CAP_SETGID",
    "SETGID": "grant CAP_SETUID and CAP_SETGID",
}
NEEDED_FOR_CULPRITS = "SYS_PTRACE", "DAC_READ_SEARCH"
STRANGER = {"user": 1000, "group": 1000}


def without(missing):
    held = "".join(f",+{name.lower()}" for name in GRANTED if name != missing)
    return [peer("setpriv"), "--no-new-privs", f"--bounding-set=-all{held}"]


def daemon_without(folder, missing):
    return Daemon(folder, wrapper=without(missing))


def in_guest(series, folder, missing, *command):
    """With the limit on locked memory that a container inherits on Linux 5.10."""
    limited = [peer("prlimit"), f"--memlock={64 << 10}", *without(missing), *command]
    return guest.run(series, limited, share=folder, timeout=1200)


def test_each_capability_has_its_test():
    assert set(GRANTED) == {*NEEDED_TO_START, *NEEDED_FOR_CULPRITS, "KILL", "SYS_RESOURCE"}


@pytest.mark.parametrize(("missing", "remedy"), NEEDED_TO_START.items())
def test_starting(tmp_path, missing, remedy):
    with pytest.raises(AssertionError, match=remedy), daemon_without(tmp_path, missing):
        pass


@pytest.mark.parametrize("missing", [None, *NEEDED_FOR_CULPRITS])
def test_naming_the_culprit_in_another_users_private_binary(tmp_path, missing):
    with daemon_without(tmp_path, missing) as daemon, tempfile.TemporaryDirectory() as name:
        home = Path(name)
        files = Copier(daemon.spawn, home, "files", "-file", make_file(home / "file"))
        for path in home, *home.iterdir():
            os.chown(path, *STRANGER.values())
            path.chmod(0o700)
        with Load(files.deploy("raw", **STRANGER)):
            daemon.wait_for_baseline("files")
            files.deploy("wrapped", **STRANGER)
            culprit = daemon.wait_for_alert("files")["evidence"]["culprit"] or {}
    assert culprit.get("wrapper") == (None if missing else "main.(*countingReader).Read")


@pytest.mark.parametrize("missing", [None, "KILL"])
def test_replacing_a_hung_dashboard(tmp_path, missing):
    with daemon_without(tmp_path, missing) as daemon:
        hung = daemon.get("/api/v1/status")["web_pid"]
        os.kill(hung, signal.SIGSTOP)
        if missing:
            wait_for(lambda: "Operation not permitted" in daemon.log, "the refusal", 60, 0.5)
        else:
            wait_for(lambda: "stopped or hung" in daemon.log, "the hang to be seen", 60, 0.5)
            assert daemon.get("/api/v1/status")["web_pid"] != hung


@pytest.mark.guest
@pytest.mark.timeout(1500)
@pytest.mark.parametrize(("series", "engine"), [("5.10", "tracepoint"), ("7", "kprobe")])
def test_the_oldest_and_the_newest_kernel_need_no_more(tmp_path, series, engine):
    script = [sys.executable, "-m", "tests.guest.every_command", tmp_path, build_go("copier")]
    done = in_guest(series, tmp_path, None, *script, "daemon")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "engine").read_text() == engine
    seen = json.loads((tmp_path / "daemon.json").read_text())
    assert (len(seen["alerts"]), seen["wrapper"]) == (1, "main.(*countingReader).Read")


@pytest.mark.guest
@pytest.mark.timeout(1500)
def test_on_linux_5_10_a_limit_on_locked_memory_is_named(tmp_path):
    done = in_guest("5.10", tmp_path, "SYS_RESOURCE", FASTPATH, "daemon", "--state-dir=/tmp/state")
    assert done.returncode == 2
    assert "64 KiB of locked memory; grant CAP_SYS_RESOURCE" in done.stderr
