"""The process that parses binaries: without privileges, and only from descriptors it is handed."""

import contextlib
import os
import resource
import signal
import socket
import sys

from fastpath.monitor.privileges import drop_privileges
from fastpath.monitor.symbols import failures
from fastpath.monitor.symbols.binary import Binary
from fastpath.monitor.symbols.messages import Identity, Reply, Request, Rule, receive_request, send

_MAX_BINARIES = 16
_IDLE_SECONDS = 60
_LINES_CPU_SECONDS = 1.0  # for one request; an alert is better off without a line than late
_LIMITS = {
    resource.RLIMIT_DATA: 512 << 20,  # the heap, and not the mapped binaries
    resource.RLIMIT_NOFILE: 64,
    resource.RLIMIT_NPROC: 0,
    resource.RLIMIT_FSIZE: 0,
    resource.RLIMIT_CORE: 0,
}


def main() -> None:
    channel = socket.socket(fileno=sys.stdin.fileno())
    drop_privileges()
    for kind, limit in _LIMITS.items():
        ceiling = resource.getrlimit(kind)[1]
        limit = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
        resource.setrlimit(kind, (limit, limit))
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    send(channel, Reply())
    binaries: dict[Identity, Binary] = {}
    while True:
        channel.settimeout(_IDLE_SECONDS if binaries else None)
        try:
            request, descriptor = receive_request(channel)
        except TimeoutError:
            binaries.clear()  # A mapping keeps a deleted release on the disk.
            continue
        except EOFError:
            return
        reply = _answer(request, descriptor, binaries)
        os.close(descriptor)
        send(channel, reply)


def _answer(request: Request, descriptor: int, binaries: dict[Identity, Binary]) -> Reply:
    try:
        binary = binaries.pop(request.identity, None) or Binary(descriptor)
        if request.question == "info":
            return Reply(info=binary.info())
        if request.question == "rules":
            reply = Reply(rules=[_rule(binary, offset) for offset in request.offsets])
        else:
            reply = Reply(symbols=[binary.names(offset) for offset in request.offsets])
        if reply.symbols and binary.lacks_go_table:
            reply.failure = failures.NO_GO_TABLE
    except MemoryError:
        return Reply(failures.TOO_LARGE)
    except Exception:  # pyelftools meets a damaged file with exceptions of every kind.
        return Reply(failures.MALFORMED)
    if request.question == "lines":
        _add_lines(binary, request, reply)
    binaries[request.identity] = binary
    if len(binaries) > _MAX_BINARIES:
        del binaries[next(iter(binaries))]
    return reply


def _rule(binary: Binary, offset: int) -> Rule | None:
    """A damaged entry ends the stacks that cross it, and no others."""
    with contextlib.suppress(Exception):
        return binary.rule(offset)
    return None


def _add_lines(binary: Binary, request: Request, reply: Reply) -> None:
    """Debug information that is damaged or too large costs the lines, and never the names."""
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_PROF, _LINES_CPU_SECONDS)
        # The cheapest first: Rust's standard library is one unit, which can take all the time.
        for number, offset in _by_cost(binary, request.offsets):
            with contextlib.suppress(Exception):
                reply.symbols[number] = binary.with_lines(offset, reply.symbols[number])
        signal.setitimer(signal.ITIMER_PROF, 0)


def _by_cost(binary: Binary, offsets: list[int]) -> list[tuple[int, int]]:
    places = list(enumerate(offsets))
    with contextlib.suppress(Exception):
        return sorted(places, key=lambda place: binary.cost_of_lines(place[1]))
    return places


if __name__ == "__main__":
    main()
