"""The canary gate and the deploy script, against real services."""

import http.server
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.commands import fastpath
from tests.support.daemon import Daemon
from tests.support.dashboard import token
from tests.support.programs import FASTPATH, MIB, PROGRAMS, ROOT, free_port, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = pytest.mark.kernel


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path) as daemon:
        yield daemon


def copier(daemon, folder, *flags):
    return Copier(daemon.spawn, folder, "files", "-file", make_file(folder / "file", MIB), *flags)


def remotely(daemon):
    return "--url", daemon.url, "--token-file", daemon.state_dir / "read.token"


def verify(daemon, *flags, status):
    return fastpath(daemon, "verify", "files", "--json", *flags, status=status)


def test_a_good_deployment_never_answers_for_its_silent_successor(daemon, tmp_path):
    assert "no service is called" in verify(daemon, "--wait=0", status=3)["reason"]
    service = copier(daemon, tmp_path)
    with Load(service.deploy("raw")):
        daemon.wait_for_baseline("files")
        first = verify(daemon, "--wait=1h", status=3)
        assert (first["settled"], first["deployment"]) == (True, 1)
        fastpath(daemon, "mark", "files", "--version=v2", "--next")
        service.deploy("limit")
        good = verify(daemon, "--version=v2", "--wait=2m", *remotely(daemon), status=0)
        assert (good["deployment"], good["version"], good["alerts"]) == (2, "v2", [])

        def waits(sign, **question):
            answer = daemon.client.verify("files", **question)
            assert (answer.verdict, answer.settled, answer.deployment) == ("unknown", False, None)
            assert sign in answer.reason

        waits("waiting for v3", version="v3")
        daemon.client.mark("files", "v2", upcoming=True)  # the same version, deployed again
        waits("is marked as v2", version="v2")
        daemon.client.withdraw_mark("files")
        assert (again := daemon.client.verify("files")).verdict == "good", again.reason

        green = copier(daemon, tmp_path).deploy("wrapped")
        waits(f"pid {green.process.pid} has started")
        assert "the next deployment" in daemon.client.mark("files", "v3")
        daemon.client.withdraw_mark("files")
    service.stop()
    waits("deployment 2 has stopped")

    with Load(green):
        text = fastpath(daemon, "verify", "files", status=1)
    assert text.startswith("regressed: deployment 3 of files")
    assert "main.(*countingReader).Read" in text
    assert "\nFix " in text
    green.deploy("raw")  # nor does a bad one answer for its rollback
    waits("deployment 3 has stopped")


def test_a_drop_spoils_a_good_verdict_for_good_and_excuses_no_regression(daemon, tmp_path):
    service = copier(daemon, tmp_path)
    with Load(service.deploy("raw")):
        daemon.wait_for_baseline("files")
        service.deploy("limit")
        verify(daemon, status=0)
        subprocess.run([sys.executable, PROGRAMS / "closer.py"], check=True)
        wait_for(lambda: daemon.client.status().blind, "the drop")
        wait_for(lambda: not daemon.client.status().blind, "the drop to be past", 60, 0.5)
        assert "while it ran (closed_descriptors)" in verify(daemon, status=3)["reason"]
        service.deploy("wrapped")
        subprocess.run([sys.executable, PROGRAMS / "closer.py"], check=True)
        verify(daemon, status=1)


def test_an_accept_and_an_undo_survive_a_kill(daemon, tmp_path):
    service = copier(daemon, tmp_path)
    with Load(service.deploy("raw")):
        daemon.wait_for_baseline("files")
        service.deploy("wrapped")
        daemon.wait_for_alert("files")
    for undo in False, True:
        daemon.client.accept("files", undo=undo)
        daemon.stop(signal.SIGKILL)
        daemon.start()
        detail = daemon.client.service("files")
        assert any(baseline.accepted for baseline in detail.baselines) != undo
        [alert] = detail.alerts
        assert (alert.resolution, bool(alert.undone_at)) == ("accepted", undo)


def test_a_namesake_outside_the_scope_is_no_successor(tmp_path, spawn):
    file = make_file(tmp_path / "file", MIB)
    service = Copier(spawn, tmp_path, "files", "-file", file).deploy("raw")
    with Daemon(tmp_path, pids=[service.process.pid]) as daemon, Load(service):
        daemon.wait_for_baseline("files")
        Copier(spawn, tmp_path, "files", "-file", file).deploy("raw")
        assert daemon.client.mark("files", "v1") == "deployment 1 of files is v1"


