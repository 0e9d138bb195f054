"""Which of several namesakes a name means."""

import pytest

from fastpath.monitor.errors import MonitorError
from fastpath.monitor.inventory import lookup
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Bytes, Flow
from fastpath.monitor.silences import Silences
from tests.support.records import T0, alert, deployment, service


def namesake(user, ended=None, relays=True, last_seen=T0, **fields):
    flows = [Flow(route="file_to_socket", port=80, bytes=Bytes(fast=1 << 20))] if relays else []
    record = deployment(service_id=user, flows=flows, live=ended is None, ended_at=ended)
    found = LiveService(service(user, user=user, last_seen=last_seen, **fields))
    found.deployments.append(LiveDeployment(record, 0))
    return found


def meant(*services):
    return lookup.find({each.record.id: each for each in services}, "files").record.user


def test_a_name_means_the_service_that_runs():
    assert meant(namesake("alice", ended=T0 + 2, last_seen=T0 + 2), namesake("www")) == "www"


def test_in_a_restart_it_means_the_workers_that_ran_last():
    guest, master = (
        namesake("alice", ended=T0 + 2, last_seen=T0 + 2),
        namesake("root", relays=False),
    )
    assert meant(guest, master, namesake("www", ended=T0 + 60)) == "www"


def test_only_those_that_run_are_offered_as_choices():
    with pytest.raises(MonitorError, match="several services") as raised:
        meant(namesake("alice", ended=T0), namesake("bob"), namesake("www"))
    assert "alice" not in str(raised.value)


@pytest.mark.parametrize("word", ["www", "files", "shop.wsgi"])
def test_every_word_that_begins_a_silence_also_holds_an_alert(word):
    silences = Silences([], lambda *_: None, {"www": namesake("www", label="shop.wsgi")})
    silences.begin(word, 60, "disks", T0)
    fired = alert(service_id="www")
    assert silences.sift([fired], T0) == ([], [fired])
