"""Grouping and naming sources. Pure."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastpath.monitor.accounting import source_table
from fastpath.monitor.accounting.source_names import listing
from fastpath.monitor.accounting.source_table import SourceTable, group_of
from fastpath.monitor.accounting.sources import Source, generalised


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("20261230", "*"),
        ("2026-12-30T101500Z", "*"),
        ("v1.4.2", "*"),
        ("app-3f9a2c1d", "app-*"),
        ("orders-17", "orders-*"),
        ("0b1c2d3e-aaaa-4bbb-8ccc-0123456789ab", "*"),
        ("html5", "html5"),
        ("x86_64", "x86_*"),
        ("facade", "facade"),
        ("a\x1b[2Jb", "a\\x1b[2Jb"),
    ],
)
def test_what_changes_between_releases_is_a_wildcard(name, expected):
    assert generalised(name) == expected


def group(path, ending=".a", fast=0, copied=0):
    return group_of(Source("file", tuple(path.split("/")), ending), fast, copied, 1)


names = st.sampled_from([f"n{letter}{other}" for letter in "abcdefgh" for other in "abcdef"])
paths = st.lists(names, min_size=1, max_size=4).map("/".join)


@given(st.lists(st.tuples(paths, st.sampled_from([".a", ".b"]), st.booleans()), max_size=200))
def test_folding_keeps_every_byte_and_how_it_travelled(added):
    table = SourceTable()
    for path, ending, fast in added:
        table.add(group(path, ending, 100 * fast, 100 * (not fast)))
    assert sum(g.weight for g in table) == pytest.approx(100 * len(added))
    assert sum(g.weight * g.ratio for g in table) == pytest.approx(100 * sum(a[2] for a in added))
    assert sum(row.share for row in listing(table, 80)) <= 1.001


def test_a_deep_tree_and_endless_endings_are_bounded():
    table = SourceTable()
    for number in range(5000):
        table.add(group("/".join(f"d{digit}" for digit in oct(number)), fast=1))
        table.add(group("x", f".e{number}", fast=1))
    assert len(table) <= source_table.MAX_GROUPS


def test_customers_lose_their_names_but_for_one_that_travels_otherwise():
    table = SourceTable([group("home/odd/www", copied=50)])
    for number in range(200):
        table.add(group(f"home/customer{number}x/www", fast=1))
    rows = {row.name: (row.travels, row.share) for row in listing(table, 80)}
    assert rows == {"/home/*/www/**": ("fast", 0.8), "/home/odd/www/**": ("copied", 0.2)}
    assert len(table) == 2


def test_a_folder_and_an_ending_are_each_one_row():
    groups = [
        *(group(f"www/history/{d}", e, copied=5) for d in "ab" for e in (".gif", ".mpg")),
        *(group(f"www/{d}", ".gif", fast=30) for d in ("images", "icons")),
    ]
    assert sorted(row.describe() for row in listing(groups, 80)) == [
        "/www/history/** (.gif, .mpg), 25% of the bytes",
        "/www/icons/** (.gif), 38% of the bytes",
        "/www/images/** (.gif), 38% of the bytes",
    ]
