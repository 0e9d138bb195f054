"""The chart's pod, on a real kubelet and containerd, sees a rollout regress."""

import base64
import contextlib
import json
import secrets
import urllib.request
import zlib
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from tests.kubernetes import inside
from tests.kubernetes.control_plane import ControlPlane, add_namespace, add_operator_kinds
from tests.kubernetes.images import write_image
from tests.kubernetes.node import NAME, Node
from tests.kubernetes.operated import OperatedPrometheus
from tests.support import packages
from tests.support.programs import MIB, Children, build_go
from tests.support.receiver import Receiver
from tests.support.ticks import charged_seconds

pytestmark = [pytest.mark.full, pytest.mark.guest, pytest.mark.timeout(3000)]

# Long enough to be cut within its pods' names.
DEPLOYMENT = "files-for-the-european-storefront-and-its-mobile-apps"
WORKLOAD = f"shop/{DEPLOYMENT}/server"
GOOD, BAD = "localhost/files:1.0", "localhost/files:1.1"
TOKEN, SIGNING_KEY = secrets.token_hex(16), f"whsec_{secrets.token_hex(16)}"
CONFIG = """[[receivers]]
url_file = "/run/secrets/fastpath/webhook.url"
secret_file = "/run/secrets/fastpath/webhook.secret"
"""


class Cluster(SimpleNamespace):
    def ask(self, path, token=TOKEN):
        url = f"http://127.0.0.1:{self.node.monitor_port}{path}"
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        with urllib.request.urlopen(request, timeout=120) as response:
            return response.read().decode()

    def api(self, path):
        """Empty while the emulated monitor is too slow to answer."""
        with contextlib.suppress(OSError):
            return json.loads(self.ask(f"/api/v1/{path}"))
        return {}

    def services(self):
        return [s for s in self.api("services").get("services", ()) if s["name"] == "files"]

    def ready_pod(self, namespace, image):
        def ready():
            for pod in self.plane.get("pods", namespace):
                status = pod["status"]
                containers = status.get("containerStatuses", [])
                for container in *containers, *status.get("initContainerStatuses", ()):
                    assert not container["restartCount"], container
                if pod["spec"]["containers"][0]["image"] == image and any(
                    container["ready"] for container in containers
                ):
                    return pod
            return None

        return self.node.wait_for(ready, f"a pod of {image}")

    def monitor(self):
        return self.ready_pod("fastpath", packages.IMAGE)

    def install(self, config=CONFIG, **more):
        url = f"http://{inside.ADDRESS}:{inside.WEBHOOK_PORT}/hook"
        keys = {"webhook.url": url, "webhook.secret": SIGNING_KEY, "read.token": TOKEN}
        add_namespace(self.plane, "fastpath", "privileged")
        add_operator_kinds(self.plane)
        self.plane.apply("Secret", "keys", metadata={"namespace": "fastpath"}, stringData=keys)
        patient = {"timeoutSeconds": 60, "failureThreshold": 200}
        values = {
            "image": {"repository": packages.IMAGE.partition(":")[0], "pullPolicy": "Never"},
            "config": config,
            "secret": "keys",
            "podMonitor": {"enabled": True},
            "prometheusRule": {"enabled": True},
            **dict.fromkeys(("startupProbe", "readinessProbe", "livenessProbe"), patient),
        }
        self.plane.install("fastpath", values | more)

    def roll_out(self, image):
        labels = {"app": "files"}
        pod = {
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsUser": 1000},
            "containers": [{"name": "server", "image": image, "imagePullPolicy": "Never"}],
        }
        spec = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        self.plane.apply("Deployment", DEPLOYMENT, "apps/v1", {"namespace": "shop"}, spec=spec)
        self.node.point("load", self.ready_pod("shop", image))

    def regressions(self):
        return [a for a in self.receiver.alerts() if a["labels"]["alertname"] != "MonitorBlind"]


def workload_images(folder):
    files = {"files": build_go("copier").read_bytes(), "file": bytes(2 * MIB)}
    command = ["/files", "-listen", f":{inside.WORKLOAD_PORT}", "-file", "/file"]
    for image, mode in (GOOD, "raw"), (BAD, "wrapped"):
        config = {"Entrypoint": command, "Env": [f"COPIER_MODE={mode}"]}
        yield write_image(folder / f"{mode}.tar", image, files, **config)


