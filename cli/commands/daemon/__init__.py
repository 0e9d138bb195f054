"""`fastpath daemon`: the collector's loop, with the web process beside it."""

import argparse
import contextlib
import gc
import logging
import shlex
import time
from pathlib import Path

from msgspec import structs

from fastpath.base.memory import return_large_blocks
from fastpath.cli.arguments.options import add_engine, add_scope
from fastpath.cli.commands.daemon.journal import Supervisor, start_logging
from fastpath.cli.commands.daemon.signals import Signals
from fastpath.cli.commands.daemon.web_process import WebProcess, listen
from fastpath.monitor.collector import Collector
from fastpath.monitor.config import load_settings
from fastpath.monitor.config.certificate import read_certificate
from fastpath.monitor.config.settings import DEFAULT_CONFIG, DEFAULT_STATE_DIR, Dashboard, Settings
from fastpath.monitor.control.handlers import Handlers
from fastpath.monitor.control.server import Server
from fastpath.monitor.delivery.notifier import Notifier
from fastpath.monitor.sharing import files
from fastpath.monitor.store.database import Store
from fastpath.monitor.watch import Watch, require_descriptors
from fastpath.probes.loader import require_privileges
from fastpath.probes.scope import Scope

_FIXED_AT_START = ("state_dir", "engine", "pids", "cgroups")
_FIXED_IN_DASHBOARD = ("listen", "token_dir")
_GC_OBJECTS = 50_000  # more than a reading makes, so that its objects are gone before a collection

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scope(parser)
    add_engine(parser, default=None)
    add = parser.add_argument
    add(
        "--exclude",
        action="append",
        metavar="GLOB",
        help="leave this program, unit or workload alone; may be repeated",
    )
    add(
        "--max-overhead",
        metavar="PERCENT",
        help="add at most this, such as 2%%, to a busy service's CPU time, by sampling if need be",
    )
    add("--listen", metavar="HOST:PORT", help=f"for the dashboard; {Dashboard().listen} by default")
    add("--state-dir", metavar="DIR", help=f"for the database; {DEFAULT_STATE_DIR} by default")
    add(
        "--webhook-file",
        action="append",
        metavar="FILE",
        help="send alerts to the URL in this file; may be repeated",
    )
    add("--webhook", action="append", metavar="URL", help="the same, but any user can see the URL")
    add("--config", metavar="FILE", help=f"{DEFAULT_CONFIG} by default, if it exists")
    add("--baseline-store", metavar="URL", help="share baselines at file:///DIR or s3://BUCKET/DIR")
    add("--host", metavar="NAME", help="the host label of alerts; this machine's name by default")
    add("--external-url", metavar="URL", help="the dashboard's address in the links of alerts")
    add("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM chain; SIGHUP reloads it")
    add("--tls-key", metavar="FILE", help="the certificate's key")
    add("--token-dir", metavar="DIR", help="take read.token and admin.token from here, if present")
    for flag, summary in (
        ("--allow-anonymous", "let anyone read the dashboard and the API, without a token"),
        ("--python-stacks", "name Python culprits with py-spy, which needs ptrace rights"),
        ("--hide-folders", "keep and show only a digest of each folder's name"),
        ("--java-stacks", "name Java culprits from thread dumps, each a short pause of the JVM"),
    ):
        add(flag, action="store_const", const=True, help=summary)


def run(args: argparse.Namespace) -> int:
    settings, certificate, baselines = _load(args)
    require_privileges()
    require_descriptors()
    return_large_blocks()
    log, supervisor, signals = start_logging(), Supervisor(), Signals(lambda: _load(args))
    with contextlib.ExitStack() as stack:
        collector, web = _start(settings, certificate, baselines, stack)
        supervisor.notify("READY=1")
        due = time.monotonic()
        # After a stall, carry on from now instead of catching up.
        while signals.wait(due := max(due + 1, time.monotonic())):
            if reloaded := signals.take_settings():
                _apply(*reloaded, collector, web)
            lost_lines = log.dropped + web.dropped_log_lines
            collector.read({"log_lines": lost_lines, "web_processes": web.replacements})
            web.supervise()
            supervisor.notify("WATCHDOG=1")
        supervisor.notify("STOPPING=1")
    return 0


