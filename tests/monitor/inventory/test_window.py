"""The rates of a process that is reported in turns."""

import pytest

from fastpath.monitor.accounting.usage import Usage
from fastpath.monitor.inventory.window import WINDOW_READINGS, Window


@pytest.mark.parametrize("turn", [1, 2, 5])
def test_steady_traffic_has_steady_figures_however_seldom_it_is_reported(turn):
    window = Window()
    usage = Usage(fast=300 * turn, bounced=100 * turn, copied=100 * turn, copy_cpu=0.1 * turn)
    for reading in range(50):
        if reading % turn == 0:
            window.add(reading, usage, 0.5 * turn, turn)
        figures = window.figures(reading, WINDOW_READINGS)
        if reading > 40:
            assert (figures.rate.fast, figures.rate.bounced, figures.ratio) == (300, 100, 0.75)
            assert (figures.cpu_cores, figures.copy_cores) == pytest.approx((0.5, 0.1))
            assert set(window.sparkline(reading)[:-turn]) == {0.75}
    assert window.figures(49 + turn + WINDOW_READINGS, WINDOW_READINGS).rate.fast == 0