@pytest.fixture(scope="module")
def empty_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    images = packages.image(), *workload_images(folder)
    with contextlib.ExitStack() as stack:
        spawn = stack.enter_context(Children()).spawn
        receiver = stack.enter_context(Receiver())
        plane = ControlPlane(spawn, folder)
        node = stack.enter_context(Node(plane, receiver.port, images))
        yield Cluster(spawn=spawn, plane=plane, node=node, receiver=receiver)


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    """After the good image has been learned, and the bad one has replaced it."""
    cluster = empty_cluster
    plane, node = cluster.plane, cluster.node
    cluster.install()
    add_namespace(plane, "shop", "baseline")
    cluster.roll_out(GOOD)
    node.point("monitor", cluster.monitor())
    cluster.prometheus = OperatedPrometheus(cluster.spawn, plane, "fastpath", node.monitor_port)

    def learned():
        # The toolchain shows that the symbol worker, which is slow to start here, is up.
        known = [s for s in cluster.services() if s["deployments"][0]["toolchain"]]
        found = [cluster.api(f"services/{service['id']}") for service in known]
        fast = cluster.prometheus.query("version:fastpath_fast_per_relayed:ratio_rate5m == 1")
        return fast and any(service.get("baselines") for service in found)

    node.wait_for(learned, "a baseline", interval=5)
    assert cluster.regressions() == []
    cluster.roll_out(BAD)
    node.wait_for(cluster.regressions, "an alert")
    return cluster


def test_the_fleet_rule_names_the_image(cluster):
    firing = 'ALERTS{alertname=~"FastpathVersion.*|FastpathCanary.*", alertstate="firing"}'
    [(labels, _)] = cluster.node.wait_for(lambda: cluster.prometheus.query(firing), "the rule")
    facts = [labels[name] for name in ("alertname", "namespace", "workload", "version")]
    assert facts == ["FastpathVersionRegressed", "shop", WORKLOAD, BAD]


def test_metrics_say_where_it_runs_and_need_the_secrets_token(cluster):
    who = 'job="fastpath", service_name="files"'
    place = f'instance="{NAME}", node="{NAME}", namespace="shop", workload="{WORKLOAD}"'
    for series in (
        f"fastpath_service_info{{{who}, {place}}}",
        f'fastpath_deployment_info{{{who}, image="{BAD}"}}',
        f'fastpath_alert_firing{{{who}, {place}, image="{BAD}"}}',
    ):
        cluster.node.wait_for(lambda s=series: cluster.prometheus.query(s), series, 120)
    with pytest.raises(OSError, match="401"):
        cluster.ask("/metrics", token="0" * 32)


def test_only_the_collector_holds_capabilities_and_the_state_is_the_nodes(cluster):
    pid = json.loads(cluster.ask("/api/v1/status"))["collector_pid"]
    children = f"$(grep -ls '^PPid:.{pid}$' /proc/[0-9]*/status | cut -d/ -f3)"
    collector, *helpers = cluster.node.run(
        f"for pid in {pid} {children}; do "
        'awk \'/^(Uid|CapEff|Seccomp):/ { printf "%s ", $2 } END { print "" }\' '
        "/proc/$pid/status; done"
    ).splitlines()
    assert collector.split() == ["0", "000000c0010800e4", "2"]
    assert {tuple(helper.split()) for helper in helpers} == {("65534", "0" * 16, "2")}
    modes = cluster.node.run("cd /var/lib/fastpath; stat -c %a . fastpath.db admin.token")
    assert modes.split() == ["700", "600", "600"]


def test_the_workload_is_confined_by_apparmor_and_the_monitor_is_not(cluster):
    pid = json.loads(cluster.ask("/api/v1/status"))["collector_pid"]
    profiles = cluster.node.run(
        f"cat /proc/$(busybox pidof files)/attr/current /proc/{pid}/attr/current"
    )
    assert profiles.splitlines() == ["cri-containerd.apparmor.d (enforce)", "unconfined"]


def test_the_pod_has_a_cpu_clock(cluster):
    def charged():
        details = (cluster.api(f"services/{service['id']}") for service in cluster.services())
        return any(charged_seconds(d) for each in details for d in each.get("deployments", ()))

    cluster.node.wait_for(charged, "a tick", 300)


def test_commands_work_in_the_pod(cluster):
    listed = cluster.node.run_in(cluster.monitor(), "fastpath alerts")
    assert "BounceRegression" in listed


def test_a_container_without_a_name_is_reported_until_its_log_link_comes(cluster):
    """A real cgroup in the form that a runtime without systemd makes, and no bundle."""
    container, node = "ab" * 32, cluster.node
    cgroup = f"/sys/fs/cgroup/containerd.service/kubepods-pod1.slice:cri-containerd:{container}"

    def warned():
        status = cluster.api("status")
        return status and f"container-{container[:12]}" in str(status["warnings"])

    def workloads():
        return [
            s["workload"]
            for s in cluster.api("services").get("services", ())
            if s["name"] == "copier"
        ]

    node.run(
        f"mkdir -p {cgroup}; echo $$ >{cgroup}/cgroup.procs; "
        f"{build_go('copier').resolve()} -file /bin/sh -sink /tmp/copy >/dev/null 2>&1 &"
    )
    node.wait_for(warned, "the warning", 300)
    node.run(f"ln -s /tmp/copy /var/log/containers/late-0_shop_app-{container}.log")
    node.wait_for(lambda: workloads() == ["shop/late/app"], "the name", 300)
    node.wait_for(lambda: warned() is False, "the warning to end", 300)
    node.run(f"echo 1 >{cgroup}/cgroup.kill")


