"""One set of probes for all these tests, since loading takes a second."""

import contextlib
import os
import subprocess

import pytest

from fastpath.probes.abi import Limits
from fastpath.probes.loader import Probes
from fastpath.probes.scope import Scope
from tests.support.ledger import Ledger
from tests.support.movements import build_mover
from tests.support.programs import Children


@contextlib.contextmanager
def anchored(**options):
    with Children() as children:
        idle = children.spawn(["cat"], stdin=subprocess.PIPE)
        with Probes(Scope((idle.pid,)), **options) as loaded:
            yield loaded


@pytest.fixture(scope="session")
def probes(pytestconfig):
    with anchored(engine=pytestconfig.getoption("--engine")) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def portable_probes():
    with anchored(portable=True) as loaded:
        yield loaded


@pytest.fixture(params=["probes", "portable_probes"])
def either_ledger(request):
    return Ledger(request.getfixturevalue(request.param))


@pytest.fixture
def limited():
    """Loads probes with small maps, and returns their ledger."""
    with contextlib.ExitStack() as stack:
        yield lambda **sizes: Ledger(stack.enter_context(anchored(limits=Limits(**sizes))))


@pytest.fixture
def ledger(probes):
    return Ledger(probes)


@pytest.fixture
def start(ledger, spawn):
    """Starts a command that is watched from its first instruction."""

    def start_watched(command, probes=ledger.probes, **options):
        gate, release = os.pipe()
        held = ["sh", "-c", 'read _; exec "$@" </dev/null', "sh", *command]
        process = spawn(held, stdin=gate, **options)
        probes.watch(process.pid)
        os.close(gate)
        os.close(release)
        return process

    return start_watched


@pytest.fixture
def run(start):
    def run_watched(command, **options):
        process = start(command, **options)
        assert process.wait(120) == 0
        return process

    return run_watched


@pytest.fixture(scope="session")
def mover():
    return build_mover()


@pytest.fixture(scope="session")
def ringer():
    return build_mover("ringer")
