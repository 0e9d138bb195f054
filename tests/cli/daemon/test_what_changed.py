"""nginx is reloaded with a new file in conf.d, and later restarted."""

import signal
import subprocess
from types import SimpleNamespace

import pytest

from tests.support.daemon import Daemon
from tests.support.lineup import certify
from tests.support.programs import FASTPATH, MIB, wait_for
from tests.support.stage import Stage, get
from tests.support.traffic import make_file

pytestmark = [pytest.mark.kernel, pytest.mark.timeout(300)]


def run(daemon, *words):
    command = [FASTPATH, *words, "--state-dir", daemon.state_dir]
    return subprocess.run(command, capture_output=True, text=True).stdout


def test_the_file_that_changed_is_named_everywhere_but_in_the_metrics(tmp_path):
    for folder in "www", "conf.d":
        (tmp_path / folder).mkdir()
    file, changed = make_file(tmp_path / "www/secret.json", MIB), tmp_path / "conf.d/pkgs.conf"
    (tmp_path / "conf.d/old.conf").write_text("charset utf-8;")
    certify(pem := tmp_path / "key.pem")
    with Daemon(tmp_path) as daemon:
        shared = SimpleNamespace(daemon=daemon, folder=tmp_path, file=file, pem=pem, upstream=None)
        stage = Stage(shared, "site")
        nginx = stage.nginx(server := f"include {changed.parent}/*.conf;")
        with stage.load(nginx, 16, request=get("/secret.json")):
            stage.settle(2)
            assert "site" in run(daemon, "mark", stage.name, "--version", "v1")
            make_file(file, MIB)
            changed.write_text("sendfile off;")
            nginx.process.send_signal(signal.SIGHUP)
            sent = daemon.wait_for_alert(stage.name, timeout=90)
            nginx.restart(server)
            wait_for(lambda: daemon.client.alerts()[0].running, "the restart", 90, 0.5)
            [alert] = daemon.client.alerts()
            told = [run(daemon, "alerts", alert.id), run(daemon, "verify", stage.name)]
            ticket = run(daemon, "alerts", alert.id, "--markdown")
            metrics = daemon.metric("")

    assert [each["path"] for each in sent["evidence"]["what_changed"]["files"]] == [str(changed)]
    assert f"Last good: v1 (deployment 1). Changed: {changed}." in sent["annotations"]["summary"]
    assert "since deployment 2 (a reload)" in alert.summary
    assert "Running now: deployment 3" in alert.summary
    for text in told:
        assert f"File       {changed}, changed 2" in text
        assert "Last good  v1 (deployment 1)" in text
    assert ticket.startswith(f"## BounceRegression: `{stage.name}`\n")
    assert f"- **File:** `{changed}, changed 2" in ticket
    assert "pkgs.conf" not in metrics
    stored = b"".join(path.read_bytes() for path in daemon.state_dir.glob("*.db*"))
    assert b"pkgs.conf" in stored
    assert b"secret.json" not in stored
