"""A real daemon under `max_overhead`, from the cap's start to its end."""

import signal
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.daemon import Daemon
from tests.support.dashboard import admit, chromium, region
from tests.support.programs import FASTPATH, MIB, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = pytest.mark.kernel


def say(daemon, *words):
    command = [FASTPATH, *words, "--state-dir", daemon.state_dir]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_busy_neighbour_brings_the_cap_into_force_and_a_regression_still_alerts(tmp_path):
    with Daemon(tmp_path, config='max_overhead = "49%"') as daemon:
        service = Copier(daemon.spawn, tmp_path, "files", "-file", make_file(tmp_path / "f", MIB))
        with Load(service.deploy("raw"), mib_per_second=64):
            daemon.wait_for_baseline("files")
            assert not daemon.client.service("files").deployments[0].estimated
            daemon.config.write_text('max_overhead = "1%"')
            daemon.process.send_signal(signal.SIGHUP)
            neighbour = daemon.spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=1"])
            wait_for(lambda: daemon.client.status().estimated, "the cap", interval=0.5)

            service.deploy("wrapped")
            alert = daemon.wait_for_alert("files")
            assert alert["labels"]["alertname"] == "BounceRegression"
            assert alert["evidence"].items() >= {"estimated": True, "ratio_now": 0}.items()
            classes = daemon.process_view(service.process.pid)["bytes"]
            assert classes["rebuffered"] + classes["other"] <= classes["bounced"] / 100

            status = daemon.client.status()
            assert (status.blind, status.probe_cost.max_overhead) == ([], 0.01)
            assert "dd" in [payer.name for payer in status.probe_cost.services]
            assert float(daemon.metric("watched_ratio").split()[-1]) < 1
            assert daemon.metric("probe_overhead_ratio", "dd")
            assert daemon.get("/api/v1/services")["estimated"]
            for command in "status", "services":
                assert "estimates" in say(daemon, command)
            with chromium() as browser:
                admit(page := browser.new_page(), daemon)
                page.goto(f"{daemon.url}/status")
                expect(region(page, "The probes' cost")).to_contain_text("in force: watching")
                expect(page.get_by_text("Estimates", exact=True)).to_be_visible()

        neighbour.kill()
        daemon.config.write_text("")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: not daemon.client.status().estimated, "the cap's end", interval=0.5)
        with Load(service.deploy("raw"), mib_per_second=64) as load:
            daemon.wait_for_readings(2)
        daemon.wait_for_readings(2)
        assert daemon.process_view(service.process.pid)["bytes"]["fast"] == load.received
        assert [d.estimated for d in daemon.client.service("files").deployments[:2]] == [
            False,
            True,
        ]
        assert {a["labels"]["alertname"] for a in daemon.receiver.alerts()} == {"BounceRegression"}