def test_one_signed_alert_names_the_workload_and_the_culprit(cluster):
    """Late, so that a second alert has had time to come."""
    [alert] = cluster.regressions()
    labels = alert["labels"]
    facts = [labels[name] for name in ("alertname", "node", "namespace", "workload", "image")]
    assert facts == ["BounceRegression", NAME, "shop", WORKLOAD, BAD]
    assert alert["evidence"]["culprit"]["wrapper"] == "main.(*countingReader).Read"
    assert "image" in alert["evidence"]["changed"]
    for request in cluster.receiver.requests:
        sent = datetime.fromtimestamp(int(request.headers["webhook-timestamp"]), timezone.utc)
        signed = request.headers["webhook-id"], sent, request.raw.decode()
        assert request.headers["webhook-signature"] == Webhook(SIGNING_KEY).sign(*signed)
    [service] = cluster.node.wait_for(cluster.services, "the service")
    assert [deployment["image"] for deployment in service["deployments"]] == [BAD, GOOD]


def test_the_next_monitor_pod_keeps_the_alert_and_a_rollback_resolves_it(cluster):
    first = cluster.monitor()["metadata"]["name"]
    cluster.install(f"{CONFIG}timeout_seconds = 30\n")

    def gone():
        return first not in [
            pod["metadata"]["name"] for pod in cluster.plane.get("pods", "fastpath")
        ]

    cluster.node.wait_for(gone, "the first monitor to end")
    cluster.monitor()
    cluster.roll_out(GOOD)
    cluster.node.wait_for(lambda: len(cluster.regressions()) > 1, "the alert's end")
    fired, ended = cluster.regressions()
    assert ended["annotations"]["resolution"] == "recovered"
    assert ended["annotations"]["alert_id"] == fired["annotations"]["alert_id"]


def test_a_node_that_has_never_seen_the_workload_alerts_by_the_shared_baseline(empty_cluster):
    """The node's state is replaced while the bad image rolls out."""
    cluster, plane, node = empty_cluster, empty_cluster.plane, empty_cluster.node
    if not plane.get("daemonsets", "fastpath"):  # this test runs alone
        cluster.install()
        add_namespace(plane, "shop", "baseline")
        cluster.roll_out(GOOD)

    def published():
        stored = (m.get("binaryData", {}).values() for m in plane.get("configmaps", "fastpath"))
        texts = [zlib.decompress(base64.b64decode(data)) for each in stored for data in each]
        return any(GOOD.encode() in text and b'"moved":"fast"' in text for text in texts)

    node.wait_for(published, "the baseline with its stacks in a ConfigMap", interval=5)
    cluster.install(nodeSelector={"no": "node"})
    node.wait_for(lambda: not plane.get("pods", "fastpath"), "the monitor to end")
    node.run("rm -r /var/lib/fastpath")
    earlier = len(cluster.regressions())
    cluster.roll_out(BAD)
    node.wait_for(lambda: len(plane.get("pods", "shop")) == 1, "the good pod to end")
    cluster.install()

    def explained():
        return [a for a in cluster.api("alerts").get("alerts", ()) if a["evidence"]["culprit"]]

    node.point("monitor", cluster.monitor())
    [alert] = node.wait_for(explained, "an alert with its culprit")
    assert (alert["workload"], alert["image"], alert["deployment_number"]) == (WORKLOAD, BAD, 1)
    assert "from the shared store" in alert["summary"]
    assert GOOD in alert["summary"]
    culprit = alert["evidence"]["culprit"]
    assert culprit["wrapper"] == "main.(*countingReader).Read"
    assert culprit["found_by"] == "comparison"
    node.wait_for(lambda: cluster.regressions()[earlier:], "its delivery")


def test_a_workload_is_excluded_by_a_glob(cluster):
    def watched():
        """None while the monitor does not answer."""
        if answer := cluster.api("processes"):
            return any(process["service"] == "files" for process in answer["processes"])
        return None

    def has_matched():
        status = cluster.api("status")
        return status.get("excluded") == ["shop/*"] and not status["unmatched_rules"]

    cluster.node.wait_for(watched, "the workload")
    first = cluster.monitor()["metadata"]["name"]
    cluster.install(exclude=["shop/*"])
    cluster.node.wait_for(lambda: cluster.monitor()["metadata"]["name"] != first, "a new monitor")
    cluster.node.point("monitor", cluster.monitor())
    cluster.node.wait_for(has_matched, "the glob to match")
    readings = cluster.node.wait_for(lambda: cluster.api("status"), "the status")["readings"]
    cluster.node.wait_for(lambda: cluster.api("status").get("readings", 0) > readings + 5, "more")
    cluster.node.wait_for(lambda: watched() is False, "a list without the workload", 60)
