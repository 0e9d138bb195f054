"""A call that a sandbox answers never ran, whatever it returns. test_movements has the bytes."""

import platform

import pytest

from fastpath.probes.abi import Unseen
from tests.support.ledger import total
from tests.support.movements import LOOKALIKES, MARK, SANDBOXED, TOTAL
from tests.support.programs import peer

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("probes")]


@pytest.mark.parametrize("way", SANDBOXED)
def test_only_reads_that_ran_count_and_only_a_doubt_is_marked(way, mover, run, either_ledger):
    run([mover, way], probes=either_ledger.probes)
    (account,) = either_ledger.accounts("mover")
    assert account.read == SANDBOXED[way].get("bounced file socket", 0)
    assert account.unseen == (Unseen.SECCOMP if way == "supervisor" else 0)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs syscall user dispatch")
def test_a_call_that_is_dispatched_to_a_handler_does_not_count(mover, run, ledger):
    run([mover, "dispatch"])
    assert total(ledger.accounts("mover")) == LOOKALIKES
    assert ledger.dropped() == {}


def test_a_call_that_a_tracer_cancels_does_not_count(mover, run, ledger):
    inject = f"-einject=sendfile:retval={MARK}:when=1..7"
    run([peer("strace"), "-o/dev/null", inject, mover, "sendfile"])
    assert total(ledger.accounts("mover")) == {"fast file socket": TOTAL}
