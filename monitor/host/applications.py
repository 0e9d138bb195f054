"""The application that a virtual machine or a server runs, from its command line. Pure.

Arguments can hold secrets, so only a word that is known to name code is ever taken.
"""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from posixpath import basename

_FILE_NAME = re.compile(r"[\w.@+-]{1,128}")
# Hosts with many options of their own, and how the names of their applications end.
_ENDINGS = {
    r"dotnet|mono(-sgen|-boehm)?": (".dll", ".exe"),
    r"deno|bun": (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx"),
    r"dart(vm|aotruntime)?": (".dart", ".aot", ".dill", ".snapshot"),
    r"wasmtime|wasmer|wasmedge|iwasm": (".wasm", ".cwasm"),
    r"julia": (".jl",),
    r"pwsh": (".ps1",),
    r"tclsh[\d.]*": (".tcl",),
    r"guile[-\d.]*": (".scm",),
    r"racket": (".rkt",),
    r"sbcl": (".lisp", ".core"),
}
_PRELOADS = ("-r", "--preload", "--require", "--import", "-L", "-l")  # their file is a library
_BEAM = re.compile(r"beam(\.\w+)*")
_BEAM_LAUNCHERS = ("escript", "elixir", "elixir_cli", "iex", "init", "erlang", "application", "c")
_BEAM_CALL = re.compile(r"(?:application:\w+\(|(?=\w+:\w+\())([a-z]\w*)")

# Servers that are named after themselves whatever they run, and their options that take no value.
_APP_SERVERS = ("gunicorn", "uvicorn", "hypercorn", "daphne", "granian", "waitress-serve")
_SWITCH = re.compile(
    r"-[DR]|--(no-[\w-]+|preload|reload|daemon|reuse-port|capture-output|initgroups|log-syslog"
    r"|enable-stdio-inheritance|factory|call|proxy-headers|access-log|use-colors|debug)"
    r"|-[a-zA-Z].+|--.*=.*",
    re.DOTALL,
)
_CALLABLE = re.compile(r"((?!\d)\w+([.:](?!\d)\w+)*)(\(.*\))?", re.ASCII | re.DOTALL)
_GUNICORN_TITLE = re.compile(r"gunicorn: \w+ \[(.*:.*)\]")
_UWSGI_OPTIONS = ("-w", "--module", "--wsgi", "--wsgi-file", "--file")
_MAX_LABEL = 64


def hosted(exe_name: str, argv: Sequence[str]) -> str | None:
    """What a virtual machine runs: `Files.dll` for .NET, or an Erlang node's application."""
    endings = next((e for host, e in _ENDINGS.items() if re.fullmatch(host, exe_name)), None)
    if endings:
        words = (word for before, word in pairwise(argv) if before not in _PRELOADS)
        files = (word for word in words if not word.startswith("-"))
        name = basename(next((file for file in files if file.endswith(endings)), ""))
    else:
        name = _on_beam(argv) if _BEAM.fullmatch(exe_name) else ""
    return name if _FILE_NAME.fullmatch(name) else None


def _on_beam(argv: Sequence[str]) -> str:
    """By its module, its script, its node's name or the code that it evaluates, in that order."""
    own = list(takewhile(lambda word: word != "-extra", argv))

    def values(*flags: str) -> list[str]:
        return [value for flag, value in pairwise(own) if flag in flags]

    started, extra = values("-s", "-run"), argv[len(own) + 1 :]
    names = [module for module in started if module not in _BEAM_LAUNCHERS]
    names += map(basename, extra[:1] if "escript" in started else ())
    names += [basename(word) for word in extra if word.endswith(".exs")]
    names += [node.partition("@")[0] for node in values("-sname", "-name")]
    names += [call[1] for call in map(_BEAM_CALL.match, values("-eval")) if call]
    names += [boot for boot in map(basename, values("-boot")) if not boot.startswith("start")]
    return names[0] if names else ""


def served(name: str, argv: Sequence[str] | None) -> str | None:
    """The `module:callable` that a Python server runs, without a factory's arguments."""
    if not argv:
        return None
    if name == "uwsgi":
        words = [part for word in argv for part in word.split("=", 1)]
        operands = [basename(word) for before, word in pairwise(words) if before in _UWSGI_OPTIONS]
    elif name not in _APP_SERVERS:
        return None
    elif title := _GUNICORN_TITLE.fullmatch(" ".join(argv).strip()):
        operands = [title[1]]
    else:
        start = next((at for at, word in enumerate(argv) if basename(word) == name), len(argv))
        # An option that is not known to be a switch is taken to own the word after it.
        operands = [
            word
            for before, word in pairwise(argv[start:])
            if not word.startswith("-")
            and (not before.startswith("-") or _SWITCH.fullmatch(before))
        ]
    found = _CALLABLE.fullmatch(operands[0]) if len(operands) == 1 else None
    return found[1][:_MAX_LABEL] if found else None
