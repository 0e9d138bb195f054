"""Real servers are counted as the services and deployments that their owners would count."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import packaged
from tests.support.daemon import Daemon
from tests.support.lineup import Lineup
from tests.support.programs import MIB, Children, free_port, peer, wait_for, wait_for_port
from tests.support.traffic import make_file

pytestmark = [pytest.mark.kernel, pytest.mark.full]

ERLANG = """
-module({name}).
-export([start/0]).
start() -> file:copy("file", "{name}.copy").
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("packaged")) as running:
        yield running


@pytest.fixture
def folder():
    """One that any user may use, with a file in it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        make_file(Path(name, "file"), 4 * MIB)
        yield Path(name)


def services(daemon, name):
    return [s.service for s in daemon.client.overview().services if s.service.name == name]


@pytest.mark.parametrize(
    ("name", "serve", "setting", "starts"),
    [("proftpd", packaged.proftpd, "", 4), ("smbd", packaged.samba, "aio read size = 0", 3)],
)
def test_each_start_is_one_deployment_of_one_service(daemon, folder, name, serve, setting, starts):
    for start in range(starts):
        with Children() as children:
            lineup = Lineup(folder / str(start))
            lineup.spawn = children.spawn
            serve(lineup, name, folder, setting)
            daemon.wait_for_readings(5)
    assert len(services(daemon, name)) == 1
    deployments = daemon.client.service(name).deployments
    assert len(deployments) == starts
    for deployment in deployments:
        [fast] = [flow for flow in deployment.flows if flow.bytes.fast]
        assert fast.port
        assert fast.bytes.fast >= 8 * MIB


def test_postgresql_is_one_deployment_until_it_is_told_to_reload(daemon, folder):
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if not tools:
        pytest.skip("postgresql is not installed")
    data, port, nobody = folder / "data", free_port(), {"user": "nobody", "cwd": folder}
    subprocess.run([tools / "initdb", "-NUtest", data], check=True, capture_output=True, **nobody)
    options = ["-D", data, "-p", port, "-k", folder, "--autovacuum_naptime=1"]
    master = daemon.spawn([tools / "postgres", *options], **nobody)
    wait_for_port(port)
    bench = [tools / "pgbench", "-h127.0.0.1", f"-p{port}", "-Utest", "postgres"]
    wait_for(lambda: not subprocess.run([*bench, "-iq"], check=False).returncode, "its tables")

    def changes():
        subprocess.run([*bench, "-c4", "-R50", "-T6"], check=True, capture_output=True)
        return [deployment.changed for deployment in daemon.client.service("postgres").deployments]

    first = changes()  # initdb ran some too
    assert ["reload"] not in first
    assert changes() == changes() == first
    master.send_signal(signal.SIGHUP)
    assert changes() == [["reload"], *first]
    master.send_signal(signal.SIGINT)
    master.wait(30)


def test_two_erlang_applications_are_two_services(daemon, folder):
    for name in ("files", "export"):
        (folder / f"{name}.erl").write_text(ERLANG.format(name=name))
        subprocess.run([peer("erlc"), f"{name}.erl"], cwd=folder, check=True)
        daemon.spawn([peer("erl"), "-noshell", "-s", name], cwd=folder)
        wait_for(lambda name=name: services(daemon, name), f"the service {name}")
