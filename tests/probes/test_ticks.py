"""The clock that charges CPU time to copies."""

import pytest

from tests.support.ticks import CLOCKS, shares_of_ticks


@pytest.mark.parametrize("kind", CLOCKS)
def test_work_between_the_steps_of_a_copy_is_charged_to_that_source(
    either_ledger, kind, run, tmp_path
):
    probes = either_ledger.probes
    shares = shares_of_ticks(probes, kind, lambda command: run(command, probes=probes), tmp_path)
    assert shares.pop("/*.html") == pytest.approx(1 / 3, rel=0.3)
    assert shares.pop("/*.iso") == pytest.approx(1 / 3, rel=0.3)
    assert sum(shares.values()) < 0.066
