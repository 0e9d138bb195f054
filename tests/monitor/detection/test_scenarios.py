"""Clean regressions and harmless changes, with real processes, on default settings.

They run side by side under one daemon, each as a service of its own, and each test reports one.
"""

import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest

from fastpath.monitor.config.settings import Thresholds
from fastpath.monitor.detection.cusum import JITTER
from tests.support.programs import MIB, free_port, kill_group, peer, wait_for
from tests.support.stage import QUIET_READINGS, Scenarios, trusting
from tests.support.traffic import make_file

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("scenarios"), pytest.mark.timeout(400)]

GET = b"GET /file HTTP/1.0\r\n\r\n"
ROUTES = ["file_to_socket", "socket_to_socket", "socket_to_file", "file_to_file"]
SCENARIOS = Scenarios()
scenario = SCENARIOS.add


def wrapped(route, kib, stage):
    sink = ("-sink", stage.folder / "out")
    service = {
        "file_to_socket": stage.copier,
        "socket_to_socket": partial(stage.copier, "-upstream", stage.upstream),
        # Only newer Go splices from a socket to a file.
        "socket_to_file": partial(stage.copier, *sink, toolchain="current"),
        "file_to_file": partial(stage.copier, "-file", stage.file, *sink, listen=False),
    }[route]().deploy("raw")
    upload = bytes(MIB) if route == "socket_to_file" else b""
    with stage.load(service, request=upload) if service.port else nullcontext():
        stage.learn()
        service.deploy("wrapped", "-buffer", kib << 10)
        alert = stage.fires()
    service.stop()
    assert alert["labels"]["route"] == route
    assert alert["evidence"]["chunk_bytes"] == kib << 10


for route in ROUTES:
    for kib in (4, 8, 32, 64, 256):
        SCENARIOS[f"{route}_wrapped_in_{kib}_kib"] = partial(wrapped, route, kib)


@scenario
def nginx_reloaded_with_sendfile_off(stage):
    nginx = stage.nginx()
    with stage.load(nginx, request=GET):
        stage.learn()
        nginx.reload("sendfile off;")
        reloaded = stage.daemon.client.status().readings
        alert = stage.fires()
    assert stage.daemon.client.status().readings - reloaded < 30
    assert (alert["evidence"]["changed"], alert["evidence"]["chunk_bytes"]) == (["reload"], 32768)
    assert len(stage.detail().deployments) == 2


@scenario
def haproxy_without_splice(stage):
    haproxy = stage.haproxy("mode tcp\n option splice-response", stage.upstream)
    with stage.load(haproxy):
        stage.learn()
        kill_group(haproxy.process)
        stage.haproxy("mode tcp", stage.upstream, haproxy.port)
        assert stage.fires()["labels"]["route"] == "socket_to_socket"


@scenario
def a_flag_flipped_in_a_running_process(stage):
    service = stage.copier().deploy("raw")
    with stage.load(service):
        stage.learn()
        flipped = time.time()
        service.process.send_signal(signal.SIGUSR1)
        evidence = stage.fires()["evidence"]
        # The hold is in seconds, and a loaded machine fits fewer readings into it.
        assert stage.detail().alerts[0].started_at - flipped >= Thresholds().hold_seconds - JITTER
        assert (evidence["changed"], evidence["ratio_now"]) == ([], 0)
        service.process.send_signal(signal.SIGUSR1)
        stage.resolves()


@scenario
def one_of_four_instances_regresses(stage):
    instances = [stage.copier("-file", stage.file, "-share") for _ in range(4)]
    for instance in instances:
        instance.port = instances[0].port
        instance.deploy("raw")
    with stage.load(instances[0], 24):
        stage.learn()
        instances[3].deploy("wrapped")
        stage.fires()
        detail = stage.detail()
        assert detail.alerts[0].deployment_id == detail.deployments[0].id
        assert stage.daemon.process_view(instances[3].process.pid)["deployment_id"] == (
            detail.alerts[0].deployment_id
        )
        stage.daemon.wait_for_readings(10)  # its healthy peers must not resolve it
        assert stage.heard() == [("BounceRegression", "firing")]
        instances[3].deploy("raw")
        stage.resolves()


@scenario
def half_of_the_bytes_regress(stage):
    service = stage.copier().deploy("raw")
    with stage.load(service, 8):
        stage.learn()
        service.deploy("wrapped", "-every", 2)
        assert 0.3 < stage.fires()["evidence"]["ratio_now"] < 0.7


