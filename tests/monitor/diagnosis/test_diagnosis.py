from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastpath.base.quantities import size
from fastpath.monitor.diagnosis.verdicts import diagnose
from fastpath.monitor.records import GIB, Bytes, Flow, Route, Runtime, Syscall
from tests.support.answers import possible


def call(name, calls=100, errors=0, moved=GIB, refusal=None):
    return Syscall(name=name, calls=calls, errors=errors, bytes=moved, refusal=refusal)


def judge(moved, *syscalls, runtime="go", route="file_to_socket", cpu=None, read=0, **more):
    flow = Flow(route=route, port=80, bytes=moved, read_bytes=read)
    flow.read_and_sent_bytes = 0 if moved.bounced or moved.rebuffered else min(read, moved.fast)
    if cpu:
        flow.cpu_seconds, flow.timed_bytes = cpu / 1000 * moved.relayed / GIB, moved.relayed
    return diagnose(
        runtime=runtime, flows=[flow], syscalls=syscalls, chunk_bytes=32768, stacks=[], **more
    )


def test_the_copier_and_its_cost():
    diagnosis = judge(
        Bytes(bounced=GIB),
        call("read"),
        call("write"),
        cpu=800,
        cpu_ms_per_gib_before=300,
        bytes_per_second=GIB / 2,
    )
    assert (diagnosis.verdict, diagnosis.fast_call) == ("bouncing", "never_tried")
    assert diagnosis.copier == "32 KiB read and write in Go"
    assert diagnosis.cost == (
        "800 CPU ms per GiB, against 300 before: 0.25 cores wasted at 512 MiB/s"
    )


def test_waste_needs_a_baseline_and_cost_needs_a_measurement():
    assert "wasted" not in judge(Bytes(bounced=GIB), cpu=800, bytes_per_second=GIB).cost
    assert judge(Bytes(bounced=GIB), cpu_ms_per_gib_before=300).cost is None


@pytest.mark.parametrize(("mib", "cores"), [(8, "0.004"), (1, "under 0.001")])
def test_the_waste_of_light_traffic_is_not_rounded_to_nothing(mib, cores):
    more = {"cpu_ms_per_gib_before": 200, "bytes_per_second": mib << 20}
    assert f": {cores} cores wasted" in judge(Bytes(bounced=GIB), cpu=700, **more).cost


def test_a_refusal_is_named_and_eagain_is_not_one():
    refused = judge(Bytes(bounced=GIB), call("sendfile", 1, 1, 0, "EINVAL"))
    assert (refused.fast_call, refused.errno) == ("refused", "EINVAL")
    assert "sendfile" in refused.summary
    busy = judge(Bytes(fast=GIB, bounced=GIB), call("sendfile", errors=50))
    assert (busy.fast_call, busy.errno) == ("used", None)


def test_a_refusal_on_another_route_is_beside_the_point():
    calls = [call("copy_file_range", 1, 1, 0, "EXDEV")]
    assert judge(Bytes(bounced=GIB), *calls).fast_call == "never_tried"
    assert judge(Bytes(bounced=GIB), *calls, route="file_to_file").errno == "EXDEV"


def test_sendfile_is_no_attempt_at_a_relay():
    diagnosis = judge(Bytes(bounced=GIB), call("sendfile"), route="socket_to_socket")
    assert diagnosis.fast_call == "never_tried"


def test_an_unknown_runtime_gets_no_advice_for_c():
    assert possible(judge(Bytes(bounced=GIB), runtime=None)) == []


def test_only_splices_can_be_too_small():
    many = GIB // 4096
    assert judge(Bytes(fast=GIB), call("splice", many)).verdict == "inefficient"
    assert judge(Bytes(fast=GIB), call("splice", many, errors=many - 999)).verdict == "fast"
    assert judge(Bytes(fast=GIB), call("sendfile", many)).verdict == "fast"


def test_bulk_output_that_was_not_relayed_is_not_idle():
    diagnosis = judge(Bytes(other=GIB), route=None)
    assert (diagnosis.verdict, diagnosis.fast_call, diagnosis.fixes) == ("from_memory", None, [])
    assert judge(Bytes(other=999), route=None).verdict == "idle"
    assert judge(Bytes(fast=999), read_bytes=GIB).verdict == "reading"
    assert judge(Bytes(bounced=99), sending=True).verdict == "sending"


def test_fast_means_that_under_four_percent_was_copied():
    assert judge(Bytes(fast=97 * GIB, bounced=3 * GIB)).verdict == "fast"
    assert judge(Bytes(fast=95 * GIB, bounced=5 * GIB)).verdict == "bouncing"


def test_compression_is_weighed_by_what_was_read():
    diagnosis = judge(Bytes(fast=GIB, rebuffered=GIB // 500), read=GIB // 2)
    assert diagnosis.verdict == "rebuffering"
    assert "33% of 1.5 GiB was rebuffered in user space, and left as 2 MiB" in diagnosis.summary


def test_reading_what_is_then_sent_fast_is_inefficient():
    diagnosis = judge(Bytes(fast=GIB), call("sendfile"), read=GIB)
    assert diagnosis.verdict == "inefficient"
    assert "1 GiB of that was read into user space first" in diagnosis.summary


counts = st.sampled_from([0, 1, 9999, 2 << 20, GIB, 99 * GIB])


@given(st.builds(Bytes, counts, counts, counts, counts), counts, st.booleans())
def test_what_regressed_is_never_fast_and_bulk_is_never_idle(moved, read, sending):
    more = {"read": read, "read_bytes": read, "sending": sending}
    assert judge(moved, regressed=True, **more).verdict not in ("fast", "idle", "sending")
    if max(read, moved.relayed, moved.other) > 1 << 20:
        assert judge(moved, **more).verdict != "idle"


def test_where_nothing_can_be_done():
    assert "Nothing can be done" in judge(Bytes(bounced=GIB), runtime="node").fixes[0]
    encrypted = judge(Bytes(rebuffered=GIB), runtime="nginx")
    assert encrypted.verdict == "rebuffering"
    assert "estimated" in encrypted.summary
    assert possible(encrypted) == ["nginx-gzip", "nginx-body-filter"]


@pytest.mark.parametrize("runtime", [None, *get_args(Runtime)])
def test_every_route_says_why_it_has_no_culprit(runtime):
    for route in None, *get_args(Route):
        diagnosis = judge(Bytes(bounced=GIB), runtime=runtime, route=route)
        assert diagnosis.stack_note.startswith("No usable stack")


def test_sizes():
    counts = 0, 1023, 1536, 32768, 300 << 20, 1 << 52
    assert [size(n) for n in counts] == [
        "0 B",
        "1023 B",
        "1.5 KiB",
        "32 KiB",
        "300 MiB",
        "4096 TiB",
    ]
