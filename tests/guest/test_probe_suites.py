"""The tests of tests/probes that read the kernel's own structures, on each kernel and engine."""

import shlex
import sys

import pytest

from tests.guest import userlands
from tests.support import guest
from tests.support.kernels import SERIES
from tests.support.movements import build_mover
from tests.support.stacks import build_stacked

pytestmark = [pytest.mark.full, pytest.mark.guest, pytest.mark.timeout(1500)]

MODULES = ("gaps", "movements", "processes", "sandboxes", "sends", "sources", "stacks")
EVERYWHERE = (
    *("a_snapshot_unwinds", "a_gap", "share_that_is_reported"),
    *("accepted_internet_socket", "block_device", "stacks_are_sampled", "target_in_a_pid"),
    *("test_sends", "an_ending", "is_gone_is_never", "no_map_holds", "a_mapping", "long_sendfile"),
)
LOADING_THEIR_OWN = ("portable_probes", "older_than_the_probes")


def selection(series, engine):
    wanted, unwanted = [*EVERYWHERE], [*LOADING_THEIR_OWN]
    if engine == "tracepoint":
        wanted += ["test_sandboxes", "32_bit_call"]
    if (series, engine) == ("7", "kprobe"):
        wanted += ["32_bit_call"]
    if series == "5.10":
        unwanted += ["mptcp", "dispatched"]  # which it lacks
    else:
        wanted += ["test_io_uring"]
    return f"({' or '.join(wanted)}) and not ({' or '.join(unwanted)})"


@pytest.mark.parametrize("engine", ["tracepoint", "kprobe", "fexit"])
@pytest.mark.parametrize("series", ["5.10", *SERIES])
def test_they_pass(tmp_path, series, engine):
    for name in ("mover", "ringer"):
        build_mover(name)
    for linking in ("-static", "-pie"):
        build_stacked(linking)
    python = userlands.debian_11(tmp_path / "venv").python if series == "5.10" else sys.executable
    suite = [*guest.unpreempted(series), python, "-m", "pytest", "-q", "--timeout=600"]
    suite += [f"--engine={engine}", "-k", selection(series, engine)]
    suite += [f"tests/probes/test_{module}.py" for module in MODULES]
    script = f"modprobe loop; CI=1 {shlex.join(map(str, suite))}"
    done = guest.run(series, ["sh", "-c", script], share=tmp_path, timeout=1400)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
