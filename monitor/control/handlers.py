"""Answers the requests of the web process and the command line."""

import secrets
import time

import msgspec

from fastpath.monitor.alerts.wording import describe_acceptance
from fastpath.monitor.collector import Collector
from fastpath.monitor.control import custody, planning, protocol, standing
from fastpath.monitor.errors import MonitorError, NotFoundError
from fastpath.monitor.gate import canary
from fastpath.monitor.inventory import lookup
from fastpath.monitor.inventory.services import MAX_DEPLOYMENTS, LiveService
from fastpath.monitor.records import (
    MAX_HISTORY_SECONDS,
    MAX_PAGE_ROWS,
    MAX_RANKED,
    Alert,
    Overview,
    PageRequest,
    ServiceDetail,
    Verification,
)
from fastpath.monitor.store.logins import LoginCodes
from fastpath.monitor.views import summaries, waste
from fastpath.monitor.views.listing import Listing
from fastpath.probes.reader import boot_time

_READING_SECONDS = 2.5
_SYNC_SECONDS = 1.5

_Plan = protocol.Mark | protocol.WithdrawMark | protocol.BeginSilence | protocol.EndSilence


class Handlers:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._login_codes = LoginCodes()
        self._inventory = collector.watch.inventory
        self._ledger = collector.alerts
        self._overview: tuple[int, msgspec.Raw] | None = None
        self._listing: tuple[int, Listing] | None = None

    def __call__(self, request: protocol.Request) -> object:
        collector = self._collector
        # Health must not wait for the turn, and the disk must not be read while holding it.
        match request:
            case protocol.GetStatus():
                return collector.status()
            case protocol.GetHistory(name, seconds, start, end):
                with collector.turn:
                    service_id = None if name is None else self._service(name).record.id
                span = min(max(1, seconds), MAX_HISTORY_SECONDS)
                if start is None and end is None:
                    return collector.store.history(service_id, span, time.time())
                last = time.time() if end is None else min(end, time.time())
                first = max(last - span, 0) if start is None else start
                if first > last:
                    raise MonitorError("that span has not begun", "give an earlier start.")
                return collector.store.history_between(service_id, first, last)
            case protocol.GetAlert(alert_id):
                with collector.turn:
                    alert = msgspec.structs.replace(self._alert(alert_id))
                    now = standing.standing(collector, alert, self._ledger.everything())
                return msgspec.structs.replace(collector.notifier.detail(alert), standing=now)
            case protocol.IssueLoginCode(role):
                return collector.notifier.base_url, self._login_codes.issue(role)
            case protocol.RedeemLoginCode(code):
                return self._login_codes.redeem(code)
            case protocol.EndLogins(logins):
                return collector.store.logins.end(logins)
            case protocol.GetReport(seconds, limit):
                span, most = min(max(1, seconds), MAX_HISTORY_SECONDS), min(limit, MAX_RANKED)
                totals = collector.store.totals(span, time.time())
                with collector.turn:
                    services = self._inventory.services
                    return _encoded(
                        waste.rank(totals, services, self._ledger.everything(), max(0, most))
                    )
            case protocol.Accept(name, undo, alert_id):
                with collector.turn:
                    message = self._accept(self._service(name), undo, alert_id)
                    collector.sharer.publish(self._service(name))
                if not collector.store.sync(_SYNC_SECONDS):
                    raise MonitorError(
                        "that is in force, but is not on disk yet, so a crash would lose it",
                        "see `fastpath status`; the daemon keeps trying to store it.",
                    )
                return message
            case protocol.ImportBaseline(text):
                entries = custody.keep_import(collector, text)
                with collector.turn:
                    return "; ".join(custody.adopt_import(collector, entry) for entry in entries)
            case protocol.ResetBaseline() | protocol.Forget() | protocol.Retire():
                with collector.turn:
                    message = self._let_go(request)
                collector.store.sync(_SYNC_SECONDS)
                return message
        if isinstance(request, _Plan):
            with collector.turn:
                done = _encoded(self._plan(request))
            collector.store.sync(_SYNC_SECONDS)  # the caller may be about to restart this host
            return done
        with collector.turn:
            return _encoded(self._answer(request))

    def _answer(self, request: protocol.Request) -> object:
        match request:
            case protocol.GetOverview(page):
                return self._page(page) if page else self._cached_overview()
            case protocol.GetService(name):
                return self._detail(self._service(name))
            case protocol.GetAlerts(limit, name):
                return (self._ledger.everything() if name is None else self._alerts_of(name))[
                    : max(0, limit)
                ]
            case protocol.Verify():
                return self._verify(request)
            case protocol.ExportBaseline(name):
                return custody.export(self._collector, self._service(name))
            case protocol.GetSilences():
                return self._collector.silences.active(time.time())
        return self._send_test_alert()

    def _cached_overview(self) -> msgspec.Raw:
        if not self._overview or self._overview[0] != self._inventory.readings:
            found = summaries.overview(self._inventory, self._ledger.open_alerts())
            found.accepted = standing.accepted_flows(self._collector)
            self._overview = self._inventory.readings, _encoded(found)
        return self._overview[1]

    def _page(self, request: PageRequest) -> Overview:
        if request.offset < 0 or not 1 <= request.limit <= MAX_PAGE_ROWS:
            raise MonitorError(
                f"a page has 1 to {MAX_PAGE_ROWS} rows, counted from 0", "ask for another."
            )
        if not self._listing or self._listing[0] != self._inventory.readings:
            alerts = self._ledger.open_alerts()
            self._listing = self._inventory.readings, Listing(self._inventory, alerts)
        return self._listing[1].page(request, self._collector.silences.active(time.time()))

    def _detail(self, service: LiveService) -> ServiceDetail:
        service_id = service.record.id
        alerts = [alert for alert in self._ledger.everything() if alert.service_id == service_id]
        rules = standing.accepting_rules(self._collector, service)
        # Each instance may be a deployment. Beyond these, the diagnosis last stored is shown.
        alerted = {alert.deployment_id for alert in alerts if alert.status == "firing"}
        deployments = [
            self._collector.snapshot(d)
            if rank < MAX_DEPLOYMENTS or d.record.id in alerted
            else d.snapshot()
            for rank, d in enumerate(reversed(service.deployments))
        ]
        return ServiceDetail(
            summary=summaries.summary(
                self._inventory,
                service,
                sum(process.service is service for process in self._inventory.processes.values()),
                sum(alert.status == "firing" for alert in alerts),
            ),
            deployments=deployments,
            baselines=list(self._collector.detector.baselines.of(service_id).values()),
            alerts=alerts,
            recent_flows={
                deployment.record.id: deployment.recent_flows().flows(deployment.tls)
                for deployment in service.deployments
                if deployment.record.live
            },
            silences=[
                silence
                for silence in self._collector.silences.active(time.time())
                if silence.service in (service_id, *service.names)
            ],
            undoable=None in rules,
            accepting_rule=next(filter(None, rules), None),
        )

    def _alert(self, alert_id: str) -> Alert:
        for alert in self._ledger.everything():
            if alert.id == alert_id:
                return alert
        raise NotFoundError(f"there is no alert {alert_id[:80]!r}", "`fastpath alerts` lists them.")

    def _service(self, name: str) -> LiveService:
        return lookup.find(self._inventory.services, name)

    def _alerts_of(self, name: str) -> list[Alert]:
        """An alert can outlive its service's record."""
        found = [
            alert
            for alert in self._ledger.everything()
            if name in (alert.service_id, alert.service_name, alert.unit, alert.workload)
        ]
        if not found and not lookup.called(self._inventory.services, name):
            raise lookup.not_found(self._inventory.services, name)
        return found

    def _await_reading(self) -> bool:
        """A deploy script asks right after its restart, which only the next reading sees."""
        asked = boot_time()

        def is_fresh() -> bool:
            waited = boot_time() - asked
            age = self._collector.status().reading_age_seconds
            return age is not None and age <= waited

        return self._collector.turn.wait_for(is_fresh, _READING_SECONDS)

    def _verify(self, request: protocol.Verify) -> Verification:
        late = [] if self._await_reading() else ["its reading is late"]
        blind = [*late, *self._collector.status().blind]
        return canary.verify(
            self._collector, request.service, request.version, request.max_cpu_increase, blind
        )

    def _plan(self, request: _Plan) -> object:
        collector = self._collector
        match request:
            case protocol.Mark():
                self._await_reading()
                self._overview = None
                return planning.mark(collector, request)
            case protocol.WithdrawMark(name):
                self._overview = None
                return planning.withdraw_mark(collector, name)
            case protocol.BeginSilence():
                return planning.silence(collector, request)
        return planning.end_silence(collector, request.silence)

    def _let_go(self, request: protocol.ResetBaseline | protocol.Forget | protocol.Retire) -> str:
        self._overview = self._listing = None
        match request:
            case protocol.ResetBaseline(name):
                return custody.reset(self._collector, self._service(name))
            case protocol.Forget(name):
                return custody.forget(self._collector, self._service(name))
        return custody.retire(self._collector)

    def _accept(self, service: LiveService, undo: bool, alert_id: str | None) -> str:
        self._overview = self._listing = None
        name = service.record.name
        if undo:
            undone = self._ledger.undo_acceptance(service, alert_id, time.time())
            self._collector.announce([])
            self._collector.store.save(undone)
            return f"{name} has its old baseline back, and alerts again if it is still regressed"
        alerts = self._ledger.accept(service, alert_id, time.time())
        self._collector.announce(alerts)
        return describe_acceptance(name, alerts)

    def _send_test_alert(self) -> Alert:
        if not self._collector.settings.receivers:
            raise MonitorError(
                "the daemon has no receiver", "give it --webhook-file or [[receivers]]."
            )
        now = time.time()
        alert = Alert(
            id=secrets.token_hex(8),
            name="TestAlert",
            service_id="",
            service_name="fastpath",
            route=None,
            port=None,
            started_at=now,
            summary="This is a test of fastpath's alert delivery. Nothing has regressed.",
        )
        self._collector.notifier.notify([alert])
        alert = msgspec.structs.replace(
            alert, status="resolved", resolution="recovered", ended_at=now
        )
        self._collector.notifier.notify([alert])
        self._ledger.note(alert)
        return alert


def _encoded(answer: object) -> msgspec.Raw:
    """Call it while holding the turn, since the next reading changes the records."""
    return msgspec.Raw(msgspec.json.encode(answer))
