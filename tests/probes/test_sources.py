"""Samples name the file or upstream behind a tally's bytes, in the right proportions."""

import http.client
import os
import socket
import subprocess
import sys
import time
from collections import Counter

import pytest

from fastpath.probes.abi import Path
from tests.probes.test_programs import GZIP, NGINX, go, haproxy
from tests.probes.test_sends import SENT, Server, receive
from tests.support.ledger import Ledger
from tests.support.programs import MIB, free_port, peer, wait_for, wait_for_port
from tests.support.sources import MEMORY, NAMED, named, sourcing, spelt
from tests.support.stacks import every_map

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("probes")]

SITE = {"images/a.GIF": 600_000, "docs/2026/b.html": 300_000, "docs/2026/c.js": 100_000}


def shares(weights):
    return {name: weight / weights.total() for name, weight in weights.items()}


def sources(ledger, path, *names):
    return sum((account.sources[path] for account in ledger.accounts(*names)), Counter())


def test_each_source_is_named_as_its_process_sees_it(either_ledger, run, tmp_path):
    run(sourcing(tmp_path, *NAMED), probes=either_ledger.probes)
    assert named(either_ledger, tmp_path) == NAMED
    assert either_ledger.dropped() == {}


def test_only_a_short_word_after_the_last_dot_is_an_ending(ledger, run, tmp_path):
    run(sourcing(tmp_path, "endings"))
    found = [name.split("/") for name in sources(ledger, "fast", "endings")]
    assert {(folder, file) for _, folder, _, file in found} == {
        *(("none", "*"), ("7z", "*.7z"), ("woff2", "*.woff2"), ("c", "*.c")),
        ("parquet", "*.parquet"),
    }


def test_a_file_that_is_gone_is_never_given_another_name(ledger, run, tmp_path):
    run(sourcing(tmp_path, "gone"))
    assert sources(ledger, "bounced", "gone") == {"/*/*": 70001}
    assert ledger.dropped() == {"lost_sources": 1}


def test_no_map_holds_a_files_own_name(probes, run, tmp_path):
    run(sourcing(tmp_path, "endings", *NAMED))
    content = b"".join(every_map(probes._build.module))
    assert b"\0www\0" in content
    assert b"woff2\0" in content
    assert b"7hush" not in content
    assert b"hush7" not in content


def test_a_mapping_may_be_older_than_the_watch(ledger, spawn, tmp_path):
    (tmp_path / "old.db").write_bytes(bytes(MIB))
    script = (
        "import mmap, os; file = open('old.db'); memory = mmap.mmap(file.fileno(), 0, prot=1);"
        "print(flush=True); input(); os.write(os.memfd_create(''), memory)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = spawn([sys.executable, "-Sc", script], cwd=tmp_path, **pipes)
    process.stdout.readline()
    ledger.probes.watch(process.pid)
    process.communicate(b"\n")
    assert sources(ledger, "large") == {f"{tmp_path}/*.db": MIB}


@pytest.mark.parametrize(
    ("way", "path", "source"),
    [
        ("read file tcp", "bounced", "/tmp/*"),
        ("workers file tcp", "bounced", "/tmp/*"),
        ("polled file tcp", "bounced", "/tmp/*"),
        ("registered_splice file tcp", "fast", "/tmp/*"),
        ("recv unix tcp", "bounced", "unix"),
        ("multishot tcp tcp", "bounced", MEMORY),
    ],
)
def test_io_uring(way, path, source, ringer, run, ledger):
    run([ringer, *way.split()])
    assert list(sources(ledger, path, "ringer")) == [source]


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("rhythm", {Path.FAST: {"large": 0.7, "small": 0.3}}),
        ("inflating", {Path.REBUFFERED: {"text": 0.5, "image": 0.5}}),
        (
            "vectors",
            {Path.BOUNCED: {"most": 0.75, "least": 0.25}, Path.LARGE: {"mapped": 0.1, None: 0.9}},
        ),
    ],
)
def test_frequent_readings_each_have_samples_that_add_up_to_the_true_shares(
    way, expected, probes, start, tmp_path
):
    weights, samples = {path: Counter() for path in expected}, Counter()
    process, running = start(sourcing(tmp_path, way)), True
    while running:
        time.sleep(0.004)
        running = process.poll() is None
        for activity in probes.read().activities:
            for tally in activity.tallies:
                if activity.task.comm == way and tally.path in expected:
                    assert tally.sources
                    scale = max(tally.bytes, tally.read) / sum(s.weight for s in tally.sources)
                    for sample in tally.sources:
                        folder = sample.folders and sample.folders[-1]
                        weights[tally.path][folder] += sample.weight * scale
                        samples[tally.path] += sample.samples
    for path, true in expected.items():
        error = 4 * 0.5 / (samples[path] / 3) ** 0.5  # weights are uneven, so fewer count
        print(shares(weights[path]), samples[path], error)
        assert shares(weights[path]) == pytest.approx(true, abs=error)


