"""What `fastpath doctor` examines. No check changes anything, or takes a lock."""

import contextlib
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from fastpath.base.errors import FastpathError
from fastpath.cli.commands.check.interpreter import require_linux_calls
from fastpath.cli.commands.doctor import remedies
from fastpath.cli.commands.doctor.known_bytes import EXPECTED, KNOWN_BYTES, Trial, count_known_bytes
from fastpath.cli.commands.doctor.ktls import kernel_tls_refusal
from fastpath.cli.commands.doctor.remedies import Remedy, everywhere
from fastpath.cli.errors import CommandError
from fastpath.monitor.config import load_settings
from fastpath.monitor.config.settings import DEFAULT_CONFIG, Settings
from fastpath.monitor.control.client import Client
from fastpath.monitor.errors import MonitorError
from fastpath.probes.architectures import this_architecture
from fastpath.probes.btf import VMLINUX, require_btf
from fastpath.probes.engines import ENGINES
from fastpath.probes.errors import OldBccError, ProbeError
from fastpath.probes.library import find_impostor, load_bcc
from fastpath.probes.loader import require_privileges

_LOCKDOWN = Path("/sys/kernel/security/lockdown")
_FOR_CULPRITS = {"CAP_SYS_PTRACE": 19, "CAP_DAC_READ_SEARCH": 2}
_LOW_DISK_BYTES = 64 << 20


class Check(Struct):
    name: str
    status: Literal["ok", "note", "failed", "skipped"]
    detail: str
    remedy: Remedy | None = None


def examine(config: str | None, state_dir: str | None) -> Iterator[Check]:
    needed = [_privileges(), _python(), _bcc(), _btf(), _lockdown()]
    yield from needed
    yield _ktls()
    settings = None
    try:
        settings = load_settings(config, {"state_dir": state_dir}, secrets=False)
        yield _configuration(config, settings)
    except MonitorError as error:
        yield _failure("configuration", error)
    if folder := settings.state_dir if settings else state_dir:
        yield _state_folder(Path(folder))
        yield _daemon(folder)
    else:
        yield from _skipped(["state_folder", "daemon"], ["configuration"])
    if missing := [check.name for check in needed if check.status == "failed"]:
        yield from _skipped([*ENGINES, "loads", "io_uring", "counting"], missing)
    else:
        yield from _engines(settings.engine if settings else "auto")


def _skipped(names: list[str], missing: list[str]) -> list[Check]:
    return [Check(name, "skipped", f"waits for {' and '.join(missing)}") for name in names]


def _failure(name: str, error: Exception, remedy: Remedy | None = None) -> Check:
    ours = error if isinstance(error, FastpathError) else FastpathError(str(error))
    advice = ours.remedy or "put that right, and run this again."
    return Check(name, "failed", ours.cause, remedy or everywhere(advice[:1].upper() + advice[1:]))


def _privileges() -> Check:
    try:
        require_privileges()
    except ProbeError as error:
        return _failure("privileges", error)
    status = Path("/proc/self/status").read_text(errors="replace")
    held = int(re.findall(r"^CapEff:\s*(\w+)", status, re.MULTILINE)[0], 16)
    if missing := " and ".join(name for name, bit in _FOR_CULPRITS.items() if not held >> bit & 1):
        detail = "enough to count, but other users' culprits may go unnamed"
        return Check(
            "privileges", "note", detail, everywhere(f"Run this with sudo, or grant {missing}.")
        )
    return Check("privileges", "ok", "enough to load probes and to name culprits")


def _python() -> Check:
    try:
        require_linux_calls()
    except CommandError as error:
        return _failure("python", error)
    return Check("python", "ok", platform.python_version())


