"""A warning that turns critical, and the first lines of every format."""

import json

import pytest
from msgspec import structs

from tests.support import records
from tests.support.receiver import Receiver

LEAD = "files bounces its traffic on port 80."
FACTS = "Cost: 3.6x the CPU per GiB, 0.4 cores. Last good: v1 (deployment 1)."


def heard(receiver):
    return [(a["status"], a["labels"]["severity"]) for a in receiver.alerts()]


@pytest.mark.parametrize("restarts", [False, True])
def test_the_pager_hears_of_it_once_it_is_critical(pipeline, receiver, restarts):
    with Receiver() as pager, Receiver() as slack:
        tables = [{"url": pager.url, "min_severity": "critical"}, receiver]
        tables.append({"url": slack.url, "format": "slack"})
        alert = records.alert(severity="warning")
        pipeline.start(*tables).notify([alert])
        pipeline.wait_until_delivered()
        if restarts:
            pipeline.start(*tables)
        for change in {"severity": "critical"}, {"status": "resolved", "resolution": "recovered"}:
            pipeline.notifier.notify([alert := structs.replace(alert, **change)])
            pipeline.wait_until_delivered()

        critical = [("firing", "critical"), ("resolved", "critical")]
        assert heard(pager) == critical
        assert heard(receiver) == [("firing", "warning"), ("resolved", "warning"), *critical]
        assert receiver.alerts()[1]["annotations"]["resolution"] == "escalated"
        states = [json.loads(request.raw)["text"].split()[0] for request in slack.requests]
        assert states == ["[WARNING]", "[CRITICAL]", "[RESOLVED]"]


@pytest.mark.parametrize(
    "kind", ["webhook", "alertmanager", "slack", "teams", "discord", "pagerduty"]
)
def test_a_long_summary_keeps_its_cost_and_the_last_good_version(pipeline, receiver, kind):
    table = {"url": receiver.url, "format": kind}
    table |= {"routing_key": "k" * 32} if kind == "pagerduty" else {}
    alert = records.alert(lead=LEAD, summary=f"{LEAD} {FACTS} Copied: {'/long' * 2000}.")
    pipeline.start(table).notify([alert])
    pipeline.wait_until_delivered()
    body = json.loads(receiver.requests[0].raw)
    shown = {"slack": "blocks", "pagerduty": "payload"}.get(kind)
    text = json.dumps(body[shown] if shown else body)
    assert 0 < text.index(LEAD) < text.index(FACTS) < text.index("/long")
