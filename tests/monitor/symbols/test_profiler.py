"""What the profiler answers when names cannot be had, and what it attends to first."""

import os
import signal
import struct

import pytest

from fastpath.monitor.diagnosis.verdicts import diagnose
from fastpath.monitor.records import Bytes, Deployment, Flow, FlowKey, Frame, Stack
from fastpath.monitor.symbols import failures, sandbox
from fastpath.monitor.symbols.profiler import MAX_REQUESTS_A_READING, Profiler, Resolved, Subject
from fastpath.monitor.symbols.sampling import schedule
from fastpath.monitor.symbols.stack_table import MAX_STACKS, StackTable
from fastpath.monitor.symbols.symbolizer import MAX_QUEUED, Symbolizer
from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import StackSample
from tests.support.programs import MIB, build_c

KEY = FlowKey("file_to_socket", 80)


def deployment(number=1, runtime="native"):
    return Deployment(
        id=str(number),
        service_id="a",
        number=number,
        started_at=number,
        last_seen=number,
        runtime=runtime,
        binary_digest="",
    )


def subject(pid, addresses, path=Path.BOUNCED, number=1):
    sample = StackSample(
        reading=False,
        source=Kind.FILE,
        target=Kind.SOCKET,
        port=80,
        addresses=tuple(addresses),
        bytes=MIB,
        path=path,
    )
    return Subject(deployment(number), pid, number, [(KEY, sample)])


def answers(profiler, *subjects):
    profiler.submit(subjects, 0)
    profiler.wait(60)
    return [answer.stack for answer in profiler.collect() if isinstance(answer, Resolved)]


def note(stacks):
    flows = [Flow(route=KEY.route, port=80, bytes=Bytes(bounced=MIB))]
    return diagnose(runtime=None, flows=flows, syscalls=[], chunk_bytes=1, stacks=stacks).stack_note


@pytest.fixture
def program():
    return build_c("backtrace", "-static")


def test_a_timeout_is_reported_as_one_and_is_not_final(reporting, program, monkeypatch):
    copying = subject(*reporting(program))
    with Symbolizer() as symbolizer:
        profiler = Profiler(symbolizer)
        symbolizer.inspect(os.getpid()).result()
        os.kill(*symbolizer.pids(), signal.SIGSTOP)
        with monkeypatch.context() as patch:
            patch.setattr(sandbox, "REQUEST_SECONDS", 0.1)
            patch.setattr(sandbox, "_RETRY_SECONDS", 0)
            table = StackTable(answers(profiler, copying))
        assert note(table.stacks()) == f"No usable stack: {failures.TIMED_OUT.words}."
        table.add(None, *answers(profiler, copying))
    assert [stack.trouble for stack in table.stacks()] == [None]
    assert note(table.stacks()) is None


def test_a_parse_failure_is_reported_as_one(symbolizer, reporting, program, tmp_path):
    image = bytearray(program.read_bytes())
    struct.pack_into("<H", image, 0x3C, 60_000)  # the number of sections, which no loader reads
    (damaged := tmp_path / "damaged").write_bytes(image)
    damaged.chmod(0o755)
    stacks = answers(Profiler(symbolizer), subject(*reporting(damaged)))
    assert note(stacks) == f"No usable stack: {failures.MALFORMED.words}."


def test_a_process_that_has_ended_is_reported_as_such(symbolizer):
    stacks = answers(Profiler(symbolizer), subject(None, [1]))
    assert note(stacks) == f"No usable stack: {failures.GONE.words}."


def test_fast_calls_neither_crowd_out_a_copy_nor_go_ahead_of_it(reporting, program):
    pid, addresses = reporting(program)
    with Symbolizer() as symbolizer:
        newer = [subject(pid, addresses, Path.FAST, 2 + n) for n in range(MAX_REQUESTS_A_READING)]
        copy, *_ = answers(Profiler(symbolizer), *newer, subject(pid, addresses))
        assert (copy.moved, copy.frames[1].function) == ("bounced", "copy_loop")

        (worker,) = symbolizer.pids()
        os.kill(worker, signal.SIGSTOP)
        fast = [symbolizer.resolve(pid, [addresses], urgent=False) for _ in range(MAX_QUEUED)]
        waiting, ahead = [future for future in fast if not future.done()], []
        urgent = symbolizer.resolve(pid, [addresses])
        urgent.add_done_callback(lambda _: ahead.append(sum(f.done() for f in waiting)))
        os.kill(worker, signal.SIGCONT)
        assert urgent.result()[0].frames and all(future.result() for future in waiting)
        assert ahead[0] <= 1 < len(waiting)


def test_samples_are_not_outweighed_by_bytes():
    table = StackTable([Stack(side="write", frames=(Frame("send"),), weight=3, unit="samples")])
    for number in range(2 * MAX_STACKS):
        table.add(KEY, Stack(side="read", frames=(Frame(str(number)),), weight=MIB))
    assert len(table.stacks()) == MAX_STACKS
    assert table.stacks()[-1].unit == "samples"


def runs(moved, caught, seconds, count=MIB):
    """When a deployment that is busy throughout is sampled."""
    plans, times = schedule.Schedule(), []
    for now in range(seconds):
        plans.note(deployment(runtime="java"), 1, moved, count, now)
        for plan in plans.due(now):
            times.append(now)
            plan.finish(caught, now)
    return times


def test_sampling_is_prompt_and_then_rare():
    assert runs("bounced", 20, 700) == [0, 300, 600]
    assert runs("fast", 20, 1000) == [0, 900]
    assert runs("bounced", 0, 1000) == [0, 1, 2, 18, 50, 114, 242, 498, 798]
    assert runs("bounced", 20, 1000, count=100) == []
