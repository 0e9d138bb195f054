"""Delivery, storage, reloading and their commands, through a real daemon."""

import json
import signal
import subprocess

import pytest

from tests.support.daemon import Daemon
from tests.support.dashboard import ask
from tests.support.programs import FASTPATH, free_port, wait_for
from tests.support.small_disk import SmallDisk
from tests.support.traffic import Copier, Load, make_file

pytestmark = pytest.mark.kernel

SECRET = "whsec_" + "hunter2A" * 4


def run(*arguments):
    return subprocess.run([FASTPATH, *arguments], capture_output=True, text=True, timeout=90)


def command(daemon, *arguments, status=0):
    done = run(*arguments, "--state-dir", daemon.state_dir)
    assert done.returncode == status, done
    return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr


def fast_service(daemon, folder, name="files"):
    service = Copier(daemon.spawn, folder, name, "-file", make_file(folder / "file")).deploy("raw")
    daemon.enter_context(Load(service, mib_per_second=32))
    daemon.wait_for_baseline(name)
    return service


def test_an_alert_survives_sigkill_and_the_commands_manage_it(tmp_path):
    with Daemon(tmp_path) as daemon:
        assert command(daemon, "alerts") == "No alerts.\n"
        service = fast_service(daemon, tmp_path)
        assert "deployment 1 of files is v1" in command(daemon, "mark", "files", "--version", "v1")
        marked = command(daemon, "mark", "files", "--version", "v2", "--next", "--json")
        assert marked == {"message": "the next deployment of files will be v2"}
        assert "did you mean 'files'?" in command(daemon, "accept", "file\udcff", status=2)

        daemon.receiver.status = 503
        service.deploy("wrapped")
        refused = wait_for(lambda: daemon.receiver.requests, "a first try", 60)[0]
        daemon.stop(signal.SIGKILL)
        daemon.receiver.status = 200
        daemon.start()
        fired = daemon.wait_for_alert("files")
        assert daemon.receiver.requests[-1].headers["webhook-id"] == refused.headers["webhook-id"]
        assert fired["annotations"]["version"] == "v2"
        assert ask(fired["generatorURL"], token=daemon.read_token).status == 200

        alert_id = fired["annotations"]["alert_id"]
        _, row = command(daemon, "alerts").splitlines()
        assert row.split()[:4] == [
            alert_id,
            fired["labels"]["severity"],
            "BounceRegression",
            "files",
        ]
        assert "firing to webhook-1: HTTP 200" in command(daemon, "alerts", alert_id)

        assert "no alert 'typo'" in command(daemon, "accept", "files", "--alert=typo", status=2)
        command(daemon, "accept", "files")
        assert daemon.wait_for_alert("files", "resolved")["labels"] == fired["labels"]
        assert command(daemon, "alerts", "--json")["alerts"][0]["resolution"] == "accepted"
        assert command(daemon, "alerts", "--open") == "No open alerts.\n"
        command(daemon, "accept", "files", "--undo")
        wait_for(lambda: len(daemon.alerts("files")) == 3, "it to fire again", 60)
        assert [a["status"] for a in daemon.alerts("files")] == ["firing", "resolved", "firing"]


def test_with_the_disk_full_it_starts_watches_alerts_and_says_so(tmp_path):
    disk = SmallDisk(tmp_path / "state")

    def scenario():
        disk.fill()
        with Daemon(tmp_path) as daemon:
            fast_service(daemon, tmp_path).deploy("wrapped")
            daemon.wait_for_alert("files")
            status = daemon.client.status()
            assert "the disk is full" in status.store.error
            assert status.store.queued_in_memory > 0
            assert "keeping changes in memory" in daemon.log
            assert any(p.bytes.fast for p in daemon.client.history("files", 300).points)

            disk.free()
            wait_for(lambda: not daemon.client.status().store.error, "writes to resume")
            daemon.stop(signal.SIGKILL)
            daemon.start()
            assert [alert.service_name for alert in daemon.client.alerts()] == ["files"]
            daemon.wait_for_readings(1)
            assert len(daemon.alerts("files")) == 1

    disk.run(scenario)


