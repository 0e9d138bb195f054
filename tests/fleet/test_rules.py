"""The shipped rules and examples, under promtool and amtool. A step of a series is a minute."""

import json
import re
import subprocess

import pytest

from fastpath.web.metrics import METRICS
from tests.support.programs import ROOT, peer

EXAMPLES = ROOT / "deploy" / "prometheus"
RULES = EXAMPLES / "fastpath.rules.yml"
MINUTES = 90
SERVICE = {"service_name": "files", "route": "file_to_socket"}


def series(name, values, **labels):
    pairs = ",".join(f'{key}="{value}"' for key, value in labels.items())
    return {"series": f"{name}{{{pairs}}}", "values": values}


def host(name, *phases, workload=None, namespace="shop", build_id="the interpreter's", port=80):
    """Each phase is (first minute, version, ratio, MB a second). A workload's are images."""
    target = {"job": "fastpath", "instance": f"{name}:9470"}
    service = {**target, "service_name": "files", "service_id": f"{workload or 'id'}-on-{name}"}
    timeline = [[None, *(p for p in phases if p[0] <= m)][-1] for m in range(MINUTES)]

    def values(of):
        return " ".join(
            "_" if not phase or (v := of(phase)) is None else str(v) for phase in timeline
        )

    def counter(share):
        total = 0

        def grow(phase):
            nonlocal total
            total += round(share(phase[2]) * phase[3] * 60e6)
            return total

        return values(grow)

    found = [
        series("fastpath_monitor_info", f"1x{MINUTES}", **target, host=name),
        series(
            "fastpath_deployment_start_time_seconds", values(lambda p: p[0] * 60 + 1), **service
        ),
    ]
    if workload:
        place = {"workload": workload, "namespace": namespace}
        found.append(series("fastpath_service_info", values(lambda _: 1), **service, **place))
    flow = {**service, "route": "file_to_socket", "port": port}
    for kind, share in ("fast", lambda ratio: ratio), ("bounced", lambda ratio: 1 - ratio):
        found.append(series("fastpath_bytes_total", counter(share), **flow, **{"class": kind}))
    found.append(series("fastpath_copied_weight_bytes_total", counter(lambda r: 1 - r), **flow))
    for number, phase in enumerate(phases):
        label = "version" if phase[1].startswith("v") else "build_id"
        # A scrape that lacks a series marks it stale.
        info = values(lambda p, phase=phase: 1 if p is phase else None).replace("1 _", "1 stale")
        build = {"deployment": number, label: phase[1]}
        if workload:
            build = {"deployment": number, "image": phase[1], "build_id": build_id}
        found.append(series("fastpath_deployment_info", info, **service, **build))
    return found


@pytest.fixture
def expect(tmp_path):
    """Checks each (minute, expression, [(labels, value)]) against those series."""

    def check(inputs, *cases, alerts=()):
        tests = [
            {
                "eval_time": f"{minute}m",
                "expr": expression,
                "exp_samples": [
                    {"labels": series("", "", **labels)["series"], "value": value}
                    for labels, value in samples
                ],
            }
            for minute, expression, samples in cases
        ]
        once = list({entry["series"]: entry for entry in inputs}.values())
        suite = {"interval": "1m", "input_series": once, "promql_expr_test": tests}
        suite["alert_rule_test"] = list(alerts)
        path = tmp_path / "suite.yml"
        path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [suite]}))
        run("promtool", "test", "rules", path)

    return check


