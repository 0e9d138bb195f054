"""The clock that charges CPU time to copies."""

import pytest

from tests.support.ticks import CLOCKS, shares_of_ticks


@pytest.mark.parametrize("kind", CLOCKS)
def test_work_between_a_read_and_its_write_is_charged_to_that_source(
    either_ledger, kind, run, tmp_path
):
    probes = either_ledger.probes
    shares = shares_of_ticks(probes, kind, lambda command: run(command, probes=probes), tmp_path)
    assert shares.pop("/*.html") == pytest.approx(0.5, abs=0.15)
    assert sum(shares.values()) < 0.1
