"""Verdicts that totals get wrong, with real servers, side by side under one daemon."""

import contextlib
import ftplib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import packaged
from tests.support.programs import (
    FASTPATH,
    MIB,
    PROGRAMS,
    free_port,
    kill_group,
    peer,
    wait_for,
    wait_for_port,
)
from tests.support.stage import Scenarios, get, public_folder
from tests.support.traffic import SlowClients, make_file

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("by source"), pytest.mark.timeout(600)]

SCENARIOS = Scenarios()
scenario = SCENARIOS.add
LONG = ["proftpd_with_two_slow_clients", "an_idle_bad_blue_is_resolved"]
SITE = {"a/x.gif": 1.4, "b/x.gif": 0.6, "b/x.mpg": 1, "a/x.jpg": 0.4, "a/x.html": 0.6}  # MiB/s
TYPES = "types { text/html html; image/gif gif; image/jpeg jpg; video/mpeg mpg; }"


def command(stage, *words):
    arguments = [FASTPATH, *words, stage.name, "--state-dir", stage.daemon.state_dir]
    return subprocess.run(arguments, capture_output=True, text=True)


def make_site(stage, paths):
    for path in paths:
        (file := stage.folder / "www" / path).parent.mkdir(parents=True, exist_ok=True)
        make_file(file, MIB // 8)
    return f"location / {{ root {stage.folder}/www; }}"


@contextlib.contextmanager
def visitors(stage, server, rates):
    with ExitStack() as stack:
        for path, rate in rates.items():
            stack.enter_context(stage.load(server, rate, request=get(f"/{path}")))
        yield


def named(alert):
    return [(s["name"].partition("/www")[2], {*s["endings"]}) for s in alert["evidence"]["sources"]]


def gzip_types(types, sources, stage):
    site = f"{TYPES} gzip on; gzip_types x/none %s; {make_site(stage, SITE)}"
    with visitors(stage, nginx := stage.nginx(site % ""), SITE):
        stage.settle()
        nginx.restart(site % types)
        assert named(stage.fires("FastPathLost")) == sources


for types, sources in (
    ("image/gif video/mpeg", [("/**", {".gif", ".mpg"})]),
    ("image/jpeg", [("/a/**", {".jpg"})]),
):
    SCENARIOS[f"gzip_types_{types[6:9]}"] = partial(gzip_types, types, sources)


@scenario
def visitors_want_only_html_after_a_reload(stage):
    site = f"{TYPES} gzip on; gzip_types x/none; {make_site(stage, SITE)}"
    with visitors(stage, nginx := stage.nginx(site), SITE):
        stage.settle()
    expected = command(stage, "baseline", "show").stdout
    assert "/www/a/** (.html), " in expected and " is copied." in expected
    assert " is fast, and must stay so." in expected
    listed = {(s.travels, e) for s in stage.detail().deployments[0].sources for e in s.endings}
    assert listed == {("copied", ".html"), *(("fast", e) for e in (".gif", ".mpg", ".jpg"))}
    assert "/www" not in stage.daemon.metric("") and "x.html" not in expected
    nginx.reload(site)
    with visitors(stage, nginx, {"a/x.html": 4}):
        stage.stays_silent()


@scenario
def another_folder_loses_sendfile_after_one_was_fixed(stage):
    rates = {"iso/x.bin": 2, "pkgs/x.bin": 2, "docs/x.bin": 2}
    root = make_site(stage, rates)
    site = f"{root} location /%s/ {{ root {stage.folder}/www; sendfile off; }}"
    with visitors(stage, nginx := stage.nginx(site % "iso"), rates):
        stage.settle(fast=False)
        nginx.reload(site % "none")
        fixed = command(stage, "verify", "--wait", "60s")
        assert (fixed.returncode, "as before" in fixed.stdout) == (0, False)
        assert "100% of its bytes stay in the kernel, against 6" in fixed.stdout
        nginx.reload(site % "pkgs")
        assert named(stage.fires()) == [("/pkgs/**", {".bin"})]
        assert command(stage, "verify").returncode == 1
        assert "no longer alert on this copying" in (said := command(stage, "accept").stdout)
        assert "/www/pkgs/** (.bin)" in said
        stage.stays_as_it_is()
        nginx.reload(f"sendfile off; {root}")
        wait_for(lambda: len(stage.daemon.alerts(stage.name, "firing")) == 2, "the next", 60)


@scenario
def a_flow_that_is_half_fast_falls_to_nothing(stage):
    service = stage.copier().deploy("wrapped", "-every", 2)
    with stage.load(service, 8):
        stage.settle(fast=False)
        service.deploy("wrapped")
        stage.fires()


@scenario
def a_flag_alternates_in_the_first_minute_and_then_stays_bad(stage):
    service = stage.copier().deploy("raw")
    with stage.load(service):
        for _ in range(9):
            stage.daemon.wait_for_readings(3)
            service.process.send_signal(signal.SIGUSR1)
        stage.fires()


def gunicorn(stage, *flags, old=None):
    """In place of `old`. Its application gives the service its name."""
    if old:
        kill_group(old.process)
    else:
        for name, size in ("large", 64 * MIB), ("medium", 8 * MIB):
            with open(stage.folder / name, "wb") as file:
                file.truncate(size)
    port = old.port if old else free_port()
    script = shutil.copy(Path(sys.executable).with_name("gunicorn"), stage.folder / stage.name)
    flags = ("--threads=24", f"--bind=127.0.0.1:{port}", f"--pythonpath={PROGRAMS}", *flags)
    process = stage.daemon.spawn(
        [sys.executable, script, *flags, "ranged:app"],
        env=os.environ | {"FILES": str(stage.folder)},
        stderr=subprocess.DEVNULL,
    )
    wait_for_port(port)
    return SimpleNamespace(process=process, port=port)


def ranges(stage, server, mib_per_second):
    request = get("/large").replace(b"Host", b"Range: bytes=0-131071\r\nHost")
    return stage.load(server, mib_per_second, request=request)


@scenario
def a_few_ranges_beside_slow_downloads_after_a_restart(stage):
    with SlowClients(server := gunicorn(stage), 4, 2, get("/large")):
        stage.settle()
    with SlowClients(gunicorn(stage, old=server), 4, 2, get("/large")), ranges(stage, server, 0.2):
        stage.stays_silent()
        stage.stays_silent()
    assert stage.moved("bounced") > 4 * MIB


@scenario
def slow_downloads_lose_sendfile_beside_a_tenth_of_ranges(stage):
    with ranges(stage, server := gunicorn(stage), 0.8):
        with SlowClients(server, 4, 2, get("/large")):
            stage.settle(10)
        with SlowClients(gunicorn(stage, "--no-sendfile", old=server), 4, 2, get("/large")):
            stage.fires_within(10)


@scenario
def a_dozen_very_slow_clients_that_start_together(stage):
    with SlowClients(server := gunicorn(stage), 12, 0.3, get("/large")):
        stage.settle()
    with SlowClients(gunicorn(stage, "--no-sendfile", old=server), 12, 0.3, get("/large")):
        stage.fires()


@scenario
def another_server_takes_over_the_port(stage):
    server, old = gunicorn(stage), stage.name
    with stage.load(server, request=get("/medium")):
        stage.settle()
        kill_group(server.process)
        stage.name = f"{old}heir"
        script = shutil.copy(PROGRAMS / "ranged.py", stage.folder / stage.name)
        environment = os.environ | {"FILES": str(stage.folder)}
        stage.daemon.spawn([sys.executable, script, server.port], env=environment)
        summary = stage.fires()["annotations"]["summary"]
    assert "the program on that port changed" in summary and f"under {old}" in summary


@scenario
def the_bad_release_runs_as_another_user(stage):
    public = stage.daemon.enter_context(public_folder())
    service = stage.copier("-file", make_file(public / "file", MIB))
    service.binary = shutil.copy(service.binary, public)
    with stage.load(service.deploy("raw")):
        stage.learn()
        service.deploy("wrapped", user=65534)
        assert "the program on that port changed" in stage.fires()["annotations"]["summary"]
        service.deploy("raw")
        stage.resolves()


@scenario
def a_copying_instance_starts_on_a_second_port(stage):
    first = stage.copier().deploy("raw")
    with stage.load(first):
        stage.learn()
        with stage.load(stage.copier().deploy("wrapped")):
            summary = stage.fires()["annotations"]["summary"]
    assert "fell" not in summary and f"was 100% on port {first.port}" in summary


@scenario
def an_idle_bad_blue_is_resolved(stage):
    blue, green = stage.copier().deploy("raw"), stage.copier()
    with stage.load(blue) as load:
        stage.learn()
        load.target = green.deploy("raw")
        stage.learn(count=2)
        load.target = blue.deploy("wrapped")
        stage.fires()
        load.target = green
        stage.daemon.wait_for_alert(stage.name, "resolved", timeout=150)
        load.target = blue.deploy("wrapped", "-buffer", 8192)
        wait_for(lambda: len(stage.daemon.alerts(stage.name, "firing")) == 2, "the next", 60)


@scenario
def proftpd_with_two_slow_clients(stage):
    public = stage.daemon.enter_context(public_folder())
    make_file(public / "file", 32 * MIB)
    port, config, done = free_port(), stage.folder / "ftp.conf", threading.Event()
    stage.name = "proftpd"

    def start(sendfile):
        values = {"root": public, "folder": stage.folder, "name": "ftp", "port": port}
        config.write_text(packaged.PROFTPD.format(setting=f"UseSendfile {sendfile}", **values))
        return stage.daemon.spawn([*packaged.proftpd_command(), "-nq", "-c", config])

    def fetch():
        while not done.wait(0.2):
            with contextlib.suppress(*ftplib.all_errors), ftplib.FTP(timeout=20) as client:
                client.connect("127.0.0.1", port)
                client.login()
                client.voidcmd("TYPE I")
                with client.transfercmd("RETR file") as data:
                    data.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
                    while process.poll() is None and (chunk := data.recv(1 << 16)):
                        time.sleep(len(chunk) / 1.5e6)

    process = start("on")
    for _ in range(2):
        threading.Thread(target=fetch, daemon=True).start()
    try:
        stage.settle()
        kill_group(process)
        process = start("off")
        stage.fires("FastPathLost")
    finally:
        done.set()
        kill_group(process)


def apache_deflates_mapped_files(folder, gone, stage):
    """No call reads them, and a sixth as many bytes are written from the heap."""
    public = stage.daemon.enter_context(public_folder())
    words = [os.urandom(6).hex() for _ in range(500)]
    for path in "docs/x.txt", "data/x.txt":
        (public / path).parent.mkdir()
        (public / path).write_text(" ".join(random.choices(words, k=20_000)))
    binary = stage.renamed(peer("apache2"), prefix="apache2-")
    server, config = SimpleNamespace(port=free_port()), stage.folder / "httpd.conf"

    def start(setting):
        values = {"root": public, "name": "httpd", "port": server.port}
        config.write_text(packaged.APACHE.format(setting=f"EnableSendfile On\n{setting}", **values))
        return stage.daemon.spawn([binary, "-X", "-d", stage.folder, "-f", config])

    process, rates = start(""), {"docs/x.txt": 4, "data/x.txt": 4}
    with visitors(stage, server, rates):
        stage.settle()
    kill_group(process)
    process = start(f"<Location {folder}>\nSetOutputFilter DEFLATE\n</Location>")
    rates |= {path: rate / 6 for path, rate in rates.items() if f"/{path}".startswith(folder)}
    with visitors(stage, server, rates):
        alert = stage.fires("FastPathLost")
    kill_group(process)
    assert [source["name"] for source in alert["evidence"]["gone"]] == [f"{public}{gone}"]
    assert f"No longer fast: {public}{gone} (.txt)" in alert["annotations"]["summary"]


for folder, gone in ("/docs", "/docs/**"), ("/", "/**"):
    SCENARIOS[f"apache_deflates_{folder}"] = partial(apache_deflates_mapped_files, folder, gone)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, request):
    yield from SCENARIOS.run(tmp_path_factory.mktemp("sources"), request)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name in LONG)) for name in SCENARIOS]
)
def test_scenario(outcomes, name):
    outcomes[name].result()