@scenario
def a_slow_service_regresses(stage):
    service = stage.copier("-file", make_file(stage.folder / "file", MIB // 4)).deploy("raw")
    with stage.load(service, 1):
        stage.learn()
        service.deploy("wrapped")
        stage.fires()


@scenario
def blue_green_to_a_new_port_and_back(stage):
    blue, green = stage.copier().deploy("raw"), stage.copier()
    with stage.load(blue) as load:
        stage.learn()
        load.target = green.deploy("wrapped")
        assert stage.fires()["labels"]["port"] == str(green.port)
        load.target = blue
        green.stop()
        stage.resolves()


def loses_the_fast_path(mode, stage):
    service = stage.copier().deploy("raw")
    with stage.load(service):
        stage.learn()
    service.deploy(mode, "-pem", stage.pem)
    with stage.load(service, tls=trusting() if mode == "tls" else None):
        alert = stage.fires("FastPathLost")
        stage.daemon.wait_for_readings(8)
    assert stage.heard() == [("FastPathLost", "firing")]
    assert alert["evidence"]["chunk_bytes"] is None


for mode in ("tls", "gzip", "mmap"):
    SCENARIOS[f"a_deployment_switches_to_{mode}"] = partial(loses_the_fast_path, mode)


@scenario
def restarted_while_bad_then_idle_then_rolled_back(stage):
    service = stage.copier().deploy("raw")
    with stage.load(service):
        stage.learn()
        service.deploy("wrapped")
        stage.fires()
        service.deploy("wrapped")
        stage.daemon.wait_for_readings(8)
    stage.daemon.wait_for_readings(8)
    assert stage.heard() == [("BounceRegression", "firing")]
    assert [baseline.ratio for baseline in stage.detail().baselines] == [1.0]
    with stage.load(service.deploy("raw")):
        stage.resolves()


@scenario
def a_fast_redeployment_and_an_idle_spell(stage):
    service = stage.copier().deploy("raw")
    with stage.load(service):
        stage.learn()
        service.deploy("limit")
        stage.daemon.wait_for_readings(5)
    stage.stays_silent()
    with stage.load(service):
        stage.daemon.wait_for_readings(5)
    assert stage.heard() == []
    assert [d.changed for d in stage.detail().deployments] == [["arguments"], []]


@scenario
def a_crash_loop(stage):
    service = stage.copier().deploy("raw")
    with stage.load(service):
        stage.learn()
        for _ in range(12):
            service.deploy("raw")
            stage.daemon.wait_for_readings(1)
        stage.stays_silent()
    assert len(stage.detail().deployments) < 8


@scenario
def recycled_workers(stage):
    with stage.load(stage.prefork(), 10, request=b"d"):
        stage.learn()
        stage.stays_silent()
    workers = [p for p in stage.daemon.client.overview().processes if p.service == stage.name]
    assert len(workers) > 3
    assert len(stage.detail().deployments) == 1


def downloads_stop(request, kind, redeployed, stage):
    server = stage.prefork(free_port())
    with stage.load(server, 0.5, request=request):
        with stage.load(server, 8, request=b"d"):
            stage.daemon.wait_for_readings(8)
            stage.learn()
        if redeployed:
            kill_group(server.process)
            stage.prefork(server.port)
        stage.stays_silent()
    assert stage.moved(kind) > 8 * MIB


for redeployed in (False, True):
    when = "after_a_redeployment" if redeployed else "in_a_running_service"
    SCENARIOS[f"small_files_only_{when}"] = partial(downloads_stop, b"s", "bounced", redeployed)
    SCENARIOS[f"api_replies_only_{when}"] = partial(downloads_stop, b"a", "other", redeployed)


@scenario
def traffic_shifts_to_the_tls_port(stage):
    port = free_port()
    with stage.load(stage.nginx(f"listen 127.0.0.1:{port} ssl;"), request=GET):
        stage.learn()
    with stage.load(SimpleNamespace(port=port), request=GET, tls=trusting()):
        stage.stays_silent()
    assert stage.moved("rebuffered") > 8 * MIB


@scenario
def a_copier_that_never_was_fast_is_an_opportunity(stage):
    service = stage.copier().deploy("wrapped")
    with stage.load(service, 8):
        stage.learn(fast=False)
        service.deploy("wrapped", "-buffer", 4096)
        stage.stays_silent()
        summary = wait_for(lambda: (s := stage.detail().summary).opportunity and s, "listing")
    assert summary.bounce_cpu_seconds > 0


@scenario
def a_database(stage):
    path, script = stage.folder / "data.db", stage.folder / stage.name
    with sqlite3.connect(path) as database:
        database.execute("create table t (n, blob)")
        database.executemany("insert into t values (0, ?)", [(bytes(3000),)] * 1000)
    script.write_text(
        "import sqlite3, sys, time\n"
        "while not time.sleep(0.5):\n"
        "    with sqlite3.connect(sys.argv[1]) as database:\n"
        "        database.execute('update t set n = n + 1')\n"
    )
    process = stage.daemon.spawn([sys.executable, script, path])
    stage.stays_silent()
    kill_group(process)
    assert stage.moved("other") + stage.moved("rebuffered") > 8 * MIB


@scenario
def one_off_commands(stage):
    """Under another name, cp has only its short life to tell it from a service."""
    copy, out = stage.renamed(peer("cp")), stage.folder / "out"
    for flags in [[]] * 8 + [["--sparse=always", "--reflink=never"]] * QUIET_READINGS:
        for command in ([copy, *flags], ["cp", *flags]) * 2:
            subprocess.run([*command, stage.file, out], check=True)
        subprocess.run(["dd", f"if={stage.file}", f"of={out}", "bs=32k", "status=none"], check=True)
        stage.daemon.wait_for_readings(1)
    assert min(stage.moved("fast"), stage.moved("bounced")) > 8 * MIB
    assert stage.heard() == stage.daemon.alerts("cp") == stage.daemon.alerts("dd") == []


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, request):
    yield from SCENARIOS.run(tmp_path_factory.mktemp("scenarios"), request)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(outcomes, name):
    outcomes[name].result()
