"""Which runtime a process has loaded, whatever its program is called. Pure."""

import re
from collections.abc import Iterable
from posixpath import basename

from fastpath.monitor.records import Runtime

# By the name of a file that is mapped as code. A host that embeds another comes first.
_FILES: dict[Runtime, re.Pattern[str]] = {
    "java": re.compile(r"libjvm\.so"),
    "dotnet": re.compile(r"libcoreclr\.so|libmono(sgen|boehm)|mono-sgen$"),
    "erlang": re.compile(r"beam(\.\w+)?\.smp$"),
    "node": re.compile(r"libnode\.so"),
    "python": re.compile(r"lib(python|pypy)\d|.*\.cpython-\d+\w*-.*\.so$"),
    "ruby": re.compile(r"libruby"),
    "php": re.compile(r"libphp"),
    "perl": re.compile(r"libperl\.so|perl[\d.]*$"),
}


def runtime_among(paths: Iterable[str]) -> Runtime | None:
    names = set(map(basename, paths))
    return next((kind for kind, file in _FILES.items() if any(map(file.match, names))), None)
