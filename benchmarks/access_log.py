"""An access log as a site: a file for each path, and visitors who ask for them in order."""

import contextlib
import http.client
import random
import re
import threading
import time
from datetime import datetime
from itertools import count
from os.path import splitext
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

MIB = 1 << 20
_COMMON = re.compile(r'\[([^\]]+)\] "GET (/\S*)[^"]*" 200 (\d+)')
_TABULAR = re.compile(r"^(\d+)\t(/[^\t]*)\t(\d+)\s*$")


class Request(NamedTuple):
    second: float
    path: str
    size: int

    @property
    def folder(self):
        """The first, with its slashes."""
        return self.path[: self.path.find("/", 1) + 1]

    @property
    def ending(self):
        return splitext(self.path)[1]


def read(path):
    """The Common or Combined Log Format, or a second, a path and a size between tabs."""
    found = []
    for line in Path(path).read_text("utf-8-sig", "replace").splitlines():
        if match := _TABULAR.match(line):
            second = float(match[1])
        elif match := _COMMON.search(line):
            second = datetime.strptime(match[1], "%d/%b/%Y:%H:%M:%S %z").timestamp()
        else:
            continue
        found.append(Request(second, _tidy(match[2]), int(match[3])))
    if not found:
        raise SystemExit(f"{path} has no request that was answered with 200. {read.__doc__}")
    folders = {str(parent) for each in found for parent in PurePosixPath(each.path).parents}
    found = [r._replace(path=f"{r.path}/index.html") if r.path in folders else r for r in found]
    sizes = {request.path: request.size for request in sorted(found, key=lambda r: r.size)}
    first = min(request.second for request in found)
    return sorted(Request(r.second - first, r.path, sizes[r.path]) for r in found)


def _tidy(target):
    path = target.partition("?")[0]
    path += "index.html" if path.endswith("/") else ""
    parts = (
        re.sub(r"[^\w.-]", "_", part.lower(), flags=re.ASCII)[-100:] for part in path.split("/")
    )
    return "/" + "/".join(part.strip(".") or "_" for part in parts if part)


def make_site(requests, root):
    """Text that compresses about three to one."""
    dice = random.Random(0)
    words = [dice.randbytes(3).hex().encode() for _ in range(500)]
    text = b" ".join(dice.choices(words, k=MIB // 6))[:MIB]
    for path, size in {request.path: request.size for request in requests}.items():
        file = root / path[1:]
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as output:
            output.writelines(text[: size - start] for start in range(0, size, MIB))


class Schedule:
    """The log in a loop, at so many requests a second on average, from some way into it."""

    def __init__(self, requests, rate, start):
        self.seconds = len(requests) / rate
        scale = self.seconds / (requests[-1].second + 1)
        times = ((request.second * scale - start * self.seconds, request) for request in requests)
        self._loop = sorted(request._replace(second=at % self.seconds) for at, request in times)

    def __iter__(self):
        for turn in count():
            for request in self._loop:
                yield request._replace(second=request.second + turn * self.seconds)


class Visitors(contextlib.AbstractContextManager):
    """They ask for what is due, one request at a time, and take gzip."""

    def __init__(self, port, schedule):
        self._port, self._schedule = port, schedule
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        started, buffer = time.monotonic(), bytearray(MIB)
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        with contextlib.closing(connection):
            for request in self._schedule:
                if self._stopping.wait(max(0, started + request.second - time.monotonic())):
                    return
                try:
                    connection.request(
                        "GET", quote(request.path), None, {"Accept-Encoding": "gzip"}
                    )
                    reply = connection.getresponse()
                    while reply.readinto(buffer):
                        pass
                except (OSError, http.client.HTTPException):
                    connection.close()  # the server is restarting
