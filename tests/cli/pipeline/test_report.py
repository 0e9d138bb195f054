"""The report, the list of services and the status, over services that copy in different ways."""

import csv
import io
import os
import ssl
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import fastpath
from tests.support.daemon import Daemon
from tests.support.dashboard import ask
from tests.support.programs import MIB, peer, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = pytest.mark.kernel

ODD = "@`|<b>*x*"


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_gzip_is_charged_with_its_cpu_and_every_format_keeps_a_name_as_text(tmp_path):
    noise, text = make_file(tmp_path / "noise", MIB), tmp_path / "text"
    text.write_text("".join(f"line {n % 977} of the log\n" for n in range(200_000)))
    with Daemon(tmp_path) as daemon:
        assert "no service copied much" in fastpath(daemon, "report")
        zipper = Copier(daemon.spawn, tmp_path, "zipper", "-file", text).deploy("gzip")
        odd = Copier(daemon.spawn, tmp_path, ODD, "-file", noise).deploy("wrapped")
        fast = Copier(daemon.spawn, tmp_path, "fast", "-file", noise).deploy("raw")
        with Load(zipper, 1), Load(odd, 4), Load(fast, 4):
            daemon.wait_for_baseline("zipper", fast=False)
            before = cpu_seconds(zipper.process.pid)
            daemon.wait_for_readings(6)
            wait_for(lambda: cpu_seconds(zipper.process.pid) > before + 2, "CPU time", 90)
            assert daemon.client.overview().copy_cores > daemon.client.overview().bounce_cores
        daemon.wait_for_readings(2)
        spent = cpu_seconds(zipper.process.pid)

        families = text_string_to_metric_families(ask(f"{daemon.url}/metrics").body.decode())
        metrics = {
            (s.name, s.labels.get("service_name")): s.value for f in families for s in f.samples
        }
        copying = metrics["fastpath_copy_cpu_seconds_total", "zipper"]
        whole = metrics["fastpath_cpu_seconds_total", "zipper"]
        assert whole == pytest.approx(spent, rel=0.05)
        assert copying == pytest.approx(spent, rel=0.3)  # by a hundred ticks or so
        assert metrics["fastpath_bounce_cpu_seconds_total", "zipper"] < 0.1 * copying
        assert metrics["fastpath_copy_cpu_seconds_total", "fast"] == 0
        assert metrics["fastpath_blind", None] == 0

        table = fastpath(daemon, "services")
        assert {"zipper", ODD, "fast"} <= {line.split()[1] for line in table.splitlines()}
        listed = fastpath(daemon, "services", "--all", "--json")
        assert listed.keys() == daemon.get("/api/v1/services").keys()
        assert fastpath(daemon, "status").split()[:2] == ["Health", "healthy"]
        assert fastpath(daemon, "status", "--json")["open_alerts"] == 0
        assert "did you mean 'zipper'?" in fastpath(daemon, "alerts", "--service=ziper", status=2)

        daemon.stop()  # the report is of what was stored
        daemon.start()
        report = fastpath(daemon, "report", "--since=7d", "--json")
        shown = [fastpath(daemon, "report", f"--format={f}") for f in ("text", "markdown", "csv")]
        assert daemon.get("/api/v1/report?limit=1")["omitted"] == len(report["services"]) - 1

    rows = {row["service"]["name"]: row for row in report["services"]}
    assert [name for name in rows if name in ("zipper", ODD, "fast")] == ["zipper", ODD]
    assert rows["zipper"]["copy_cpu_seconds"] == pytest.approx(min(copying, whole), rel=0.02)
    [zipping], [wrapping] = rows["zipper"]["causes"], rows[ODD]["causes"]
    assert (zipping["port"], zipping["diagnosis"]["verdict"]) == (zipper.port, "rebuffering")
    assert wrapping["fixable"] is True

    plain, markdown, table = shown
    assert "main.(*countingReader).Read" in plain
    assert "is an estimate" in plain
    page = MarkdownIt().enable("table").render(markdown)
    assert "<td><code>@`|&lt;b&gt;*x* (root)</code></td>" in page
    assert "<b>" not in page
    cells = {row["service"]: row for row in csv.DictReader(io.StringIO(table))}
    assert cells[f"'{ODD}"]["fix"] == " ".join(wrapping["diagnosis"]["fixes"])


def test_tls_is_reported_as_unavoidable(tmp_path):
    pem = tmp_path / "pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=localhost"
    subprocess.run([peer("openssl"), *request.split(), "-keyout", pem, "-out", pem], check=True)
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with Daemon(tmp_path) as daemon:
        file = make_file(tmp_path / "file", MIB)
        service = Copier(daemon.spawn, tmp_path, "vault", "-file", file, "-pem", pem)

        def causes():
            rows = daemon.client.report(600).services
            return [c.fixable for row in rows if row.service.name == "vault" for c in row.causes]

        with Load(service.deploy("tls"), tls=context):
            wait_for(lambda: causes() == [False], "the cause", 60, 1)
        text = fastpath(daemon, "report", "--since=10m")
    assert "WHY IT CANNOT BE AVOIDED" in text
    assert "vault encrypts" in text
    assert "TLS" in text
