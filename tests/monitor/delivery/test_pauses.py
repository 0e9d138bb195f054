"""Receivers that ask for a pause, or whose address is gone."""

import time
from email.utils import formatdate

import pytest

from fastpath.monitor.delivery import pauses
from fastpath.monitor.delivery.transport import SendResult, post
from tests.support.programs import wait_for
from tests.support.receiver import Receiver
from tests.support.records import alert


def answering(status, **headers):
    def reply(handler):
        handler.send_response_only(status)
        for name, value in headers.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()

    return Receiver(reply=reply)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("0.5", 0.5),
        ("Sun, 06 Nov 1994 08:51:37 GMT", 120),
        ("Sunday, 06-Nov-94 08:51:37 GMT", 120),
        ("Sun Nov  6 08:51:37 1994", 120),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        ("Sun, 06 Nov 99999999999999 08:00:00 GMT", None),
        ("-1", None),
        ("soon", None),
    ],
)
def test_a_date_counts_from_the_receivers_own_clock(value, seconds):
    with answering(503, Retry_After=value, Date="Sun, 06 Nov 1994 08:49:37 GMT") as receiver:
        assert post(receiver.url, b"{}", {}, 20).retry_after == seconds


@pytest.mark.parametrize("status", [429, 503])
def test_nothing_cuts_short_a_pause_that_was_asked_for(pipeline, quick_retries, status):
    tomorrow = formatdate(time.time() + 86400, usegmt=True)
    with answering(status, Retry_After=tomorrow) as receiver:
        notifier = pipeline.start(receiver)
        notifier.notify([alert("a")])
        error = pipeline.wait_for_failures()
        notifier.notify([alert("b", name="TestAlert")])
        time.sleep(0.3)
        assert len(receiver.requests) == 1
    assert 240 < int(error.split()[-4]) <= 300
    why = f"The receiver asked for a pause (HTTP {status})."
    assert notifier.detail(alert("b")).waiting_because == {"webhook-1": why}


@pytest.mark.parametrize(("kind", "status"), [("webhook", 410), ("slack", 404), ("discord", 404)])
def test_a_gone_address_is_left_alone_and_loses_nothing(
    pipeline, receiver, quick_retries, kind, status
):
    receiver.status = status
    notifier = pipeline.start({"url": receiver.url, "format": kind})
    notifier.notify([alert("a", service_name="first"), alert("b", service_name="second")])
    error = pipeline.wait_for_failures()
    assert error.startswith(f"HTTP {status}; its alerts are kept, and the next try is in 1 min.")
    notifier.notify([alert("c", service_name="third")])
    time.sleep(0.3)
    assert (len(receiver.requests), notifier.status()[0].waiting) == (1, 3)

    receiver.status = 200
    notifier.notify([alert("d", name="TestAlert")])
    pipeline.wait_until_delivered()
    assert all(name in str(receiver.bodies) for name in ("first", "second", "third"))
    wait_for(lambda: notifier.status()[0].last_error is None, "the recovery")


def test_the_waits_for_a_gone_address_grow_to_a_limit():
    waits = [pauses.pause_after(SendResult("", 410), "slack", n).seconds for n in (1, 3, 9999)]
    assert 30 <= waits[0] <= 60 < 120 <= waits[1] <= 240 < 450 <= waits[2] <= 900


def test_any_other_404_backs_off_further_but_news_gets_a_try(pipeline, receiver, quick_retries):
    receiver.status = 404
    notifier = pipeline.start(receiver)
    notifier.notify([alert("a")])
    pipeline.wait_for_failures(7)
    assert receiver.requests[6].at - receiver.requests[5].at >= 0.3  # the usual limit is 0.05
    receiver.status = 200
    notifier.notify([alert("b")])
    pipeline.wait_until_delivered()
