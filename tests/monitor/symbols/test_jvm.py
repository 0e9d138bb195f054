"""Asking a JVM for its threads: as its own user, in its container, and never to its harm."""

import os
import re
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.sampling import jvm
from fastpath.monitor.symbols.sampling.dumper import threads_at_work
from fastpath.monitor.symbols.symbolizer import Symbolizer
from tests.support import suspects
from tests.support.programs import children_of, is_running, peer, wait_for
from tests.support.runtimes import java
from tests.support.traffic import Load

# A /tmp and process numbers of its own, as in a container, and a user who is not ours.
CONTAINER = """
mount -t tmpfs none /mnt && cp -r "$CLASSES" /mnt/classes && cp "$FILE" /mnt/file &&
chmod -R a+rX /mnt && mount --bind /mnt /tmp && cd /tmp &&
exec setpriv --reuid=4242 --regid=4343 --clear-groups "$@"
"""


@pytest.fixture
def sampler():
    spawned = []
    with Symbolizer(java_stacks=True, on_spawn=spawned.append) as symbolizer:
        symbolizer.spawned = spawned
        yield symbolizer
    assert not any(map(is_running, spawned))


@pytest.fixture
def courier(spawn, file):
    def start(*options, **more):
        def run(command, **streams):
            return spawn(command, **streams, **more)

        return suspects.start(run, java("Courier", *options), "wrapped", file)

    return start


def sample(sampler, pid):
    return sampler.sample("java", pid).result(60)


def catches_the_wrapper(sampler, pid):
    sampling = sample(sampler, pid)
    assert sampling.failure is None
    return any(f.function == "Courier$Metered.write" for s in sampling.stacks for f in s.frames)


def assert_unharmed(process, port):
    assert suspects.download(port) == suspects.FILE_BYTES
    # A JVM that takes SIGQUIT at face value prints its threads.
    assert not select.select([process.stdout], [], [], 0)[0]


@pytest.mark.kernel
def test_another_users_jvm_in_a_container(sampler, spawn, file):
    *command, classes, name = java("Courier")
    unshare = [peer("unshare"), "--pid", "--fork", "--mount-proc", "sh", "-c", CONTAINER, "sh"]

    def run(command, **streams):
        return spawn(command, **streams, env=os.environ | {"CLASSES": classes, "FILE": str(file)})

    inside = [*unshare, *command, "classes", name]
    process, port = suspects.start(run, inside, "wrapped", "/tmp/file")
    (pid,) = children_of(process.pid)

    def rights():
        rows = Path(f"/proc/{sampler.spawned[0]}/status").read_text().splitlines()
        status = {name: values for name, *values in map(str.split, rows)}
        return status["NoNewPrivs:"] == ["1"] and status

    idle = sampler.sample("java", pid)
    status = wait_for(lambda: sampler.spawned and rights(), "the helper to give up its rights")
    assert (set(status["Uid:"]), set(status["Gid:"]), status["Groups:"]) == ({"4242"}, {"4343"}, [])
    assert int(status["CapPrm:"][0], 16) == 0
    assert idle.result(60).failure is None

    with Load(SimpleNamespace(port=port), 48):
        wait_for(lambda: catches_the_wrapper(sampler, pid), "the wrapper", 60)
    assert not list(Path(f"/proc/{pid}/root/tmp").glob(".attach_pid*"))
    assert_unharmed(process, port)


def test_a_run_pauses_the_jvm_a_bounded_number_of_times(sampler, courier, tmp_path):
    process, port = courier(f"-Xlog:safepoint:file={tmp_path / 'log'}")
    with Load(SimpleNamespace(port=port), 48):
        assert sample(sampler, process.pid).failure is None
    pauses = re.findall(r'"PrintThreads".*Total: (\d+) ns', (tmp_path / "log").read_text())
    assert 1 <= len(pauses) <= jvm.MAX_DUMPS
    assert_unharmed(process, port)


