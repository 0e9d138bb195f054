"""Servers that fork for each client are one service, with one deployment for each start."""

import contextlib
import socket
import sys

import pytest

from tests.support.daemon import Daemon
from tests.support.programs import MIB, PROGRAMS, free_port, kill_group, wait_for_port
from tests.support.traffic import make_file

pytestmark = pytest.mark.kernel


@contextlib.contextmanager
def session(port, uid):
    with socket.create_connection(("127.0.0.1", port), 30) as control:
        control.sendall(b"%d" % uid)
        with socket.create_connection(("127.0.0.1", int(control.recv(16))), 30) as data:
            while data.recv(MIB):
                pass
        yield


def test_sessions_of_any_user_are_one_service_on_one_port(tmp_path):
    file, port = make_file(tmp_path / "file", MIB), free_port()
    with Daemon(tmp_path) as daemon:
        for lasts in (6, 1):
            parent = daemon.spawn([sys.executable, PROGRAMS / "sessions.py", file, port])
            wait_for_port(port)
            with session(port, 4001):  # while the parent still runs, and over at once
                pass
            parent.wait(30)
            daemon.wait_for_readings(2)
            # The second pair starts together in place of the first, as a reload's workers do.
            for readings in (lasts, 2):
                with session(port, 4002), session(port, 4003):
                    daemon.wait_for_readings(readings)
            kill_group(parent)
            daemon.wait_for_readings(2)
        services = [s.service for s in daemon.client.overview().services]
        assert [service.uid for service in services if service.name == "sessions.py"] == [0]
        detail = daemon.client.service("sessions.py")

    assert [deployment.changed for deployment in detail.deployments] == [["restart"], []]
    fast = {flow.port: flow.bytes.fast for flow in detail.summary.flows if flow.route}
    assert fast == {port: 10 * MIB}
