"""Deferred writes are made within a budget, and never over anything newer."""

import re
from pathlib import Path

from fastpath.monitor.records import Bytes
from fastpath.monitor.store import deferred, rows, series
from tests.support.programs import MIB, wait_for
from tests.support.records import T0, deployment, service
from tests.support.store import opened


def test_deferred_writes_give_way_to_later_ones_and_are_made_at_the_end(tmp_path):
    with opened(tmp_path) as store:
        store.save_later([service(name="old"), deployment(last_seen=1)])
        store.save_later([service("s2"), deployment("d2", service_id="s2")])
        store.save([service(name="new")])
        store.delete([service("s2")])
    with opened(tmp_path) as store:
        stored = store.load()
    assert stored.services == [service(name="new")]
    assert stored.deployments == [deployment(last_seen=1)]


def test_a_few_deferred_writes_are_made_within_ten_readings(tmp_path):
    with opened(tmp_path) as store:
        for name in "first", "second":
            store.save_later([service(name=name)])
            for second in range(10):
                store.record(T0 + second, {})
            store.writer.wait(store.writer.submit([]), 30)
            assert store.read("services", type(service())) == [service(name=name)]


def test_every_row_gets_its_turn_and_memory_is_bounded():
    held, seen = deferred.DeferredWrites(), set()
    writes = [rows.upsert(deployment(str(n), origins=["x" * 2000])) for n in range(1000)]
    for _ in range(700):
        for write in writes:
            held.hold(write)
        seen.update(write.key for write in held.take_due(writable=True))
    assert len(seen) == 1000
    for number in range(100):
        held.hold(rows.upsert(deployment(f"big{number}", origins=["x" * MIB])))
        held.take_due(writable=False)
    assert sum(write.size for write in held.take_all()) <= deferred.MAX_HELD_BYTES


def test_1900_active_services_write_less_than_650_mib_an_hour(tmp_path, monkeypatch):
    def written():
        return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])

    monkeypatch.setitem(series.RETENTION, 1, 30)  # so that old seconds expire, as after an hour
    names = [f"{number * 2654435761 % (1 << 32):016x}" for number in range(1900)]
    usage = dict.fromkeys(names, (Bytes(16384, 16384, 0, 14), 0.0001))

    def records(some, time):
        for name in some:
            yield service(name, last_seen=time)
            yield deployment(name, service_id=name, last_seen=time, origins=["x" * 1700])

    with opened(tmp_path) as store:
        store.save(records(names, 0))
        store.load()
        for second in range(-45, 135):
            if second == 0:
                before = written()
            store.save_later(records(names[second % 20 :: 20], second))
            store.record(T0 + second, usage, None, dict.fromkeys(names, (16384, 0.0001)))
            if second % 15 == 14:
                wait_for(lambda: not store._recorder._buffer, "the history", 30, 0.01)
        store.writer.wait(store.writer.submit([]), 30)
        assert (written() - before) * 3600 / 135 < 650 * MIB
        assert not any(store.status().dropped.values())
