"""The cap on series, as services come, grow and go."""

from hypothesis import given
from hypothesis import strategies as st

from fastpath.monitor.records import Bytes, Flow, Service, ServiceSummary
from fastpath.web.series import SERIES_PER_SERVICE, SeriesBudget


def summary(name, flows):
    return ServiceSummary(
        service=Service(id=name, name=name, uid=0, first_seen=0, last_seen=0),
        processes=1,
        ratio=None,
        rate=Bytes(),
        chunk_bytes=None,
        cpu_ms_per_gib=None,
        bounce_cores=None,
        sparkline=[],
        flows=flows,
        cpu_seconds=0,
        bounce_cpu_seconds=0,
        opportunity=False,
        open_alerts=0,
        deployments=[],
    )


def sender(name, by_port):
    flows = [Flow(route="file_to_socket", port=p, bytes=Bytes(fast=n)) for p, n in by_port.items()]
    return summary(name, flows)


growth = st.dictionaries(st.integers(1, 3), st.integers(1, 1000), min_size=1)
scrapes = st.lists(st.dictionaries(st.sampled_from("abcdef"), growth), min_size=1, max_size=12)


@given(scrapes, st.integers(0, 80))
def test_series_stay_under_the_cap_in_place_and_never_fall(scrapes, limit):
    budget, totals, shown_before, overflow_before = SeriesBudget(), {}, set(), 0
    for scrape in scrapes:
        for name, ports in scrape.items():
            for port, more in ports.items():
                totals.setdefault(name, {})[port] = totals.get(name, {}).get(port, 0) + more
        chosen = budget.select([sender(name, totals[name]) for name in scrape], limit).services
        flows = [(s.service.id, flow) for s, admitted in chosen for flow in admitted]
        series = SERIES_PER_SERVICE * len(chosen) + 9 * len(flows)  # with weight, reads and TLS
        assert series <= limit
        shown = {(name, flow.port) for name, flow in flows}
        assert {key for key in shown_before if key[0] in scrape} <= shown
        overflow = budget.overflow.get(("bytes", "fast"), 0)
        grown = sum(sum(ports.values()) for ports in scrape.values())
        assert 0 <= overflow - overflow_before <= grown
        shown_before, overflow_before = shown, overflow


def test_what_does_not_fit_is_summed():
    budget = SeriesBudget()
    budget.select([sender("small", {80: 1}), sender("large", {80: 900})], limit=16)
    selection = budget.select([sender("small", {80: 8}), sender("large", {80: 950})], limit=16)
    assert [s.service.name for s, _ in selection.services] == ["large"]
    assert budget.overflow["bytes", "fast"] == 7
    assert selection.folded_series == 9


def test_log_writers_leave_room_for_a_server_that_starts_later():
    budget = SeriesBudget()
    logs = [
        summary(f"log{i}", [Flow(route=None, port=None, bytes=Bytes(other=9))]) for i in range(50)
    ]
    budget.select(logs, limit=100)
    named = budget.select([*logs, sender("files", {80: 1})], limit=100).services
    assert ("files", 1) in [(s.service.name, len(flows)) for s, flows in named]
