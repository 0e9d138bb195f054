"""A call that a sandbox answers never ran, whatever it returns."""

import platform

import pytest

from fastpath.probes.abi import Unseen
from fastpath.probes.architectures import SYSCALL_NUMBERS, this_architecture
from tests.support.ledger import total
from tests.support.movements import ROUNDS, SMALL, TOTAL, build_mover
from tests.support.programs import peer

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("probes")]

MARK = 4099
LOOKALIKES = {"fast file socket": ROUNDS * SYSCALL_NUMBERS["sendfile"][this_architecture().column]}
WAYS = ["trap", "refusal", "kill", "supervisor", "emulation"]
WAYS += ["dispatch"] * (platform.machine() == "x86_64")


@pytest.fixture(scope="module")
def sandboxed():
    return build_mover("sandboxed")


@pytest.mark.parametrize("way", WAYS)
def test_only_the_calls_that_ran_count(way, sandboxed, run, either_ledger):
    run([sandboxed, way], probes=either_ledger.probes)
    (account,) = either_ledger.accounts("sandboxed")
    assert (total([account]), account.read) == (LOOKALIKES, 0)
    assert account.unseen == (Unseen.SECCOMP if way == "supervisor" else 0)
    assert either_ledger.dropped() == {}


def test_the_calls_that_a_supervisor_lets_through_count(sandboxed, run, either_ledger):
    run([sandboxed, "lenient_supervisor"], probes=either_ledger.probes)
    (account,) = either_ledger.accounts("sandboxed")
    assert total([account]) == {
        "fast file socket": 53 * MARK,
        "bounced file socket": 53 * MARK,
        "unmatched socket": SMALL,
    }
    assert account.unseen == 0


def test_a_call_that_a_tracer_cancels_does_not_count(mover, run, ledger):
    inject = "-einject=sendfile:retval=4099:when=1..7"
    run([peer("strace"), "-o/dev/null", inject, mover, "read_then_sendfile"])
    assert total(ledger.accounts("mover"))["fast file socket"] == TOTAL
