"""The `fastpath_check` fixture. pytest imports this on every run, so it imports little."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import pytest

Argument = str | os.PathLike[str]


class Check:
    """Options are the flags of `fastpath check`: `min_ratio=0.9` is `--min-ratio 0.9`."""

    def __init__(self, sudo: bool) -> None:
        self._prefix = ["sudo", "--non-interactive", "--preserve-env"] if sudo else []

    def __call__(self, command: Sequence[Argument], **options: object) -> dict[str, Any]:
        """Run `command`, fail the test unless it passes, and return what --json prints."""
        __tracebackhide__ = True
        if isinstance(command, str):
            raise TypeError("give the command as a list of arguments")
        done = subprocess.run(self._arguments(command, options), capture_output=True)
        return _verdict(done.stdout, done.stderr)

    @contextlib.contextmanager
    def watching(self, pid: int, **options: object) -> Iterator[dict[str, Any]]:
        """Judge a running process over a block. The dictionary is filled when the block ends."""
        __tracebackhide__ = True
        # The command runs only once the probes are attached, and ends when its input does.
        pause = ["/bin/sh", "-c", "echo attached; read -r _; exit 0"]
        pipe = subprocess.PIPE
        arguments = self._arguments(pause, {"pid": pid, **options})
        with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as check:
            assert check.stderr
            said = b""
            for line in check.stderr:
                if line == b"attached\n":
                    break
                said += line
            else:
                _verdict(b"", said)
            outcome: dict[str, Any] = {}
            try:
                yield outcome
            finally:
                output, errors = check.communicate()
            outcome.update(_verdict(output, said + errors))

    def _arguments(self, command: Sequence[Argument], options: dict[str, object]) -> list[str]:
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in options.items()
            if value is not None and value is not False
        ]
        check = [sys.executable, "-m", "fastpath.cli", "check", "--json", *flags]
        return [*self._prefix, *check, "--", *map(str, command)]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("fastpath").addoption(
        "--fastpath-sudo", action="store_true", help="run the fastpath_check fixture through sudo"
    )


@pytest.fixture
def fastpath_check(request: pytest.FixtureRequest) -> Check:
    """Fails the test if a command, or a running process, leaves the kernel's fast path."""
    return Check(request.config.getoption("--fastpath-sudo"))


def _verdict(output: bytes, errors: bytes) -> dict[str, Any]:
    __tracebackhide__ = True
    said = errors.decode(errors="replace")
    if not output:
        pytest.fail(said or "fastpath check ended without a verdict", pytrace=False)
    sys.stderr.write(said)  # pytest shows it with a failure
    outcome: dict[str, Any] = json.loads(output)
    if outcome["exit_code"]:
        import msgspec

        from fastpath.cli.commands.check import gate

        pytest.fail(gate.text(msgspec.convert(outcome, gate.CheckResult)), pytrace=False)
    return outcome
