"""Crowds of processes and ports: what fits, what gives way, and who is never crowded out."""

import select
import subprocess
import tempfile

import pytest

from tests.support.ledger import total
from tests.support.movements import HEADER, TOTAL, build_mover
from tests.support.programs import wait_for

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("probes")]

NOBODY = 65534


@pytest.fixture
def throng(spawn):
    """Starts a crowd, and returns a function that lets it end. `reading` goes on meanwhile."""

    def gather(ledger, way, count, *uid, reading=False):
        held = ["sh", "-c", 'read _; exec "$@"', "sh", build_mover("throng"), way, count, *uid]
        process = spawn(held, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        ledger.probes.watch(process.pid)
        process.stdin.write(b"\n")
        while reading and not select.select([process.stdout], [], [], 0.5)[0]:
            ledger.accounts()
        assert process.stdout.readline() == b"\n"

        def disperse():
            process.stdin.close()
            assert process.wait(120) == 0

        return disperse

    return gather


def delivered(ledger):
    return sum(total(ledger.accounts("throng")).values())


def wait_for_usage(ledger, name, most):
    def fits():
        ledger.accounts()
        return ledger.probes.usage()[name][0] <= most

    wait_for(fits, f"{name} to be reclaimed")


def assert_a_newcomer_is_counted(ledger, run, mover):
    run([mover, "read"], probes=ledger.probes)
    (account,) = ledger.accounts("mover")
    assert total([account]) == {"bounced file socket": TOTAL}
    assert None not in account.ports


def test_a_process_with_endless_ports_loses_their_names_and_no_byte(limited, throng, run, mover):
    ledger = limited(tallies=256)
    throng(ledger, "ports", 1009)()
    assert_a_newcomer_is_counted(ledger, run, mover)
    assert delivered(ledger) == 1009 * HEADER
    assert ledger.dropped().keys() == {"unnamed_ports"}
    wait_for_usage(ledger, "tallies", 0)


def test_idle_processes_give_way_and_are_counted_when_they_wake(limited, throng):
    ledger = limited(processes=16, retired=112)
    crowds = []
    for way in ("writers", "sleepers", "sleepers", "sleepers"):
        crowds.append(throng(ledger, way, 53))
        wait_for_usage(ledger, "processes", 16)
    assert sum(not account.exited for account in ledger.accounts("throng")) > 10  # the listed stay
    for disperse in crowds:
        disperse()
        ledger.accounts()
    assert delivered(ledger) == 5 * 53 * HEADER
    assert ledger.dropped() == {}


@pytest.mark.parametrize(
    ("limits", "cause"),
    [({"processes": 32, "retired": 32}, "processes_full"), ({"tallies": 64}, "tallies_full")],
)
def test_one_user_cannot_fill_a_map_and_what_it_loses_is_counted(
    limits, cause, limited, throng, run, mover
):
    ledger = limited(**limits)
    throng(ledger, "short_lives", 211, NOBODY)()
    lost = ledger.dropped()[cause]
    assert_a_newcomer_is_counted(ledger, run, mover)
    kept = delivered(ledger) // HEADER
    assert 50 < kept < 64
    assert kept + lost in (211, 212)  # its parent's last line may be lost too
    assert ledger.dropped() == {cause: lost}

    wait_for_usage(ledger, "tallies", 0)
    throng(ledger, "short_lives", 13, NOBODY)()
    assert delivered(ledger) == (kept + 13) * HEADER


def test_5000_short_processes_in_one_reading_lose_nothing(ledger, throng, run, mover):
    throng(ledger, "short_lives", 5003)()
    assert_a_newcomer_is_counted(ledger, run, mover)
    assert delivered(ledger) == 5003 * HEADER
    assert ledger.dropped() == {}


def test_no_byte_is_lost_as_the_tallies_turn(ledger, start):
    size = 1_000_003
    with tempfile.TemporaryFile() as file:
        process = start(["dd", "if=/dev/zero", "bs=1", f"count={size}", "status=none"], stdout=file)
        wait_for(lambda: (ledger.accounts(), process.poll())[1] == 0, "dd", 120, interval=0.01)
    assert total(ledger.accounts("dd")) == {"unmatched file": size}


@pytest.mark.full
@pytest.mark.parametrize(("way", "count", "writes"), [("ports", 17_000, 1), ("writers", 20_000, 2)])
def test_the_default_limits_hold_a_large_crowd(way, count, writes, ledger, throng, run, mover):
    disperse = throng(ledger, way, count, reading=True)
    assert_a_newcomer_is_counted(ledger, run, mover)
    assert way == "ports" or not any(account.exited for account in ledger.accounts("throng"))
    disperse()
    assert delivered(ledger) == count * writes * HEADER
    assert ledger.dropped().keys() <= {"lost_stacks", "lost_sources"}
