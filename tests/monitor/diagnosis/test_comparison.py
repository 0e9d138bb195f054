"""The real daemon compares a deployment with its baseline, and the webhook says what changed."""

import contextlib
import shutil
import threading

import pytest

from tests.support import golang, suspects
from tests.support.daemon import Daemon
from tests.support.lineup import GET
from tests.support.programs import free_port, kill_group
from tests.support.suspects import location

pytestmark = pytest.mark.kernel

# The toolchain and the mode of the good release, and of the bad one.
RELEASES = {
    "wrapped": (("current", "files,size"), ("current", "files,size,status")),
    "upgraded": (("debian", "copy"), ("middle", "copy")),
}


def deploy(daemon, folder, file, name, release, port):
    toolchain, mode = release
    (folder / name).unlink(missing_ok=True)
    program = shutil.copy(golang.build("site", toolchain), folder / name)
    return suspects.start(daemon.spawn, [program], mode, file, port=port)[0]


@contextlib.contextmanager
def downloads(ports):
    def run():
        while not stop.wait(0.3):
            for port in ports:
                with contextlib.suppress(ConnectionError):
                    suspects.download(port, GET)

    stop, thread = threading.Event(), threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.mark.timeout(900)  # with a cold cache, most of it is Go compiling
def test_the_webhook_names_a_wrapper_without_a_frame_and_a_new_toolchain(tmp_path, file):
    for toolchain in golang.TOOLCHAINS:
        golang.build("site", toolchain)
    ports = {name: free_port() for name in RELEASES}
    with Daemon(tmp_path) as daemon, downloads(ports.values()):
        running = {
            name: deploy(daemon, tmp_path, file, name, good, ports[name])
            for name, (good, _) in RELEASES.items()
        }
        for name in RELEASES:
            daemon.wait_for_baseline(name)
        daemon.wait_for_readings(4)  # a program that ends sooner is taken for a crash loop
        for name, (_, bad) in RELEASES.items():
            kill_group(running[name])
            deploy(daemon, tmp_path, file, name, bad, ports[name])
        wrapped, upgraded = (daemon.wait_for_alert(name) for name in RELEASES)

    words = " ".join(wrapped["annotations"].values())
    assert wrapped["evidence"]["culprit"]["location"] == location("status", "causes/site.go")
    assert "withStatus" in words
    assert "by comparison" in words
    assert "withSize" not in words
    assert "sizeWriter" not in words

    words = " ".join(upgraded["annotations"].values())
    assert upgraded["evidence"]["culprit"]["location"] == location("copy", "causes/site.go")
    assert "The cause is that the toolchain is new" in words
    assert "Content-Length" not in words
