"""What docs/api.md says of Python is true."""

import re
import subprocess
import sys
from importlib import import_module

import pytest

from tests.promises import surface

WATCH, OUTPUT, _ = re.findall(r"```(?:python|text)\n(.*?)```", surface.PAGE.read_text(), re.DOTALL)


@pytest.mark.kernel
def test_the_example_prints_what_the_page_says():
    done = subprocess.run([sys.executable, "-c", WATCH], capture_output=True, text=True)
    assert done.stdout == OUTPUT, done.stderr


def test_every_listed_name_is_there():
    listed = list(surface.documented())
    assert len(listed) > 60
    for module, name in listed:
        assert hasattr(import_module(module), name), f"{module}.{name}"
