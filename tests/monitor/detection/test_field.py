"""Regressions that real servers have had, and changes that look like them. Default settings.

They run side by side under one daemon, each as a service of its own, and each test reports one.
"""

import contextlib
import ftplib
import json
import os
import random
import signal
import socket
import subprocess
import threading
from functools import partial
from types import SimpleNamespace

import pytest

from tests.support.programs import (
    FASTPATH,
    MIB,
    free_port,
    kill_group,
    peer,
    wait_for,
    wait_for_port,
)
from tests.support.runtimes import java
from tests.support.stage import Scenarios, get, trusting
from tests.support.traffic import make_file

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("field"), pytest.mark.timeout(600)]

SCENARIOS = Scenarios()
scenario = SCENARIOS.add
LONG = ["bursts_a_minute_apart_with_no_deployment"]


@scenario
def bursts_that_bounce_after_a_deployment(stage):
    depot = stage.depot()
    with stage.load(depot, 16, request=b"d", bursts=(2, 10)), stage.load(depot, 0.02, request=b"t"):
        stage.settle(20)
        stage.depot("bounce", depot)
        assert stage.fires_within(32)["evidence"]["changed"] == ["arguments"]
        stage.daemon.wait_for_readings(15)  # the trickle must not end it
    assert stage.heard() == [("BounceRegression", "firing")]


@scenario
def bursts_a_minute_apart_with_no_deployment(stage):
    depot = stage.depot()
    with stage.load(depot, 8, request=b"d", bursts=(10, 60)), stage.load(depot, 0.02, request=b"t"):
        stage.settle(80)
        depot.process.send_signal(signal.SIGUSR1)
        assert stage.fires_within(170)["evidence"]["changed"] == []