@pytest.mark.parametrize(
    ("options", "environment", "failure"),
    [
        (["-XX:+DisableAttachMechanism", "-XX:-UsePerfData"], "", failures.ATTACH_DISABLED),
        ([], "-XX:+DisableAttachMechanism", failures.ATTACH_DISABLED),
        (["-Xrs", "-XX:-UsePerfData"], "-XX:+DisableAttachMechanism", failures.JVM_NOT_READY),
        (["-Xrs"], "", None),  # It has no handler, and so listens from the start.
    ],
    ids=["disabled by a flag", "disabled unseen", "SIGQUIT would kill it", "-Xrs"],
)
def test_a_jvm_that_wants_no_signal_gets_none(sampler, courier, options, environment, failure):
    process, port = courier(*options, env=os.environ | {"JAVA_TOOL_OPTIONS": environment})
    assert sample(sampler, process.pid).failure == failure
    assert sampler.dropped()["java_stacks_failed"] == bool(failure)
    assert_unharmed(process, port)


def test_a_program_that_is_only_called_java_gets_no_signal(sampler, spawn, tmp_path):
    (tmp_path / "java").symlink_to(peer("sleep"))
    process = spawn([tmp_path / "java", "60"])
    assert sample(sampler, process.pid).failure == failures.NOT_HOTSPOT
    assert process.poll() is None


@pytest.mark.parametrize("linked", [False, True], ids=["in its place", "behind a link"])
def test_nothing_is_sent_to_a_socket_that_is_not_the_jvms(sampler, courier, linked):
    process, _ = courier()
    place = Path(f"/tmp/.java_pid{process.pid}")
    ours = place.with_suffix(".ours") if linked else place
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(str(ours))
            listener.listen()
            if linked:
                place.symlink_to(ours)
            assert sample(sampler, process.pid).failure == failures.FOREIGN_SOCKET
        finally:
            place.unlink(missing_ok=True)
            ours.unlink(missing_ok=True)
        if select.select([listener], [], [], 0)[0]:
            with listener.accept()[0] as connection:
                assert (linked, connection.recv(1)) == (False, b"")


def test_a_jvm_that_does_not_answer_is_given_up(sampler, courier, monkeypatch):
    process, _ = courier("-Xrs")
    process.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(jvm, "ANSWER_SECONDS", 2)
    assert sample(sampler, process.pid).failure == failures.JVM_SILENT
    assert not sampler.pids()


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("more", "failure"), [("", failures.JVM_DENIED), (",+setuid,+setgid,+kill", None)]
)
def test_the_capabilities_that_a_monitor_needs(courier, more, failure):
    process, port = courier()
    script = f"""
from fastpath.monitor.symbols.symbolizer import Symbolizer
with Symbolizer(java_stacks=True) as symbolizer:
    print(symbolizer.sample("java", {process.pid}).result().failure)
"""
    held = f"-all,+sys_ptrace,+dac_read_search{more}"
    rights = ["--reuid=4242", "--regid=4242", "--clear-groups"]
    rights += [f"--inh-caps={held}", f"--ambient-caps={held}"]
    command = [peer("setpriv"), *rights, sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True) == f"{failure}\n"
    assert_unharmed(process, port)


def test_a_dump_keeps_only_the_frames_of_threads_at_work():
    dump = """
"GET /secret" #1 prio=5 runnable
   java.lang.Thread.State: RUNNABLE
\tat sun.nio.ch.SocketDispatcher.write0(java.base@21.0.2/Native Method)
\t- locked <0x00000000e0> (a java.lang.Object)
\tat shop.Files.send(app//Files.java:12)
\tat shop.Files$$Lambda/0x00007f01.run(Unknown Source)

"idle" #2 prio=5 runnable
\tat sun.nio.ch.NioSocketImpl.read(java.base@21.0.2/NioSocketImpl.java:346)
"""
    assert threads_at_work(dump) == [
        (
            Frame("sun.nio.ch.SocketDispatcher.write0"),
            Frame("shop.Files.send", "Files.java", 12),
            Frame("shop.Files$$Lambda.run"),
        )
    ]


def test_a_thread_that_only_writes_does_not_end_the_sampling():
    def stack(*names):
        return tuple(map(Frame, names))

    assert not jvm.shows_source(stack("sun.nio.ch.SinkChannelImpl.write", "Courier.report"))
    assert jvm.shows_source(stack("java.io.FileInputStream.readBytes", "Courier.pump"))
    assert jvm.shows_source(stack("sun.nio.ch.IOUtil.write", "java.io.InputStream.transferTo"))
