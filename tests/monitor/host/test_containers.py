"""Services and their baselines as containers come and go, with a runtime's files as samples."""

import hashlib

import pytest
from msgspec import structs

from fastpath.monitor.host import identity, places
from fastpath.monitor.host.identity import Host
from tests.support.nodes import bundle, log_link, pod_cgroup
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, traffic

A, B, C = "a" * 64, "b" * 64, "c" * 64
LONG = "payments-reconciliation-and-settlement-exporter-eu"
FAST, BOUNCED = traffic(fast=8), traffic(bounced=8)


def released_id(workload, uid=0):
    return hashlib.sha256(repr((None, workload, uid, "app")).encode()).hexdigest()[:16]


class Node(Replay):
    """The real identifier, told of made-up tasks and which container each is in."""

    def __init__(self, root):
        super().__init__()
        self.host, self.cgroups, self.stored_as = Host(b"secret", root), {}, None
        self.looks = 0

    def run(self, container, uid=0):
        task = self.start(structs.replace(TASK, uid=uid), IDENTITY)
        self.cgroups[task.pid] = [pod_cgroup(container), "/"]
        return task

    def identify(self, task, exited, now):
        self.looks += 1
        found = self.host.identify(task, exited, now)
        if self.stored_as:
            workload, uid = self.stored_as
            facts = {"workload": workload, "uid": uid, "service_id": released_id(workload, uid)}
            found = structs.replace(IDENTITY, **facts, binary=found.binary)
        return structs.replace(found, origin=super().identify(task, exited, now).origin)

    def replace(self, task, container, uid=0):
        """With a regressed one. Returns the alert."""
        self.stop(task)
        self.play(10, (self.run(container, uid), BOUNCED))
        assert self.heard == ["firing"]
        return self.alerts.open_alerts()[0]


@pytest.fixture
def node(tmp_path, monkeypatch):
    node = Node(tmp_path)
    monkeypatch.setattr(identity, "_cgroups_of", node.cgroups.get)
    monkeypatch.setattr(identity, "_read", lambda pid, name: b"")
    return node


def test_a_rollout_alerts_with_its_namespace_and_image_under_the_released_id(node, tmp_path):
    bundle(tmp_path, A, "web-7d9c5b8f6d-x2x7q", "web:1")
    bundle(tmp_path, B, "web-5f6b8c7d94-k4lmn", "web:2")
    node.play(20, (first := node.run(A), FAST))
    alert = node.replace(first, B)
    assert (alert.workload, alert.namespace, alert.image) == ("shop/web/app", "shop", "web:2")
    assert alert.service_id == released_id("shop/web/app")
    assert alert.evidence.changed == ["image"]
    assert node.looks == 2


def test_a_new_image_of_the_same_binary_is_a_deployment_even_in_mid_rollout(node, tmp_path):
    streams = []
    for container, image in (A, "web:1"), (B, "web:2"), ("d" * 64, "web:2"), (C, "web:3"):
        bundle(tmp_path, container, "web-0", image)
        streams.append((node.run(container), FAST))
        node.play(5, *streams)
    assert [d.record.image for d in node.service.deployments] == ["web:1", "web:2", "web:3"]


@pytest.mark.parametrize("late", [1, 300])
def test_a_container_that_is_named_late_keeps_its_baseline(node, tmp_path, late):
    node.play(late, (first := node.run(A), FAST))
    assert node.service.record.workload == f"container-{A[:12]}"
    assert node.looks < 30
    log_link(tmp_path, A, "web-0")
    node.play(31, (first, FAST))
    assert (node.service.record.workload, len(node.service.deployments)) == ("shop/web/app", 1)
    log_link(tmp_path, B, "web-0")
    node.replace(first, B)


def test_a_regressed_container_that_is_named_late_joins_its_service(node, tmp_path):
    log_link(tmp_path, A, "web-0")
    node.play(20, (first := node.run(A), FAST))
    node.stop(first)
    node.play(3, (second := node.run(B), BOUNCED))
    log_link(tmp_path, B, "web-0")
    node.play(10, (second, BOUNCED))
    [alert] = node.alerts.open_alerts()
    assert (alert.name, alert.workload) == ("BounceRegression", "shop/web/app")
    live = [s.record.workload for s in node.inventory.services.values() if s.live]
    assert live == ["shop/web/app"]


@pytest.mark.parametrize(
    ("stored_as", "owner", "first_uids"),
    [
        ((f"container-{A[:12]}", 0), "web", (0, 0)),
        ((f"shop/{LONG}-7d9c5b8x2x7q/app", 0), LONG, (0, 0)),
        (("shop/web/app", 65536), "web", (65536, 196608)),
    ],
    ids=["unnamed", "long name", "user namespace"],
)
def test_a_baseline_stored_under_a_wrong_id_serves_the_next_pod(
    node, tmp_path, stored_as, owner, first_uids
):
    for container, template, uid in zip(
        (A, B), ("7d9c5b8f6d", "5f6b8c7d94"), first_uids, strict=True
    ):
        bundle(tmp_path, container, f"{owner}-{template}-"[:58] + "x2x7q", first_uid=uid)
    node.stored_as = stored_as
    node.play(20, (first := node.run(A, first_uids[0]), FAST))
    node.stored_as = None
    node.restart()
    node.play(1, (first, FAST))  # too little to learn from
    node.restart()
    alert = node.replace(first, B, first_uids[1])
    assert (alert.workload, alert.service_id) == (f"shop/{owner}/app", released_id(*stored_as))
    assert node.service.record.uid == 0


def test_a_missing_name_is_warned_of_until_it_is_found(node, tmp_path):
    def warnings():
        return node.host.places.warnings(node.now)

    node.play(2, (task := node.run(A), FAST))
    assert warnings() == []
    node.play(5, (task, FAST))
    [warning] = warnings()
    assert warning.startswith(f"no name was found for container-{A[:12]}, ")
    assert node.host.places.warnings(node.now + places.WARNING_SECONDS) == []
    log_link(tmp_path, A, "web-0")
    node.play(5, (task, FAST))
    assert warnings() == []

    node.play(7, *((node.run(f"{n:x}" * 64), FAST) for n in range(9)))
    assert len(warnings()) == places.MAX_WARNINGS
    assert "further containers" in warnings()[-1]
