"""Each store for real: a folder, and MinIO on loopback. The chart's tests have the ConfigMaps."""

import fcntl
import os
import socket
import subprocess
import time

import botocore.session
import pytest
from botocore.exceptions import BotoCoreError, ClientError

from fastpath.monitor.baselines.document import MAX_BYTES, Entry
from fastpath.monitor.sharing import exchange as exchanges
from fastpath.monitor.sharing.exchange import open_store
from tests.support import conda
from tests.support.documents import NAME, assert_nothing_is_lost, entry, exchange, settled
from tests.support.programs import Children, free_port, wait_for

KEY, SECRET = "tester", "not-a-secret"


@pytest.fixture
def aim(monkeypatch):
    """With its keys and endpoint given, the client looks for no others."""

    def at(port):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)

    return at


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    program = conda.environment("minio", ["minio-server"]) / "bin/minio"
    settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "1"}
    settings |= {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder)}
    with Children() as children:
        command = [program, "server", "--quiet", f"--address=127.0.0.1:{port}", folder / "data"]
        children.spawn(command, env=settings, stdout=subprocess.DEVNULL)
        yield port


@pytest.fixture(params=["file", pytest.param("s3", marks=pytest.mark.full)])
def url(request, tmp_path, aim):
    if request.param == "file":
        return f"file://{tmp_path}"
    aim(request.getfixturevalue("minio"))
    client, bucket = botocore.session.Session().create_client("s3"), f"b{time.time_ns()}"

    def made():
        try:
            return client.create_bucket(Bucket=bucket)
        except (BotoCoreError, ClientError):
            return None

    wait_for(made, "the bucket", 120, 0.5)
    return f"s3://{bucket}/some/prefix"


def test_only_who_has_read_the_latest_may_write(url):
    store = open_store(url)
    assert store.read("a.json") == (None, None)
    assert store.write("a.json", b"one", None)
    assert not store.write("a.json", b"two", None)
    first = store.read("a.json")
    assert store.write("a.json", b"three", first.version)
    assert not store.write("a.json", b"four", first.version)
    assert store.read("a.json").data == b"three"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("hosts", [30, pytest.param(300, marks=pytest.mark.full)])
def test_hosts_that_write_at_once_lose_nothing(url, hosts):
    assert_nothing_is_lost(url, open_store(url), hosts)


def test_a_document_that_cannot_be_used_is_reported_and_left_alone(url):
    store = open_store(url)
    with exchange(url) as host:
        for data, complaint in (
            (b'{"format": "fastpath-basel', "is no baseline"),
            (b" " * (MAX_BYTES + 1), "is larger than"),
            (b'{"format": "fastpath-baseline-2"}', "is from a newer release"),
            (b'{"format": "fastpath-baseline-1", "services": [{"program": "x"}]}', "another"),
        ):
            assert store.write(NAME.key, data, store.read(NAME.key).version)
            host.ask(entry("a"))
            settled(host)
            [refusal] = host.status().refused
            assert complaint in refusal
            assert NAME.key in refusal
            assert store.read(NAME.key).data == data
        assert host.take_answers() == {}


def test_a_dead_bucket_shows_in_the_status_and_keeps_the_offer(aim):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        aim(deaf.getsockname()[1])
        with exchange("s3://bucket/prefix") as host:
            host.ask(entry("a"))
            assert "cannot read s3://bucket/prefix" in wait_for(lambda: host.status().error, "it")
            assert host.status().waiting == 1


def test_a_store_that_hangs_holds_up_nobody_and_shows_in_the_status(tmp_path, monkeypatch):
    monkeypatch.setattr(exchanges, "SLOW_SECONDS", 0.2)
    with exchange(f"file://{tmp_path}") as host:
        with open(tmp_path / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            host.ask(entry("a"))
            assert "is slow to answer" in wait_for(lambda: host.status().error, "the error")
            host.ask(entry("d"))
        settled(host)
        assert host.status().error is None
        assert len(host.take_answers()[NAME].outlets[0].sources) == 2


def test_a_write_that_is_refused_delays_no_look_up(tmp_path, monkeypatch):
    monkeypatch.setattr(exchanges.random, "uniform", lambda *_: 3600)
    (tmp_path / ".lock").mkdir()
    with exchange(f"file://{tmp_path}") as host:
        host.ask(entry("a"))
        assert "cannot write to" in wait_for(lambda: host.status().error, "the refusal")
        assert NAME in host.take_answers()
        host.ask(other := Entry(program="other"), urgent=False)
        assert other.name in wait_for(host.take_answers, "the look-up")
