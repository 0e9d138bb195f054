"""A server so busy with short requests that their buffers are skimmed."""

import socket
import subprocess
import sys

import pytest

from fastpath.probes.abi import HEED_AT_FIRST

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("probes")]

PINGS = HEED_AT_FIRST // 2 + 1009
# For each p it answers, for each f it copies a short file, and for each r it relays 101 bytes.
SERVER = """
import os, socket, sys
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
first, second = listener.accept()[0], listener.accept()[0]
file, request, buffer = os.open(sys.argv[1], os.O_RDONLY), bytearray(1), bytearray(101)
while first.recv_into(request):
    if request == b"f":
        os.preadv(file, [buffer], 0)
    elif request == b"r":
        second.recv_into(buffer, 0, socket.MSG_WAITALL)
    first.sendall(b"pong!" if request == b"p" else buffer)
"""


@pytest.mark.parametrize(("copy", "source"), [(b"f", "file"), (b"r", "socket")])
def test_totals_stay_exact_and_a_short_copy_is_still_seen(
    copy, source, either_ledger, start, tmp_path
):
    (tmp_path / "file").write_bytes(bytes(101))
    command = [sys.executable, "-c", SERVER, tmp_path / "file"]
    server = start(command, probes=either_ledger.probes, stdout=subprocess.PIPE)
    address = "127.0.0.1", int(server.stdout.readline())
    with socket.create_connection(address) as first, socket.create_connection(address) as second:

        def ask(requests, size):
            first.sendall(requests)
            assert len(first.recv(size, socket.MSG_WAITALL)) == size

        ask(b"p" * PINGS, 5 * PINGS)
        if source == "socket":  # nothing announces a relay, so it is found in the next reading
            either_ledger.accounts()
            ask(b"p" * 3, 15)
            second.sendall(bytes(101 * 499))
        ask(copy * 499, 101 * 499)
    server.wait()

    pings = PINGS + 3 * (source == "socket")
    (account,) = (a for a in either_ledger.accounts() if address[1] in a.ports)
    assert +account.delivered == {
        "unmatched socket": 5 * pings,
        f"bounced {source} socket": 101 * 499,
    }
    assert account.calls["sendto"].calls == pings + 499
    assert either_ledger.dropped() == {}
