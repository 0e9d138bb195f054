"""Whatever is silenced, and whenever the daemon restarts, an open alert is sent once."""

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from fastpath.monitor.records import Silence
from fastpath.monitor.silences import Silences
from tests.support import records

events = st.tuples(
    st.sampled_from(["fire", "resolve", "silence", "silence by id", "restart", "wait"]),
    st.sampled_from("ab"),
    st.integers(1, 5),
)


@given(st.lists(events, max_size=40))
def test_an_open_alert_is_sent_once_and_never_in_a_silence(events):
    disk, firing, sent = {}, {}, []

    def save(key, silence):
        disk[key] = silence and msgspec.json.encode(silence)

    def announce(alerts):
        covered = {silence.service[0] for silence in silences.active(wall)}
        loud = [alert for alert in silences.sift(alerts, wall)[0] if alert.status == "firing"]
        assert not covered & {alert.service_name for alert in loud}
        sent.extend(alert.id for alert in loud)

    silences = Silences([], save, {})
    for wall, (event, name, seconds) in enumerate([*events, *[("wait", "", 0)] * 6], 1):
        if event == "fire" and name not in firing:
            firing[name] = records.alert(str(wall), service_name=name, service_id=f"{name}-id")
            announce([firing[name]])
        elif event == "resolve" and name in firing:
            announce([msgspec.structs.replace(firing.pop(name), status="resolved")])
        elif event.startswith("silence"):
            silences.begin(name if event == "silence" else f"{name}-id", seconds, "work", wall)
        elif event == "restart":
            stored = [msgspec.json.decode(body, type=Silence) for body in disk.values() if body]
            silences = Silences(stored, save, {})
        silences.release(wall, lambda: list(firing.values()), announce)
    assert len(sent) == len(set(sent))
    assert {alert.id for alert in firing.values()} <= set(sent)
    assert not any(disk.values())
