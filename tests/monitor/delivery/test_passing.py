"""An alert that a receiver will not take, or a fault of our own, holds up no other alert."""

import threading

import pytest

from fastpath.monitor.delivery import formats, sender
from tests.support.programs import wait_for
from tests.support.receiver import Picky, told
from tests.support.records import alert


@pytest.mark.parametrize("status", [403, 404, 500, 502])
def test_later_alerts_pass_without_waiting_for_a_retry(pipeline, no_retries, status):
    with Picky("bad", refusal=status) as receiver:
        notifier = pipeline.start(receiver)
        notifier.notify([alert("bad")])
        pipeline.wait_for_failures()
        notifier.notify(
            [alert("bad", status="resolved"), alert("b"), alert("b", status="resolved")]
        )
        wait_for(lambda: notifier.status()[0].delivered == 2, "the later alert")
        assert receiver.taken == [("b", "firing"), ("b", "resolved")]
        assert notifier.status()[0].last_error == f"HTTP {status}"
        assert notifier.detail(alert("bad")).waiting_because == {
            "webhook-1": f"The last try failed (HTTP {status}), and it is tried again. "
            "Its end is sent after that."
        }

        receiver.refused.clear()
        notifier.notify([alert("c")])
        pipeline.wait_until_delivered()
        assert receiver.taken[2:] == [("bad", "firing"), ("bad", "resolved"), ("c", "firing")]
        assert notifier.status()[0].last_error is None


def test_the_rest_of_its_group_pass_within_the_next_retry(pipeline, monkeypatch):
    pauses = iter([0.01])
    monkeypatch.setattr("fastpath.monitor.delivery.pauses.backoff", lambda _: next(pauses, 3600))
    with Picky("0", "57") as receiver:
        pipeline.start(receiver).notify([alert(str(n)) for n in range(100)])
        wait_for(lambda: len(receiver.taken) == 98, "the rest of the group")
    assert receiver.taken == [(str(n), "firing") for n in range(100) if n not in (0, 57)]


def test_a_receiver_that_comes_back_between_rounds_gets_all_in_order(pipeline, no_retries):
    with Picky(*"abc") as receiver:
        notifier = pipeline.start(receiver)
        news = [("a", "firing"), ("b", "firing"), ("a", "resolved"), ("c", "firing")]
        notifier.notify([alert(name, status=status) for name, status in news])
        pipeline.wait_for_failures()
        receiver.refused.clear()
        notifier.notify([alert("d")])
        pipeline.wait_until_delivered()
    assert receiver.taken == [*news, ("d", "firing")]


def test_news_passes_any_number_of_refused_alerts(pipeline, no_retries):
    bad = [str(n) for n in range(30)]
    with Picky(*bad) as receiver:
        notifier = pipeline.start(receiver)
        for name in bad:
            notifier.notify([alert(name)])
            wait_for(lambda: notifier.detail(alert(name)).attempts, "a try")  # noqa: B023
        notifier.notify([alert("good")])
        assert wait_for(lambda: receiver.taken, "the news") == [("good", "firing")]


@pytest.mark.parametrize("status", [503, None])
def test_what_looks_like_an_outage_is_doubted_in_the_end(
    pipeline, quick_retries, monkeypatch, status
):
    with Picky("bad", refusal=status) as receiver:
        notifier = pipeline.start(receiver)
        notifier.notify([alert("bad")])
        pipeline.wait_for_failures()
        notifier.notify([alert("b")])
        pipeline.wait_for_failures(5)
        assert "behind earlier alerts" in notifier.detail(alert("b")).waiting_because["webhook-1"]
        monkeypatch.setattr(sender, "OUTAGE_SECONDS", 0)
        assert wait_for(lambda: receiver.taken, "the later alert") == [("b", "firing")]


def test_a_recurrence_passes_and_is_never_ended_by_the_alert_before_it(pipeline, no_retries):
    with Picky("old") as receiver:
        notifier = pipeline.start(receiver)
        notifier.notify([alert("old", service_id="s"), alert("old", status="resolved")])
        notifier.notify([alert("new", service_id="s")])
        pipeline.wait_until_delivered()
    assert receiver.taken == [("new", "firing")]
    assert pipeline.store.status().dropped["undelivered_alerts"] == 2


def test_a_fault_in_one_message_is_shown_and_stops_no_other(pipeline, receiver, monkeypatch):
    def faulty(alerts, *rest, real=formats.webhook_body):
        if alerts[0].alert_id == "bad":
            raise KeyError(receiver.url)
        return real(alerts, *rest)

    monkeypatch.setattr(formats, "webhook_body", faulty)
    notifier = pipeline.start(receiver)
    notifier.notify([alert("bad")])
    assert pipeline.wait_for_failures().startswith("a fault in fastpath: KeyError in faulty")
    notifier.notify([alert("b")])
    assert wait_for(lambda: told(receiver), "the later alert") == [("b", "firing")]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("fault", [MemoryError, SystemExit])
def test_a_sender_outlives_a_fault_or_is_replaced(
    pipeline, receiver, monkeypatch, quick_retries, fault
):
    def fail_once(*_):
        broken.undo()
        raise fault

    notifier = pipeline.start(receiver)
    with monkeypatch.context() as broken:
        broken.setattr(pipeline.store.writer, "wait", fail_once)
        notifier.notify([alert()])
        pipeline.wait_until_delivered()
    assert told(receiver) == [("a1", "firing")]


def test_a_sender_without_a_thread_says_so_and_gets_one_later(pipeline, receiver, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    notifier = pipeline.start()
    with monkeypatch.context() as crowded:
        crowded.setattr(threading.Thread, "start", refuse)
        notifier.reconfigure(pipeline.settings(receiver))
        notifier.notify([alert()])
        assert notifier.status()[0].last_error == "no thread can be started to send to it"
    pipeline.wait_until_delivered()
    assert told(receiver) == [("a1", "firing")]
