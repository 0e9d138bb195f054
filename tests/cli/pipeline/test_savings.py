"""The ranking of fixes, on a real nginx and on a service that works long before it writes."""

import csv
import gzip
import http.client
import io
import json
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from fastpath.base.quantities import cores
from tests.support import suspects
from tests.support.commands import fastpath
from tests.support.daemon import Daemon
from tests.support.packaged import NGINX
from tests.support.programs import FASTPATH, MIB, PROGRAMS, free_port, peer, wait_for, wait_for_port
from tests.support.runtimes import SOURCES
from tests.support.traffic import Load

pytestmark = pytest.mark.kernel

PAGE = " ".join(random.Random(1).choices([f"<w{n}>" for n in range(900)], k=60_000)).encode()
SITE = "gzip on; gzip_comp_level 6; types { image/jpeg jpg; } location /raw/ { sendfile off; }"
REQUEST = b"GET /file HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\nConnection: close\r\n\r\n"


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)


@contextmanager
def visitors(port):
    def visit():
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
            while not done.wait(0.05):
                for path in "/docs/a.html", "/raw/a.jpg", "/media/a.jpg":
                    client.request("GET", path, headers={"Accept-Encoding": "gzip"})
                    client.getresponse().read()

    done = threading.Event()
    (thread := threading.Thread(target=visit)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_gzip_outranks_a_larger_copy_until_it_is_fixed(tmp_path):
    files = {"docs/a.html": PAGE, "docs/a.html.gz": gzip.compress(PAGE)}
    for name, data in (files | dict.fromkeys(["raw/a.jpg", "media/a.jpg"], bytes(MIB))).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    port, config = free_port(), tmp_path / "site.conf"

    def deploy(setting):
        values = {"name": "site", "port": port, "listen": "", "root": tmp_path}
        config.write_text(NGINX.format(setting=setting, **values))
        process = daemon.spawn([peer("nginx"), "-p", tmp_path, "-e", "stderr", "-c", config])
        wait_for_port(port)
        return process

    def report():
        found = fastpath(daemon, "report", "--json")
        parts = "fixes", "fixed"
        return [[f for f in found[part] if f["service_name"] == "nginx"] for part in parts]

    with Daemon(tmp_path) as daemon:
        nginx = deploy(SITE)
        with visitors(port):
            explain = [FASTPATH, "explain", str(nginx.pid), "--seconds=2", "--json"]
            explained = json.loads(subprocess.check_output(explain))["fixes"]
            wait_for(lambda: cpu_seconds(nginx.pid) > 3, "CPU time", 90)
        daemon.wait_for_readings(2)
        (zipping, copying), nothing = report()
        table = list(csv.DictReader(io.StringIO(fastpath(daemon, "report", "--format=csv"))))
        nginx.kill()
        nginx.wait()

        deploy(f"{SITE} gzip_static on;")
        with visitors(port):
            daemon.wait_for_readings(4)
        daemon.stop()  # all of it is stored
        daemon.start()
        [left], [fixed] = report()
        text = fastpath(daemon, "report")

    for first, second in (zipping, copying), explained:
        [source] = first["sources"]
        assert (source["name"].split("/")[-2], source["endings"]) == ("docs", [".html"])
        assert [source["name"].split("/")[-2] for source in second["sources"]] == ["raw"]
        assert first["copied_weight"] < second["copied_weight"]
        low, high = first["saves_share_range"].values()
        assert 0.6 < first["saves_share"] <= high
        assert second["saves_share"] < low <= first["saves_share"]
    assert "gzip_static" in zipping["advice"][0]
    assert "sendfile on" in copying["advice"][0]
    assert not nothing
    rows = [row for row in table if row["service"] == "nginx"]
    assert [row["what"] for row in rows] == [zipping["what"], copying["what"]]
    assert [bool(row["cpu_seconds"]) for row in rows] == [True, False]

    assert (left["method"], left["deployment"]) == ("bounced", 2)
    assert (fixed["method"], fixed["fixed_in"]) == ("rebuffered", 2)
    assert fixed["saves_share"] > 0.6
    assert text.index("sendfile on") < text.index("SAVED") < text.index("nginx shrinks")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("savings")) as daemon:
        yield daemon


def top_fix(daemon, name):
    daemon.wait_for_readings(2)
    return next(fix for fix in daemon.client.report(600).fixes if name in fix.service_name)


def test_an_alert_on_a_port_that_shares_its_process_costs_what_its_fix_saves(daemon, tmp_path):
    (tmp_path / "file").write_bytes(PAGE)
    first, second = (SimpleNamespace(port=free_port()) for _ in range(2))

    def deploy(setting):
        setting += f"}} server {{ listen 127.0.0.1:{second.port}; root {tmp_path};"
        values = {"name": "site", "port": first.port, "listen": "", "root": tmp_path}
        (config := tmp_path / "site.conf").write_text(NGINX.format(setting=setting, **values))
        return daemon.spawn([peer("nginx"), "-p", tmp_path, "-e", "stderr", "-c", config])

    good = deploy("")
    with Load(first, 4, REQUEST), Load(second, 4, REQUEST):
        daemon.wait_for_baseline("nginx", count=2)
        good.kill()
        good.wait()
        deploy("gzip on; gzip_comp_level 6;")
        alert = daemon.wait_for_alert("nginx")
        fix = top_fix(daemon, "nginx")
    evidence = alert["evidence"]
    assert evidence["cpu_ms_per_gib_now"] is None
    assert fix.saves_cores / 3 < evidence["cores_wasted"] < fix.saves_cores * 3
    assert f"Cost: {cores(evidence['cores_wasted'])}." in alert["annotations"]["summary"]


def test_cpu_time_counts_whenever_it_is_spent(daemon, tmp_path):
    (tmp_path / "page").write_bytes(PAGE)
    port, script = free_port(), shutil.copy(PROGRAMS / "hoarder.py", tmp_path)
    process = daemon.spawn([sys.executable, "-S", script, port, tmp_path / "page"])
    wait_for_port(port)
    for _ in range(2):
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"GET")
            assert client.makefile("rb").read()
    assert top_fix(daemon, "hoarder").saves_share > 0.7
    [row] = [row for row in daemon.client.report(600).services if "hoarder" in row.service.name]
    assert row.cpu_seconds == pytest.approx(cpu_seconds(process.pid), rel=0.05)


def test_a_pool_that_wakes_its_loop_through_a_socket_is_charged_for_compressing(daemon, tmp_path):
    (tmp_path / "file").write_bytes(PAGE * 8)
    command = [sys.executable, SOURCES / "assets.py"]
    process, port = suspects.start(daemon.spawn, command, "gzip", tmp_path / "file")
    idle = cpu_seconds(process.pid)
    with Load(SimpleNamespace(port=port), 16, REQUEST):
        wait_for(lambda: cpu_seconds(process.pid) > 3 + idle, "CPU time", 120)
    assert top_fix(daemon, "assets").saves_share > 0.5
