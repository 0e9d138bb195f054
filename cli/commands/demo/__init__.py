"""`fastpath demo`: a real daemon catches the bundled server and proxy regressing.

Detection runs on default settings, and learns of each redeployment as it would of any other.
"""

import argparse
import contextlib
import json
import os
import queue
import signal
import tempfile
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from fastpath.base.text import printable
from fastpath.cli.arguments.options import add_engine
from fastpath.cli.commands.demo.stage import MIB, Child, Inbox, Load
from fastpath.cli.commands.open import login_link
from fastpath.cli.errors import CommandError
from fastpath.cli.unwinding import raise_on
from fastpath.monitor.config.settings import Dashboard
from fastpath.monitor.control.client import Client
from fastpath.monitor.errors import NotFoundError
from fastpath.monitor.records import Baseline
from fastpath.probes.loader import require_privileges

FILE_BYTES = 16 * MIB
BYTES_PER_SECOND = 100 * MIB  # for each of the two loads
PATIENCE_SECONDS = 180

T = TypeVar("T")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--listen",
        metavar="HOST:PORT",
        default=Dashboard().listen,
        help="for the dashboard; %(default)s by default",
    )
    parser.add_argument("--once", action="store_true", help="end after the story, without Ctrl-C")
    add_engine(parser)


def run(args: argparse.Namespace) -> int:
    require_privileges()
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    raise_on(stops, KeyboardInterrupt)
    with contextlib.ExitStack() as stack:
        try:
            demo = _Demo(args, stack)
            demo.tell()
            if not args.once:
                _say(f"\nThe load goes on, and so does {demo.url}. Ctrl-C ends it all.")
                demo.idle()
        except KeyboardInterrupt:
            pass
        finally:
            for number in stops:  # a second Ctrl-C must not cut the cleaning short
                signal.signal(number, signal.SIG_IGN)
    return 0


class _Demo:
    def __init__(self, args: argparse.Namespace, stack: contextlib.ExitStack) -> None:
        def keep(resource: Any) -> Any:
            return stack.enter_context(contextlib.closing(resource))

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fastpath-demo-")))
        files, state, config = folder / "files", folder / "state", folder / "fastpath.toml"
        files.mkdir()
        (files / "video.bin").write_bytes(os.urandom(FILE_BYTES))
        self._inbox: Inbox = keep(Inbox())
        # Its own, so that the host's receivers hear nothing of this.
        config.write_text(f'[[receivers]]\nurl = "{self._inbox.url}"\n')

        daemon = keep(Child(folder, "daemon", f"--pid={os.getpid()}", f"--config={config}"))
        daemon.start(
            f"--state-dir={state}",
            f"--listen={args.listen}",
            f"--engine={args.engine}",
            "--python-stacks",
        )
        self._client: Client = keep(Client(state, timeout=30))
        self.url = f"http://{daemon.address}"
        _say(f"Dashboard: {login_link(self._client)}")
        _say(f"That link logs in once. For another: sudo fastpath open --state-dir {state}")

        self._server: Child = keep(Child(folder, "serve", str(files), "--grace=1"))
        self._server.start("--listen=127.0.0.1:0", "--mode=raw")
        self._proxy: Child = keep(
            Child(folder, "proxy", "--grace=1", f"--upstream={self._server.address}")
        )
        self._proxy.start("--listen=127.0.0.1:0", "--mode=raw")
        for child in (self._server, self._proxy):
            keep(Load(child.address, "/video.bin", BYTES_PER_SECOND))
        self._children: list[Child] = [daemon, self._server, self._proxy]

    def tell(self) -> None:
        engine = self._client.status().engine
        _say(f"A file server and a proxy are under load, watched by the {engine} engine.")
        self._regress_and_recover(self._server, "fastpath-serve", "sendfile")
        self._regress_and_recover(self._proxy, "fastpath-proxy", "splice")

    def idle(self) -> None:
        while True:
            time.sleep(1)
            for child in self._children:
                child.require_running()

    def _regress_and_recover(self, child: Child, service: str, call: str) -> None:
        _say(f"\n== {service}")
        baseline = self._wait(lambda: self._baseline(service), f"a baseline for {service}")
        _say(f"It uses {call}. The monitor has learned a fast-path ratio of {baseline.ratio:.2f}.")

        _say("Redeploying it with a byte-counting wrapper (--mode wrapped)...")
        alert, seconds = self._redeploy(child, service, "wrapped", "firing")
        _say(f"{seconds:.1f} s later, the webhook received {alert['labels']['alertname']}:")
        _say("  " + printable(alert["annotations"]["summary"]))
        _say(textwrap.indent('"evidence": ' + json.dumps(alert["evidence"], indent=2), "  "))

        _say("Rolling back (--mode raw)...")
        alert, seconds = self._redeploy(child, service, "raw", "resolved")
        _say(f"{seconds:.1f} s later, the webhook heard that the alert is {alert['status']}.")

    def _redeploy(
        self, child: Child, service: str, mode: str, status: str
    ) -> tuple[dict[str, Any], float]:
        def arrival() -> dict[str, Any] | None:
            with contextlib.suppress(queue.Empty):
                alert = self._inbox.alerts.get(timeout=0.2)
                if (alert["labels"]["service_name"], alert["status"]) == (service, status):
                    return alert
            return None

        child.start(f"--listen={child.address}", f"--mode={mode}")
        started = time.monotonic()
        return self._wait(arrival, f"a {status} alert for {service}"), time.monotonic() - started

    def _baseline(self, service: str) -> Baseline | None:
        """Only to pace the story: a regression needs something to regress from."""
        time.sleep(0.2)
        with contextlib.suppress(NotFoundError):
            baselines = self._client.service(service).baselines
            return next((b for b in baselines if b.port and b.cpu_ms_per_gib), None)
        return None

    def _wait(self, poll: Callable[[], T | None], what: str) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (found := poll()) is None:
            for child in self._children:
                child.require_running()
            if time.monotonic() > deadline:
                raise CommandError(
                    f"waited {PATIENCE_SECONDS} s for {what}", "`fastpath doctor` checks this host."
                )
        return found


def _say(text: str) -> None:
    print(text, flush=True)
