"""The oldest and the newest BCC and Python, Linux 5.10, and arm64."""

import json
import shlex
import subprocess

import pytest

from fastpath.probes.abi import Unseen
from tests.guest import userlands
from tests.support import guest
from tests.support.movements import (
    BY_RING,
    DELIVERED,
    READ,
    UNDECODED,
    build_contenders,
    build_mover,
)
from tests.support.programs import ROOT, build_go
from tests.support.sources import NAMED
from tests.support.stacks import CALLERS, build_stacked

pytestmark = [pytest.mark.full, pytest.mark.timeout(3000)]

COMMANDS = ("daemon", "check", "explain", "top", "doctor", "engines", "demo")
WRAPPER = "main.(*countingReader).Read"


def read(folder):
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


def boot(series, userland, folder, engines, commands, root=None):
    movers = [build_mover(name, root) for name in ("mover", "ringer")]
    movers.append(build_stacked("-static", arm64=bool(root)))
    build_contenders()
    copier = build_go("copier", arm64=bool(root))
    scripts = (
        ["tests.guest.inside", folder, *movers, *engines],
        ["tests.guest.every_command", folder, copier, *commands],
    )
    lines = (shlex.join(map(str, [userland.python, "-m", *script])) for script in scripts)
    command = ["sh", "-ec", "\n".join(lines)]
    done = guest.run(series, command, share=folder, timeout=2700, arm64_root=root)
    assert done.returncode == 0, done.stderr
    return read(folder)


def assert_exact(seen, ways=DELIVERED, callers=CALLERS):
    assert seen["ways"] == {way: {"delivered": DELIVERED[way], "dropped": {}} for way in ways}
    assert seen["read"] == {way: list(expected) for way, expected in READ.items()}
    assert seen["sources"] == NAMED
    assert seen["stacks"] == {way: [functions] for way, functions in callers.items()}


def assert_one_alert(seen):
    (alert,) = seen["alerts"]
    assert alert["labels"]["alertname"] == "BounceRegression"
    assert (alert["evidence"]["ratio_before"], alert["evidence"]["ratio_now"]) == (1, 0)
    assert seen["wrapper"] == WRAPPER


def assert_commands_worked(seen):
    """Returns the doctor's checks."""
    assert_one_alert(seen["daemon"])
    for command, status in (("check", 1), ("explain", 0)):
        (program,) = seen[command]["said"]["programs"]
        assert seen[command]["status"] == status
        assert program["diagnosis"]["culprit"]["wrapper"] == WRAPPER
    assert [process["ratio"] for process in seen["top"]["said"]["processes"]] == [0]
    assert seen["engines"]["said"]["engines"][0]["added"]
    checks = {check["name"]: check for check in seen["doctor"]["said"]["checks"]}
    assert (seen["doctor"]["status"], checks["counting"]["status"]) == (0, "ok")
    return checks


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("make", "bcc", "python"),
    [(userlands.debian_11, "0.18.", "3."), (userlands.debian_13, "0.31.", "3.13.")],
    ids=["bcc-0.18", "bcc-0.31"],
)
def test_every_command_works_on_this_kernel(tmp_path, make, bcc, python):
    script = [make(tmp_path / "venv").python, "-m", "tests.guest.every_command", tmp_path]
    subprocess.run([*script, build_go("copier"), *COMMANDS], cwd=ROOT, check=True)
    seen = read(tmp_path)
    checks = assert_commands_worked(seen)
    assert checks["bcc"]["detail"].startswith(bcc)
    assert checks["python"]["detail"].startswith(python)
    assert (seen["demo"]["status"], seen["demo"]["said"].count("alert is resolved")) == (0, 2)


@pytest.mark.guest
def test_linux_5_10_with_bcc_0_18_counts_exactly_and_runs_the_commands(tmp_path):
    engines = ("tracepoint", "kprobe", "fexit")
    seen = boot("5.10", userlands.debian_11(tmp_path / "venv"), tmp_path, engines, COMMANDS[:-1])
    for engine in engines:
        assert_exact(seen[engine])
        assert seen[engine]["system"][:2] == ["x86_64", "0.18.0"]
        assert seen[engine]["features"] == ["portable", False, []]
        assert seen[engine]["rings"]["unseen"] == [Unseen.IO_URING]
    assert_commands_worked(seen)


@pytest.mark.guest
def test_arm64_with_bcc_0_31_counts_exactly_and_alerts(tmp_path):
    engines = ("tracepoint", "kprobe", "fexit")
    userland = userlands.debian_13(tmp_path / "venv", "arm64")
    seen = boot("6.12", userland, tmp_path, engines, ["daemon"], userland.tree)
    # Here a return address is saved below the frame's locals, so their size hides no caller.
    callers = CALLERS | {"out_of_reach": ["out_of_reach", "serve"]}
    for engine in engines:
        assert_exact(seen[engine], DELIVERED.keys() - {"int80"}, callers)
        assert seen[engine]["system"] == ["aarch64", "0.31.0", "3.13"]
        assert seen[engine]["features"] == ["direct", True, []]
        assert seen[engine]["rings"] == {
            "ways": {way: {"delivered": sent, "dropped": {}} for way, sent in BY_RING.items()},
            "unseen": [Unseen.IO_URING] * len(UNDECODED),
        }
    assert_one_alert(seen["daemon"])
