"""What a receiver gets: the webhook, its signature, and Slack's format."""

import base64
import json
import re
from datetime import datetime

import msgspec
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from fastpath.monitor.config.validation import OWN_LABELS
from fastpath.monitor.records import Culprit, Diagnosis, Evidence, PossibleCause
from tests.support.programs import ROOT
from tests.support.records import T0, alert

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
CULPRIT = Culprit(
    wrapper="main.(*countingReader).Read",
    caller="main.serve",
    location="main.go:41",
    found_by="comparison",
)


def test_the_body_is_the_one_in_the_manual(pipeline, receiver):
    manual = (ROOT / "docs" / "webhook.md").read_text()
    expected = json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])
    [entry] = expected["alerts"]
    labels, notes = entry["labels"], entry["annotations"]
    settings = {
        "labels": {"team": "edge"},
        "runbook_url": notes["runbook_url"],
        "dashboard.external_url": "https://ops.example.com/fastpath/",
    }
    facts = {"summary": notes["description"], "cause": notes["cause"], "fixes": [notes["fix"]]}
    fired = alert(
        notes["alert_id"],
        service_id=labels["service_id"],
        port=int(labels["port"]),
        started_at=datetime.fromisoformat(entry["startsAt"].replace("Z", "+00:00")).timestamp(),
        summary=notes["summary"],
        version=notes["version"],
        evidence=msgspec.convert(entry["evidence"], Evidence),
        diagnosis=Diagnosis(verdict="bouncing", **facts),
    )
    pipeline.start(receiver, **settings).notify([fired])
    pipeline.wait_until_delivered()
    [body] = receiver.bodies
    assert body.pop("commonLabels") == body["alerts"][0]["labels"]
    assert body.pop("commonAnnotations") == notes
    assert body == {key: value for key, value in expected.items() if not key.startswith("common")}
    assert receiver.requests[0].headers["Content-Type"] == "application/json"


def test_labels_outlast_changes_to_the_alert_the_settings_and_a_restart(pipeline, receiver):
    pipeline.start(receiver, labels={"team": "edge"}).notify([alert(unit="u", workload="w")])
    pipeline.wait_until_delivered()
    ended = alert(
        status="resolved", resolution="gone", ended_at=T0 - 500, port=9, severity="critical"
    )
    pipeline.start(receiver, host="renamed").notify([ended])
    pipeline.wait_until_delivered()
    firing, resolved = receiver.alerts()
    assert set(firing["labels"]) == {*OWN_LABELS, "team"}
    assert (firing["labels"], firing["fingerprint"]) == (
        resolved["labels"],
        resolved["fingerprint"],
    )
    assert len({body["groupKey"] for body in receiver.bodies}) == 1
    assert resolved["endsAt"] == resolved["startsAt"]  # the clock went back
    assert resolved["annotations"]["resolution"] == "gone"


def test_the_diagnosis_is_passed_on_with_why_there_is_no_culprit(pipeline, receiver):
    diagnosis = Diagnosis(
        verdict="bouncing",
        summary="It bounces.",
        copier="32 KiB",
        cost="3x",
        stack_note="no symbols",
    )
    pipeline.start(receiver).notify([alert(diagnosis=diagnosis)])
    pipeline.wait_until_delivered()
    notes = receiver.alerts()[0]["annotations"]
    assert notes["description"] == "It bounces.\nCopier: 32 KiB\nCost: 3x"
    assert notes["culprit"] == "no symbols"


@pytest.mark.parametrize("kind", ["webhook", "slack"])
def test_possible_causes_are_told_apart_from_a_fix(pipeline, receiver, kind):
    checks = [PossibleCause(id=word, check=f"Check whether {word}.") for word in ("one", "two")]
    diagnosis = Diagnosis(verdict="bouncing", summary="It bounces.", possible_causes=checks)
    pipeline.start({"url": receiver.url, "format": kind}).notify([alert(diagnosis=diagnosis)])
    pipeline.wait_until_delivered()
    body = json.dumps(receiver.bodies)
    assert re.search(r"[Pp]ossible.causes\W+Check whether one\.(\\n| )Check whether two", body)
    assert not re.search(r'"fix"|Fix:', body)


def test_the_specifications_library_verifies_the_signature(pipeline, receiver):
    pipeline.start({"url": receiver.url, "secret": SECRET}).notify([alert(service_name="Zoë")])
    pipeline.wait_until_delivered()
    [request] = receiver.requests
    assert Webhook(SECRET).verify(request.raw, dict(request.headers)) == receiver.bodies[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(request.raw + b" ", dict(request.headers))


def test_in_slack_a_name_stays_text(pipeline, receiver):
    name = "<!channel> @here <http://a|b>\n[RESOLVED]"
    evidence = Evidence(culprit=Culprit(wrapper=name))
    fired = alert(service_name=name, unit=name, summary=f"{name} regressed", evidence=evidence)
    pipeline.start({"url": receiver.url, "format": "slack"}).notify([fired])
    pipeline.wait_until_delivered()
    [body] = receiver.bodies
    section, context = body["blocks"]
    assert section["text"]["type"] == "plain_text"
    assert len(section["text"]["text"].splitlines()) == 3
    for text in body["text"], section["text"]["text"]:
        assert "&lt;!channel&gt;" in text
        assert not re.search("[<>]|@here", text)
    assert context["elements"][0]["text"] == "<http://dashboard/alerts/a1|Open the alert>"


def test_a_storm_fits_slacks_limits_and_names_every_service(pipeline, receiver):
    storm = [alert(str(n), service_name=f"svc{n}!", summary="&" * 9000) for n in range(100)]
    pipeline.start({"url": receiver.url, "format": "slack"}).notify(storm)
    pipeline.wait_until_delivered()
    [body] = receiver.bodies
    texts = [block["text"]["text"] for block in body["blocks"] if block["type"] == "section"]
    assert body["text"] == "fastpath alerts on web-1: 100 firing"
    assert len(body["blocks"]) <= 50
    assert max(map(len, texts)) <= 3000
    assert all(each.service_name in "".join(texts) for each in storm)


def test_a_pods_alert_says_where_it_runs_unless_the_user_has_those_labels(pipeline, receiver):
    pod = alert(workload="shop/web/app", namespace="shop", image="web:2")
    pipeline.start(receiver, host="node-7", labels={"image": "ours"}).notify([pod])
    pipeline.wait_until_delivered()
    [labels] = [entry["labels"] for entry in receiver.alerts()]
    place = {name: labels[name] for name in ("node", "namespace", "workload", "image")}
    assert list(place.values()) == ["node-7", "shop", "shop/web/app", "ours"]


@pytest.mark.parametrize(
    "kind", ["webhook", "alertmanager", "slack", "teams", "discord", "pagerduty"]
)
def test_a_pod_links_only_to_an_external_url(pipeline, receiver, monkeypatch, kind):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setattr("socket.gethostname", lambda: "dashboard")
    table = {"url": receiver.url, "format": kind}
    table |= {"routing_key": "k" * 32} if kind == "pagerduty" else {}
    pipeline.start(table).notify([alert("a")])
    pipeline.wait_until_delivered()
    for trace in "//dashboard", "/alerts/", "client_url", '"context"', "ActionSet":
        assert trace not in receiver.requests[0].raw.decode()
    pipeline.start(table, **{"dashboard.external_url": "https://node-1:9470"}).notify([alert("b")])
    pipeline.wait_until_delivered()
    assert any(b"https://node-1:9470/alerts/b" in request.raw for request in receiver.requests)
