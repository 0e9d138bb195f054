"""At least once and in order: through failures, storms, restarts, reloads and SIGKILL."""

import json
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from fastpath.monitor.delivery import dispatcher, outbox
from fastpath.monitor.delivery.pauses import backoff
from tests.support.programs import PROGRAMS, ROOT, free_port, kill_group, wait_for
from tests.support.receiver import Receiver, told
from tests.support.records import alert, baseline


def message_ids(receiver):
    return [request.headers["webhook-id"] for request in receiver.requests]


def test_backoff_starts_soon_grows_to_a_limit_and_has_jitter():
    for failures, ceiling in (1, 1), (2, 2), (4, 8), (10**6, 30):
        delays = {backoff(failures) for _ in range(20)}
        assert len(delays) > 1
        assert ceiling / 2 <= min(delays) <= max(delays) <= ceiling


def test_an_alert_is_on_disk_before_it_is_sent(pipeline, monkeypatch):
    monkeypatch.setattr("fastpath.monitor.delivery.sender.COMMIT_WAIT_SECONDS", 60)
    counts = []

    def count_rows(handler):
        with closing(sqlite3.connect(pipeline.folder / "fastpath.db")) as database:
            for table in "alerts", "baselines", "outbox":
                counts.extend(database.execute(f"SELECT count(*) FROM {table}").fetchone())
        handler.send_response(204)
        handler.end_headers()

    with Receiver(reply=count_rows) as receiver:
        pipeline.start(receiver).notify([alert()], also=[baseline()])
        pipeline.wait_until_delivered()
    assert counts == [1, 1, 1]


def test_retries_keep_the_id_the_body_and_the_order(pipeline, receiver, quick_retries):
    receiver.status = 503
    notifier = pipeline.start(receiver)
    notifier.notify([alert("a")])
    assert pipeline.wait_for_failures(15) == "HTTP 503"
    notifier.notify([alert("b")])
    notifier.notify([alert("a", status="resolved")])
    notifier.notify([alert("b", status="resolved")])
    assert notifier.detail(alert("a")).waiting_for == ["webhook-1"]
    receiver.status = 200
    pipeline.wait_until_delivered()

    assert told(receiver) == [
        ("a", "firing"),
        ("b", "firing"),
        ("a", "resolved"),
        ("b", "resolved"),
    ]
    assert [body["status"] for body in receiver.bodies] == ["firing", "firing", "resolved"]
    assert len({(r.headers["webhook-id"], r.raw) for r in receiver.requests}) == 3
    assert len(set(message_ids(receiver))) == 3
    detail = pipeline.start(receiver).detail(alert("a"))
    assert [a.detail for a in detail.attempts] == ["HTTP 503"] * 8 + ["HTTP 200"] * 2
    tries = sum(b'"alert_id":"a"' in request.raw for request in receiver.requests)
    assert sum(1 + a.omitted_before for a in detail.attempts) == tries
    assert [bool(a.omitted_before) for a in detail.attempts] == [False, True] + [False] * 8
    assert detail.attempts[0].at <= receiver.requests[1].at
    assert (detail.waiting_for, pipeline.notifier.status()[0].waiting) == ([], 0)


def test_a_restart_retries_at_once_with_the_same_id(pipeline, receiver, no_retries):
    receiver.status = 500
    pipeline.start(receiver).notify([alert("a"), alert("b")])
    pipeline.wait_for_failures()
    pipeline.close()
    receiver.status = 200
    pipeline.start(receiver).notify([alert("c")])
    pipeline.wait_until_delivered()
    first, again, _ = receiver.requests
    assert (first.raw, first.headers["webhook-id"]) == (again.raw, again.headers["webhook-id"])
    assert [alert_id for alert_id, _ in told(receiver)] == ["a", "b", "c"]


