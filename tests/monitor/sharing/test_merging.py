"""The laws of the merge, and the checks of a document."""

import json
import random
import time

import pytest
from msgspec import structs

from fastpath.monitor.accounting.source_table import source_of
from fastpath.monitor.baselines import document
from fastpath.monitor.baselines.document import DocumentError, Entry, Outlet
from fastpath.monitor.baselines.merging import busiest, essence, merge, ordered
from fastpath.monitor.records import Bytes, Copier, Frame, Release, SourceGroup, Stack
from tests.support.documents import entry


def any_outlet(dice, port, decisions):
    pick = dice.choice
    sources = [
        SourceGroup(
            kind="file",
            path=("srv", name),
            ending=".bin",
            weight=pick([1.0, 50.0, 1e6]),
            ratio=pick([0.0, 0.02, 0.5, 0.97, 1.0]),
            readings=pick([1, 20, 60, 900]),
            longest_pause=pick([0, 9]),
        )
        for name in dice.sample("abcde", dice.randint(1, 4))
    ]
    stacks = [
        Stack(side="write", frames=(Frame(pick("fg")),), weight=pick([1, 2]), moved=moved)
        for moved in dice.sample(["fast", "bounced", "rebuffered"], dice.randint(0, 3))
    ]
    decided_at = pick(decisions)
    accepted = decided_at == 1 and pick([True, False])
    outlet = Outlet(
        route="file_to_socket",
        port=port,
        ratio=sum(g.weight * g.ratio for g in sources) / sum(g.weight for g in sources),
        rate=Bytes(fast=pick([1, 2])),
        sources=sources,
        copiers=[Copier("file_to_socket", "bounced", pick([4096, 32768]), pick([1.0, 2.0]), 0.5)],
        release=Release(version=pick("123"), started_at=pick([None, 5.0, 6.0])),
        stacks=stacks,
        decided_at=decided_at,
        accepted=accepted,
        replaced=any_outlet(dice, port, [0.0]) if accepted else None,
    )
    return ordered(outlet)


def any_entry(dice, decisions=(0.0, 0.0, 1.0, 2.0), resets=(0.0, 0.0, 0.0, 3.0)):
    outlets = [any_outlet(dice, port, decisions) for port in dice.sample([80, 81, 82], 2)]
    return Entry(program="app", reset_at=dice.choice(resets), outlets=busiest(outlets))


def surely_fast(merged):
    groups = ((o.port, g) for o in merged.outlets for g in o.sources)
    return {(port, source_of(g)) for port, g in groups if g.travels == "fast" and g.readings >= 60}


def test_it_is_commutative_and_idempotent_and_survives_its_encoding():
    dice = random.Random(1)
    for _ in range(1000):
        one, other = any_entry(dice), any_entry(dice)
        merged = merge(one, other)
        assert merged == merge(other, one)
        assert merge(merged, merged) == merged
        assert document.decode(document.encode([merged]), "it").services == [merged]


def test_offering_the_same_again_causes_no_write():
    dice = random.Random(2)
    for _ in range(1000):
        one, other = any_entry(dice), any_entry(dice)
        merged = merge(one, other)
        assert essence(merge(merged, one)) == essence(merge(merged, other)) == essence(merged)


def test_in_any_order_what_was_fast_stays_fast():
    dice = random.Random(3)
    for _ in range(300):
        merged, *others = entries = [any_entry(dice, [0.0], [0.0]) for _ in range(5)]
        for other in others:
            merged = merge(merged, other)
        assert surely_fast(merged) == set().union(*map(surely_fast, entries))


def test_in_any_order_the_latest_decision_wins_whole():
    dice = random.Random(4)
    for _ in range(100):
        outlets = [any_outlet(dice, 80, [at]) for at in (0.0, 0.0, 1.0, 2.0)]
        merged, *others = (Entry(program="app", outlets=[o]) for o in dice.sample(outlets, 4))
        for other in others:
            merged = merge(merged, other)
        assert merged.outlets == outlets[-1:]


def test_one_lucky_host_does_not_make_a_mixed_source_fast():
    lucky = entry("a")
    [outlet] = lucky.outlets
    group = structs.replace(outlet.sources[0], ratio=0.6, readings=600)
    usual = structs.replace(lucky, outlets=[structs.replace(outlet, ratio=0.6, sources=[group])])
    assert merge(lucky, usual).outlets[0].sources == [group]


def changed(**fields):
    found = json.loads(document.encode([entry("a")]))
    found["services"][0]["outlets"][0] |= fields
    return json.dumps(found).encode()


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "is no baseline"),
        (b"\xff\xfe\xfd", "is no baseline"),
        (b"[" * 100_000, "is no baseline"),
        (b" " * (document.MAX_BYTES + 1), "is larger than 1"),
        (b'{"format": "fastpath-baseline-2", "services": 1}', "from a newer release; upgrade"),
        (changed(ratio=2), "ratio"),
        (changed(decided_at=time.time() + 1e6), "ahead of this host's clock"),
        (changed(release={"version": "x" * 999}), "too long"),
        (changed(sources=[{"kind": "file", "weight": 0, "ratio": 1}]), "out of range"),
        (changed(sources=[{"kind": "file", "weight": 1, "ratio": 1, "variance": -1}]), "range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_document_is_named(data, complaint):
    with pytest.raises(DocumentError, match=f"^web.json .*{complaint}"):
        document.decode(data, "web.json")
