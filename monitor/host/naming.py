"""A program's name and runtime, from what the kernel and its command line say. Pure.

Arguments can hold secrets, so wherever it is unclear which one names the program, none does.
"""

import re
from collections.abc import Iterator, Sequence
from posixpath import basename
from typing import NamedTuple

from fastpath.monitor.host.applications import hosted
from fastpath.monitor.records import Runtime

MAX_NAME = 64
_COMM_BYTES = 15


class _Options(NamedTuple):
    """An interpreter's options. Letters may be run together, as in `sh -ec`."""

    inline: str = ""  # letters that bring code instead of a script
    valued: str = ""  # letters that take a value
    naming: str = ""  # letters whose value is the program
    words: str = ""  # whole words that take a value


_INTERPRETERS = {
    r"(python|pypy)[\d.]*[a-z]?": _Options("c", "WX", "m", "--check-hash-based-pycs"),
    r"node(js)?": _Options("ep", "rC", words="--require --import --loader --env-file --conditions"),
    r"ruby[\d.]*": _Options("e", "ICEFr"),
    r"perl[\d.]*": _Options("eE", "IMm"),
    r"php[\d.]*": _Options("rBRES", "cdtz", "f"),
    r"lua(jit)?[\d.]*": _Options("e", "l"),
    r"(ba|da|z|k)?sh": _Options("cs", "oO", words="--rcfile --init-file"),
    r"java": _Options(
        words="-cp -classpath --class-path -p --module-path --add-modules --add-opens "
        "--add-exports --add-reads --patch-module --upgrade-module-path --source"
    ),
}
_INLINE_WORDS = ("-", "--eval", "--print")
_RUNTIMES: dict[str, Runtime] = {
    "python": "python",
    "node": "node",
    "java": "java",
    "nginx": "nginx",
    "haproxy": "haproxy",
    "ruby": "ruby",
    "php": "php",
}
_RUNTIME_THREADS = {"MainThread", "node-MainThread"}  # what Node calls itself
_SCRIPT = re.compile(r"[\w.@+-]{1,128}")
# Words in a file's name that change with each release: a version, a date or a commit.
_RELEASE = re.compile(
    r"[-_](v?\d+(\.\d+)+(\+\w+)?|\d{6,}|g?(?=[a-f]*\d)[\da-f]{7,}|SNAPSHOT|(rc|beta)\.?\d+)"
    r"(?=[-_.]|$)"
)


def program_name(comm: str, exe_name: str, argv: Sequence[str] | None) -> str:
    """`argv` is None for a process that had gone before it could be read."""
    # Whatever a virtual machine calls its main thread, it is the same for every application.
    if application := hosted(exe_name, argv or ()):
        return _RELEASE.sub("", application)[:MAX_NAME] or exe_name
    return own_name(comm, exe_name, argv)


def own_name(comm: str, exe_name: str, argv: Sequence[str] | None) -> str:
    """What the process calls itself, or else its script."""
    started_as = basename(argv[0]) if argv else exe_name
    name = comm
    if len(comm) == _COMM_BYTES:
        whole = (exe_name, *map(basename, (argv or ())[:3]))
        name = next((word for word in whole if word.startswith(comm)), comm)
    if argv and (name in _RUNTIME_THREADS or name in (exe_name, started_as)):
        name = _script(exe_name, argv) or (exe_name if name in _RUNTIME_THREADS else name)
    # A title such as "gunicorn: worker" or "npm exec --token=..." starts with the program.
    if name != exe_name:
        ending = r"[\s:=]" if len(comm) == _COMM_BYTES else r"[:=]| [-(]"
        name = re.split(ending, name.strip()[: 2 * MAX_NAME])[0]
    return (_RELEASE.sub("", name) or exe_name or "unnamed")[:MAX_NAME]


def is_spawned_worker(argv: Sequence[str] | None) -> bool:
    """Python's multiprocessing starts its workers with inline code, which names nothing."""
    return any(word.startswith("from multiprocessing.") for word in (argv or ())[:10])


def runtime_of(exe_name: str) -> Runtime | None:
    """Go and native code are told apart later, from the binary itself."""
    return next((kind for start, kind in _RUNTIMES.items() if exe_name.startswith(start)), None)


def _script(exe_name: str, argv: Sequence[str]) -> str | None:
    options = next((o for p, o in _INTERPRETERS.items() if re.fullmatch(p, exe_name)), None)
    name = basename(_operand(options, iter(argv[1:])).rstrip("/")) if options else ""
    return name if _SCRIPT.fullmatch(name) else None


def _operand(options: _Options, words: Iterator[str]) -> str:
    for word in words:
        if word.partition("=")[0] in _INLINE_WORDS:
            return ""
        if word in options.words.split():
            next(words, None)
        elif not word.startswith("-"):
            return word
        elif not word.startswith("--"):
            for end, letter in enumerate(word[1:], 2):
                if letter in options.inline:
                    return ""
                if letter in options.valued + options.naming:
                    value = word[end:] or next(words, "")
                    if letter in options.naming:
                        return value
                    break
    return ""