def test_a_damaged_entry_does_not_block_those_behind_it(pipeline, receiver, no_retries):
    receiver.status = 500
    pipeline.start(receiver).notify([alert("a"), alert("b")])
    pipeline.wait_for_failures()
    pipeline.close()
    with closing(sqlite3.connect(pipeline.folder / "fastpath.db")) as database, database:
        database.execute(
            "UPDATE outbox SET body = json_set(body, '$.announcement', 1) WHERE id = 1"
        )
    receiver.status = 200
    pipeline.start(receiver)
    pipeline.wait_until_delivered()
    assert told(receiver) == [("b", "firing")]
    assert "left out 1 of the outbox" in pipeline.store.notices[0]


def test_a_storm_is_folded(pipeline, receiver):
    pipeline.start(receiver).notify([alert(str(n)) for n in range(250)])
    pipeline.wait_until_delivered()
    assert [len(body["alerts"]) for body in receiver.bodies] == [100, 100, 50]
    assert told(receiver) == [(str(n), "firing") for n in range(250)]
    assert "service_id" not in receiver.bodies[0]["commonLabels"]


def test_a_group_that_is_too_large_is_split(pipeline, no_retries):
    def fussy(handler):
        handler.send_response(413 if int(handler.headers["Content-Length"]) > 5000 else 200)
        handler.end_headers()

    with Receiver(reply=fussy) as receiver:
        pipeline.start(receiver).notify([alert(str(n)) for n in range(40)])
        pipeline.wait_until_delivered()
    assert pipeline.notifier.status()[0].delivered == 40


@pytest.mark.parametrize("status", [400, 413, 422])
def test_an_alert_that_is_always_rejected_blocks_no_other(pipeline, quick_retries, status):
    taken = []

    def fussy(handler):
        body = json.loads(handler.server.receiver.requests[-1].raw)
        ids = [entry["annotations"]["alert_id"] for entry in body["alerts"]]
        taken.extend([] if "3" in ids else ids)
        handler.send_response(status if "3" in ids else 200)
        handler.end_headers()

    with Receiver(reply=fussy) as receiver:
        notifier = pipeline.start(receiver)
        notifier.notify([alert(str(n)) for n in range(8)])
        pipeline.wait_until_delivered()
        assert taken == list("0124567")
        assert pipeline.store.status().dropped["undelivered_alerts"] == 1
        assert notifier.detail(alert("3")).attempts[-1].detail == f"HTTP {status} (given up)"
        notifier.notify([alert("a"), alert("b")])
        pipeline.wait_until_delivered()
        assert len(json.loads(receiver.requests[-1].raw)["alerts"]) == 2
        assert pipeline.start(receiver).status()[0].waiting == 0


def test_a_receiver_that_rejects_everything_for_a_while_loses_nothing(
    pipeline, receiver, quick_retries
):
    receiver.status = 400
    notifier = pipeline.start(receiver)
    notifier.notify([alert("a"), alert("b"), alert("c")])
    notifier.notify([alert("a", status="resolved")])
    pipeline.wait_for_failures(20)
    receiver.status = 200
    pipeline.wait_until_delivered()
    # It may come back in the middle of a round, so only the order within an alert is certain.
    assert sorted(told(receiver), key=lambda each: each[0]) == [
        ("a", "firing"),
        ("a", "resolved"),
        ("b", "firing"),
        ("c", "firing"),
    ]
    assert pipeline.store.status().dropped["undelivered_alerts"] == 0


def test_retry_after_is_obeyed(pipeline, quick_retries):
    def busy(handler):
        handler.send_response(429)
        handler.send_header("Retry-After", "1")
        handler.end_headers()

    with Receiver(reply=busy) as receiver:
        pipeline.start(receiver).notify([alert("a")])
        pipeline.wait_for_failures()
        pipeline.notifier.notify([alert("b")])
        pipeline.wait_for_failures(2)
    assert receiver.requests[1].at - receiver.requests[0].at >= 0.99


