"""What the probes take of a stack is enough to unwind it, and holds none of the payload."""

import subprocess

import pytest

from fastpath.probes.readings import Snapshot
from tests.support.stacks import CALLERS, MARKS, build_stacked, callers, every_map

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("way", CALLERS)
def test_a_snapshot_unwinds_to_its_callers(way, either_ledger, run):
    program = build_stacked("-static")
    run([program, way], probes=either_ledger.probes, stdout=subprocess.DEVNULL)
    (account,) = either_ledger.accounts("stacked")
    assert {sample.reading for sample in account.stacks} == {False, True}
    assert callers(program, account.stacks) == [CALLERS[way]]
    assert either_ledger.dropped() == {}


@pytest.mark.parametrize("linking", ["-static", "-pie"])
def test_no_map_holds_the_payload(linking, ledger, run):
    for way in CALLERS:
        run([build_stacked(linking), way], stdout=subprocess.DEVNULL)
    content = list(every_map(ledger.probes._build.module))
    assert [mark for mark in MARKS if any(mark in part for part in content)] == []
    # The maps did hold the stacks as they were searched.
    accounts = ledger.accounts("stacked")
    assert len(accounts) == len(CALLERS)
    for stack in (account.stacks[0].stack for account in accounts):
        assert isinstance(stack, Snapshot)
        assert any(stack.pc.to_bytes(8, "little") in part for part in content)