def _bcc() -> Check:
    try:
        bcc = load_bcc()
    except OldBccError as error:
        return _failure("bcc", error, remedies.NEWER_BCC)
    except ProbeError as error:
        return _failure("bcc", error, remedies.BCC)
    detail = f"{getattr(bcc, '__version__', 'of an unknown version')} in {bcc.__path__[0]}"
    if impostor := find_impostor():
        detail += f"; {impostor} is the unrelated bcc from PyPI, and is ignored"
        removal = f"If it came by mistake, run `{sys.executable} -m pip uninstall bcc`."
        return Check("bcc", "note", detail, everywhere(removal))
    return Check("bcc", "ok", detail)


def _btf() -> Check:
    try:
        this_architecture()
    except ProbeError as error:
        return _failure("btf", error)
    try:
        require_btf()
    except ProbeError as error:
        return _failure("btf", error, remedies.KERNEL)
    return Check("btf", "ok", f"{VMLINUX}, of Linux {platform.release()} on {platform.machine()}")


def _lockdown() -> Check:
    try:
        mode = _LOCKDOWN.read_text().partition("[")[2].partition("]")[0]
    except OSError:
        return Check("lockdown", "ok", f"none is reported at {_LOCKDOWN}")
    if mode == "confidentiality":
        detail = "confidentiality mode keeps probes from reading the kernel's memory"
        return Check("lockdown", "failed", detail, remedies.LOCKDOWN)
    return Check("lockdown", "ok", f"{mode}, which allows probes")


def _ktls() -> Check:
    try:
        refusal = kernel_tls_refusal()
    except OSError as error:
        return Check("ktls", "skipped", f"needs a connection over loopback ({error.strerror})")
    if refusal is None:
        return Check("ktls", "ok", "the kernel can encrypt, so a TLS server can use sendfile")
    detail = f"the kernel will not encrypt ({refusal}), so every TLS server copies"
    return Check("ktls", "note", detail, remedies.KTLS)


def _features(trial: Trial) -> Iterator[Check]:
    why = "; ".join(trial.rejections)
    if trial.loads == "direct":
        yield Check("loads", "ok", "direct: the probes read kernel memory without helper calls")
    else:
        detail = f"portable, which costs more a call: {why or 'direct loads came in Linux 6.2'}"
        yield Check("loads", "note", detail)
    if trial.sees_io_uring:
        yield Check("io_uring", "ok", "its transfers are counted")
    else:
        detail = f"flagged, not counted: {why or 'this kernel lacks the tracepoints of Linux 6.1'}"
        yield Check("io_uring", "note", detail)
    if trial.no_progress:
        yield Check("long_sends", "note", f"counted only when they return: {trial.no_progress}")
    else:
        yield Check("long_sends", "ok", "a blocking sendfile is counted as it goes")
    refusals = "; ".join(trial.clock_refusals)
    if trial.clock == "perf":
        yield Check("cpu_clock", "ok", "perf events charge CPU time to copies")
    elif trial.clock:
        yield Check("cpu_clock", "ok", f"the scheduler's tick stands in, since {refusals}")
    else:
        yield Check("cpu_clock", "note", f"savings are unknown: {refusals}")


def _configuration(config: str | None, settings: Settings) -> Check:
    path = config or DEFAULT_CONFIG
    detail = f"{path} is valid" if os.path.exists(path) else f"{path} is absent, so defaults apply"
    if not settings.receivers:
        advice = everywhere(
            "To be told of alerts, add a [[receivers]] table, or use --webhook-file."
        )
        return Check("configuration", "note", f"{detail}; no receiver is named", advice)
    return Check("configuration", "ok", f"{detail}; receivers: {len(settings.receivers)}")


