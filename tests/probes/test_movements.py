"""Every way of moving bytes, against arithmetic and against strace."""

import os
import socket
import subprocess

import pytest

from fastpath.probes.abi import Path, Unseen
from tests.support.ledger import total
from tests.support.movements import (
    BATCH,
    CHUNK,
    CHUNKS,
    DELIVERED,
    HEADER,
    READ,
    ROUNDS,
    SANDBOXED,
    SMALL,
    TOTAL,
)
from tests.support.programs import peer
from tests.support.strace import Strace, probed_counts

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("probes")]

# strace shows messages, not bytes, for a batch; it decodes 32-bit calls; it stops a blocked read.
# It also shows the results that a sandbox makes up.
BEYOND_STRACE = ("messages", "most_messages", "int80", "blocked_readers", *SANDBOXED)
DISK_BYTES = 2003 * 512


@pytest.mark.parametrize("way", DELIVERED)
def test_delivered_bytes_are_exact(way, mover, run, either_ledger):
    run([mover, *way.split()], probes=either_ledger.probes)
    assert total(either_ledger.accounts("mover")) == DELIVERED[way]
    assert either_ledger.dropped() == {}


def test_the_best_loads_are_used_unless_the_portable_are_asked_for(probes, portable_probes):
    with open("/sys/kernel/btf/vmlinux", "rb") as types:
        best = "direct" if b"\0bpf_rdonly_cast\0" in types.read() else "portable"
    assert (probes.loads, portable_probes.loads) == (best, "portable")
    assert probes.rejections == portable_probes.rejections == []


@pytest.mark.parametrize("way", READ)
def test_bytes_read_agree_with_strace_and_go_to_what_they_fed(way, mover, run, ledger, tmp_path):
    strace = Strace(tmp_path)
    run(strace.command(mover, *way.split()))
    (account,) = ledger.accounts("mover")
    assert (account.read, +account.credited) == READ[way]
    assert account.read == strace.bytes_read()


def test_gzip_of_zeros_is_credited_with_all_that_it_read(run, ledger, tmp_path):
    with open(tmp_path / "zeros", "wb") as zeros:
        zeros.truncate(size := 20 * TOTAL)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        run([peer("gzip"), "-c", tmp_path / "zeros"], stdout=theirs)
        written = len(ours.recv(size))
    (account,) = ledger.accounts("gzip")
    assert +account.credited == {"rebuffered": size}
    assert total([account]) == {"unmatched socket": written}


@pytest.mark.parametrize(
    ("way", "path"),
    [("sendfile", Path.FAST), ("second_buffer", Path.REBUFFERED), ("generating", Path.LARGE)],
)
def test_stacks_are_sampled_on_every_path(way, path, mover, run, ledger):
    run([mover, way])
    (account,) = ledger.accounts("mover")
    assert {stack.path for stack in account.stacks} == {path}


@pytest.mark.parametrize("way", [way for way in DELIVERED if way not in BEYOND_STRACE])
def test_calls_agree_with_strace(way, mover, run, ledger, tmp_path):
    strace = Strace(tmp_path)
    run(strace.command(mover, *way.split()))
    seen, expected = probed_counts(ledger.accounts("mover")), strace.counts()
    if way == "forks":  # the parent delivers nothing, so it is not listed
        seen, expected = seen["delivered"], expected["delivered"]
    assert seen == expected


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("sendfile", "fast"),
        ("pieces", "bounced"),
        ("second_buffer file tcp", "rebuffered"),
        ("second_buffer tcp file", "rebuffered"),
        ("replies tcp", "other"),
        ("logging file file", "other"),
        ("generating", "other"),
        ("generating_on_request tcp tcp", "other"),
    ],
)
def test_class(way, expected, mover, run, ledger):
    run([mover, *way.split()])
    accounts = ledger.accounts("mover")
    assert total(accounts, "classes") == {expected: sum(total(accounts).values())}


def test_the_short_writes_of_an_upload_are_rebuffered_and_its_log_is_not(mover, run, either_ledger):
    run([mover, "uneven_reads", "tcp", "file"], probes=either_ledger.probes)
    (account,) = either_ledger.accounts("mover")
    assert +account.credited == {"rebuffered": TOTAL}
    assert account.classes["rebuffered"] == TOTAL
    assert account.classes["other"] == (2 * CHUNKS - 1) * HEADER


