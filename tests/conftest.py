"""Markers, and the rule that under CI nothing may skip."""

import os
import random
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import programs
from tests.support.suspects import FILE_BYTES

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long suites")
    parser.addoption("--engine", default="auto", help="of the probes that tests/probes share")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [i for i in items if not i.get_closest_marker("full")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("kernel"):
        if os.geteuid() != 0:
            pytest.skip("loading probes needs root")
        if not Path("/sys/kernel/btf/vmlinux").exists():
            pytest.skip("this kernel has no BTF")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure under CI: {report.longrepr}"
    return report


@pytest.fixture
def spawn():
    """Starts child processes, and ends each one's process group after the test."""
    with programs.Children() as children:
        yield children.spawn


@pytest.fixture(scope="session")
def file(tmp_path_factory):
    """What a suspect serves."""
    path = tmp_path_factory.mktemp("served") / "file"
    path.write_bytes(random.Random(0).randbytes(FILE_BYTES))
    return path
