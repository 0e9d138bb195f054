"""A service that was stored under its virtual machine's name goes to the right application."""

import pytest
from msgspec import structs

from fastpath.monitor.host.identity import service_id
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, traffic

HOST = service_id(None, None, 0, "dotnet")


def identity(name, arguments, label=None, **more):
    known_as = service_id(None, None, 0, name, label)
    return structs.replace(
        IDENTITY, service_id=known_as, name=name, arguments=arguments, label=label, **more
    )


def run(replay, who, **moved):
    task = replay.start(TASK, who)
    replay.play(30, (task, traffic(**moved)))
    replay.stop(task)
    replay.play(2)


@pytest.mark.parametrize("order", [("Export.dll", "Files.dll"), ("Files.dll", "Export.dll")])
def test_the_application_that_was_fast_keeps_the_baseline(order):
    replay = Replay()
    run(replay, identity("dotnet", "Files.dll"), fast=10)
    run(replay, identity("dotnet", "Export.dll"), large=10, port=81)
    loads = {"Files.dll": {"fast": 10}, "Export.dll": {"bounced": 10, "port": 81}}
    for name in order * 2:
        replay.restart()
        replay.events.clear()
        run(replay, identity(name, name, host_id=HOST), **loads[name])
        assert replay.heard == []

    names = {key: service.record.name for key, service in replay.inventory.services.items()}
    assert names == {HOST: "Files.dll", service_id(None, None, 0, "Export.dll"): "Export.dll"}
    run(replay, identity("Files.dll", "a new release", host_id=HOST), bounced=10)
    assert replay.heard[0] == "firing"


def test_a_servers_stored_service_stays_with_its_application():
    replay = Replay()
    stored = structs.replace(identity("gunicorn", "a"), label="shop:app")
    run(replay, stored, fast=10)
    replay.restart()
    run(replay, identity("gunicorn", "b", "blog:app"), bounced=10, port=81)
    assert (replay.heard, len(replay.inventory.services)) == ([], 2)
    run(replay, identity("gunicorn", "c", "shop:create"), bounced=10)
    assert (replay.heard[0], len(replay.inventory.services)) == ("firing", 2)
