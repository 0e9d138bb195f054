"""The changed files that a program reads as it starts or reloads."""

import pytest

from tests.support.start_files import FILES_READ, files_read

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("probes")]


def test_only_changed_inputs_are_named(either_ledger, start, tmp_path):
    def run(command):
        assert start(command, either_ledger.probes).wait() == 0

    assert files_read(either_ledger.probes, tmp_path, run) == FILES_READ