def run(tool, *arguments):
    done = subprocess.run([peer(tool), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def firing(minute, name, by, *who):
    query = f'count by ({by}) (ALERTS{{alertname="Fastpath{name}", alertstate="firing"}})'
    return minute, query, [({by: one}, 1) for one in who]


def canaries(minute, *hosts):
    return firing(minute, "CanaryBehindPeers", "host", *hosts)


def regressed(minute, *versions):
    return firing(minute, "VersionRegressed", "version", *versions)


def test_the_examples_are_valid():
    run("promtool", "check", "config", "--lint-fatal", EXAMPLES / "prometheus.yml")
    run("amtool", "check-config", EXAMPLES / "alertmanager.yml")


def test_the_rules_read_only_metrics_that_the_daemon_has():
    used = set(re.findall(r"(?<![:\w])fastpath_(\w+)", RULES.read_text()))
    assert len(used) > 5
    assert used <= METRICS.keys()


def test_the_fleet_ratio_is_weighted_by_bytes_and_absent_when_idle(expect):
    ratio = "round(service:fastpath_fast_per_relayed:ratio_rate5m * 100)"
    inputs = host("a", (0, "v1", 1, 3), (20, "v1", 1, 0))
    inputs += host("b", (0, "v1", 0, 1), (20, "v1", 0, 0))
    expect(inputs, (10, ratio, [(SERVICE, 75)]), (30, ratio, []))


def test_a_canary_is_named_even_if_it_takes_most_of_the_traffic(expect):
    inputs = host("a", (0, "v1", 1, 1)) + host("b", (0, "v1", 1, 1))
    inputs += host("c", (0, "v1", 1, 50), (20, "v2", 0, 50), (40, "v1", 1, 50))
    expect(inputs, canaries(19), canaries(23), canaries(32, "c"), canaries(41))


@pytest.mark.parametrize(
    "ratios_and_rates",
    [[(0, 9)], [(0, 9), (0, 9)], [(0.95, 9), (0.8, 9)], [(1, 9), (0, 0.01)], [(1, 0.01), (0, 9)]],
    ids=["alone", "never fast", "a little lower", "nearly idle", "peers nearly idle"],
)
def test_no_canary_without_evidence(expect, ratios_and_rates):
    inputs = [s for n, mix in enumerate(ratios_and_rates) for s in host(f"h{n}", (0, "v1", *mix))]
    expect(inputs, canaries(30))


@pytest.mark.parametrize(("old", "new"), [("v9", "v10"), ("f00d", "beef")], ids=["marks", "builds"])
def test_a_version_is_judged_by_its_predecessor_that_no_longer_runs(expect, old, new):
    phases = (0, old, 1, 9), (20, new, 0, 9), (60, old, 1, 9)
    inputs = host("a", *phases) + host("b", *phases)
    expect(inputs, regressed(19), regressed(35, new), regressed(59, new), regressed(70))
    expect(inputs, canaries(35))  # which is why that rule is not enough


def test_a_version_on_a_new_host_is_judged_by_its_predecessor_elsewhere(expect):
    inputs = host("old", (0, "v1", 1, 9)) + host("new", (20, "v2", 0, 9))
    expect(inputs, regressed(35, "v2"))


def test_only_the_version_just_before_counts_and_a_fix_is_no_regression(expect):
    phases = (0, "v1", 1, 9), (20, "v2", 0, 9), (40, "v3", 0, 9), (60, "v4", 1, 9)
    expect(host("a", *phases), regressed(35, "v2"), regressed(55), regressed(75))


def test_a_straggler_on_an_older_version_is_not_called_new(expect):
    inputs = host("a", (0, "v1", 0, 9), (20, "v2", 1, 9)) + host("b", (30, "v1", 0, 9))
    expect(inputs, regressed(50))


def test_a_new_copier_shows_at_five_percent_where_nothing_copied(expect):
    inputs = host("a", (0, "v1", 1, 9), (20, "v2", 0.95, 9)) + host("b", (0, "v1", 1, 9))
    expect(inputs, canaries(35, "a"), regressed(35, "v2"))


def pods(node, *phases, workload="shop/web/app", **more):
    return host(node, *phases, workload=workload, **more)


def rolled_out(old, new, **more):
    """At minute 20, the only pod moves to a node that has never run it, and regresses."""
    return pods("a", (0, old, 1, 9), (20, old, 1, 0), **more) + pods("b", (20, new, 0, 9))


def test_a_rollout_to_a_node_without_a_baseline_alerts_in_its_eleventh_minute(expect):
    alert = {
        "alertname": "FastpathVersionRegressed",
        "alertstate": "firing",
        "severity": "warning",
        "namespace": "shop",
        "workload": "shop/web/app",
        "version": "shop/web:1.5",
    }
    everything = 'count without () (ALERTS{alertstate="firing"})'
    inputs = rolled_out("shop/web:1.4", "shop/web:1.5")
    expect(inputs, (30, everything, []), (31, everything, [(alert | SERVICE, 1)]))


@pytest.mark.parametrize(
    ("old", "new", "version"),
    [
        ("web@sha256:0a", "web@sha256:0b", "web@sha256:0b"),
        ("registry:5000/web:latest", "registry:5000/web:latest", "the interpreter's"),
        ("registry:5000/web", "registry:5000/web", "the interpreter's"),
    ],
)
def test_an_image_that_names_no_release_gives_way_to_the_build_id(expect, old, new, version):
    expect(rolled_out(old, new, build_id="another"), regressed(35, version))


def test_workloads_that_run_the_same_program_are_kept_apart(expect):
    inputs = rolled_out("web:1", "web:2")
    # Never fast and newer than either, so it would be blamed, and would hide the regression.
    inputs += pods("a", (22, "tls:7", 0, 9), workload="shop/tls/app")
    inputs += pods("c", (0, "cdn:3", 1, 90), workload="shop/cdn/app")
    expect(inputs, regressed(45, "web:2"), canaries(45))


def test_containers_outside_pods_are_compared_whatever_their_names(expect):
    inputs = pods("a", (0, "web:1", 1, 9), workload="web-a", namespace="")
    inputs += pods("b", (20, "web:2", 0, 9), workload="web-b", namespace="")
    expect(inputs, regressed(35, "web:2"), canaries(35, "b"))


def beside(name, values, **labels):
    """Another series of host a's service."""
    service = {"job": "fastpath", "instance": "a:9470", **SERVICE, "service_id": "id-on-a"}
    return series(name, values, **service | {"port": "80"} | labels)


def test_compressed_bytes_weigh_what_was_read(expect):
    inputs = host("a", (0, "v1", 1, 9), (20, "v2", 1, 6))
    inputs += [
        beside("fastpath_bytes_total", "0x20 0+2e6x60", **{"class": "rebuffered"}),
        beside("fastpath_copied_weight_bytes_total", "0x20 0+180e6x60", port="81"),
    ]
    expect(inputs, regressed(19), regressed(35, "v2"))


@pytest.mark.parametrize(
    ("proxied", "alerts"), [("0x20 0+540e6x60", ["v2"]), ("0+540e6x80", [])], ids=["new", "as ever"]
)
def test_a_cache_that_turns_into_a_proxy(expect, proxied, alerts):
    inputs = host("a", (0, "v1", 1, 9), (20, "v2", 1, 0))
    proxy = {"route": "socket_to_socket", "class": "bounced"}
    inputs.append(beside("fastpath_bytes_total", proxied, **proxy))
    inputs.append(beside("fastpath_copied_weight_bytes_total", proxied, route=proxy["route"]))
    expect(inputs, regressed(35), firing(35, "VersionDisplaced", "version", *alerts))


def says(minute, name, summary, **labels):
    labels |= {"service_name": "files", "severity": "warning"}
    alert = {"exp_labels": labels, "exp_annotations": {"summary": summary}}
    return {"eval_time": f"{minute}m", "alertname": f"Fastpath{name}", "exp_alerts": [alert]}


def quiet(minute):
    return minute, "ALERTS", []


def test_the_alerts_name_a_host_and_the_last_good_version(expect):
    inputs = pods("a", (0, "web:1", 1, 1)) + pods("b", (0, "web:1", 1, 50), (20, "web:2", 0.5, 50))
    inputs += pods("c", (0, "cdn:3", 1, 90), workload="shop/cdn/app")
    place = {"namespace": "shop", "workload": "shop/web/app", "route": "file_to_socket"}
    moves = "moves 50% of its bytes on the fast path, well below"
    canary = (
        f"files (shop/web/app) on b {moves} its peers."
        " The last good version, which they run, is web:1."
    )
    version = (
        f"files (shop/web/app) web:2 {moves} the version before it."
        " It copies most on b. The last good version is web:1."
    )
    alerts = [
        says(35, "CanaryBehindPeers", canary, host="b", **place),
        says(35, "VersionRegressed", version, version="web:2", **place),
    ]
    expect(inputs, alerts=alerts)


def proxying():
    inputs = host("a", (0, "v1", 1, 9), (20, "v2", 1, 0))
    copied = "0x20 0+629145600x60"
    return [*inputs, beside("fastpath_copied_weight_bytes_total", copied, route="socket_to_socket")]


def test_a_displacement_names_them_too_and_can_be_accepted(expect):
    summary = (
        "files v2 copies 10MiB a second to its sockets, in place of what the version before it"
        " sent fast. It copies most on a. The last good version is v1."
    )
    inputs = [*proxying(), beside("fastpath_accepted_ratio", "_x40 0x9", route="socket_to_socket")]
    expect(inputs, quiet(41), alerts=[says(35, "VersionDisplaced", summary, version="v2")])


def test_an_acceptance_holds_for_its_version_until_it_is_undone(expect):
    phases = (0, "v1", 1, 9), (20, "v2", 0, 9)
    inputs = host("a", *phases) + host("b", *phases) + host("c", (0, "v1", 1, 90))
    inputs.append(beside("fastpath_accepted_ratio", "_x36 0x9 stale"))
    firing = [(canaries(m, "a", "b"), regressed(m, "v2")) for m in (35, 55)]
    expect(inputs, *firing[0], quiet(37), *firing[1])


def test_an_acceptance_excuses_no_further_fall_and_no_other_version(expect):
    inputs = host("a", (0, "v1", 1, 9), (20, "v2", 0.7, 9), (40, "v2", 0.3, 9))
    inputs += host("b", (0, "v1", 1, 90)) + host("c", (0, "v0", 0.7, 1))
    inputs.append(beside("fastpath_accepted_ratio", "_x21 0.7x60"))
    expect(inputs, canaries(35, "c"), canaries(55, "a", "c"))


def with_tls(name, plain, encrypted, *versions):
    """Each of `versions` is (first minute, version, the plain port's ratio)."""
    inputs = host(name, *((*each, plain) for each in versions))
    return inputs + host(name, *((*each[:2], 0, encrypted) for each in versions), port=443)


def test_a_host_with_more_tls_is_no_canary_and_does_not_condemn_its_version(expect):
    inputs = with_tls("a", 1, 19, (0, "v1", 1), (20, "v2", 1))
    inputs += with_tls("b", 90, 0.05, (0, "v1", 1))
    inputs += with_tls("c", 0, 200, (20, "v2", 1))
    expect(inputs, quiet(15), quiet(35))


def test_much_tls_hides_no_regression_of_the_plain_port(expect):
    inputs = with_tls("a", 1, 19, (0, "v1", 1), (20, "v2", 0)) + with_tls("b", 1, 19, (0, "v1", 1))
    expect(inputs, canaries(35, "a"), regressed(35, "v2"))


def test_a_port_that_only_one_host_has_is_judged_unless_it_encrypts(expect):
    inputs = host("a", (20, "v2", 0, 9), port=8443) + host("b", (0, "v1", 1, 9))
    expect(inputs, canaries(35, "a"), regressed(35, "v2"))
    tls = beside("fastpath_tls_info", "1x60", port="8443", route="", mode="user")
    expect([*inputs, tls], quiet(35))


def test_a_host_that_loses_ktls_is_a_canary(expect):
    inputs = host("a", (0, "v1", 0, 9), port=443) + host("b", (0, "v1", 1, 9), port=443)
    inputs.append(beside("fastpath_tls_info", "1x60", port="443", route="", mode="refused"))
    expect(inputs, canaries(15, "a"))


def test_a_monitor_that_is_down_or_stalled(expect):
    inputs = [
        series("up", "1x9 0x20", job="fastpath", instance="gone"),
        series("up", "1x9 0 1x20", job="fastpath", instance="restarted"),
        series("up", "0x30", job="node", instance="not ours"),
        series("fastpath_healthy", "1x9 0x20", job="fastpath", instance="stalled"),
    ]
    down = "MonitorDown", "instance"
    expect(inputs, firing(12, *down), firing(16, *down, "gone", "stalled"))


def test_a_monitor_that_stays_blind(expect):
    inputs = [series("fastpath_blind", v, instance=n) for n, v in (("a", "1x20"), ("b", "1 0x20"))]
    expect(inputs, firing(10, "MonitorBlind", "instance", "a"))
    flickering = [series("fastpath_blind", "1 1 1 0 " * 4 + "1", instance="c")]
    expect(flickering, firing(10, "MonitorBlind", "instance", "c"))


def test_a_monitor_that_keeps_dropping_counts(expect):
    inputs = [
        series("fastpath_dropped_total", "0+5x30", instance="full", cause="tallies_full"),
        series("fastpath_dropped_total", "0x9 7x20", instance="once", cause="missed_calls"),
        series("fastpath_dropped_total", "0+5x30", instance="stacks", cause="lost_stacks"),
    ]
    expect(inputs, *(firing(minute, "DroppingCounts", "instance", "full") for minute in (13, 21)))


def test_a_monitor_that_cannot_store_or_deliver(expect):
    inputs = [series("fastpath_database_failing", "1x30", instance="full")]
    for name, delivered in ("stuck", "4x30"), ("busy", "0+4x30"):
        inputs += [
            series("fastpath_notifications_waiting", "2x30", instance=name),
            series("fastpath_notifications_delivered_total", delivered, instance=name),
        ]
    expect(
        inputs,
        firing(20, "DatabaseFailing", "instance", "full"),
        firing(20, "NotificationsStuck", "instance", "stuck"),
    )


def test_one_lost_alert_is_enough(expect):
    inputs = [
        series("fastpath_dropped_total", values, instance=name, cause="undelivered_alerts")
        for name, values in (("lost", "0x9 1x50"), ("restarted", "3x9 0x50"))
    ]
    lost = "NotificationsLost", "instance"
    expect(inputs, firing(8, *lost), firing(12, *lost, "lost"), firing(45, *lost))
