"""The copy that the service runs from, and the capabilities that its unit grants.

`fastpath install` itself changes the host, so test_service.py runs it in a guest.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fastpath.cli.commands.install import installation
from fastpath.cli.errors import CommandError
from fastpath.monitor.control.client import Client
from tests.support.programs import MIB, ROOT, peer, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("installation")]

UNIT = (ROOT / "deploy" / "fastpath.service").read_text()
GRANTED = set(re.search(r"^AmbientCapabilities=(.*)", UNIT, re.MULTILINE)[1].split())
MONITOR, OTHER = 64001, 64002  # users that own nothing


@pytest.fixture(scope="module")
def folder():
    """Open to other users, as pytest's own is not."""
    with tempfile.TemporaryDirectory(prefix="fastpath-test-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def copy(folder):
    mask = os.umask(0o077)
    try:
        installation.copy_installation(folder / "staged", final=folder / "copy")
    finally:
        os.umask(mask)
    return (folder / "staged").rename(folder / "copy")


def as_monitor(capabilities):
    held = ",".join(["-all", *(f"+{name[4:].lower()}" for name in capabilities)])
    sets = [f"--{kind}={held}" for kind in ("inh-caps", "ambient-caps", "bounding-set")]
    return [peer("setpriv"), f"--reuid={MONITOR}", f"--regid={MONITOR}", "--clear-groups", *sets]


def test_everyone_can_read_the_copy_and_only_root_can_change_it(copy):
    files = [path.stat() for path in copy.rglob("*") if not path.is_symlink()]
    assert {(info.st_uid, info.st_mode & 0o777) for info in files} == {(0, 0o644), (0, 0o755)}
    assert (copy / "deploy" / "fastpath.service").read_text() == UNIT


def test_the_copy_stands_alone_and_leaves_the_test_tools_behind(copy):
    script = (
        "import sys, fastpath.cli.commands.daemon, fastpath.web.main, fastpath.cli.commands.top\n"
        "for m in list(sys.modules.values()): print(getattr(m, '__file__', None) or '')"
    )
    command = [*as_monitor([]), copy / "bin" / "python", "-Ic", script]
    files = subprocess.check_output(command, text=True, cwd="/").split()
    assert any("flask" in file for file in files)
    assert [f for f in files if not f.startswith((str(copy), sys.base_prefix, "/etc/"))] == []
    assert not list(copy.glob("lib/*/site-packages/pytest"))


def test_a_folder_that_another_user_can_change_or_none_can_enter_is_distrusted(folder):
    assert installation.distrust(Path("/usr/bin")) is None
    assert "changed by someone other than root" in installation.distrust(folder)  # through /tmp
    assert "/root is closed" in installation.distrust(Path("/root"))


def test_a_python_that_others_can_change_is_not_used(folder, monkeypatch):
    python = Path(shutil.copy(sys.executable, folder / "python"))
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(installation, "_PYTHON", "python3.0")  # one that the system lacks
    with pytest.raises(CommandError, match="/usr/bin/python3 -m venv"):
        installation.copy_installation(folder / "refused")
    assert not (folder / "refused").exists()


def test_a_folder_that_install_did_not_make_is_never_removed(tmp_path):
    (tmp_path / "precious").touch()
    with pytest.raises(CommandError, match="move it elsewhere"):
        installation.remove_installation(tmp_path)
    assert (tmp_path / "precious").exists()


@pytest.mark.parametrize("missing", ["CAP_BPF", "CAP_PERFMON"])
def test_the_kernel_refuses_the_probes_without(copy, missing):
    script = (
        "import os; from fastpath.probes import loader\n"
        "loader.require_privileges = lambda: None\n"  # so that the kernel is the one to answer
        "loader.Probes(loader.Scope((os.getpid(),)), 'tracepoint')"
    )
    command = [*as_monitor(GRANTED - {missing}), copy / "bin" / "python", "-Ic", script]
    done = subprocess.run(command, capture_output=True, text=True, cwd="/")
    assert re.search("fastpath.probes.errors.(Probe|Engine)Error", done.stderr)
    assert "not permitted" in done.stderr


@pytest.mark.parametrize(("perf_events", "kind"), [("allowed", "perf"), ("refused", "scheduler")])
def test_the_granted_set_has_a_cpu_clock(copy, perf_events, kind, tmp_path):
    """Debian's perf_event_paranoid and some runtimes' filters refuse the call to this set."""
    script = (
        "import os; from fastpath.probes import loader\n"
        "print(loader.Probes(loader.Scope((os.getpid(),)), 'tracepoint').clock.kind)"
    )
    command = [*as_monitor(GRANTED), copy / "bin" / "python", "-Ic", script]
    if perf_events == "refused":
        refuse = ["--trace=perf_event_open", "--inject=perf_event_open:error=EACCES"]
        command = [peer("strace"), "-f", "--seccomp-bpf", "-o", tmp_path / "log", *refuse, *command]
    assert subprocess.check_output(command, text=True, cwd="/").strip() == kind
    assert re.search(r"^SystemCallFilter=@.* perf_event_open\b", UNIT, re.MULTILINE)


def test_the_granted_set_names_the_culprit_and_no_smaller_one_does(copy, folder, spawn):
    service = Copier(spawn, folder, "shop", "-file", make_file(folder / "file", MIB))
    os.chmod(folder / "file", 0o644)
    os.chown(service.binary, OTHER, OTHER)
    os.chmod(service.binary, 0o700)
    service.deploy("wrapped", user=OTHER, group=OTHER)
    (folder / "empty.toml").touch()
    os.chmod(folder / "empty.toml", 0o644)

    daemons = {}
    for missing in None, *(GRANTED - {"CAP_BPF", "CAP_PERFMON"}):
        state = folder / f"without-{missing}"
        state.mkdir()
        os.chown(state, MONITOR, MONITOR)
        command = [*as_monitor(GRANTED - {missing}), copy / "bin" / "fastpath", "daemon"]
        command += [f"--pid={service.process.pid}", "--listen=127.0.0.1:0", f"--state-dir={state}"]
        command += [f"--config={folder / 'empty.toml'}"]
        daemons[missing] = state, spawn(command, stdout=subprocess.PIPE, cwd="/")

    def culprit(client):
        services = client.overview().services
        found = services and client.service("shop").deployments[0].diagnosis.culprit
        return found and found.wrapper

    def denied(client):
        return client.status().dropped["symbols_unreadable"]

    with Load(service, mib_per_second=32):
        for missing, (state, process) in daemons.items():
            assert process.stdout.readline()
            with contextlib.closing(Client(state, timeout=20)) as client:
                wait_for(lambda: culprit(client) or denied(client), "stacks", interval=0.25)
                assert (culprit(client) == "main.(*countingReader).Read") == (missing is None)
                wait_for(lambda: client.overview().rate.bounced, "the counts, either way")
