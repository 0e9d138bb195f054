"""The chart against a real API server, its controllers and its scheduler. No pod runs."""

import json
import re
import subprocess

import pytest

from fastpath.monitor.sharing.configmaps import SHARDS, ConfigMaps
from fastpath.monitor.sharing.stores import StoreError
from tests.kubernetes.control_plane import CHART, ControlPlane, add_namespace, add_operator_kinds
from tests.support.documents import NAME, assert_nothing_is_lost
from tests.support.fleet import EXAMPLES
from tests.support.programs import ROOT, Children, peer

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("chart"), pytest.mark.timeout(900)]

IMAGE = {"image": {"repository": "localhost/fastpath", "tag": "1"}}
OPERATOR = {
    "secret": "fastpath",
    "podMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with Children() as children:
        plane = ControlPlane(children.spawn, tmp_path_factory.mktemp("plane"))
        room = {"cpu": "4", "memory": "8Gi", "pods": "110"}
        for name, system, taints in (
            ("worker", "linux", []),
            ("tainted", "linux", [{"key": "dedicated", "effect": "NoSchedule"}]),
            ("windows", "windows", []),
        ):
            labels = {"labels": {"kubernetes.io/os": system}}
            body = {"spec": {"taints": taints}, "status": {"capacity": room, "allocatable": room}}
            plane.apply("Node", name, metadata=labels, **body)
        add_operator_kinds(plane)
        yield plane


def is_named(found, name):
    return found["metadata"]["name"] == name


def test_helm_finds_no_fault(plane):
    image = "--set-string=image.repository=fastpath,image.tag=1"
    assert "0 chart(s) failed" in plane.helm("lint", "--strict", image, CHART).stdout


def test_the_manuals_commands_install_it(plane, tmp_path):
    manual = (ROOT / "docs" / "fleet.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    commands = "".join(block for block in blocks if "helm upgrade" in block)
    [values] = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "values.yaml").write_text(values)
    (tmp_path / "webhook.url").write_text("http://127.0.0.1:5001/\n")
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    plane.shell(commands, tmp_path)
    plane.wait_for(lambda: len(plane.get("pods", "fastpath")) == 2, "two pods")
    assert len(plane.get("podmonitors,prometheusrules", "fastpath")) == 2


def test_each_linux_node_gets_a_pod_without_privilege(plane):
    add_namespace(plane, "plain", "privileged")
    plane.install("plain", IMAGE)

    def placed():
        pods = plane.get("pods", "plain")
        return sum("nodeName" in pod["spec"] for pod in pods) >= 2 and pods

    pods = [pod["spec"] for pod in plane.wait_for(placed, "two pods")]
    assert sorted(pod["nodeName"] for pod in pods) == ["tainted", "worker"]
    pod = pods[0]
    assert not pod.get("hostNetwork")
    volumes = [volume["name"] for volume in pod["volumes"]]
    assert volumes == ["state", "config", "cgroups", "tmp", "account"]
    assert pod["initContainers"][0]["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    [container] = pod["containers"]
    assert {"startupProbe", "readinessProbe", "livenessProbe"} <= container.keys()
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    assert plane.get("podmonitors,prometheusrules", "plain") == []


def test_the_baseline_level_of_pod_security_refuses_it(plane):
    add_namespace(plane, "strict", "baseline")
    plane.install("strict", IMAGE)
    events = plane.wait_for(lambda: plane.get("events", "strict"), "an event")
    assert "hostPID=true" in events[0]["message"]


def test_a_change_of_settings_replaces_the_pods_and_uninstalling_leaves_nothing(plane):
    def template(config):
        plane.install("changing", IMAGE | {"config": config, "nodeSelector": {"none": "such"}})
        [stored] = [m for m in plane.get("configmaps", "changing") if is_named(m, "fastpath")]
        assert stored["data"] == {"fastpath.toml": config}
        return plane.get("daemonsets", "changing")[0]["spec"]["template"]

    add_namespace(plane, "changing", "privileged")
    assert template("") != template('[labels]\nteam = "{{ é }}"\n')
    plane.helm("uninstall", "fastpath", "--namespace=changing")

    def only_the_clusters_own_is_left():
        left = plane.get("daemonsets,configmaps,secrets,roles,rolebindings", "changing")
        return all(is_named(each, "kube-root-ca.crt") for each in left)

    plane.wait_for(only_the_clusters_own_is_left, "nothing")


def test_nodes_share_baselines_by_a_role_that_allows_no_more(plane, tmp_path, monkeypatch):
    add_namespace(plane, "sharing", "privileged")
    values = IMAGE | {"nodeSelector": {"none": "such"}}
    plane.install("sharing", values)
    [container] = plane.get("daemonsets", "sharing")[0]["spec"]["template"]["spec"]["containers"]
    url = "configmap://sharing/fastpath-baselines"
    assert f"--baseline-store={url}" in container["args"]
    token = plane.kubectl("create", "token", "fastpath", "--namespace=sharing").stdout
    (tmp_path / "token").write_text(token)
    (tmp_path / "ca.crt").symlink_to(plane.folder / "apiserver.crt")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    store = ConfigMaps("sharing", "fastpath-baselines", tmp_path)

    assert all(store.read(f"{n}.json").data is None for n in range(20 * SHARDS))
    assert_nothing_is_lost(url, store, hosts=40)
    before = store.read(NAME.key).data
    plane.install("sharing", values | {"config": "# an upgrade"})
    assert store.read(NAME.key).data == before

    for verb, what, namespace in (
        ("patch", "configmaps/fastpath", "sharing"),
        ("create", "configmaps", "sharing"),
        ("get", "secrets", "sharing"),
        ("get", "configmaps/fastpath-baselines-0", "default"),
    ):
        who = "--as=system:serviceaccount:sharing:fastpath", f"--namespace={namespace}"
        assert plane.kubectl("auth", "can-i", verb, what, *who, check=False).stdout.startswith("no")
    with pytest.raises(StoreError, match=r"403 Forbidden.*check the chart's Role"):
        ConfigMaps("default", "fastpath-baselines", tmp_path).read(NAME.key)

    plane.install("sharing", values | {"baselineStore": ""})
    assert plane.get("roles,rolebindings", "sharing") == []


def test_the_packaged_chart_carries_the_shipped_rules(plane, tmp_path):
    plane.helm("package", CHART, f"--destination={tmp_path}")
    add_namespace(plane, "operated", "privileged")
    plane.install("operated", IMAGE | OPERATOR, next(tmp_path.glob("*.tgz")))

    [monitor], [rules] = (plane.get(kind, "operated") for kind in ("podmonitor", "prometheusrule"))
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    [daemons] = plane.get("daemonsets", "operated")
    assert monitor["spec"]["selector"] == daemons["spec"]["selector"]

    (tmp_path / "rules.json").write_text(json.dumps(rules["spec"]))
    check = [peer("promtool"), "check", "rules", "--lint-fatal", tmp_path / "rules.json"]
    subprocess.run(check, check=True)
    shipped = (EXAMPLES / "fastpath.rules.yml").read_text()
    found = [rule for group in rules["spec"]["groups"] for rule in group["rules"]]
    assert len(found) == shipped.count(" expr:")
    assert all(" ".join(rule["expr"].split()) in " ".join(shipped.split()) for rule in found)


def test_tokens_stay_in_their_secret_and_tls_reaches_the_probes_and_prometheus(plane):
    add_namespace(plane, "secure", "privileged")
    plane.install("secure", IMAGE | OPERATOR | {"tls": {"secret": "pair", "serverName": "a.test"}})
    pod = plane.get("daemonsets", "secure")[0]["spec"]["template"]["spec"]
    [prepare], [container] = pod["initContainers"], pod["containers"]
    assert [mount["name"] for mount in prepare["volumeMounts"]] == ["state"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    flags = {f"--token-dir={mounts['secret']}", f"--tls-key={mounts['tls']}/tls.key"}
    assert flags <= set(container["args"])
    assert container["livenessProbe"]["httpGet"]["scheme"] == "HTTPS"
    [endpoint] = plane.get("podmonitor", "secure")[0]["spec"]["podMetricsEndpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]["serverName"]) == ("https", "a.test")


def test_the_probes_cost_can_be_capped(plane):
    add_namespace(plane, "capped", "privileged")
    plane.install("capped", IMAGE | {"exclude": ["cache/*", "etcd"], "maxOverhead": "2%"})
    [container] = plane.get("daemonsets", "capped")[0]["spec"]["template"]["spec"]["containers"]
    assert {"--exclude=cache/*", "--exclude=etcd", "--max-overhead=2%"} <= {*container["args"]}


def test_each_node_can_have_an_address_for_its_links(plane):
    add_namespace(plane, "linked", "privileged")
    plane.install("linked", IMAGE | {"externalUrl": "https://$(NODE_NAME):9470", "hostPort": True})
    [container] = plane.get("daemonsets", "linked")[0]["spec"]["template"]["spec"]["containers"]
    assert "--external-url=https://$(NODE_NAME):9470" in container["args"]
    assert container["ports"][0]["hostPort"] == 9470


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({}, "image.repository is not set"),
        (IMAGE | {"podMonitor": {"enabled": True}}, "has the key read.token"),
        (IMAGE | OPERATOR | {"tls": {"secret": "pair"}}, "set tls.serverName"),
        (IMAGE | {"secrets": "fastpath"}, "'secrets' not allowed"),
        (IMAGE | {"stateDir": "/var"}, "stateDir"),
    ],
)
def test_a_mistake_is_named(plane, values, complaint):
    done = plane.install("default", values, check=False)
    assert done.returncode
    assert complaint in done.stderr