def test_a_read_that_is_partly_copied_and_partly_bounced_weighs_once(mover, run, ledger):
    run([mover, "buffered_start"])
    (account,) = ledger.accounts("mover")
    assert +account.classes == {"rebuffered": 7 * 4096, "bounced": 7 * (CHUNK - 4096 + HEADER)}
    assert account.copied == 7 * (CHUNK + HEADER)


def test_a_long_entry_does_not_make_a_log_a_stream(mover, run, ledger):
    run([mover, "logging_requests", "tcp", "file"])
    (account,) = ledger.accounts("mover")
    assert account.classes["rebuffered"] <= 8 * SMALL
    assert account.classes["other"] >= (2 * CHUNKS - 1) * HEADER


def test_failures_are_counted_and_a_refusal_is_named(mover, run, ledger):
    run([mover, "failing"])
    (account,) = ledger.accounts("mover")
    assert account.calls["sendfile"] == (ROUNDS, ROUNDS, 0, "EINVAL")
    assert account.calls["recvfrom"] == (ROUNDS, ROUNDS, 0, None)


def test_a_batch_counts_bytes_instead_of_messages(mover, run, ledger):
    run([mover, "messages"])
    (account,) = ledger.accounts("mover")
    assert account.calls["sendmmsg"] == (2, 0, 2 * BATCH, None)
    assert account.calls["recvmmsg"] == (1, 0, BATCH, None)


def test_peeked_bytes_are_not_bulk_reads(mover, run, probes):
    run([mover, "peek", "unix", "tcp"])
    (activity,) = [a for a in probes.read().activities if a.task.comm == "mover"]
    assert 0 < activity.bulk_socket_bytes <= TOTAL


@pytest.mark.parametrize("way", ["read", "readv", "length_prefix"])
def test_a_bounce_has_its_chunk_and_both_stacks(way, mover, run, ledger):
    run([mover, way])
    (account,) = ledger.accounts("mover")
    assert account.chunks == {CHUNK: TOTAL}
    assert {stack.reading for stack in account.stacks} == {False, True}


@pytest.mark.parametrize("backlog", ["0", "1"])
@pytest.mark.parametrize("kind", ["tcp", "tcp6", "mptcp", "mptcp6", "unix"])
def test_only_an_accepted_internet_socket_has_a_port(kind, backlog, mover, run, either_ledger):
    environment = os.environ | {"BACKLOG": backlog}
    run([mover, "read", kind, kind], probes=either_ledger.probes, env=environment)
    (account,) = either_ledger.accounts("mover")
    (port,) = account.ports
    assert (port is None) == (kind == "unix")
    assert total([account]) == {"bounced socket socket": TOTAL}
    assert [dialler.ports for dialler in either_ledger.accounts("peer")] == [{None}]


@pytest.fixture
def block_device(tmp_path):
    (tmp_path / "disk").write_bytes(bytes(DISK_BYTES))
    attach = [peer("losetup"), "--find", "--show", tmp_path / "disk"]
    device = subprocess.check_output(attach, text=True).strip()
    yield device
    subprocess.run([peer("losetup"), "--detach", device], check=True)


def test_a_block_device_is_a_large_file(block_device, mover, run, ledger):
    run([mover, "read", block_device, "tcp"])
    run([mover, "sendfile", block_device, "tcp"])
    run([mover, "read", "tcp", block_device])
    copying, sending, storing = ledger.accounts("mover")
    assert (total([copying]), copying.read) == ({"bounced file socket": DISK_BYTES}, DISK_BYTES)
    assert total([sending]) == {"fast file socket": DISK_BYTES}
    assert total([storing]) == {"bounced socket file": TOTAL}


def test_a_32_bit_call_is_marked_as_a_blind_spot(mover, run, ledger):
    run([mover, "int80"])
    (account,) = ledger.accounts("mover")
    assert account.unseen == Unseen.COMPAT
    assert "writev" not in account.calls
