"""The JSON API and the metrics, around a real regression."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from tests.support.dashboard import another_dashboard, ask, regression, token
from tests.support.programs import ROOT, peer, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("api")]


@pytest.fixture(scope="module")
def files(daemon, tmp_path_factory):
    with regression(daemon, tmp_path_factory.mktemp("files"), "files") as service:
        yield service


def scrape(url):
    text = ask(f"{url}/metrics").body.decode()
    return [s for family in text_string_to_metric_families(text) for s in family.samples]


def total(samples, name, **labels):
    return sum(s.value for s in samples if s.name == name and s.labels.items() >= labels.items())


def test_every_operation_answers_as_the_openapi_document_says(daemon, files, tmp_path):
    document = daemon.get("/api/v1/openapi.json")
    validate(document)
    for schema in document["components"]["schemas"].values():  # no field may be missing or extra
        schema.update(required=list(schema["properties"]), additionalProperties=False)
    untried = {(method, path) for path, methods in document["paths"].items() for method in methods}

    def check(method, path, status, names, query="", token=daemon.read_token, body=None):
        answer = ask(daemon.url + path.format(**names) + query, method.upper(), token, body)
        assert answer.status == status, (path, answer.body)
        content = document["paths"][path][method]["responses"][str(status)]["content"]
        if schema := content[answer.headers.get_content_type()].get("schema"):
            Draft202012Validator(schema | {"components": document["components"]}).validate(
                answer.json
            )
        untried.discard((method, path))

    admin = token(daemon, "admin")
    with regression(daemon, tmp_path, "spare"):
        [alert] = daemon.get("/api/v1/alerts?service=spare")["alerts"]
        names = {"service": alert["service_id"], "alert": alert["id"], "silence": "spare"}
        for method, path in sorted(untried):
            if path.startswith("/api/"):
                check(method, path, 401, names, token=None)
            if method != "get":
                continue
            check(method, path, 200, names, "?service=spare" * path.endswith("verify"))
            if "{" in path:
                check(method, path, 404, {"service": "none", "alert": "none"})
        service = "/api/v1/services/{service}"
        check("post", "/api/v1/alerts/{alert}/accept", 200, names, token=admin)
        assert daemon.get(f"/api/v1/alerts/{alert['id']}")["alert"]["resolution"] == "accepted"
        check("get", service, 200, names)
        check("delete", f"{service}/accept", 200, names, token=admin)
        assert [b["ratio"] for b in daemon.get("/api/v1/services/spare")["baselines"]] == [1.0]
        check("post", f"{service}/mark", 200, names, token=admin, body={"version": "v3"})
        assert daemon.get("/api/v1/services/spare")["deployments"][0]["version"] == "v3"
        upcoming = {"version": "v4", "upcoming": True, "seconds": 60}
        check("post", f"{service}/mark", 200, names, token=admin, body=upcoming)
        check("delete", f"{service}/mark", 200, names, token=admin)
        check("delete", f"{service}/mark", 404, names, token=admin)
        window = {"service": "spare", "seconds": 60, "reason": "disks"}
        check("post", "/api/v1/silences", 404, names, token=admin, body=window | {"service": "x"})
        check("post", "/api/v1/silences", 200, names, token=admin, body=window)
        check("get", "/api/v1/silences", 200, names)
        check("delete", "/api/v1/silences/{silence}", 200, names, token=admin)
        wait_for(lambda: daemon.get("/api/v1/services/spare")["open_alerts"], "a new alert")
        check("post", f"{service}/accept", 200, names, token=admin)
        check("post", f"{service}/accept", 409, names, token=admin)
    assert untried == set()


def test_the_manual_lists_every_route(daemon):
    manual = (ROOT / "docs" / "api.md").read_text()
    paths = daemon.get("/api/v1/openapi.json")["paths"]
    assert [
        p
        for p in paths
        if p.format(service="SERVICE", alert="ID", silence="ID") + "`" not in manual
    ] == []


def test_the_lists_show_the_regression(daemon, files):
    [service] = daemon.get("/api/v1/services?service=files")["services"]
    assert (service["name"], service["open_alerts"]) == ("files", 1)
    assert [d["version"] for d in service["deployments"]] == ["v2", "v1"]
    assert service["history"]["ratios"] != []
    listed = daemon.get(f"/api/v1/processes?service={service['id']}")
    assert listed["stale"] is False
    assert {(p["exited"], p["chunk_bytes"]) for p in listed["processes"]} == {
        (True, None),
        (False, 32768),
    }
    [alert] = daemon.get("/api/v1/alerts?service=files&status=firing&limit=5")["alerts"]
    assert alert["service_id"] == service["id"]
    assert daemon.get("/api/v1/alerts?service=files&status=resolved") == {"alerts": []}
    points = daemon.get("/api/v1/services/files/history?seconds=600")["points"]
    assert {1.0, 0.0} <= {point["ratio"] for point in points}


@pytest.mark.parametrize(
    ("query", "named"),
    [
        *((f"history?seconds={bad}", "seconds") for bad in ("", "x", 0, -1, 1.5, "nan", "9" * 30)),
        ("history?seconds=2592001", "seconds"),
        ("history?seconds=1&seconds=2", "seconds"),
        ("services/files/history?seconds=%ff", "seconds"),
        ("alerts?limit=1001", "limit"),
        ("verify", "service"),
        ("verify?service=files&max_cpu_increase=nan", "max_cpu_increase"),
        ("report?seconds=0", "seconds"),
        ("alerts?status=open", "status"),
        ("processes?servce=files", "servce"),
        (f"services?service={'x' * 300}", "service"),
    ],
)
def test_a_bad_query_is_named(daemon, query, named):
    answer = ask(f"{daemon.url}/api/v1/{query}", token=daemon.read_token)
    assert answer.status == 400
    assert named in answer.json["error"]


@pytest.mark.parametrize("body", [b"", b"{", b'"\xff"', b"{}", b'{"version": 1}', b"[" * 9000])
def test_a_bad_body_is_refused(daemon, body):
    answer = ask(
        f"{daemon.url}/api/v1/services/files/mark",
        "POST",
        token(daemon, "admin"),
        body,
        {"Content-Type": "application/json"},
    )
    assert answer.status == 400
    assert "the body" in answer.json["error"]


def test_large_answers_are_compressed_and_assets_revalidate(daemon):
    url = f"{daemon.url}/api/v1/openapi.json"
    packed = ask(url, token=daemon.read_token, headers={"Accept-Encoding": "gzip"})
    assert json.loads(gzip.decompress(packed.body)) == daemon.get("/api/v1/openapi.json")
    url = f"{daemon.url}/static/plotly.min.js"
    script = ask(url)
    assert b"plotly.js v" in script.body[:100]
    assert ask(url, headers={"If-None-Match": script.headers["ETag"]}).status == 304


def test_metrics_pass_promtool_and_describe_the_regression(daemon, files):
    text = ask(f"{daemon.url}/metrics").body
    subprocess.run([peer("promtool"), "check", "metrics"], input=text, check=True)
    samples = scrape(daemon.url)
    flow = {"service_name": "files", "route": "file_to_socket", "port": str(files.port)}
    bounced = total(samples, "fastpath_bytes_total", **flow, **{"class": "bounced"})
    calls = total(samples, "fastpath_calls_total", **flow, **{"class": "bounced"})
    assert bounced / calls == pytest.approx(32768, rel=0.1)
    assert total(samples, "fastpath_alert_firing", **flow, alert="BounceRegression") == 1
    [latest] = [
        s.labels
        for s in samples
        if s.name == "fastpath_deployment_info" and s.labels["service_name"] == "files"
    ]
    assert (latest["version"], latest["deployment"]) == ("v2", "2")
    assert latest["build_id"] == daemon.client.service("files").deployments[0].build_id
    assert total(samples, "fastpath_healthy") == 1
    assert not any("pid" in s.labels for s in samples)


def test_what_is_open_on_loopback_names_no_function_or_path(daemon, files):
    [sent] = daemon.alerts("files")
    culprit = sent["evidence"]["culprit"]
    [deployment, _] = daemon.client.service("files").deployments
    secrets = {frame.function for stack in deployment.stacks for frame in stack.frames}
    secrets = {name for name in secrets if name and "." in name}
    assert culprit["wrapper"] in secrets
    text = ask(f"{daemon.url}/metrics").body.decode() + ask(f"{daemon.url}/healthz").body.decode()
    assert [name for name in (*secrets, culprit["location"]) if name in text] == []
    labels = {value for sample in scrape(daemon.url) for value in sample.labels.values()}
    assert [value for value in labels if value.startswith("/")] == []


def test_counters_outlive_processes_and_the_cap_holds(daemon, spawn, tmp_path):
    capped = another_dashboard(spawn, daemon, max_series=100)
    file = make_file(tmp_path / "file", 1 << 20)
    services = [Copier(spawn, tmp_path, f'odd"\\\n{i}', "-file", file) for i in range(5)]
    received = 0
    for _ in range(2):
        for service in services:
            with Load(service.deploy("raw")) as load:
                wait_for(lambda: load.received, "a transfer")
            received += load.received
            service.stop()

        def counted(expected=received):
            samples = [s for s in scrape(daemon.url) if 'odd"' in s.labels.get("service_name", "")]
            return total(samples, "fastpath_bytes_total", **{"class": "fast"}) == expected

        wait_for(counted, "every byte in the counters", interval=0.25)
        samples = scrape(capped.url)
    assert len(samples) <= 100
    assert total(samples, "fastpath_folded_series") > 0
    assert total(samples, "fastpath_bytes_total", service_name="(overflow)") > 0


def test_the_web_process_has_no_privileges(daemon):
    status = Path(f"/proc/{daemon.get('/api/v1/status')['web_pid']}/status").read_text()
    assert "0" not in re.search(r"Uid:(.*)", status)[1].split()
    assert re.findall(r"Cap(?:Prm|Eff):\s*(\w+)", status) == ["0" * 16] * 2


def test_nothing_is_imported_once_root_is_dropped(daemon, files, spawn, tmp_path):
    """The installation may be unreadable by then."""
    with open(tmp_path / "imports", "w") as log:
        url = another_dashboard(spawn, daemon, flags=["-X", "importtime"], stderr=log).url
    at_start = (tmp_path / "imports").read_text()
    alert = daemon.get("/api/v1/alerts")["alerts"][0]["id"]
    routes = [
        p.format(service="files", alert=alert, silence="none")
        for p in daemon.get("/api/v1/openapi.json")["paths"]
    ]
    routes += [
        "/",
        "/login",
        "/logout",
        "/alerts/%ff",
        "/none",
        "/static/js/main.js",
        "/static/none",
    ]
    routes += ["/api/v1/openapi.json", "/api/v1/history?seconds=x", "/static/plotly.min.js"]
    cookie = ask(f"{url}/login", "POST", body={"token": token(daemon, "read")}).headers[
        "Set-Cookie"
    ]
    browser = {"Accept": "text/html", "Accept-Encoding": "gzip", "Cookie": cookie + '; a="\\351"'}
    statuses = {
        ask(url + route, method, headers=headers).status
        for route in routes
        for method in ("GET", "HEAD", "POST", "OPTIONS")
        for headers in ({}, browser, {"Host": "xn--bcher-kva.example"}, {"Host": "[::1]:80"})
    }
    assert statuses == {200, 303, 400, 401, 403, 404, 405}
    assert ask(f"{url}/login", "POST", body=bytes(99999)).status == 413
    assert (tmp_path / "imports").read_text().removeprefix(at_start) == ""
