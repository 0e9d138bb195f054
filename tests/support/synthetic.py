"""Made-up readings of one service, for tests of the pure logic."""

from pathlib import PurePath

from fastpath.monitor.host.identity import Identity, Origin
from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import Activity, SourceSample, Tally, Task
from tests.support.programs import MIB

TASK = Task(0, 0, 0, "app", "app", 1, 1, 1, 1, 0.0, 0, 0, 0.0)
IDENTITY = Identity(
    "id", "app", 0, "root", None, None, "go", "binary", "arguments", Origin("", 0, 0), False
)


def tally(path, mib, source="/srv/www/a.bin", port=80, chunk=32768, small=False):
    """From a file, from "HOST:PORT", or with None from memory. Compression is 40 to 1."""
    size = int(mib * MIB)
    kind, sample = Kind.NONE, SourceSample(None, weight=size)
    if source and source.startswith("/"):
        file = PurePath(source)
        kind, sample = Kind.FILE, SourceSample(file.parent.parts[1:], file.suffix, weight=size)
    elif source:
        kind, sample = Kind.SOCKET, SourceSample(None, upstream=source, weight=size)
    found = Tally(path, kind, Kind.SOCKET, port, small, size, 1, sources=[sample])
    if path == Path.BOUNCED:
        found.chunk = chunk
    elif path == Path.REBUFFERED:
        found.bytes, found.read = size // 40, size
    elif path == Path.LARGE:
        found.source = Kind.NONE
    return found


def second(*tallies):
    """One second's activity."""
    tallies = [each for each in tallies if each.bytes]
    read = sum(each.read or each.bytes * (each.path == Path.BOUNCED) for each in tallies)
    return [Activity(TASK, cpu_seconds=0.01, tallies=tallies, read_bytes=read)]


def traffic(fast=0, bounced=0, port=80, large=0, chunk=32768):
    """In MiB, of one file and from memory."""
    return second(
        tally(Path.FAST, fast, port=port),
        tally(Path.BOUNCED, bounced, port=port, chunk=chunk),
        tally(Path.LARGE, large, None, port),
    )
