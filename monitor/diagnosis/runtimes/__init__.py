"""How to read each runtime's stacks, with one module a runtime."""

from collections.abc import Sequence
from typing import Protocol

from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.diagnosis.runtimes import go, interpreted, java, native, python
from fastpath.monitor.records import Culprit, Runtime, Stack

NAMES: dict[Runtime | None, str] = {
    "go": "Go",
    "python": "Python",
    "node": "Node",
    "java": "Java",
    "ruby": "Ruby",
    "php": "PHP",
    "rust": "Rust",
    "dotnet": ".NET",
    "erlang": "Erlang",
    "perl": "Perl",
    "nginx": "nginx",
    "haproxy": "HAProxy",
}


class Reader(Protocol):
    """What each module here provides."""

    def culprit(self, facts: Facts) -> Culprit | None:
        """The suspect, or None where the stacks do not show it."""

    def copier_of(self, stack: Stack) -> str | None:
        """The function that copies, by a name that the next build will have too."""

    def why_unknown(self, facts: Facts) -> str:
        """Why there is no culprit. It continues "No usable stack: "."""


_READERS: dict[Runtime | None, Reader] = {
    "go": go,
    "python": python,
    "java": java,
    "node": interpreted,
    "ruby": interpreted,
    "php": interpreted,
    "dotnet": interpreted,
    "erlang": interpreted,
    "perl": interpreted,
}


def reader_of(runtime: Runtime | None) -> Reader:
    return _READERS.get(runtime, native)


def recognise(runtime: Runtime | None, stacks: Sequence[Stack]) -> Runtime | None:
    """Stacks can tell what the binary did not."""
    if runtime in (None, "native") and any(go.is_go(stack.frames) for stack in stacks):
        return "go"
    if runtime in (None, "native") and any(native.is_rust(stack.frames) for stack in stacks):
        return "rust"
    return runtime