def test_a_hung_receiver_holds_up_no_one_else(pipeline, receiver):
    with Receiver(reply=lambda handler: handler.server.receiver.closing.wait()) as hung:
        notifier = pipeline.start({"url": hung.url, "timeout_seconds": 300}, receiver)
        for count in 1, 2:
            notifier.notify([alert(str(count))])
            wait_for(lambda: hung.requests and notifier.status()[1].delivered == count, "delivery")  # noqa: B023
        assert [(r.waiting, r.failures) for r in notifier.status()] == [(2, 0), (0, 0)]
        pipeline.close()


def test_a_hung_database_does_not_hold_an_alert_back(pipeline, receiver):
    notifier = pipeline.start(receiver)
    pipeline.store.load()
    with closing(sqlite3.connect(pipeline.folder / "fastpath.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        notifier.notify([alert()])
        pipeline.wait_until_delivered()
    wait_for(lambda: pipeline.store.load().alerts, "the alert to be saved")


def test_a_full_queue_drops_the_oldest_and_counts_them(pipeline, receiver, monkeypatch, no_retries):
    monkeypatch.setattr(outbox, "MAX_WAITING", 5)
    receiver.status = 500
    notifier = pipeline.start(receiver)
    for n in range(8):
        notifier.notify([alert(str(n))])
    assert pipeline.store.status().dropped["undelivered_alerts"] == 3
    pipeline.close()
    with Receiver() as repaired:
        pipeline.start(repaired)
        pipeline.wait_until_delivered()
    assert [alert_id for alert_id, _ in told(repaired)] == list("34567")


@pytest.mark.parametrize("restart", [False, True], ids=["reload", "restart"])
def test_a_queue_follows_its_receiver(pipeline, receiver, no_retries, restart):
    def change(*receivers):
        if restart:
            pipeline.start(*receivers)
        else:
            pipeline.notifier.reconfigure(pipeline.settings(*receivers))
        return [status.waiting for status in pipeline.notifier.status()]

    with Receiver(status=404) as mistyped, Receiver() as added:
        pipeline.start(mistyped).notify([alert()])
        pipeline.wait_for_failures()
        assert change() == []
        assert change(added, mistyped)[1] == 1  # a new name
        wait_for(lambda: told(added), "the new receiver to be told")
        change(added, receiver)  # a new URL
        pipeline.wait_until_delivered()
        assert (told(added), told(receiver)) == ([("a1", "firing")],) * 2


def test_a_removed_receivers_queue_expires(pipeline, receiver, monkeypatch):
    receiver.status = 500
    pipeline.start(receiver).notify([alert(), alert(status="resolved")])
    monkeypatch.setattr(dispatcher, "UNCLAIMED_SECONDS", -1)
    pipeline.start()
    assert pipeline.store.status().dropped["undelivered_alerts"] == 2
    assert pipeline.start(receiver).status()[0].waiting == 0


@pytest.mark.parametrize("kills", [6, pytest.param(100, marks=pytest.mark.full)])
def test_sigkill_at_any_point_loses_nothing_that_was_saved(pipeline, spawn, kills):
    moments, port, requests = random.Random(7), free_port(), []

    def answering(status):
        """One for each run, or a killed run's last request could pass those that were refused."""
        receiver = Receiver(status, port=port)
        receiver.requests = requests
        return receiver

    for run in range(kills):
        with answering(500 if run % 3 == 1 else 200) as receiver:
            command = [sys.executable, PROGRAMS / "alerter.py", pipeline.folder, receiver.url, run]
            process = spawn(command, stdout=subprocess.PIPE, cwd=ROOT)
            assert process.stdout.readline()
            time.sleep(moments.uniform(0, 0.15))
            kill_group(process)
    with answering(200) as receiver:
        pipeline.start(receiver)
        pipeline.wait_until_delivered()

    assert pipeline.store.notices == []
    once = list(dict.fromkeys(told(receiver)))
    assert once == sorted(once)
    saved = {(each.id, each.status) for each in pipeline.store.load().alerts}
    assert len(saved) >= kills
    assert saved | {(alert_id, "firing") for alert_id, _ in saved} <= set(once)
    assert len({(r.headers["webhook-id"], r.raw) for r in receiver.requests}) == len(
        set(message_ids(receiver))
    )
