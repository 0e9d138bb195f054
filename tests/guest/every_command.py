"""Runs commands that load probes on a Go server, and writes down what they said.

every_command.py FOLDER COPIER COMMAND...
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.daemon import Daemon
from tests.support.programs import FASTPATH, MIB, Children, wait_for
from tests.support.traffic import Copier, Load, make_file

PATIENCE = 600


def fastpath(*arguments):
    done = subprocess.run([FASTPATH, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    said = json.loads(done.stdout or "null") if "--json" in arguments else done.stdout
    return {"status": done.returncode, "said": said}


def daemon(folder, work, server, capped=False):
    """A deployment loses sendfile. With `capped`, on kprobes beside a busy, excluded program."""
    config = 'engine = "kprobe"\nmax_overhead = "1%"\nexclude = ["dd"]\n' if capped else None
    with Daemon(work, config=config) as monitor:
        Path(folder, "engine").write_text(monitor.client.status().engine)
        if capped:
            monitor.spawn(["nice", "dd", "if=/dev/zero", f"of={work}/zeros", "bs=1"])
            wait_for(lambda: monitor.client.status().estimated, "the cap", PATIENCE, 2)
        server.deploy("raw")
        services = lambda: {s.service.name for s in monitor.client.overview().services}  # noqa: E731
        wait_for(lambda: "files" in services(), "the service", PATIENCE, 2)
        wait_for(lambda: monitor.client.service("files").baselines, "a baseline", PATIENCE, 2)
        server.deploy("wrapped")
        monitor.wait_for_alert("files", timeout=PATIENCE)

        def culprit():
            """From the API: an emulated symbol worker can be too slow for the notification."""
            return monitor.client.alerts(service="files")[0].evidence.culprit

        wrapper = wait_for(culprit, "the culprit", PATIENCE / 5, 2).wrapper
        return {
            "alerts": monitor.alerts("files"),
            "wrapper": wrapper,
            "services": sorted(services()),
            "warnings": monitor.client.status().warnings,
        }


def main(folder, copier, *commands):
    with tempfile.TemporaryDirectory() as name, Children() as children:
        work = Path(name)
        (work / "files").write_bytes(Path(copier).read_bytes())
        (work / "files").chmod(0o755)
        server = Copier(children.spawn, work, "files", "-file", make_file(work / "file", 2 * MIB))

        def pid():
            return server.process.pid

        steps = {
            "daemon": lambda: daemon(folder, work, server),
            "capped": lambda: daemon(folder, work, server, capped=True),
            "check": lambda: fastpath("check", "--json", f"--pid={pid()}", "--", "sleep", "3"),
            "explain": lambda: fastpath("explain", "--json", "--seconds=3", pid()),
            "top": lambda: fastpath("top", "--json", "--interval=3", f"--pid={pid()}"),
            "doctor": lambda: fastpath("doctor", "--json", f"--state-dir={work}/state"),
            "engines": lambda: fastpath("engines", "--json", "--rounds=1", "--engine=tracepoint"),
            "demo": lambda: fastpath("demo", "--once", "--listen=127.0.0.1:0"),
        }
        for command in commands:
            server.deploy("raw" if command in ("daemon", "capped") else "wrapped")
            with Load(server, 0.01 if command in ("doctor", "engines", "demo") else 4):
                Path(folder, f"{command}.json").write_text(json.dumps(steps[command]()))


main(*sys.argv[1:])