def one_location(how, directive, name, stage):
    make_file(stage.folder / "file", MIB // 4)
    location = f"location /part/ {{ alias {stage.folder}/; %s }}"
    nginx = stage.nginx(location % "")
    with (
        stage.load(nginx, 9.4, request=get("/file")),
        stage.load(nginx, 0.6, request=get("/part/file")),
    ):
        stage.settle()
        getattr(nginx, how)(location % directive)
        alert = stage.fires_within(30, name)
    assert 0.03 < alert["evidence"]["share"] < 0.3
    assert alert["evidence"]["changed"] == [how]
    [source] = alert["evidence"]["sources"]
    assert source["name"].endswith(f"/{stage.folder.name}/**")
    assert source["name"] in alert["annotations"]["summary"]


for how, directive, name in (
    ("reload", "sendfile off;", "BounceRegression"),
    ("restart", "sendfile off;", "BounceRegression"),
    ("reload", "gzip on;", "FastPathLost"),
):
    SCENARIOS[f"a_twentieth_gets_{directive[:4]}_by_{how}"] = partial(
        one_location, how, directive, name
    )


def compressed(times, stage):
    dice = random.Random(0)
    content = b"".join(dice.randbytes(1024 // times) + bytes(1024) for _ in range(2048))
    (stage.folder / "page").write_bytes(content)
    root = f"location / {{ root {stage.folder}; }}"
    nginx = stage.nginx(root)
    with stage.load(nginx, 6, request=get("/page")):
        stage.settle()
    nginx.reload(f"gzip on; gzip_comp_level 6; {root}")
    stage.daemon.wait_for_readings(2)  # an old worker's reply would set the pace of the load
    with stage.load(nginx, 6 / min(times, 1000), request=get("/page")):
        assert "a reload" in stage.fires_within(30, "FastPathLost")["annotations"]["summary"]
    flow = max(stage.detail().deployments[0].flows, key=lambda flow: flow.read_bytes)
    assert flow.read_bytes > 20 * flow.bytes.rebuffered > 0


for times in 42, 2000:
    SCENARIOS[f"a_reload_turns_on_gzip_of_{times}_to_1"] = partial(compressed, times)


@scenario
def a_reload_turns_on_tls(stage):
    nginx = stage.nginx()
    with stage.load(nginx, request=get("/file")):
        stage.settle()
    nginx.reload(listen="ssl")
    with stage.load(nginx, request=get("/file"), tls=trusting()):
        assert stage.fires_within(30, "FastPathLost")["evidence"]["changed"] == ["reload"]


def cache(stage, more=""):
    origin = stage.script("origin.py", stage.file, name="backend")
    caching = f"proxy_cache cache; proxy_cache_valid 1h; {more}"
    return f"location / {{ proxy_pass http://127.0.0.1:{origin.port}; {caching} }}"


@scenario
def a_cache_turns_into_a_proxy(stage):
    nginx = stage.nginx(cache(stage))
    with stage.load(nginx, request=get("/file")):
        stage.settle()
        nginx.reload(cache(stage, "proxy_cache_bypass 1; proxy_no_cache 1;"))
        alert = stage.daemon.wait_for_alert(stage.name, timeout=90)
    assert "from a socket instead" in alert["annotations"]["summary"]
    assert alert["labels"]["route"] == "file_to_socket"


@scenario
def a_cold_cache_fills(stage):
    nginx = stage.nginx(location := cache(stage))
    with stage.load(nginx, request=get("/file")):
        stage.settle()
    with stage.load(nginx.restart(location), request=get("/NEXT")):
        stage.stays_silent()
    assert sum(f.bytes.relayed for f in stage.detail().summary.flows if f.port is None) > 20 * MIB


@scenario
def tomcat_without_sendfile(stage):
    port = free_port()

    def start(mode):
        command = [*java("Storefront"), mode, port, stage.file]
        process = stage.daemon.spawn(command, cwd=stage.folder, stderr=subprocess.DEVNULL)
        wait_for_port(port)
        return process

    process, stage.name = start("on"), "Storefront"
    with stage.load(SimpleNamespace(port=port), request=get("/file")):
        stage.settle()
        kill_group(process)
        process = start("off")
        assert "--java-stacks" in stage.fires_within(30, "FastPathLost")["annotations"]["culprit"]
        check = [FASTPATH, "check", "--json", f"--pid={process.pid}", "--", "sleep", "3"]
        outcome = json.loads(subprocess.run(check, stdout=subprocess.PIPE).stdout)
    assert (outcome["exit_code"], outcome["ratio"]) == (1, 0)


@scenario
def an_origin_turns_to_chunked_replies(stage):
    origin = stage.script("origin.py", stage.file, name="backend")
    haproxy = stage.haproxy("mode http\n option splice-response", f"127.0.0.1:{origin.port}")
    with stage.load(haproxy, 6, request=get("/")):
        stage.settle()
        origin.process.send_signal(signal.SIGUSR1)
        alert = stage.daemon.wait_for_alert(stage.name, timeout=90)
        stage.daemon.wait_for_readings(20)
    assert [status for _, status in stage.heard()] == ["firing"]
    assert "no deployment" in alert["annotations"]["summary"]


@scenario
def passive_ftp(stage):
    binary, port, config = stage.renamed(peer("vsftpd")), free_port(), stage.folder / "ftp.conf"

    def start(sendfile):
        config.write_text(
            f"listen=YES\nlisten_address=127.0.0.1\nlisten_port={port}\nanonymous_enable=YES\n"
            f"run_as_launching_user=YES\nseccomp_sandbox=NO\nanon_root={stage.file.parent}\n"
            f"ftp_username=nobody\nanon_world_readable_only=NO\nuse_sendfile={sendfile}\n"
        )
        return stage.daemon.spawn([binary, config])

    def fetch():
        while not done.wait(0.2):
            with contextlib.suppress(*ftplib.all_errors), ftplib.FTP(timeout=20) as client:
                client.connect("127.0.0.1", port)
                client.login()
                client.retrbinary("RETR file", len, MIB)

    done, process = threading.Event(), start("YES")
    threading.Thread(target=fetch, daemon=True).start()
    try:
        stage.settle(1)
        assert [baseline.port for baseline in stage.detail().baselines] == [port]
        kill_group(process)
        start("NO")
        assert f"port {port}" in stage.fires_within(15)["annotations"]["summary"]
    finally:
        done.set()


@scenario
def mmap_long_after_a_second_of_large_writes(stage):
    depot = stage.depot()
    with stage.load(depot, request=b"d"):
        stage.settle()
        with stage.load(depot, 40, request=b"g"):
            stage.daemon.wait_for_readings(1)
        stage.daemon.wait_for_readings(50)
        stage.depot("mmap", depot)
        assert "from memory" in stage.fires_within(15, "FastPathLost")["annotations"]["summary"]


@scenario
def two_instances_have_an_alert_each(stage):
    first, second = stage.copier().deploy("raw"), stage.copier().deploy("raw")
    client = stage.daemon.client

    def still_open():
        return {alert.port: alert.id for alert in stage.detail().alerts if not alert.resolution}

    def command(*flags):
        state = ("--state-dir", stage.daemon.state_dir)
        subprocess.run([FASTPATH, "accept", stage.name, *flags, *state], check=True)

    with stage.load(first), stage.load(second):
        stage.learn(count=2)
        first.deploy("wrapped")
        stage.fires()
        second.deploy("wrapped")
        alerts = wait_for(lambda: len(found := still_open()) == 2 and found, "the second", 60, 0.5)
        command("--alert", alerts[first.port])
        assert list(still_open()) == [second.port]
        client.accept(stage.name, alert=alerts[second.port])
        command("--undo", "--alert", alerts[first.port])
        wait_for(still_open, "the first to fire again", 60, 0.5)
        assert [b.port for b in stage.detail().baselines if b.accepted] == [second.port]
        first.deploy("raw")
        wait_for(lambda: not still_open(), "the first to recover", 60, 0.5)
    assert len(stage.daemon.alerts(stage.name, "firing")) == 3


@scenario
def three_hundred_ports_are_one_alert(stage):
    depot = stage.depot(ports=300)
    with stage.load(depot, 16, request=b"d"):
        stage.settle(10)
        stage.depot("bounce", depot)
        stage.fires()
        stage.stays_as_it_is()


@scenario
def an_alert_follows_a_failed_fix_to_another_port(stage):
    service = stage.copier().deploy("raw")
    with stage.load(service):
        stage.learn()
        service.deploy("wrapped")
        stage.fires()
        service.port = 0
        service.deploy("wrapped", "-buffer", 8192)
        wait_for(lambda: stage.detail().alerts[0].port == service.port, "it to follow", 60, 0.5)
        detail = stage.detail()
        [alert] = detail.alerts
    assert (alert.deployment_number, alert.running.number) == (2, 3)
    assert alert.evidence.chunk_bytes == 8192
    assert alert.diagnosis == detail.deployments[0].diagnosis
    assert stage.heard() == [("BounceRegression", "firing")]


def beside_the_downloads(request, rate, redeployed, stage):
    depot = stage.depot()
    with stage.load(depot, 5, request=b"d"), stage.load(depot, 0.5, request=b"e"):
        stage.settle(10)
        if redeployed:
            stage.depot("raw", depot)
        with stage.load(depot, rate, request=request):
            stage.stays_silent()
    summary = stage.detail().summary
    assert summary.read_bytes + stage.moved("other") > 60 * MIB


for name, request, rate in (
    ("a_known_copier_grows_tenfold", b"e", 4.5),
    ("uploads_begin", b"u" + bytes(MIB), 5),
    ("generated_replies_begin", b"g", 5),
    ("checksums_begin", b"c", 0.001),
):
    for redeployed in False, True:
        when = "_after_a_deployment" * redeployed
        SCENARIOS[name + when] = partial(beside_the_downloads, request, rate, redeployed)


@scenario
def a_scan_begins_after_a_deployment(stage):
    depot = stage.depot()
    with stage.load(depot, request=b"d"):
        stage.settle()
        with socket.create_connection(("127.0.0.1", stage.depot("raw", depot).port)) as connection:
            connection.sendall(b"s")
        stage.stays_silent()
    assert stage.detail().summary.read_bytes > 60 * MIB


@scenario
def an_instance_that_never_was_fast_owes_nothing_to_a_later_one(stage):
    slow = stage.copier().deploy("wrapped")
    with stage.load(slow, 0.5):
        stage.daemon.wait_for_readings(4)
        with stage.load(stage.copier().deploy("raw")):
            stage.learn()
            stage.stays_silent()


@scenario
def an_idle_reload_is_a_deployment_and_log_rotation_is_not(stage):
    nginx = stage.nginx()
    with stage.load(nginx, request=get("/file")):
        stage.settle()
        os.rename(stage.folder / "access.log", stage.folder / "access.log.1")
        nginx.process.send_signal(signal.SIGUSR1)
        stage.daemon.wait_for_readings(5)
        assert len(stage.detail().deployments) == 1
        nginx.reload()
        stage.stays_silent()
    assert [(d.changed, d.live) for d in stage.detail().deployments] == [
        (["reload"], True),
        ([], False),
    ]


@scenario
def reading_everything_and_then_sendfile_is_visible(stage):
    nginx = stage.nginx("sub_filter_types *; sub_filter no-such-text b; sub_filter_once off;")
    with stage.load(nginx, request=b"GET /file HTTP/1.0\r\n\r\n"):
        stage.settle()
    stage.daemon.wait_for_readings(2)
    service = stage.daemon.get(f"/api/v1/services/{stage.name}")
    flow = service["flows"][0]
    assert service["read_bytes"] >= flow["read_bytes"] >= 0.95 * flow["bytes"]["fast"] > 0
    assert service["deployments"][0]["diagnosis"]["verdict"] == "inefficient"
    assert f'port="{nginx.port}"' in stage.daemon.metric("read_bytes_total", stage.name)


@scenario
def a_long_sendfile_counts_as_it_goes(stage):
    size = make_file(stage.folder / "large", 64 * MIB).stat().st_size
    depot = stage.script("depot.py", stage.folder / "large", "raw", 0)
    view = partial(stage.daemon.process_view, depot.process.pid)
    with socket.create_connection(("127.0.0.1", depot.port)) as connection:
        connection.sendall(b"d")
        wait_for(lambda: (view() or {}).get("sending"), "a send under way", 60, 0.5)
        explain = [FASTPATH, "explain", str(depot.process.pid), "--json", "--seconds=1"]
        assert json.loads(subprocess.check_output(explain))["verdict"] == "sending"
        for _ in range(12):  # about 4 MiB a second
            connection.recv(4 * MIB, socket.MSG_WAITALL)
            stage.daemon.wait_for_readings(1)
        midway = view()
        assert midway["sending"]
        assert midway["bytes"]["fast"] >= 40 * MIB
        assert 0 < midway["rate"]["fast"] < size / 6
        while connection.recv(MIB):
            pass
    wait_for(lambda: not view()["sending"], "its end", 60, 0.3)
    stage.daemon.wait_for_readings(1)
    assert view()["bytes"]["fast"] == size


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, request):
    yield from SCENARIOS.run(tmp_path_factory.mktemp("field"), request)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name in LONG)) for name in SCENARIOS]
)
def test_scenario(outcomes, name):
    outcomes[name].result()
