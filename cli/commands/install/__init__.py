"""`fastpath install`: set up or upgrade the systemd service, and start it."""

import argparse
import contextlib
import os
import sys
import time
from importlib import metadata, resources
from pathlib import Path

from fastpath.base.text import printable
from fastpath.cli.commands.install import installation, systemd
from fastpath.cli.commands.install.systemd import (
    COMMAND,
    CONFIG,
    PREFIX,
    PREVIOUS,
    STAGED,
    STATE_DIR,
    UNIT,
    UNIT_FILE,
    systemctl,
)
from fastpath.cli.errors import CommandError
from fastpath.monitor.config import load_settings
from fastpath.monitor.config.settings import Settings
from fastpath.probes.btf import require_btf

_LOG_LINES = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"Copies this installation to {PREFIX}, and runs it as the user {systemd.USER} with the "
        f"settings in {CONFIG}. Run it again to upgrade; settings and data are kept."
    )


def run(args: argparse.Namespace) -> int:
    systemd.require_root_and_systemd()
    systemd.require_no_package("upgrade it with apt or dnf, or remove it first.")
    require_btf()
    settings = load_settings(None, secrets=False)  # the service has an environment of its own
    _require_fit(settings)
    os.umask(0o022)
    try:
        _install()
    except OSError as error:
        raise CommandError(
            f"cannot install {error.filename or PREFIX} ({error.strerror})",
            "put that right, and run this again.",
        ) from error
    scheme = "https" if settings.dashboard.tls_cert else "http"
    command = COMMAND if systemd.command_is_ours() else PREFIX / "bin" / "fastpath"
    print(
        f"fastpath {metadata.version(installation.DISTRIBUTION)} is running, and starts at boot.\n"
        f"  dashboard  {scheme}://{settings.dashboard.listen}; `sudo fastpath open` logs in\n"
        f"  settings   {CONFIG}, then `systemctl reload fastpath`\n"
        f"  data       {STATE_DIR}\n"
        f"  log        journalctl -u fastpath\n"
        f"  command    {command}"
    )
    if not settings.receivers:
        print(f"No alert leaves this host until {CONFIG} names a receiver.")
    return 0


def _require_fit(settings: Settings) -> None:
    if Path(settings.state_dir) != STATE_DIR:
        raise CommandError(
            f"the service can write only to {STATE_DIR}",
            f"remove state_dir from {CONFIG}, and mount the disk that you want there.",
        )
    if settings.engine == "kprobe":
        raise CommandError(
            "the kprobe engine needs root, which the service lacks", f"remove engine from {CONFIG}."
        )


def _install() -> None:
    PREFIX.parent.mkdir(parents=True, exist_ok=True)
    if reason := installation.distrust(PREFIX.parent):
        raise CommandError(
            f"the service would run from {PREFIX}, but {reason}", "give it to root, with mode 755."
        )
    installation.require_ours(PREFIX)
    systemd.add_user()
    _write_example_config()
    for leftover in STAGED, PREVIOUS:
        installation.remove_installation(leftover)
    try:
        installation.copy_installation(STAGED, final=PREFIX)
        _switch()
    finally:
        installation.remove_installation(STAGED)
    systemctl("enable", UNIT)
    if not os.path.lexists(COMMAND):
        COMMAND.parent.mkdir(exist_ok=True)
        COMMAND.symlink_to(PREFIX / "bin" / "fastpath")
    installation.remove_installation(PREVIOUS)


def _write_example_config() -> None:
    """Root's alone. The collector reads it by capability; the web process cannot."""
    if not os.path.lexists(CONFIG):
        example = _shipped("fastpath.toml")
        CONFIG.parent.mkdir(exist_ok=True)
        CONFIG.touch(0o600)
        CONFIG.write_text(example)


def _switch() -> None:
    """Start the staged copy. If it does not start, put back what was there."""
    unit = _shipped(UNIT)
    old_unit = UNIT_FILE.read_text() if UNIT_FILE.exists() else None
    began = time.time()
    with contextlib.ExitStack() as undo:
        if old_unit is not None:
            systemctl("stop", UNIT)
            undo.callback(systemctl, "start", "--no-block", UNIT)
        if PREFIX.exists():
            PREFIX.rename(PREVIOUS)
            undo.callback(PREVIOUS.rename, PREFIX)
        STAGED.rename(PREFIX)
        undo.callback(PREFIX.rename, STAGED)
        undo.callback(_set_unit, old_unit)
        _set_unit(unit)
        undo.callback(systemctl, "stop", UNIT)
        try:
            systemctl("start", UNIT)  # returns once the probes are attached
        except CommandError:
            _show_log(began)
            outcome = "it is not installed" if old_unit is None else "the earlier one is put back"
            raise CommandError(
                f"the service did not start, so {outcome}",
                "see its log above, and run `fastpath doctor`.",
            ) from None
        undo.pop_all()


def _set_unit(text: str | None) -> None:
    if text is None:
        UNIT_FILE.unlink(missing_ok=True)
    else:
        draft = UNIT_FILE.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(UNIT_FILE)
    systemctl("daemon-reload")


def _show_log(since: float) -> None:
    with contextlib.suppress(CommandError):
        systemd.call("journalctl", "--sync")
        log = systemd.call("journalctl", f"--unit={UNIT}", f"--since=@{since:.0f}", "--output=cat")
        for line in log.splitlines()[-_LOG_LINES:]:
            print(" ", printable(line), file=sys.stderr)


def _shipped(name: str) -> str:
    return resources.files("fastpath.deploy").joinpath(name).read_text()