def test_the_deploy_script_keeps_a_good_release_and_rolls_back_a_bad_one(daemon, tmp_path):
    service = copier(daemon, tmp_path)
    service.port = free_port()
    activate, pid = tmp_path / "activate", tmp_path / "pid"
    activate.write_text(f"""#!/bin/bash
        cd {tmp_path}
        [ "$1" = broken ] && exit 1
        [ -e pid ] && kill $(< pid)
        while (: < /dev/tcp/127.0.0.1/{service.port}) 2> /dev/null; do sleep 0.1; done
        ./files -listen 127.0.0.1:{service.port} -file file -mode "$1" &> /dev/null &
        echo $! > pid""")
    activate.chmod(0o755)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def deploy(new, old):
        """The service outlives the script, in a group that ends with the test."""
        script = daemon.spawn(
            [ROOT / "deploy/canary.sh", "files", new, old, activate, "--wait=2m"],
            env=os.environ | {"PATH": path, "STATE_DIR": str(daemon.state_dir)},
        )
        status = script.wait()
        return status, Path(f"/proc/{int(pid.read_text())}/cmdline")

    def runs(command, mode):
        return wait_for(lambda: command.read_text().endswith(f"-mode\0{mode}\0"), mode)

    assert daemon.spawn([activate, "raw"]).wait() == 0
    with Load(service):
        daemon.wait_for_baseline("files")
        for new, old, expected, left in (
            ("limit", "raw", 0, "limit"),
            ("wrapped", "limit", 1, "limit"),
        ):
            status, command = deploy(new, old)
            assert status == expected
            runs(command, left)
        wait_for(lambda: len(daemon.client.service("files").deployments) == 4, "the rollback")
        versions = [d.version for d in daemon.client.service("files").deployments]
        assert versions == ["limit", "wrapped", "limit", None]
        status, command = deploy("broken", "raw")
        assert status == 4
        runs(command, "raw")


def test_cpu_protects_a_service_that_never_was_fast(daemon, tmp_path):
    service = copier(daemon, tmp_path)

    def has_enough():
        [flow] = [f for f in daemon.client.service("files").deployments[0].flows if f.route]
        return flow.bytes.relayed > 250 * MIB

    with Load(service.deploy("wrapped"), mib_per_second=20):
        daemon.wait_for_baseline("files", fast=False)
        wait_for(has_enough, "traffic", 90, 0.5)
        service.deploy("wrapped")
        same = verify(daemon, "--max-cpu-increase=300%", status=0)
        assert (same["deployment"], same["cpu"]["before_deployment"]) == (2, 1)
        assert "--max-cpu-increase" in verify(daemon, status=3)["reason"]

        service.deploy("wrapped", "-buffer", "512")
        wait_for(lambda: daemon.client.verify("files", None, 1).cpu, "a comparison", 90)
        worse = verify(daemon, "--max-cpu-increase=1", "--wait=0", *remotely(daemon), status=1)
    assert worse["cpu"]["cpu_ms_per_gib_now"] > 2 * worse["cpu"]["cpu_ms_per_gib_before"]
    assert worse["alerts"] == []


@pytest.mark.full
def test_cpu_is_not_compared_once_the_bytes_have_moved_to_another_port(daemon, tmp_path):
    left, right = copier(daemon, tmp_path), copier(daemon, tmp_path)

    def relayed():
        flows = daemon.client.service("files").deployments[0].flows
        return sum(flow.bytes.relayed for flow in flows)

    with Load(left.deploy("wrapped"), 16), Load(right.deploy("wrapped"), 2):
        daemon.wait_for_baseline("files", fast=False)
        wait_for(lambda: relayed() > 250 * MIB, "traffic", 90, 0.5)
    with Load(left.deploy("wrapped"), 2), Load(right.deploy("wrapped"), 16):
        wait_for(lambda: daemon.client.verify("files", None, 1).cpu, "a comparison", 90)
        answer = verify(daemon, "--max-cpu-increase=1", "--wait=0", status=3)
    assert "ports' shares of the bytes differ" in answer["reason"]


class Doorman(http.server.BaseHTTPRequestHandler):
    """Stands for a dashboard beyond loopback, where a token is needed."""

    def do_GET(self):
        self.server.tokens.append(self.headers["Authorization"])
        self.send_error(401)


def test_asking_by_url(tmp_path):
    with Daemon(tmp_path) as daemon:
        (tmp_path / "token").write_text(token(daemon, "read") + "\r\n", "utf-8-sig")
        remote = ["--url", daemon.url, "--wait=0", "--token-file", tmp_path / "token"]
        answer = fastpath(daemon, "verify", "shop/web/nginx", "--json", *remote, status=3)
        assert "no service is called 'shop/web/nginx'" in answer["reason"]
        lost = fastpath(daemon, "verify", "files", "--url", f"{daemon.url}/other", status=2)
        assert "HTTP 404" in lost

        with http.server.HTTPServer(("127.0.0.1", 0), Doorman) as door:
            door.tokens = []
            threading.Thread(target=door.handle_request, daemon=True).start()
            url = f"http://127.0.0.1:{door.server_port}"
            refused = fastpath(daemon, "verify", "files", *remote, "--url", url, status=2)
        assert "--token-file" in refused
        assert door.tokens == [f"Bearer {token(daemon, 'read')}"]
        assert daemon.stop() == 0
        assert "cannot ask" in fastpath(daemon, "verify", "files", *remote, status=2)
        assert "no daemon is running" in fastpath(daemon, "verify", "files", status=2)


@pytest.mark.parametrize(
    "flag", ["--max-cpu-increase=25", "--max-cpu-increase=nan%", "--version=", "--url=web-1:9470"]
)
def test_a_question_that_could_pass_by_mistake_is_refused(flag, tmp_path):
    command = [FASTPATH, "verify", "files", flag, "--state-dir", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert flag.partition("=")[0].lstrip("-") in done.stderr
