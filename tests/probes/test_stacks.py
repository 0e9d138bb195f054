"""What the probes take of a stack is enough to unwind it, and holds none of the payload."""

import subprocess

import pytest

from fastpath.monitor.symbols.symbolizer import Symbolizer
from fastpath.probes.readings import Snapshot
from tests.support import suspects
from tests.support.programs import MIB, build_go
from tests.support.stacks import CALLERS, MARKS, build_stacked, callers, every_map
from tests.support.traffic import make_file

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


@pytest.mark.parametrize("flags", [["-pie", "-g"], ["-no-pie"]], ids=" ".join)
def test_a_threaded_program_is_named_through_the_c_library(flags, ledger, start):
    program = build_stacked(*flags)
    keeping = ["sh", "-c", f"sleep 60 | {program} small"]
    start(keeping, stdout=subprocess.PIPE).stdout.readline()
    (account,) = ledger.accounts("stacked")
    with Symbolizer() as symbolizer:
        found = symbolizer.resolve(account.task.pid, [s.stack for s in account.stacks]).result()
    assert {frames[0].function.lstrip("_") for frames, _ in found} == {"read", "send"}
    for (_, copier, server, *rest), _ in found:
        assert (copier.function, server.function) == ("small", "serve")
        assert rest and all("/libc.so" in frame.file for frame in rest)
        if "-g" in flags:
            assert f"{copier.file}:{copier.line}" == suspects.location("small", "stacked.c")


@pytest.mark.parametrize("toolchain", ["debian", "current"])
def test_go_is_unwound_in_the_kernel(toolchain, ledger, start, tmp_path):
    file = make_file(tmp_path / "file", MIB)
    _, port = suspects.start(start, [build_go("suspect", toolchain=toolchain)], "reader", file)
    suspects.download(port, b"")
    (account,) = ledger.accounts("suspect")
    assert account.stacks
    assert all(isinstance(s.stack, tuple) and len(s.stack) > 5 for s in account.stacks)
