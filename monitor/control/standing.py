"""Where an alert or an acceptance stands now, and what may be done about it. Hold the turn."""

import time
from collections.abc import Sequence

from fastpath.monitor.baselines.places import POOL, Place
from fastpath.monitor.collector import Collector
from fastpath.monitor.config.policy import policy_for
from fastpath.monitor.config.settings import Rule
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import AcceptedFlow, Alert, DecidingRule, FlowKey, Standing


def standing(collector: Collector, alert: Alert, alerts: Sequence[Alert]) -> Standing:
    now = time.time()
    service = collector.watch.inventory.services.get(alert.service_id)
    deployment = service.deployment(alert.deployment_id) if service else None
    rule = _deciding_rule(collector, service, alert) if service else None
    baselines = collector.detector.baselines.of(alert.service_id).values()
    regression = service is not None and alert.name in ("BounceRegression", "FastPathLost")
    return Standing(
        acceptable=regression and alert.status == "firing",
        # While a rule accepts the change, it would accept it again at once.
        undoable=not rule and any(b.accepted and b.accepted_alert == alert.id for b in baselines),
        rule=rule,
        returned_as=_successor(alert, alerts),
        silence=next((s for s in collector.silences.active(now) if alert.id in s.held), None),
        version=deployment.record.version if deployment else alert.version,
        runbook_url=collector.settings.runbook_url,
    )


def accepting_rules(collector: Collector, service: LiveService) -> list[DecidingRule | None]:
    """For each accepted baseline, the rule that holds it so, or None if it can be undone."""
    return [
        _accepting(_rules(collector, service, FlowKey(baseline.route, baseline.port)))
        for baseline in collector.detector.baselines.of(service.record.id).values()
        if baseline.accepted
    ]


def accepted_flows(collector: Collector) -> list[AcceptedFlow]:
    baselines, services = collector.detector.baselines, collector.watch.inventory.services
    found = []
    for service_id in {baseline.service_id for baseline in baselines if baseline.accepted}:
        own = baselines.of(service_id)
        for route, port in services[service_id].flows if service_id in services else ():
            if not route:
                continue
            baseline = own.get(Place(route, port)) or own.get(Place(route, POOL))
            if baseline and baseline.accepted:
                ratio = baseline.ratio
                found.append(
                    AcceptedFlow(service_id=service_id, route=route, port=port, ratio=ratio)
                )
    return found


def _deciding_rule(collector: Collector, service: LiveService, alert: Alert) -> DecidingRule | None:
    rules = _rules(collector, service, FlowKey(alert.route, alert.port))
    if alert.resolution == "ignored":
        return next((_named(n, rule) for n, rule in rules if rule.ignore), None)
    if alert.name == "RatioBelowMinimum":
        found = (_named(n, rule, min_ratio=rule.min_ratio) for n, rule in rules if rule.min_ratio)
        return next(found, None)
    return _accepting(rules) if alert.resolution == "accepted" else None


def _rules(collector: Collector, service: LiveService, flow: FlowKey) -> list[tuple[int, Rule]]:
    """Those that match now, by number. The last comes first, since it overrides the others."""
    settings = collector.settings
    numbers = policy_for(settings, service.record, flow).rules
    return [(number, settings.rules[number - 1]) for number in reversed(numbers)]


def _accepting(rules: list[tuple[int, Rule]]) -> DecidingRule | None:
    for number, rule in rules:
        if rule.accept and rule.expires and rule.expires.timestamp() > time.time():
            return _named(number, rule, accepts_until=rule.expires.timestamp())
    return None


def _named(number: int, rule: Rule, **demands: float) -> DecidingRule:
    return DecidingRule(number=number, service=rule.service, reason=rule.reason, **demands)


def _successor(alert: Alert, alerts: Sequence[Alert]) -> str | None:
    """The first that fired for the same regression, once the acceptance was undone."""
    if alert.undone_at is None:
        return None
    later = [other for other in alerts if other.resumes(alert)]
    return min(later, key=lambda other: other.started_at).id if later else None
