"""Marks and names, on an ordinary nginx: a root master, and workers of another user."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.commands import fastpath
from tests.support.daemon import Daemon
from tests.support.programs import MIB, free_port, peer, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = pytest.mark.kernel


@pytest.fixture
def site():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        make_file(Path(folder, "file"), MIB)
        yield Path(folder)


def configure(site, port, sendfile):
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    (site / "nginx.conf").write_text(f"""
        worker_processes 2; user nobody nogroup; pid {site}/pid;
        error_log {site}/log notice; events {{}}
        http {{ {"".join(f"{kind}_temp_path {site}/temp;" for kind in kinds)}
          access_log off; sendfile {sendfile};
          server {{ listen 127.0.0.1:{port}; root {site}; }} }}""")


def start_nginx(daemon, site, port, run=subprocess.run):
    """As a daemon, which leaves its parent. Returns the master's PID."""
    configure(site, port, "on")
    run([peer("nginx"), "-e", site / "log", "-c", site / "nginx.conf"], check=True)
    pid = site / "pid"
    master = int(wait_for(lambda: pid.exists() and pid.read_text(), "the PID file"))
    daemon.callback(os.killpg, master, signal.SIGKILL)
    return master


def versions(daemon, name):
    return [deployment.version for deployment in daemon.client.service(name).deployments]


def test_marks_reach_the_workers_from_the_first_run_and_through_a_reload(tmp_path, site):
    target, get = SimpleNamespace(port=free_port()), b"GET /file HTTP/1.0\r\n\r\n"
    with Daemon(tmp_path) as daemon:
        assert "no service is called" in fastpath(daemon, "mark", "nginx", "--version=1", status=2)
        assert "its first deployment" in fastpath(daemon, "mark", "nginx", "--version=1", "--next")
        daemon.stop(signal.SIGKILL)
        daemon.start()
        master = start_nginx(daemon, site, target.port)

        def users():
            services = (summary.service for summary in daemon.client.overview().services)
            return sorted(service.user for service in services if service.name == "nginx")

        wait_for(users, "the master")
        with Load(target, request=get):
            wait_for(lambda: users() == ["nobody", "root"], "the workers")
            daemon.wait_for_baseline("nginx")
            workers = daemon.client.service("nginx").summary.service
            assert (workers.user, workers.pending_version) == ("nobody", None)
            assert versions(daemon, "nginx") == ["1"]
            assert "deployment 1 of nginx is 1.0" in daemon.client.mark("nginx", "1.0")

        configure(site, target.port, "nonsense")  # a reload that fails leaves the old workers
        os.kill(master, signal.SIGHUP)
        assert "signalled to reload" in daemon.client.verify("nginx").reason

        fastpath(daemon, "mark", "nginx", "--version=2", "--next")
        configure(site, target.port, "off")
        os.kill(master, signal.SIGHUP)
        with Load(target, request=get):
            answer = fastpath(daemon, "verify", "nginx", "--version=2", "--json", status=1)
        assert answer["alerts"][0]["evidence"]["changed"] == ["reload"]
        assert versions(daemon, "nginx") == ["2", "1.0"]


def test_only_a_daemon_in_the_scope_is_taken_for_a_successor(tmp_path, site, spawn):
    shell = spawn(["sh"], stdin=subprocess.PIPE, text=True, bufsize=1)

    def in_scope(command, **_):
        print(*command, file=shell.stdin)

    def start(daemon, name, run):
        (site / name).mkdir()
        make_file(site / name / "file", MIB)
        target = SimpleNamespace(port=free_port())
        target.pid = start_nginx(daemon, site / name, target.port, run)
        return target

    with Daemon(tmp_path, pids=[shell.pid]) as daemon:
        with Load(start(daemon, "first", in_scope), request=b"GET /file HTTP/1.0\r\n\r\n"):
            daemon.wait_for_baseline("nginx")
            daemon.wait_for_readings(2)  # or the next would count as started together with it
        start(daemon, "stranger", subprocess.run)
        assert "deployment 1 of nginx is 1" in daemon.client.mark("nginx", "1")
        second = start(daemon, "second", in_scope)
        assert f"pid {second.pid} has started" in daemon.client.verify("nginx").reason


def test_a_mark_expires_and_skips_what_ran_before_it(tmp_path):
    with Daemon(tmp_path) as daemon:
        service = Copier(daemon.spawn, tmp_path, "files", "-file", make_file(tmp_path / "f", MIB))
        service.deploy("raw")
        daemon.wait_for_readings(1)
        daemon.client.mark("files", "never", upcoming=True)
        with Load(service):
            daemon.wait_for_baseline("files")
            assert daemon.client.service("files").summary.service.pending_version == "never"
            fastpath(daemon, "mark", "files", "--version=late", "--next", "--expires=1s")
            daemon.wait_for_readings(3)
            daemon.stop()
            daemon.start()
            assert "no mark is waiting" in fastpath(daemon, "mark", "files", "--withdraw", status=2)
            service.deploy("raw")
            wait_for(lambda: len(versions(daemon, "files")) == 2, "the restart")
        assert versions(daemon, "files") == [None, None]