def _state_folder(folder: Path) -> Check:
    def failed(detail: str, advice: str) -> Check:
        return Check("state_folder", "failed", detail, everywhere(advice))

    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not nearest.is_dir():
        return failed(f"{nearest} is not a folder", "Name a folder with --state-dir.")
    if not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        return failed(
            f"cannot write to {nearest}", "Run this with sudo, or name another with --state-dir."
        )
    free = shutil.disk_usage(nearest).free
    detail = f"{folder} {'is writable' if nearest == folder else 'can be made'}"
    detail += f", with {free >> 20:,} MiB free"
    if not free:
        return failed(f"the disk of {folder} is full", "Free some space on it.")
    if free < _LOW_DISK_BYTES:
        return Check("state_folder", "note", detail, everywhere("Free some space on its disk."))
    if nearest == folder and (owner := folder.stat().st_uid):
        with contextlib.suppress(FileNotFoundError):  # a running daemon's files come and go
            if strays := [path for path in folder.iterdir() if path.lstat().st_uid == 0]:
                return failed(
                    f"{strays[0]} is root's, so the folder's owner cannot use it",
                    f"Run `sudo chown -R {owner} {folder}`.",
                )
    return Check("state_folder", "ok", detail)


def _daemon(folder: str) -> Check:
    try:
        with contextlib.closing(Client(folder)) as client:
            status = client.status()
    except MonitorError:
        return Check("daemon", "ok", f"none answers in {folder}")
    detail = f"{status.version} runs as PID {status.collector_pid}, on the {status.engine} engine"
    troubles = [status.reason, status.store.error, *status.warnings]
    troubles += [f"{r.name}: {r.last_error}" for r in status.receivers if r.waiting and r.failures]
    if found := [trouble for trouble in troubles if trouble]:
        advice = everywhere("See its log (`journalctl -u fastpath`) and its status page.")
        return Check("daemon", "note", "; ".join([detail, *found]), advice)
    return Check("daemon", "ok", detail)


def _engines(chosen: str) -> Iterator[Check]:
    # Attaching fexit rewrites the kernel's busiest functions, which no one should get unasked.
    tried = [engine for engine in ENGINES if engine != "fexit" or engine == chosen]
    counts, refusals = {}, {}
    for engine in tried:
        try:
            counts[engine] = count_known_bytes(engine)
        except (ProbeError, OSError) as error:
            refusals[engine] = error
    usable = chosen in counts or (chosen == "auto" and bool(counts))
    for engine in ENGINES:
        if engine not in tried:
            yield Check(engine, "skipped", "tried only where it is the configured engine")
            continue
        if engine in counts:
            yield Check(engine, "ok", "the engine compiles, loads and attaches")
            continue
        check = _failure(engine, refusals[engine])
        if "fastpath doctor" in str(refusals[engine]):  # which is where the reader already is
            check.remedy = remedies.REFUSED
        if usable:
            check.status, check.remedy = "note", None
            check.detail += f"; the {next(iter(counts))} engine makes up for it"
        elif counts and chosen not in (engine, "auto"):
            check.status, check.remedy = "note", None
        yield check

    if counts:
        yield from _features(counts.get(chosen) or next(iter(counts.values())))
    else:
        yield from _skipped(["loads", "io_uring"], ["an engine"])
    yield _counting(counts) if counts else _skipped(["counting"], ["an engine"])[0]


def _counting(trials: dict[str, Trial]) -> Check:
    exact = [engine for engine, trial in trials.items() if trial.counts == EXPECTED]
    wrong = [
        f"the {engine} engine counted a {way} of {KNOWN_BYTES:,} bytes as "
        f"{count.fast:,} fast, {count.bounced:,} bounced and {count.other:,} other"
        for engine, trial in trials.items()
        for way, count in trial.counts.items()
        if count != EXPECTED[way]
    ]
    if not wrong:
        detail = f"{KNOWN_BYTES:,} bytes by sendfile and {KNOWN_BYTES:,} bounced, counted exactly"
        return Check("counting", "ok", f"{detail} by {' and '.join(exact)}")
    if all(trial.skipped for engine, trial in trials.items() if engine not in exact):
        detail = f"preemption made the kernel skip calls, so {'; '.join(wrong)}"
        return Check("counting", "note" if exact else "failed", detail, remedies.PREEMPTED)
    return Check("counting", "failed", "; ".join(wrong), remedies.MISCOUNT)
