"""Building the programs in tests/programs/runtimes, and watching them until there is an answer."""

import fcntl
import functools
import hashlib
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from fastpath.cli.output.findings import Survey
from fastpath.monitor.symbols.profiler import Profiler
from tests.support import suspects
from tests.support.programs import (
    CACHE,
    PROGRAMS,
    free_port,
    kill_group,
    peer,
    wait_for,
    wait_for_port,
)
from tests.support.suspects import FILE_BYTES, GET
from tests.support.traffic import Load

SOURCES = PROGRAMS / "runtimes"
JARS = {
    "Courier": [],
    "Storefront": ["tomcat10-embed-core", "jakarta-annotation-api"],
    "Depot": [f"netty-{part}" for part in ("buffer", "codec", "common", "handler", "resolver")]
    + ["netty-transport", "jctools-core"],
}
SMALL_JVM = ["-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def once(name, make):
    """A folder in the cache that `make` has filled, whichever test process came first."""
    folder = CACHE / "built" / name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            make(folder)
            (folder / "done").touch()
    return folder


def build(source, *command):
    """Gives the folder in which `command` was run on that source."""
    command = [*map(str, command), str(SOURCES / source)]
    digest = hashlib.sha256((SOURCES / source).read_bytes() + repr(command).encode()).hexdigest()
    return once(digest[:16], lambda folder: subprocess.run(command, cwd=folder, check=True))


def from_conda_forge(package):
    def install(folder):
        command = [peer("micromamba"), "create", "-qy", "-p", folder / "env", "-c", "conda-forge"]
        subprocess.run([*command, package], check=True)

    return once(package, install) / "env" / "bin"


def java(name, *options):
    jars = [Path(f"/usr/share/java/{jar}.jar") for jar in JARS[name]]
    if missing := [jar.name for jar in jars if not jar.exists()]:
        pytest.skip(f"{missing[0]} is not installed")
    classes = build(f"{name}.java", peer("javac"), "-cp", ":".join(map(str, jars)), "-d", ".")
    return [peer("java"), *SMALL_JVM, *options, "-cp", ":".join(map(str, [classes, *jars])), name]


def place(marker, source):
    return suspects.location(marker, f"runtimes/{source}")


def gunicorn(spawn, file, application, *flags, mode="", port=None, script="gunicorn"):
    port = port or free_port()
    settings = {"MODE": mode, "FILE": str(file), "SINK": str(free_port())}
    program = Path(sys.executable).parent / script
    options = ["--no-control-socket", "--log-level=error", "--chdir", SOURCES, *flags]
    process = spawn(
        [sys.executable, "-B", program, *options, "-b", f"127.0.0.1:{port}", application],
        env=os.environ | settings,
    )
    wait_for_port(port)
    return SimpleNamespace(process=process, port=port)


def has_culprit(finding):
    return finding.diagnosis.culprit


def has_wrapper(finding):
    return finding.diagnosis.culprit and finding.diagnosis.culprit.wrapper


class Observer:
    """Watches one program at a time, so that one set of probes serves many tests."""

    def __init__(self, watch, spawn, folder, file):
        self.watch, self.file = watch, file
        self._spawn = functools.partial(spawn, cwd=folder)

    def spawn(self, command, **options):
        process = self._spawn(command, **options)
        self.watch.probes.watch(process.pid)  # before it forks its workers
        return process

    def run(self, command, mode, until=lambda finding: True, request=b""):
        process, port = suspects.start(self.spawn, command, mode, self.file)
        return self.see(SimpleNamespace(process=process, port=port), until, request)

    def see(self, server, until=lambda finding: True, request=GET):
        """Its finding under a light load, once that has what `until` looks for. Ends it."""
        findings = []

        def look(wanted):
            self.watch.read()
            self.watch.finish_stacks(10)
            survey = Survey(self.watch.inventory)
            findings[:] = survey.findings(wanted=lambda key: key.port in (server.port, None))[:1]
            return any(f.bytes.relayed >= FILE_BYTES and wanted(f) for f in findings)

        try:
            with Load(server, 48, request):
                # Two steps, since a stack may come one reading after its bytes.
                wait_for(lambda: look(bool), "a whole file", 60, 0.2)
                wait_for(lambda: look(until), "the diagnosis", 60, 0.2)
        finally:
            print(*((f.diagnosis, f.stacks) for f in findings))  # pytest shows it on a failure
            kill_group(server.process)
            wait_for(self._has_ended, "its last reading")
        return findings[0]

    def _has_ended(self):
        self.watch.read()
        inventory = self.watch.inventory
        if any(process.total.relayed for process in inventory.processes.values()):
            return False
        # Programs of one name would otherwise share a service, and a finding.
        inventory.services.clear()
        self.watch.profiler = Profiler(self.watch.symbolizer)
        return True


def assert_fast(finding):
    assert finding.diagnosis.verdict == "fast"
