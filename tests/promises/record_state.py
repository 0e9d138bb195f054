"""Has a real daemon write a state folder, and `check` save a run. At a release, run as root:

python -m tests.promises.record_state tests/promises/release_N
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.daemon import Daemon
from tests.support.programs import FASTPATH, MIB, build_go, wait_for
from tests.support.receiver import Receiver
from tests.support.traffic import Copier, Load, make_file

CONFIG = """\
host = "recorded"
runbook_url = "https://example.com/runbook"
labels = {{ team = "storage" }}

[detection]
ratio_drop = 0.3

[[receivers]]
name = "hook"
url = "{url}"

[[rules]]
service = "backup*"
ignore = true
"""
SERVICES = ("steady", "open", "accepted", "waiting", "silenced")


def check(folder, mode, *flags):
    """`fastpath check` of the Go copier, which copies a file for two seconds."""
    copy = f"timeout 2 {build_go('copier')} -file file -sink copy -mode {mode}; true"
    make_file(folder / "file")
    command = [FASTPATH, "check", "--json", *flags, "--", "sh", "-c", copy]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def record(folder, release):
    file = make_file(folder / "file", MIB)
    text = folder / "text"
    text.write_bytes(b"a line that compresses well\n" * 40_000)
    with ExitStack() as stack:
        hook = stack.enter_context(Receiver())
        daemon = stack.enter_context(Daemon(folder, config=CONFIG.format(url=hook.url)))
        client = daemon.client
        services = {name: Copier(daemon.spawn, folder, name, "-file", file) for name in SERVICES}
        for name, service in services.items():
            stack.enter_context(Load(service.deploy("raw"), 8))
            daemon.wait_for_baseline(name)
            client.mark(name, "1.0")
        half_gzip = Copier(daemon.spawn, folder, "half-gzip", "-file", text, "-every", "2")
        stack.enter_context(Load(half_gzip.deploy("gzip"), 8))
        daemon.wait_for_baseline("half-gzip")
        client.mark("steady", "2.0", upcoming=True)
        client.silence("silenced", 3600, "a planned change")
        for name in "open", "accepted", "silenced":
            services[name].deploy("wrapped")
        wait_for(lambda: len(hook.alerts("firing")) == 2, "two alerts")
        client.accept("accepted")
        wait_for(lambda: hook.alerts("resolved"), "the acceptance")
        hook.status = 503
        services["waiting"].deploy("wrapped")
        wait_for(lambda: client.status().receivers[0].failures, "a failed delivery")
        daemon.wait_for_readings(70)  # past a roll-up into minutes
        facts = {
            "url": hook.url,
            "webhook": hook.bodies[0],
            "services": {
                name: daemon.get(f"/api/v1/services/{name}") for name in (*SERVICES, "half-gzip")
            },
            "silences": daemon.get("/api/v1/silences"),
            "history": daemon.get("/api/v1/history?seconds=3600"),
        }
        assert daemon.stop() == 0
    for service in facts["services"].values():
        service["deployments"] = [
            {key: deployment[key] for key in ("id", "version")}
            for deployment in service["deployments"]
        ]
    shutil.copy(daemon.config, release)
    (release / "facts.json").write_text(json.dumps(facts) + "\n")
    with tarfile.open(release / "state.tar.xz", "w:xz") as archive:
        archive.add(daemon.state_dir, "state")
    check(folder, "raw", "--save", release / "saved_run.json").check_returncode()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        record(Path(name), Path(sys.argv[1]).resolve())
