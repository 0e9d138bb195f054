"""Three daemons, Prometheus and Alertmanager. One host gets a release with a wrapper in it."""

import contextlib
import json
import re
import subprocess
import time
from types import SimpleNamespace

import pytest

from tests.support.daemon import Daemon
from tests.support.fleet import Alertmanager, Prometheus
from tests.support.programs import MIB, ROOT, Children, build_go, free_port, wait_for
from tests.support.receiver import Receiver
from tests.support.traffic import Load, make_file

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("fleet")]

HOSTS = ("web-1", "web-2", "web-3")
DASHBOARD = json.loads((ROOT / "deploy" / "grafana" / "fastpath.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]

# The root of one daemon's scope: starts the service again in each mode that it is told.
SUPERVISOR = """
while read mode; do
    [ -z "$pid" ] || { kill $pid; wait $pid; } 2>/dev/null
    "$@" -mode $mode & pid=$!
done
"""


class Host:
    def __init__(self, stack, spawn, folder, name, alertmanager):
        self.port = free_port()
        service = [build_go("copier"), "-listen", f"127.0.0.1:{self.port}", "-file", folder / "f"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._supervisor = spawn(["sh", "-c", SUPERVISOR, "sh", *service], **pipes)
        config = f'[[receivers]]\nformat = "alertmanager"\nurl = "{alertmanager.url}"\n'
        (folder / name).mkdir()
        daemon = Daemon(folder / name, "--host", name, config=config, pids=[self._supervisor.pid])
        self.daemon = stack.enter_context(daemon)
        self.deploy("raw")
        stack.enter_context(Load(self, mib_per_second=8))

    def deploy(self, mode):
        print(mode, file=self._supervisor.stdin, flush=True)
        assert self._supervisor.stdout.readline()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    make_file(folder / "f", MIB)
    with contextlib.ExitStack() as stack:
        spawn = stack.enter_context(Children()).spawn
        team = stack.enter_context(Receiver())
        alertmanager = Alertmanager(spawn, folder, team.url)
        hosts = {name: Host(stack, spawn, folder, name, alertmanager) for name in HOSTS}
        targets = [host.daemon.url.removeprefix("http://") for host in hosts.values()]
        for host in hosts.values():
            host.daemon.wait_for_baseline("copier")
            host.daemon.client.mark("copier", "1.0")
        prometheus = Prometheus(spawn, folder, targets, alertmanager)

        def ratios(level):
            return [
                v for _, v in prometheus.query(f"{level}:fastpath_fast_per_relayed:ratio_rate5m")
            ]

        def fleet_alerts():
            found = alertmanager.get("/api/v2/alerts")
            found = {alert["labels"]["alertname"]: alert for alert in found}
            return {"FastpathCanaryBehindPeers", "FastpathVersionRegressed"} <= set(found) and found

        wait_for(lambda: ratios("host") == [1, 1, 1] and ratios("version"), "three hosts", 60, 0.3)
        assert team.bodies == []
        hosts["web-2"].daemon.client.mark("copier", "1.1", upcoming=True)
        hosts["web-2"].deploy("wrapped")
        alerts = wait_for(fleet_alerts, "the fleet's alerts", 90, 0.3)
        wait_for(lambda: team.bodies, "a notification")
        hosts["web-2"].daemon.wait_for_readings(3)  # longer than a group waits
        yield SimpleNamespace(hosts=hosts, team=team, prometheus=prometheus, alerts=alerts)


def test_exactly_one_grouped_notification_arrives_and_names_the_culprit(fleet):
    [body] = fleet.team.bodies
    group = {"alertname": "BounceRegression", "service_name": "copier", "route": "file_to_socket"}
    assert (body["status"], body["groupLabels"]) == ("firing", group)
    [alert] = body["alerts"]
    assert alert["labels"]["host"] == "web-2"
    assert "countingReader" in alert["annotations"]["culprit"]


def test_the_canary_rule_points_at_that_host(fleet):
    firing = 'max_over_time(ALERTS{alertname="FastpathCanaryBehindPeers"}[10m])'
    assert {labels["host"] for labels, _ in fleet.prometheus.query(firing)} == {"web-2"}
    canary = fleet.alerts["FastpathCanaryBehindPeers"]
    assert canary["annotations"]["summary"].startswith("copier on web-2 moves ")
    assert canary["annotations"]["summary"].endswith("which they run, is 1.0.")
    assert canary["status"]["inhibitedBy"] == [fleet.alerts["BounceRegression"]["fingerprint"]]


def test_the_version_rule_points_at_that_release(fleet):
    assert fleet.alerts["FastpathVersionRegressed"]["labels"]["version"] == "1.1"
    summary = fleet.alerts["FastpathVersionRegressed"]["annotations"]["summary"]
    assert summary.endswith("It copies most on web-2. The last good version is 1.0.")


def test_every_rule_evaluates(fleet):
    groups = fleet.prometheus.get("/api/v1/rules")["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_each_panel_of_the_dashboard_has_data(fleet, query):
    query = query.replace("$service", "copier").replace("$__rate_interval", "10s")
    now = time.time()
    answer = fleet.prometheus.get(
        "/api/v1/query_range", query=query, start=now - 9, end=now, step=1
    )
    values = {value for entry in answer["data"]["result"] for _, value in entry["values"]}
    assert values - {"NaN"}, query


def test_the_dashboard_lists_the_services(fleet):
    [variable] = [v for v in DASHBOARD["templating"]["list"] if v["type"] == "query"]
    metric, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
    answer = fleet.prometheus.get(f"/api/v1/label/{label}/values", **{"match[]": metric})
    assert answer["data"] == ["copier"]


def test_no_path_and_no_function_is_among_the_metrics(fleet):
    series = fleet.prometheus.query('{job="fastpath", __name__=~"fastpath_.+"}')
    values = {value for labels, _ in series for value in labels.values()}
    assert "BounceRegression" in values
    assert [value for value in values if "/fleet" in value or "main." in value] == []


def test_a_rollback_resolves_the_notification(fleet):
    fleet.hosts["web-2"].daemon.client.mark("copier", "1.0", upcoming=True)
    fleet.hosts["web-2"].deploy("raw")

    def statuses():
        bodies = [
            b for b in fleet.team.bodies if b["groupLabels"]["alertname"] == "BounceRegression"
        ]
        return [body["status"] for body in bodies]

    wait_for(lambda: "resolved" in statuses(), "the resolution", 60)
    assert statuses() == ["firing", "resolved"]


def test_an_acceptance_and_its_undoing_reach_the_rules(fleet):
    host = fleet.hosts["web-3"]
    host.daemon.client.mark("copier", "1.2", upcoming=True)
    host.deploy("wrapped")

    def accused():
        return fleet.prometheus.query('ALERTS{alertname="FastpathCanaryBehindPeers", host="web-3"}')

    wait_for(lambda: accused() and host.daemon.client.overview().alerts, "both alerts", 60, 0.3)
    host.daemon.client.accept("copier")
    wait_for(lambda: not accused(), "the rule's silence", 60, 0.3)
    host.daemon.client.accept("copier", undo=True)
    wait_for(accused, "the rule's alert", 60, 0.3)
