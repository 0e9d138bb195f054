"""The four classes, as a pure function of readings."""

from hypothesis import given
from hypothesis import strategies as st

from fastpath.monitor.accounting.accountant import Accountant, flows_of
from fastpath.monitor.accounting.usage import Usage, total
from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import Activity, Tally, Task

MIB = 1 << 20
TASK = Task(1, 1, 0, "server", "server", 1, 1, 1, 1, 0.0, 1, 0, 0.0)

amounts = st.integers(0, 1 << 34)
tallies = st.builds(
    Tally,
    path=st.sampled_from(Path),
    source=st.sampled_from(Kind),
    target=st.sampled_from([Kind.FILE, Kind.SOCKET]),
    port=st.sampled_from([None, 80, 443]),
    small=st.booleans(),
    bytes=amounts,
    calls=st.integers(1, 1 << 20),
    chunk=st.just(0),
    reclaimed=st.just(0),
    read=amounts,
)


def written(size, target=Kind.SOCKET, port=443):
    return Tally(Path.LARGE, Kind.NONE, target, port, False, size, 100)


def reading(*tallies, files=0, sockets=0, turns=100):
    return Activity(TASK, False, 1.0, list(tallies), files, sockets, turns)


def account(activity):
    return flows_of(Accountant().sort(activity))


@given(st.lists(st.tuples(st.lists(tallies, max_size=6), amounts, amounts), max_size=4))
def test_every_byte_and_call_lands_in_one_class(readings):
    accountant = Accountant()
    for found, files, sockets in readings:
        flows = flows_of(accountant.sort(reading(*found, files=files, sockets=sockets)))
        usage = total(flows.values())
        calls = usage.fast_calls + usage.bounced_calls + usage.rebuffered_calls + usage.other_calls
        assert usage.relayed + usage.other == sum(tally.bytes for tally in found)
        assert usage.copied >= usage.bounced + usage.rebuffered
        assert calls == sum(tally.calls for tally in found)
        fed = sum(tally.bytes for tally in found if tally.path == Path.REBUFFERED)
        assert usage.rebuffered <= fed + 1.11 * (files + sockets)


def test_a_log_beside_a_stream_is_not_rebuffered():
    log = written(MIB, Kind.FILE, None)
    flows = account(reading(log, written(10 * MIB), files=10 * MIB))
    assert flows["file_to_socket", 443].rebuffered == 10 * MIB
    assert flows[None, None].other == MIB


def test_reads_that_were_bounced_cannot_also_be_rebuffered():
    bounce = Tally(Path.BOUNCED, Kind.FILE, Kind.SOCKET, 80, False, 10 * MIB, 320)
    flows = account(reading(bounce, written(10 * MIB), files=10 * MIB))
    assert flows[None, 443].other == 10 * MIB


def test_loading_a_file_and_then_generating_output_is_no_stream():
    flows = account(reading(written(10 * MIB), files=10 * MIB, turns=1))
    assert flows[None, 443].other == 10 * MIB


def test_pieces_that_prove_to_be_a_bounce_are_counted_once():
    bounce = Tally(Path.BOUNCED, Kind.FILE, Kind.SOCKET, 443, False, 4 * MIB, 4, reclaimed=3 * MIB)
    usage = total(account(reading(bounce, written(3 * MIB), files=4 * MIB)).values())
    assert (usage.bounced, usage.rebuffered, usage.other) == (4 * MIB, 0, 0)


def test_reads_that_fed_a_copy_are_told_from_those_before_a_fast_call():
    def usage(read_before_sendfile):
        sent = Tally(Path.FAST, Kind.FILE, Kind.SOCKET, 80, False, 40 * MIB, 1)
        sent.read = read_before_sendfile
        zipped = Tally(Path.REBUFFERED, Kind.FILE, Kind.SOCKET, 80, False, MIB, 1, read=40 * MIB)
        activity = reading(sent, zipped)
        activity.read_bytes = 40 * MIB + read_before_sendfile
        return Usage.from_flow(account(activity).flows()[0])

    assert (usage(0).ratio, usage(0).read_and_sent) == (0.5, 0)
    assert (usage(40 * MIB).ratio, usage(40 * MIB).read_and_sent) == (0.5, 40 * MIB)


def test_a_flow_has_a_cpu_figure_only_if_it_had_its_process_to_itself():
    def flows(fast):
        sent = Tally(Path.FAST, Kind.FILE, Kind.SOCKET, 80, False, fast, 1)
        copied = Tally(Path.BOUNCED, Kind.FILE, Kind.SOCKET, 81, False, 1024 * MIB - fast, 1)
        return account(reading(sent, copied)).flows()

    assert {flow.port: flow.cpu_ms_per_gib for flow in flows(MIB)} == {80: None, 81: 1000}
    shared = flows(512 * MIB)
    assert [flow.cpu_ms_per_gib for flow in shared] == [None, None]
    restored = [Usage.from_flow(flow) for flow in shared]
    assert total(restored).cpu_ms_per_gib == 1000
    assert [usage.shared for usage in restored] == [512 * MIB] * 2