def test_reloading_test_alerts_and_a_second_daemon(tmp_path, receiver):
    good = f'[[receivers]]\nname = "good"\nurl = "{receiver.url}/hunter2"\nsecret = "{SECRET}"\n'
    dead = f'[[receivers]]\nurl = "http://me:hunter2@127.0.0.1:{free_port()}/?key=hunter2"\n'

    def reload(text, logged):
        count = daemon.log.count(logged)
        daemon.config.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: daemon.log.count(logged) > count, logged)

    with Daemon(tmp_path, config=good) as daemon:
        assert command(daemon, "test-alert") == "good: delivered (HTTP 200)\n"
        assert [a["status"] for a in receiver.alerts(name="TestAlert")] == ["firing", "resolved"]

        reload(f'state_dir = "state"\n{good}{dead}[labels]\nteam = "edge"', "settings reloaded")
        by_config = run("test-alert", "--config", daemon.config)
        assert (by_config.returncode, by_config.stdout.splitlines()[1]) == (
            1,
            "webhook-2: not delivered, and still queued (connection refused)",
        )

        reload(f'{good}urll = "{receiver.url}/hunter2"', "did you mean url?")
        result = command(daemon, "test-alert", "--json", status=1)
        assert [each["delivered"] for each in result["receivers"]] == [True, False]
        assert receiver.alerts()[-1]["labels"]["team"] == "edge"

        second = [
            "daemon",
            "--config=/dev/null",
            "--listen=127.0.0.1:0",
            f"--pid={daemon.process.pid}",
        ]
        assert "in use by another fastpath daemon" in command(daemon, *second, status=2)

        seen = [daemon.log, command(daemon, "alerts", result["alert_id"])]
        link = f"/alerts/{result['alert_id']}"
        for path in "/api/v1/status", "/api/v1/alerts", f"/api/v1{link}", link, "/metrics":
            seen.append(daemon.read(path).decode())
        assert daemon.stop() == 0
        seen += [f.read_text("latin-1") for f in daemon.state_dir.iterdir() if f.is_file()]
        for text in seen:
            assert "hunter2" not in text
            assert receiver.url not in text


@pytest.mark.parametrize("arguments", ["alerts", "test-alert", "accept a", "mark a --version 1"])
def test_without_a_daemon_each_command_says_so(tmp_path, arguments):
    done = run(*arguments.split(), "--state-dir", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("fastpath: no daemon is running")


def test_a_receiver_added_in_conf_d_is_told_of_an_open_alert(tmp_path, receiver, monkeypatch):
    monkeypatch.setenv("HOOK_AUTHORIZATION", "Bearer hunter2")
    rule = '[[rules]]\nservice = "{}"\nlabels.team = "media"\n'.format
    rules = "".join(map(rule, [*(f"other-{n}-*" for n in range(999)), "fil*"]))
    with Daemon(tmp_path, config=f"# [[receivers]] come later\n{rules}") as daemon:
        fast_service(daemon, tmp_path).deploy("wrapped")
        wait_for(daemon.client.alerts, "an alert", 60)
        (folder := tmp_path / "conf.d").mkdir()
        (folder / "hook.url").write_text(receiver.url)
        (folder / "hook.toml").write_text(
            '[[receivers]]\nurl_file = "hook.url"\nheaders_env.Authorization = "HOOK_AUTHORIZATION"'
        )
        daemon.process.send_signal(signal.SIGHUP)
        [fired] = wait_for(lambda: receiver.alerts("firing", "BounceRegression"), "the open alert")
        assert fired["labels"]["team"] == "media"
        assert receiver.requests[0].headers["Authorization"] == "Bearer hunter2"

        monkeypatch.delenv("HOOK_AUTHORIZATION")
        assert "webhook-1: delivered" in command(daemon, "test-alert", "--config", daemon.config)
        assert "hunter2" not in f"{daemon.log} {daemon.get('/api/v1/status')}"
