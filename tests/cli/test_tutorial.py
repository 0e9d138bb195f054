"""The tutorial's commands, as a reader would paste them."""

import re
import subprocess

import pytest

from tests.support.programs import ROOT, free_port, peer

PAGE = (ROOT / "docs" / "tutorial.md").read_text()
# The tests are root already, and a machine that runs them need not have sudo. Without the `exec`,
# $! would be a subshell instead of the command.
SUDO = """sudo() { if [ "$BASHPID" = $$ ]; then "$@"; else exec "$@"; fi; }\n"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def words(text):
    """Without the figures, ids, paths and spacing that differ from run to run."""
    varying = r"\S*\d\S*|\b[KMG]iB\S*|\b[a-f]{16}\b|(?<!\S)/\S*"
    return " ".join(re.sub(varying, "", text).split())


@pytest.mark.kernel
@pytest.mark.full
def test_the_tutorial_finds_and_fixes_a_regression(spawn, tmp_path):
    peer("nginx"), peer("curl")
    script = SUDO + "".join(blocks("sh"))
    for port in "8080", "9470":
        script = script.replace(port, str(free_port()))
    with open(tmp_path / "output", "w+") as output:
        shell = spawn(["bash", "-c", script], cwd=ROOT, stdout=output, stderr=subprocess.STDOUT)
        status = shell.wait(170)
    printed = (tmp_path / "output").read_text()
    print(printed)
    assert status == 0
    for shown in blocks("text"):
        for line in shown.splitlines():
            assert words(line) in words(printed)
