"""Baseline documents, and many hosts that write them at once."""

import contextlib

from fastpath.monitor.baselines import document
from fastpath.monitor.baselines.document import Entry, Name, Outlet
from fastpath.monitor.records import SourceGroup
from fastpath.monitor.sharing.exchange import Exchange
from tests.support.programs import wait_for

NAME = Name("app")


def entry(*fast_folders):
    groups = [
        SourceGroup(kind="file", path=("srv", name), ending=".bin", weight=1e6, ratio=1.0)
        for name in fast_folders
    ]
    port = 80 + sum(map(ord, fast_folders[0])) % 3  # an outlet holds only so many sources
    outlet = Outlet(route="file_to_socket", port=port, ratio=1.0, sources=groups)
    return Entry(program=NAME.program, outlets=[outlet])


@contextlib.contextmanager
def exchange(url, store=None):
    with contextlib.closing(Exchange(url, store)) as opened:
        yield opened


def settled(*exchanges, timeout=30):
    wait_for(lambda: not any(e.status().waiting for e in exchanges), "the store", timeout, 0.01)


def assert_nothing_is_lost(url, store, hosts):
    """Each host knows of one folder that no other does."""
    folders = {f"host{number}" for number in range(hosts)}
    with contextlib.ExitStack() as stack:
        exchanges = {name: stack.enter_context(exchange(url, store)) for name in folders}
        for name, each in exchanges.items():
            each.ask(entry(name))
        settled(*exchanges.values(), timeout=600)
    [merged] = document.decode(store.read(NAME.key).data, url).services
    assert {group.path[1] for outlet in merged.outlets for group in outlet.sources} == folders
