"""`fastpath alerts`: lists a daemon's alerts, or shows one with its deliveries."""

import argparse

from fastpath.base.text import printable
from fastpath.cli.arguments import connection
from fastpath.cli.arguments.quantities import integer_between
from fastpath.cli.errors import CommandError
from fastpath.cli.output import render
from fastpath.cli.output.facts import clock, evidence, labelled
from fastpath.monitor.records import Alert, AlertDetail, Attempt, Silence

MAX_ALERTS = 10_000

_PROSE = ("State", "Started", "Ended", "Ratio", "Changed", "Cost", "Found", "Fix", "Possibly")
_HEADER = ["ID", "STATE", "ALERT", "SERVICE", "ROUTE", "PORT", "STARTED", "RATIO"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", nargs="?", type=connection.text, metavar="ID", help="show this alert in full")
    add(
        "--service", type=connection.text, help="list only those of this name, unit, workload or id"
    )
    add("--open", action="store_true", help="leave out alerts that have ended")
    add(
        "--limit",
        type=integer_between(0, MAX_ALERTS),
        default=20,
        metavar="N",
        help="how many ended alerts to list after the open ones; 20 by default",
    )
    add("--markdown", action="store_true", help="show the alert ID ready to paste into a ticket")
    connection.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.markdown and (args.json or not args.id):
        raise CommandError("--markdown shows one alert", "give its ID, and leave out --json.")
    with connection.connect(args) as client:
        silences = client.silences()
        if args.id:
            detail = client.alert(args.id)
            result: object = detail
            lines = _markdown(detail) if args.markdown else _detail(detail, silences)
        else:
            everything = client.alerts(MAX_ALERTS, args.service)
            ended = [] if args.open else [a for a in everything if a.status == "resolved"]
            alerts = [a for a in everything if a.status == "firing"] + ended[: args.limit]
            result = {"alerts": alerts}
            lines = (
                _table(alerts, silences)
                if alerts
                else ["No open alerts." if everything else "No alerts."]
            )
    connection.print_result(args, result, lines)
    return 0


def _table(alerts: list[Alert], silences: list[Silence]) -> list[str]:
    held = {alert_id for silence in silences for alert_id in silence.held}
    rows = [_HEADER] + [
        [
            alert.id,
            "silenced" if alert.id in held else _state(alert),
            alert.name,
            printable(alert.service_name),
            alert.route or "-",
            str(alert.port or "-"),
            clock(alert.started_at),
            _ratios(alert),
        ]
        for alert in alerts
    ]
    return render.columns(rows, len(_HEADER))


def _state(alert: Alert) -> str:
    return alert.severity if alert.status == "firing" else alert.resolution or "resolved"


def _detail(detail: AlertDetail, silences: list[Silence]) -> list[str]:
    alert = detail.alert
    facts = [
        ("Ended", alert.ended_at and clock(alert.ended_at)),
        ("Unit", alert.unit or alert.workload),
        ("Version", alert.version),
        *evidence(alert),
        *(
            ("Silenced", f"until {clock(s.ends_at)}: {s.reason}")
            for s in silences
            if alert.id in s.held
        ),
        *(("Delivery", _attempt(attempt)) for attempt in detail.attempts),
        *(
            ("Waiting", f"{r}: {detail.waiting_because.get(r, 'queued')}")
            for r in detail.waiting_for
        ),
        *(("Not told", f"{r}: {why}") for r, why in detail.not_told_because.items()),
    ]
    return [*_table([alert], silences), "", alert.summary, "", *labelled(facts)]


def _markdown(detail: AlertDetail) -> list[str]:
    """Whatever may hold a name is a code span, where nothing links, mentions or formats."""
    alert, code = detail.alert, render.code
    facts = [
        ("Alert", alert.id),
        ("State", _state(alert)),
        ("Started", clock(alert.started_at)),
        ("Ended", alert.ended_at and clock(alert.ended_at)),
        ("Unit", alert.unit or alert.workload),
        ("Version", alert.version),
        ("Ratio", alert.route and _ratios(alert)),
        *evidence(alert),
        ("Runbook", detail.standing.runbook_url),
    ]
    bullets = [
        f"- **{label}:** {fact if label in _PROSE else code(str(fact))}"
        for label, fact in facts
        if fact
    ]
    return [f"## {alert.name}: {code(alert.service_name)}", "", code(alert.summary), "", *bullets]


def _attempt(attempt: Attempt) -> str:
    skipped = f" (after {attempt.omitted_before} more tries)" if attempt.omitted_before else ""
    return f"{clock(attempt.at)} {attempt.status} to {attempt.receiver}: {attempt.detail}{skipped}"


def _ratios(alert: Alert) -> str:
    ratios = alert.evidence.ratio_before, alert.evidence.ratio_now
    if ratios == (None, None):
        return "-"
    return " -> ".join(map(render.ratio, ratios))
