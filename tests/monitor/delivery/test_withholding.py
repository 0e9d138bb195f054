"""Alerts that a receiver is not sent, and the reason that is kept."""

import signal
import time

import pytest

from fastpath.monitor.records import Silence
from tests.support.commands import fastpath
from tests.support.daemon import Daemon
from tests.support.programs import MIB, wait_for
from tests.support.receiver import Receiver, told
from tests.support.records import T0, alert
from tests.support.traffic import Copier, Load, make_file


def test_the_filter_and_the_silence_are_named_after_both_have_gone(pipeline, receiver):
    filters = {"pager": {"min_severity": "critical"}, "cdn": {"services": ["cdn*"]}, "chat": {}}
    tables = [{"url": f"{receiver.url}/{n}", "name": n} | more for n, more in filters.items()]
    notifier = pipeline.start(*tables)
    silence = Silence(
        id="5e", service="0a", service_name="files", reason="disks", started_at=0, ends_at=T0
    )
    notifier.notify([alert("loud")])
    notifier.hold([alert("held"), alert("late")], lambda _: silence)
    notifier.notify([alert("loud", status="resolved"), alert("held", status="resolved")])
    notifier.notify([alert("late")])
    pipeline.wait_until_delivered()

    notifier = pipeline.start()
    filtered = {
        "pager": 'Its min_severity is "critical", and this was a warning.',
        "cdn": "Its services (cdn*) leave out files.",
    }
    silenced = {"chat": "files was silenced until 2027-01-15T08:00Z (5e: disks)."}
    reasons = [notifier.detail(alert(name)).not_told_because for name in ("loud", "held", "late")]
    assert reasons == [filtered, filtered | silenced, filtered]


def test_what_an_earlier_run_left_queued_waits_to_be_confirmed(pipeline, receiver, no_retries):
    receiver.status = 503
    pipeline.start(receiver).notify([alert("mended"), alert("broken"), alert("slow")])
    pipeline.wait_for_failures()
    receiver.status = 200
    with Receiver() as added:
        notifier = pipeline.start(receiver, added, confirm_first=True)
        notifier.notify([alert("news")])
        wait_for(lambda: told(receiver) and told(added), "the news")
        assert "before the monitor" in notifier.detail(alert("slow")).waiting_because["webhook-1"]
        notifier.confirm(["mended", "slow"])
        wait_for(lambda: len(told(receiver)) == len(told(added)) == 2, "the confirmed alert")
        notifier.notify([alert("mended", status="resolved")])
        notifier.confirm([])
        pipeline.wait_until_delivered()
    firing = [("news", "firing"), ("broken", "firing"), ("slow", "firing")]
    assert told(added) == firing
    assert sorted(told(receiver)) == sorted([*firing, ("mended", "resolved")])
    ids = [request.headers["webhook-id"] for request in receiver.requests[1:]]
    assert len(set(ids)) == len(ids)
    assert len(notifier.detail(alert("mended")).not_told_because) == 2


def test_alertmanager_is_not_reminded_of_what_is_unconfirmed(pipeline, receiver):
    table = {"url": receiver.url, "format": "alertmanager"}
    pipeline.start(table).notify([alert("a")])
    pipeline.wait_until_delivered()
    notifier = pipeline.start(table, confirm_first=True)
    before = len(receiver.requests)
    time.sleep(0.3)
    assert len(receiver.requests) == before
    notifier.confirm([])
    wait_for(lambda: len(receiver.requests) > before, "the resend")


@pytest.mark.kernel
def test_nobody_is_paged_for_what_was_rolled_back_while_the_monitor_was_down(tmp_path):
    file = make_file(tmp_path / "file", MIB)
    with Daemon(tmp_path) as daemon:
        names = "queued", "silenced", "broken", "restarted"
        services = {name: Copier(daemon.spawn, tmp_path, name, "-file", file) for name in names}
        for service in services.values():
            daemon.enter_context(Load(service.deploy("raw"), mib_per_second=8))
        for name in names:
            daemon.wait_for_baseline(name)
        service_id = daemon.client.service("silenced").summary.service.id
        begun = fastpath(daemon, "silence", service_id, "--for=1h", "--reason=disks")
        assert begun.startswith("silenced is silenced until")
        daemon.receiver.status = 503
        for service in services.values():
            service.deploy("wrapped")
        wait_for(lambda: len(daemon.client.alerts()) == 4, "every alert", 60)
        held = daemon.client.alerts(1, "silenced")[0].id
        assert "webhook-1: silenced was silenced until" in fastpath(daemon, "alerts", held)
        daemon.client.silence(service_id, 1, "it ends while the monitor is down")

        daemon.stop(signal.SIGKILL)
        for name, mode in ("queued", "raw"), ("silenced", "raw"), ("restarted", "wrapped"):
            services[name].deploy(mode)
        daemon.receiver.status = 200
        daemon.start()
        wait_for(lambda: len(daemon.client.overview().alerts) == 2, "the recoveries", 60)
        for name in "broken", "restarted":
            daemon.wait_for_alert(name)
        assert daemon.alerts("queued", "firing") == daemon.alerts("silenced") == []
        assert "did not regress again" in fastpath(daemon, "alerts", held)
