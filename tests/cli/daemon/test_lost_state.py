"""A daemon whose state folder is deleted says so, and forgets nothing that it had in memory."""

import shutil
import signal
from contextlib import closing

import pytest

from fastpath.monitor.control.client import Client
from tests.support.daemon import Daemon
from tests.support.dashboard import ask, token
from tests.support.programs import wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = pytest.mark.kernel


def test_baselines_alerts_the_outbox_and_tokens_are_written_again(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.receiver.status = 503
        service = Copier(daemon.spawn, tmp_path, "files", "-file", make_file(tmp_path / "file"))
        with Load(service.deploy("raw"), mib_per_second=32):
            daemon.wait_for_baseline("files")
            service.deploy("wrapped")
            [alert] = wait_for(daemon.client.alerts, "an alert", 45)
        baselines, admin = daemon.client.service("files").baselines, token(daemon, "admin")

        daemon.process.send_signal(signal.SIGSTOP)  # or it would refill the folder meanwhile
        shutil.rmtree(daemon.state_dir)
        daemon.process.send_signal(signal.SIGCONT)
        wait_for(lambda: "fastpath.db was deleted" in daemon.log, "the loss to be logged")
        daemon.wait_for_readings(3)
        with closing(Client(daemon.state_dir)) as newcomer:
            assert any("fastpath.db was deleted" in text for text in newcomer.status().warnings)
        assert ask(f"{daemon.url}/api/v1/status", token=admin).status == 200

        daemon.stop(signal.SIGKILL)
        tries, daemon.receiver.status = len(daemon.receiver.requests), 200
        daemon.start()
        detail = daemon.client.service("files")
        assert [(b.port, b.ratio) for b in detail.baselines] == [(b.port, 1.0) for b in baselines]
        assert (len(detail.deployments), [a.id for a in detail.alerts]) == (2, [alert.id])
        assert token(daemon, "admin") == admin
        wait_for(lambda: daemon.client.status().receivers[0].delivered, "the waiting alert")
        assert alert.id.encode() in daemon.receiver.requests[tries].raw
