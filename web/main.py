"""The web process. The daemon starts it.

It inherits a listening socket, reads its orders as JSON from stdin, and prints `ready`. Then,
while it makes progress, it prints once a second how many lines its log has dropped.
"""

import contextlib
import gc
import logging
import os
import signal
import socket
import sys

import msgspec

from fastpath.base.log_queue import QueuedStderr
from fastpath.base.text import printable
from fastpath.monitor.config.certificate import server_context
from fastpath.monitor.config.settings import Dashboard
from fastpath.monitor.errors import MonitorError
from fastpath.monitor.privileges import drop_privileges
from fastpath.web.app import create_app
from fastpath.web.collector import Collector
from fastpath.web.serving import Server, load_lazy_modules
from fastpath.web.tokens import load_tokens


class Orders(msgspec.Struct):
    listen_fd: int
    state_dir: str
    dashboard: Dashboard
    certificate: bytes | None = None


def prepare(orders: Orders) -> Server:
    """Open all that is needed, and then give up the right to."""
    listener = socket.socket(fileno=orders.listen_fd)
    tokens = load_tokens(orders.state_dir, orders.dashboard.token_dir)
    for warning in tokens.warnings:
        logging.warning(printable(warning))
    collector = Collector(orders.state_dir)
    app = create_app(collector, orders.dashboard, tokens, listener.getsockname()[0])
    tls = server_context(orders.certificate) if orders.certificate else None
    load_lazy_modules()
    drop_privileges()
    gc.freeze()  # each reading makes thousands of objects; spare the collections the rest
    return Server(app, listener, tls)


def _say(line: object) -> None:
    with contextlib.suppress(OSError):  # the daemon may be too busy to listen
        os.write(1, f"{line}\n".encode())


def main() -> int:
    # A terminal sends these to the whole group, and it is for the daemon to act on them.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    log = QueuedStderr(logging.Formatter("fastpath: dashboard: %(message)s"))
    log.install(logging.WARNING)
    try:
        server = prepare(msgspec.json.decode(sys.stdin.buffer.read(), type=Orders))
    except msgspec.DecodeError as error:
        logging.error("bad orders on stdin (%s); run `fastpath daemon` instead.", error)
        return 2
    except MonitorError as error:
        logging.error(printable(str(error)))
        return 2
    finally:
        log.start()  # no sooner, since a thread keeps the capabilities that it started with
    os.set_blocking(1, False)
    _say("ready")
    return server.run(pulse=lambda: _say(log.dropped))


if __name__ == "__main__":
    sys.exit(main())