def test_a_busy_tally_takes_few_samples(probes, run, tmp_path):
    time.sleep(0.5)  # or the reading has two strata, and the last may be half of all the weight
    probes.read()
    run(sourcing(tmp_path, "rhythm"))
    (tally,) = [t for a in probes.read().activities for t in a.tallies if t.path == Path.FAST]
    assert tally.calls == 60000
    assert 10 < sum(sample.samples for sample in tally.sources) < 200
    assert sum(sample.weight for sample in tally.sources) == pytest.approx(tally.bytes, rel=0.6)
    assert len(tally.sources) <= 2


def test_a_process_with_many_folders_leaves_room_for_another(limited, run, tmp_path):
    ledger = limited(sources=128)
    run(sourcing(tmp_path, "cache", "sendfile"), probes=ledger.probes)
    cache = sources(ledger, "bounced", "cache")
    assert list(sources(ledger, "fast", "sendfile")) == [f"{tmp_path}/sendfile/a/b/*.gif"]
    assert len(cache) <= 64
    assert cache["/*/*"] > cache.total() / 2  # the named are not credited with the rest
    assert ledger.dropped().keys() == {"lost_sources"}


def test_a_long_sendfile_is_named_as_it_goes(either_ledger, spawn, tmp_path):
    server = Server(spawn, tmp_path).watched_by(either_ledger.probes)
    with server.connect(b"g") as client:
        receive(client, 8 * MIB)
        assert list(wait_for(lambda: sources(either_ledger, "fast"), "progress")) == [
            f"{tmp_path}/*"
        ]
        receive(client, SENT - 8 * MIB)
        wait_for(lambda: any("sendfile" in a.calls for a in either_ledger.accounts()), "its end")
    (weight,) = sources(either_ledger, "fast").values()
    assert weight == pytest.approx(SENT, abs=1)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    for name, size in SITE.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(os.urandom(size // 2).hex())
    return root


@pytest.fixture
def serve(site, start, spawn, tmp_path):
    """Starts a server, and returns its port."""

    def start_server(command, config, watched=True, upstream=0):
        port = free_port()
        folder = tmp_path / str(port)
        folder.mkdir()

        def fill(text):
            text = str(text).replace("ssl_certificate PEM; ssl_certificate_key PEM;", "")
            for word, value in {"PORT": port, "UPSTREAM": upstream, "ROOT": site}.items():
                text = text.replace(word, str(value))
            return text

        (folder / "config").write_text(fill(config))
        (start if watched else spawn)([*map(fill, command)], cwd=folder, stdout=subprocess.DEVNULL)
        wait_for_port(port)
        return port

    return start_server


def nginx(directives):
    return [peer("nginx"), "-e", "stderr", "-p", ".", "-c", "config"], NGINX % ("", directives)


def visit(port, rounds):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    for name in [*SITE] * rounds:
        connection.request("GET", f"/{name}", headers={"Accept-Encoding": "gzip"})
        assert len(connection.getresponse().read()) > SITE[name] / 3
    connection.close()


@pytest.mark.parametrize(
    ("directives", "path"),
    [("sendfile on;", "fast"), ("sendfile off;", "bounced"), (GZIP, "rebuffered")],
)
def test_nginx(directives, path, serve, site, ledger):
    port = serve(*nginx(directives))
    for _ in range(5):
        visit(port, 4)
        time.sleep(0.5)  # the samples that a reading may take go with its length
        found = sources(ledger, path, "nginx")
    true = {"images/*.gif": 0.6, "docs/2026/*.html": 0.3, "docs/2026/*.js": 0.1}
    assert shares(found) == pytest.approx({f"{site}/{n}": s for n, s in true.items()}, abs=0.2)
    assert ledger.dropped() == {}


def test_a_copy_across_threads_is_hinted_at(serve, site, probes):
    port = serve(*nginx(f"{GZIP} aio threads;"))
    visit(port, 3)
    tallies = [t for a in probes.read().activities for t in a.tallies if t.port == port]
    hints = {spelt(sample) for tally in tallies for sample in tally.read_elsewhere}
    assert f"{site}/images/*.gif" in hints
    assert all(hint.startswith(str(site)) for hint in hints)
    assert {spelt(sample) for tally in tallies for sample in tally.sources} == {MEMORY}


@pytest.mark.parametrize(
    ("proxy", "path"),
    [
        (haproxy("option splice-response"), "fast"),
        (go("raw", "-upstream=127.0.0.1:UPSTREAM"), "fast"),
        (go("wrapped", "-upstream=127.0.0.1:UPSTREAM"), "bounced"),
    ],
)
def test_a_proxy_names_its_upstream(proxy, path, serve, probes):
    origin = serve(*go("raw", "-file=ROOT/images/a.GIF")(), watched=False)
    port = serve(*proxy(), upstream=origin)
    ledger = Ledger(probes)
    with socket.create_connection(("127.0.0.1", port)) as client:
        receive(client, SITE["images/a.GIF"])
    assert list(wait_for(lambda: sources(ledger, path), "samples")) == [f"127.0.0.1:{origin}"]
