"""Nothing that the last release offered to programs has gone."""

import pkgutil
import subprocess

import pytest

from tests.promises import surface
from tests.support.programs import FASTPATH
from tests.support.traffic import make_file


def recorded(name):
    return (surface.HERE / name).read_text().splitlines()


def test_commands_routes_schemas_metrics_and_keys_remain():
    promised = set(recorded("interfaces.txt"))
    assert sorted(promised - surface.interfaces()) == []


def test_documented_python_names_remain_and_take_the_same_calls():
    for line in recorded("python.txt"):
        name, *before = line.split()
        target = pkgutil.resolve_name(name)
        if before:
            now = surface.arguments(target)
            assert _places(now)[: len(_places(before))] == _places(before), line
            assert {a.strip("*=") for a in before} <= {a.strip("*=") for a in now}, line
            assert {a for a in now if not a.endswith("=")} <= set(before), line


def _places(arguments):
    return [argument.rstrip("=") for argument in arguments if not argument.startswith("*")]


BOUNCE = "dd if=file of=copy bs=32k status=none"


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("--version", 0),
        ("", 2),
        ("top --no-such-flag", 2),
        (f"check --min-ratio 0 -- {BOUNCE}", 0),
        (f"check -- {BOUNCE}", 1),
        ("check -- ./missing", 2),
        ("check -- true", 3),
        ("check -- false", 4),
        ("doctor --config missing", 1),
        ("daemon --config missing", 2),
        ("explain 4194304", 2),
        ("serve missing --listen 127.0.0.1:0", 2),
        *(
            (f"{command} --state-dir missing", 2)
            for command in ("alerts", "accept a", "mark a --version 1", "test-alert")
        ),
        *(
            (f"{command} --state-dir missing", 2)
            for command in ("report", "services", "silence --list", "status")
        ),
        ("config check /dev/null", 0),
        ("config check missing", 2),
    ],
)
def test_exit_codes(tmp_path, command, code):
    make_file(tmp_path / "file")
    done = subprocess.run([FASTPATH, *command.split()], cwd=tmp_path, capture_output=True)
    assert done.returncode == code, done.stderr
