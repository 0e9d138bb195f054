"""The deb on a clean host. The unit is the same everywhere, so this life also tries the unit."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

from tests.operations.lives import host
from tests.operations.lives.host import CONFIG, STATE, attempt, run, succeed, unit, wait_for
from tests.support.programs import PROGRAMS
from tests.support.ticks import charged_seconds

OPEN_FOLDERS = ("/srv/open", "/etc/open", "/home/open")


def live(share, note, receiver):
    prepare_survey()
    note("install", succeed("dpkg", "--install", share / "1.deb"))
    note("installed", host.present())
    note("not root's", host.not_roots(host.PACKAGED))
    note("config's mode", CONFIG.stat().st_mode & 0o777)
    note("byte code", len(list(host.PACKAGED.glob("site-packages/flask/__pycache__/app.*"))))
    note("unit", unit())
    note("status", host.get("/api/v1/status"))
    note("by hand", [attempt("fastpath", command) for command in ("install", "uninstall")])

    note("edited", host.add_receiver(receiver))
    run("systemctl", "reload", "fastpath")
    wait_for(lambda: "settings reloaded" in run("journalctl", "-u", "fastpath"), "the reload")
    host.learn_baseline()
    host.deploy("wrapped")
    note("firing", wait_for(lambda: receiver.alerts("firing"), "an alert"))
    note("culprit", wait_for(culprit, "the culprit"))
    note("charged", wait_for(lambda: charged_seconds(host.shop()["deployments"][0]), "a tick"))
    note("processes", processes())

    run("setpriv", "--reuid=fastpath", "--regid=fastpath", "--clear-groups", *survey(STATE / "out"))
    note("inside", json.loads((STATE / "inside.json").read_text()))
    note("outside", json.loads((STATE / "out").read_text()))

    note("before the kill", unit())
    os.kill(int(unit()["MainPID"]), signal.SIGKILL)
    wait_for(lambda: (u := unit())["NRestarts"] != "0" and u["SubState"] == "running", "a restart")
    note("after the kill", unit())

    note("upgrade", succeed("dpkg", "--install", share / "2.deb"))
    note("upgraded", host.present())
    note("config after the upgrade", CONFIG.read_text())
    note("after the upgrade", unit())
    note("alerts after the upgrade", host.get("/api/v1/alerts")["alerts"])
    host.deploy("raw")
    note("resolved", wait_for(lambda: receiver.alerts("resolved"), "the recovery"))
    note("excluded", exclude_the_unit())
    run("systemctl", "stop", "shop")

    note("doctor", attempt("fastpath", "doctor", "--json"))
    note("after the doctor", unit())
    note("alerts", [alert["status"] for alert in receiver.alerts()])
    journal = run("journalctl", "-t", "fastpath", "-o", "json").splitlines()
    note("journal", [[int(e["PRIORITY"]), e["MESSAGE"]] for e in map(json.loads, journal)])

    fewer = "~CAP_SYS_PTRACE CAP_DAC_READ_SEARCH"
    host.drop_in("fewer", f"AmbientCapabilities={fewer}\nCapabilityBoundingSet={fewer}")
    run("systemctl", "daemon-reload")
    note("with fewer capabilities", unit())

    note("remove", succeed("dpkg", "--remove", "fastpath"))
    note("removed", host.present())
    note("stopped", unit())
    note("purge", succeed("dpkg", "--purge", "fastpath"))
    note("purged", host.present())


def prepare_survey():
    for folder in OPEN_FOLDERS:
        os.makedirs(folder)
        os.chmod(folder, 0o777)
    Path("/tmp/marker").touch()
    shutil.copy(PROGRAMS / "sandbox_survey.py", "/srv/survey.py")
    os.chmod("/srv/survey.py", 0o644)
    host.drop_in("survey", f"ExecStartPost={' '.join(survey(STATE / 'inside.json'))}")


def survey(report):
    return ["/usr/bin/python3", "-IS", "/srv/survey.py", str(report), *OPEN_FOLDERS]


def exclude_the_unit():
    """Returns how many deployments it had before, and has after a bad one."""
    kept, before = CONFIG.read_text(), len(host.shop()["deployments"])
    CONFIG.write_text(f'exclude = ["sh*.service"]\n{kept}')
    run("systemctl", "reload", "fastpath")
    wait_for(lambda: not is_watched("shop"), "the probes to leave it")
    host.deploy("wrapped")
    time.sleep(20)
    after = len(host.shop()["deployments"])
    CONFIG.write_text(kept)
    return before, after


def is_watched(service):
    listed = host.get("/api/v1/processes")["processes"]
    return any(each["service"] == service and not each["exited"] for each in listed)


def culprit():
    """From the API: an emulated symbol worker can be too slow for the first notification."""
    diagnosis = (shop := host.shop()) and shop["deployments"][0]["diagnosis"]
    return diagnosis and diagnosis["culprit"] and diagnosis["culprit"]["wrapper"]


def processes():
    found = {}
    members = Path("/sys/fs/cgroup", unit()["ControlGroup"][1:], "cgroup.procs")
    for pid in members.read_text().split():
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        last_word = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[-2]
        found[last_word] = {k: v.strip() for k, _, v in (line.partition(":") for line in lines)}
    return found
