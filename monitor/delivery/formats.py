"""Request bodies: Alertmanager's webhook, Alertmanager's own API, and PagerDuty's."""

from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlsplit

import msgspec

from fastpath.monitor.config.settings import Format, Receiver
from fastpath.monitor.delivery import chat
from fastpath.monitor.delivery.announcement import Announcement, timestamp

RESEND_SECONDS = 60.0
# As with Prometheus, Alertmanager resolves an alert after four missed resends.
LEASE_SECONDS = 4 * RESEND_SECONDS
# Alertmanager is silent about an alert that ends within its group_wait, 30 s by default.
TEST_ALERT_SECONDS = 60

PAGERDUTY_SUMMARY_BYTES = 1024
# The most alerts in one request.
GROUP_LIMITS: dict[Format, int] = {
    "webhook": 100,
    "alertmanager": 100,
    "slack": 100,
    "teams": 5,
    "discord": 5,
    "pagerduty": 1,
}

_GROUPING = ("host", "alertname", "service_name", "service_id", "route", "port")


def endpoint(receiver: Receiver) -> str:
    url = urlsplit(receiver.url)
    if receiver.format == "alertmanager":
        root = url.path.rstrip("/").removesuffix("/api/v2/alerts")
        url = url._replace(path=f"{root}/api/v2/alerts")
    elif receiver.format == "discord":
        # Without this, Discord answers 204 even for a message that it does not save.
        kept = [part for part in url.query.split("&") if part and not part.startswith("wait=")]
        url = url._replace(query="&".join([*kept, "wait=true"]))
    return url.geturl()


def webhook_body(alerts: Sequence[Announcement], receiver: str, external_url: str) -> object:
    labels = _common(alert.labels for alert in alerts)
    group = {name: labels[name] for name in sorted(_GROUPING) if name in labels}
    matchers = (f"{name}={msgspec.json.encode(value).decode()}" for name, value in group.items())
    return {
        "version": "4",
        "groupKey": "{}:{" + ", ".join(matchers) + "}",
        "truncatedAlerts": 0,
        "status": "firing" if any(alert.status == "firing" for alert in alerts) else "resolved",
        "receiver": receiver,
        "groupLabels": group,
        "commonLabels": labels,
        "commonAnnotations": _common(alert.annotations for alert in alerts),
        "externalURL": external_url,
        "alerts": [
            {
                "status": alert.status,
                **_entry(alert, alert.ended_at),
                "fingerprint": alert.fingerprint,
                "evidence": alert.evidence,
            }
            for alert in alerts
        ],
    }


def alertmanager_body(alerts: Sequence[Announcement], now: float) -> object:
    def end(alert: Announcement) -> float:
        if alert.labels["alertname"] == "TestAlert":
            return alert.started_at + TEST_ALERT_SECONDS
        return alert.ended_at or max(now, alert.started_at) + LEASE_SECONDS

    return [_entry(alert, end(alert)) for alert in alerts]


def pagerduty_body(alert: Announcement, routing_key: str | None) -> object:
    """An event of the Events API v2, which takes one alert a request."""
    event = {"routing_key": routing_key, "dedup_key": f"{alert.fingerprint}-{alert.alert_id}"}
    if alert.status == "resolved":
        return event | {"event_action": "resolve"}
    labels = alert.labels
    summary = chat.one_line(f"{alert.headline}. {alert.annotations.get('summary', '')}")
    return event | {
        "event_action": "trigger",
        "payload": {
            "summary": chat.cut(summary, PAGERDUTY_SUMMARY_BYTES),
            "source": labels["host"],
            "severity": labels["severity"],
            "timestamp": timestamp(alert.started_at),
            "component": labels["service_name"],
            "class": labels["alertname"],
            "custom_details": {**alert.annotations, "labels": labels, "evidence": alert.evidence},
        },
        "client": "fastpath",
        **({"client_url": alert.link} if alert.link else {}),
        "links": [{"href": url, "text": title} for title, url in alert.links.items()],
    }


def _entry(alert: Announcement, ends_at: float | None) -> dict[str, object]:
    return {
        "labels": alert.labels,
        "annotations": alert.annotations,
        "startsAt": timestamp(alert.started_at),
        "endsAt": "0001-01-01T00:00:00Z" if ends_at is None else timestamp(ends_at),
        "generatorURL": alert.link,
    }


def _common(tables: Iterable[Mapping[str, str]]) -> dict[str, str]:
    first, *rest = tables
    return {k: v for k, v in first.items() if all(table.get(k) == v for table in rest)}