def _load(args: argparse.Namespace) -> tuple[Settings, bytes | None, files.Files]:
    receivers = [{"url": url} for url in args.webhook or ()]
    receivers += [{"url_file": path} for path in args.webhook_file or ()]
    overrides = {
        "pids": args.pid,
        "cgroups": args.cgroup,
        "exclude": args.exclude,
        "max_overhead": args.max_overhead,
        "engine": args.engine,
        "state_dir": _absolute(args.state_dir),
        "host": args.host,
        "baseline_store": args.baseline_store,
        "python_stacks": args.python_stacks,
        "java_stacks": args.java_stacks,
        "hide_folders": args.hide_folders,
        "receivers": receivers or None,
        "dashboard.listen": args.listen,
        "dashboard.external_url": args.external_url,
        "dashboard.allow_anonymous": args.allow_anonymous,
        "dashboard.token_dir": _absolute(args.token_dir),
        "dashboard.tls_cert": args.tls_cert,
        "dashboard.tls_key": args.tls_key,
    }
    settings = load_settings(args.config, overrides)
    baselines = files.load(args.config, settings.state_dir)
    return settings, read_certificate(settings.dashboard), baselines


def _absolute(folder: str | None) -> str | None:
    """BCC changes the working folder while it compiles, and other threads use these meanwhile."""
    return folder and str(Path(folder).absolute())


def _start(
    settings: Settings,
    certificate: bytes | None,
    baselines: files.Files,
    stack: contextlib.ExitStack,
) -> tuple[Collector, WebProcess]:
    closing, state_dir = contextlib.closing, Path(settings.state_dir)
    listener = stack.enter_context(listen(settings.dashboard.listen))
    store = stack.enter_context(closing(Store(state_dir, settings.max_database_mib << 20)))
    control = stack.enter_context(closing(Server(state_dir)))
    # It starts up while the probes compile.
    web = stack.enter_context(closing(WebProcess(listener, settings, certificate)))
    scope = Scope(settings.pids, settings.cgroups)
    watch = stack.enter_context(
        Watch(scope, settings.engine, settings.python_stacks, store.secret, settings.java_stacks)
    )
    watch.probes.leave_out(web.pid)
    notifier = stack.enter_context(closing(Notifier(store, settings, web.url, confirm_first=True)))
    collector = Collector(settings, watch, store, notifier)
    collector.sharer.take_files(baselines)
    stack.callback(collector.sharer.close)
    stack.callback(collector.close)

    if watch.probes.fallback_reason:
        _log.warning("falling back to another engine, since %s", watch.probes.fallback_reason)
    watched = ", ".join(scope.describe()) or "the whole host"
    _log.info("watching %s with the %s engine", watched, watch.probes.engine)
    collector.read()
    collector.watchdog.start()
    stack.callback(collector.watchdog.close)
    control.serve(Handlers(collector))
    web.wait_until_ready()
    gc.freeze()  # what start-up made is never garbage; spare each collection the walk
    gc.set_threshold(_GC_OBJECTS, 2, 2)
    if not settings.dashboard.allow_anonymous:
        elsewhere = settings.state_dir != DEFAULT_STATE_DIR
        flag = f" --state-dir {shlex.quote(settings.state_dir)}" if elsewhere else ""
        _log.info("`sudo fastpath open%s` prints a link that logs in to the dashboard", flag)
    print(f"dashboard: {web.url}", flush=True)
    return collector, web


def _apply(
    new: Settings,
    certificate: bytes | None,
    baselines: files.Files,
    collector: Collector,
    web: WebProcess,
) -> None:
    old = collector.settings
    fixed = {name: getattr(old, name) for name in _FIXED_AT_START}
    needs_restart = [name for name in fixed if getattr(new, name) != fixed[name]]
    kept = {name: getattr(old.dashboard, name) for name in _FIXED_IN_DASHBOARD}
    needs_restart += [f"dashboard.{n}" for n in kept if getattr(new.dashboard, n) != kept[n]]
    if needs_restart:
        _log.warning("a change of %s takes effect after a restart", " and ".join(needs_restart))
    dashboard = structs.replace(new.dashboard, **kept)
    new = structs.replace(new, dashboard=dashboard, **fixed)
    web.reconfigure(new, certificate)
    collector.notifier.dashboard_url = web.url
    collector.reconfigure(new)
    with collector.turn:
        collector.sharer.take_files(baselines)
    _log.info("settings reloaded")
