"""The JDK, Tomcat and Netty: the culprit from thread dumps, and each fix applied."""

import pytest

from tests.support.answers import possible
from tests.support.runtimes import assert_fast, has_culprit, has_wrapper, java, place
from tests.support.suspects import GET

pytestmark = pytest.mark.kernel


def line(marker, source):
    return place(marker, source).rpartition("/")[2]  # A class file does not keep the folder.


@pytest.mark.parametrize(
    ("mode", "cause", "wrapper", "caller", "marker"),
    [
        ("wrapped", "java-unknown-channel", "Courier$Metered.write", "Courier.send", "transfer"),
        (
            "adapted",
            "java-unknown-channel",
            "java.nio.channels.Channels$WritableByteChannelImpl.write",
            "Courier.send",
            "transfer",
        ),
        ("stream", "java-stream-copy", None, "Courier.respond", "stream"),
        ("loop", "java-stream-copy", None, "Courier.pump", None),
        ("save-loop", "java-file-copy", None, "Courier.pump", None),
    ],
)
def test_the_jdk(observer, mode, cause, wrapper, caller, marker):
    until = has_wrapper if wrapper else has_culprit
    diagnosis = observer.run(java("Courier"), mode, until).diagnosis
    culprit = diagnosis.culprit
    assert (diagnosis.cause, culprit.wrapper, culprit.caller) == (cause, wrapper, caller)
    assert marker is None or culprit.location == line(marker, "Courier.java")
    assert_fast(observer.run(java("Courier"), "save" if "save" in mode else "direct"))


def test_tomcat(observer):
    command = java("Storefront")
    off = observer.run(command, "off", has_culprit, GET).diagnosis
    assert possible(off) == ["tomcat-default-servlet"]
    assert (off.culprit.found_by, off.culprit.caller) == ("undecided", None)

    filtered = observer.run(command, "audited", has_culprit, GET).diagnosis
    assert possible(filtered) == ["tomcat-default-servlet"]
    audit = f"Storefront$Audit.doFilter ({line('audit', 'Storefront.java')})"
    assert audit in filtered.culprit.candidates
    assert (filtered.culprit.found_by, filtered.culprit.wrapper) == ("undecided", None)

    assert_fast(observer.run(command, "on", request=GET))


def test_a_servlet(observer):
    diagnosis = observer.run(java("Storefront"), "servlet", has_culprit, GET).diagnosis
    assert diagnosis.cause == "tomcat-servlet-copy"
    assert diagnosis.culprit.caller == "Storefront$Download.doGet"
    assert diagnosis.culprit.location == line("servlet", "Storefront.java")
    assert_fast(observer.run(java("Storefront"), "servlet-sendfile", request=GET))


def test_netty(observer):
    def is_whole(finding):
        return has_wrapper(finding) and finding.diagnosis.culprit.caller == "Depot.channelActive"

    diagnosis = observer.run(java("Depot"), "chunked", is_whole).diagnosis
    assert diagnosis.cause == "netty-chunked-file"
    assert diagnosis.culprit.wrapper == "io.netty.handler.stream.ChunkedFile.readChunk"
    assert diagnosis.culprit.location == line("send", "Depot.java")
    assert_fast(observer.run(java("Depot"), "region"))


def test_without_java_stacks_the_jvm_is_left_alone(observer, monkeypatch, tmp_path):
    monkeypatch.setattr(observer.watch.symbolizer, "java_stacks", False)
    log = tmp_path / "safepoints"
    diagnosis = observer.run(java("Courier", f"-Xlog:safepoint:file={log}"), "wrapped").diagnosis
    assert (possible(diagnosis)[0], diagnosis.culprit) == ("java-unknown-channel", None)
    assert "--java-stacks" in diagnosis.stack_note
    assert "PrintThreads" not in log.read_text()


def test_why_a_jvm_gave_no_stacks_reaches_the_diagnosis(observer):
    command = java("Courier", "-XX:+DisableAttachMechanism")
    finding = observer.run(command, "wrapped", lambda f: any(s.trouble for s in f.stacks))
    assert finding.diagnosis.stack_note == (
        "No usable stack: the JVM runs with -XX:+DisableAttachMechanism."
    )
