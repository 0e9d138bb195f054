"""What a deployment records, and what survives a restart of the daemon."""

import os
import signal
import sqlite3

import pytest

from tests.support.daemon import Daemon
from tests.support.programs import MIB, free_port, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = pytest.mark.kernel


def test_each_deployment_says_what_changed(tmp_path):
    file = make_file(tmp_path / "file", MIB)
    releases = [("debian", ()), ("debian", ()), ("debian", ("-pem", "hunter2")), ("current", ())]
    port = free_port()
    with Daemon(tmp_path) as daemon:
        for number, (toolchain, flags) in enumerate(releases):
            folder = tmp_path / f"release-{number}"
            folder.mkdir()
            service = Copier(daemon.spawn, folder, "files", "-file", file, toolchain=toolchain)
            service.port = port
            with Load(service.deploy("raw", *flags)):
                daemon.wait_for_readings(5)
            service.stop()
        deployments = daemon.client.service("files").deployments[::-1]
        assert daemon.stop() == 0

    changed = [[], ["restart"], ["arguments"], ["binary", "toolchain", "arguments"]]
    assert [deployment.changed for deployment in deployments] == changed
    assert len({deployment.build_id for deployment in deployments}) == 2
    for deployment in deployments:
        [flow] = [flow for flow in deployment.flows if flow.route]
        assert (flow.route, flow.ratio) == ("file_to_socket", 1.0)
        assert flow.calls_per_gib > 0
        assert flow.cpu_ms_per_gib > 0
    with sqlite3.connect(daemon.state_dir / "fastpath.db") as database:
        stored = "".join(database.iterdump())
    assert "hunter2" not in stored
    assert b"hunter2".hex() not in stored.lower()


def test_a_regression_while_the_monitor_was_down_fires_as_a_deployment(tmp_path):
    with Daemon(tmp_path) as daemon:
        service = Copier(daemon.spawn, tmp_path, "files", "-file", make_file(tmp_path / "f", MIB))
        service.port = free_port()  # known beforehand, so that no argument changes
        with Load(service.deploy("")):
            daemon.wait_for_baseline("files")
            daemon.wait_for_readings(1)
            daemon.stop(signal.SIGKILL)
            daemon.start()
            daemon.wait_for_readings(2)
            assert len(daemon.client.service("files").deployments) == 1

            daemon.stop(signal.SIGKILL)
            service.deploy("", env=os.environ | {"COPIER_MODE": "wrapped"})
            daemon.start()
            alert = daemon.wait_for_alert("files")
            assert daemon.client.status().readings <= 6  # the first is taken at once
            assert alert["evidence"]["changed"] == ["restart"]

            daemon.stop()
            daemon.start()
            [still_open] = daemon.client.alerts()
            service.deploy("")
            wait_for(lambda: daemon.client.alert(still_open.id).alert.resolution, "the end")
            daemon.wait_for_alert("files", "resolved")
    assert [alert["status"] for alert in daemon.alerts("files")] == ["firing", "resolved"]
