"""The service under real systemd. One boot makes the observations, and each test judges some."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from fastpath.cli.commands.install.installation import copy_installation
from tests.support import guest, packages
from tests.support.programs import ROOT, build_go, peer

pytestmark = [
    pytest.mark.full,
    pytest.mark.guest,
    pytest.mark.timeout(4000),
    pytest.mark.xdist_group("service"),
]

LIVES = ("deb", "takeover", "command", "rpm", "lockdown")
EARLIER_RELEASE = "80370a2"
CAPABILITIES = sum(1 << bit for bit in (2, 19, 38, 39))  # DAC_READ_SEARCH, SYS_PTRACE, PERFMON, BPF

ENABLED = "/etc/systemd/system/multi-user.target.wants/fastpath.service"
PROGRAM = ["/usr/lib/fastpath", "/usr/bin/fastpath", "/usr/lib/systemd/system/fastpath.service"]
KEPT = [
    "/var/lib/fastpath/fastpath.db",
    "/etc/fastpath/fastpath.toml",
    "/var/lib/fastpath",
    "/etc/systemd/system/fastpath.service.d",
    "fastpath",  # the user
]

# Thousands of modules that only `fastpath bench` and `top` import. Each costs the guest 20 ms.
UNUSED = re.compile(r"(plotly|_plotly_utils|narwhals|pygments)/(?!__init__.py|.*/plotly.min.js)")


def pack_environment(share, name, commit=None):
    """An ordinary user's environment, as one archive, since the guest is slow to read many."""
    copy_installation(share / name, final=Path("/home/someone", name))
    [site] = (share / name).glob("lib/*/site-packages")
    for record in site.glob("*/RECORD"):
        lines = record.read_text().splitlines(keepends=True)
        record.write_text("".join(line for line in lines if not UNUSED.match(line)))
        for line in filter(UNUSED.match, lines):
            (site / line.partition(",")[0]).unlink(missing_ok=True)
    if commit:
        replace_fastpath(site, commit, share / "source")
    subprocess.run(["tar", "--owner=1234", "-cf", f"{name}.tar", name], cwd=share, check=True)
    shutil.rmtree(share / name)


def replace_fastpath(site, commit, source):
    archive = subprocess.run([peer("git"), "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {commit}")
    source.mkdir()
    subprocess.run(["tar", "-xC", source], input=archive.stdout, check=True)
    for folder in site.glob("fastpath*"):
        shutil.rmtree(folder)
    offline = "--no-deps", "--no-index", "--no-build-isolation"
    pip = sys.executable, "-m", "pip", "install", "--quiet", *offline
    subprocess.run([*pip, "--target", site, source], check=True)
    for folder in Path(sysconfig.get_path("purelib")).glob("waitress*"):  # that release ran on it
        shutil.copytree(folder, site / folder.name)


@pytest.fixture(scope="module")
def lived(request, tmp_path_factory):
    """Only the lives that the selected tests ask for, so that -k shortens the boot."""
    asked = {
        name for i in request.session.items if i.path == request.path for name in i.fixturenames
    }
    lives = [life for life in LIVES if life in asked]
    share = tmp_path_factory.mktemp("service")
    shutil.copy(build_go("copier"), share)
    for kind in "deb", "rpm":
        if kind in lives or (kind == "deb" and "takeover" in lives):
            shutil.copy(packages.build(kind), share / f"1.{kind}")
        if kind in lives:
            shutil.copy(packages.build(kind, "--revision=2"), share / f"2.{kind}")
    if "takeover" in lives:
        pack_environment(share, "earlier", EARLIER_RELEASE)
    if "command" in lives:
        pack_environment(share, "venv")
    command = [sys.executable, "-m", "tests.operations.lives", share, *lives]
    done = guest.run("6.12", command, share=share, systemd=True, timeout=3000)
    print((share / "progress").read_text())
    assert done.returncode == 0, done.stderr

    def seen(life):
        notes = json.loads((share / f"{life}.json").read_text())
        assert "error" not in notes, notes["error"]
        return notes

    return seen


@pytest.fixture
def deb(lived):
    return lived("deb")


@pytest.fixture
def takeover(lived):
    return lived("takeover")


@pytest.fixture
def rpm(lived):
    return lived("rpm")


@pytest.fixture
def command(lived):
    return lived("command")


@pytest.fixture
def lockdown(lived):
    return lived("lockdown")


def checks(outcome):
    return {check["name"]: check for check in json.loads(outcome["stdout"])["checks"]}


def restarted(before, after):
    return after["SubState"] == "running" and after["MainPID"] != before["MainPID"]


def test_the_deb_returns_once_the_whole_host_is_watched(deb):
    expected = {
        "Type": "notify",
        "SubState": "running",
        "UnitFileState": "enabled",
        "User": "fastpath",
        "MemoryMax": str(1 << 30),
        "CPUQuotaPerSecUSec": "1s",
        "WatchdogUSec": "30s",
    }
    assert deb["unit"].items() >= expected.items()
    assert (deb["status"]["scope"], deb["status"]["engine"]) == ([], "tracepoint")
    assert set(deb["installed"]) == {*PROGRAM, *KEPT, ENABLED}
    assert (deb["not root's"], deb["config's mode"], deb["byte code"]) == ("", 0o600, 1)
    for step in "install", "upgrade", "remove", "purge":
        assert not re.search("warning|error|fail|fastpath:", deb[step]["stderr"], re.IGNORECASE)


def test_install_and_uninstall_leave_a_package_alone(deb):
    for outcome in deb["by hand"]:
        assert outcome["status"] == 2
        assert "installed here as a package" in outcome["stderr"]


def test_it_names_the_unit_and_the_culprit_of_a_regression(deb):
    [alert] = deb["firing"]
    expected = {"alertname": "BounceRegression", "unit": "shop.service", "service_name": "shop"}
    assert alert["labels"].items() >= expected.items()
    assert deb["culprit"] == "main.(*countingReader).Read"


def test_a_unit_can_be_excluded(deb):
    before, after = deb["excluded"]
    assert after == before


def test_it_has_a_cpu_clock(deb):
    assert deb["charged"] > 0


def test_only_the_collector_holds_capabilities(deb):
    held = {
        name: {int(status[kind], 16) for kind in ("CapPrm", "CapEff", "CapAmb", "CapInh")}
        for name, status in deb["processes"].items()
    }
    assert held == {
        "daemon": {CAPABILITIES},
        "fastpath.web.main": {0},
        "fastpath.monitor.symbols.worker": {0},
    }
    for status in deb["processes"].values():
        assert "0" not in status["Uid"].split()
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert int(status["CapBnd"], 16) == CAPABILITIES


def test_the_documented_drop_in_leaves_two_capabilities(deb):
    for setting in "AmbientCapabilities", "CapabilityBoundingSet":
        assert deb["with fewer capabilities"][setting] == "cap_perfmon cap_bpf"


def test_the_sandbox_forbids_what_the_same_user_can_do_outside_it(deb):
    assert len(deb["outside"]) > 10
    assert [name for name, worked in deb["outside"].items() if not worked] == []
    assert deb["inside"] == dict.fromkeys(deb["outside"], False)


def test_it_feeds_the_watchdog(deb):
    first, later = deb["unit"], deb["before the kill"]
    assert (later["MainPID"], later["NRestarts"]) == (first["MainPID"], "0")
    assert int(later["WatchdogTimestampMonotonic"]) > int(first["WatchdogTimestampMonotonic"])


def test_it_returns_after_sigkill(deb):
    assert deb["after the kill"]["NRestarts"] == "1"
    assert deb["after the kill"]["MainPID"] != deb["before the kill"]["MainPID"]


def test_the_journal_has_priorities_and_no_second_timestamp(deb):
    assert [6, "watching the whole host with the tracepoint engine"] in deb["journal"]
    assert [p for p, text in deb["journal"] if text.startswith("BounceRegression: ")] == [4]
    assert [text for priority, text in deb["journal"] if priority < 4] == []


def test_doctor_proves_the_engines_beside_the_service_and_raises_no_alert(deb):
    found = checks(deb["doctor"])
    assert deb["doctor"]["status"] == 0
    assert found["counting"]["detail"].endswith("exactly by tracepoint and kprobe")
    assert f"PID {deb['after the upgrade']['MainPID']}," in found["daemon"]["detail"]
    assert deb["after the doctor"]["MainPID"] == deb["after the upgrade"]["MainPID"]
    assert deb["alerts"] == ["firing", "resolved"]


def test_a_newer_deb_keeps_the_edited_settings_and_resolves_the_alert_that_was_open(deb):
    assert deb["upgraded"] == deb["installed"]
    assert deb["config after the upgrade"] == deb["edited"]
    assert restarted(deb["after the kill"], deb["after the upgrade"])
    kept = [alert["id"] for alert in deb["alerts after the upgrade"]]
    assert kept == [deb["firing"][0]["annotations"]["alert_id"]]
    assert deb["resolved"][0]["fingerprint"] == deb["firing"][0]["fingerprint"]


def test_removing_the_deb_keeps_the_data_and_purging_leaves_nothing(deb):
    assert deb["stopped"]["ActiveState"] == "inactive"
    assert set(deb["removed"]) == {*KEPT, ENABLED}  # the link, so that a reinstall is enabled
    assert deb["purged"] == []


def test_the_deb_replaces_the_earlier_releases_installation(takeover):
    assert "fastpath 0.1.0 is running" in takeover["earlier"]["stdout"]
    assert "taking over" in takeover["install"]["stdout"]
    assert set(takeover["installed"]) == {*PROGRAM, *KEPT, ENABLED}
    assert "path=/usr/lib/fastpath/bin/fastpath " in takeover["unit"]["ExecStart"]
    assert takeover["unit"]["UnitFileState"] == "enabled"
    assert takeover["status"]["version"] == packages.VERSION
    assert takeover["config afterwards"] == takeover["config"]
    assert any(name.startswith("fastpath.db.backup") for name in takeover["state"])


def test_the_earlier_releases_baseline_catches_a_regression(takeover):
    [alert] = takeover["firing"]
    assert alert["labels"]["alertname"] == "BounceRegression"
    assert alert["labels"]["service_id"] == takeover["service"]["id"]


def test_the_rpm_installs_a_service_and_leaves_starting_it_to_the_administrator(rpm):
    assert set(rpm["installed"]) >= {*PROGRAM, "/etc/fastpath/fastpath.toml", "fastpath"}
    assert rpm["before the start"]["ActiveState"] == "inactive"
    assert rpm["unit"].items() >= {"SubState": "running", "User": "fastpath"}.items()


def test_a_newer_rpm_restarts_the_service_with_its_settings_and_data(rpm):
    assert restarted(rpm["unit"], rpm["after the upgrade"])
    assert rpm["status"]["version"] == packages.VERSION
    assert rpm["config after the upgrade"] == rpm["edited"]
    assert rpm["secret after the upgrade"] == rpm["secret"]


def test_erasing_the_rpm_keeps_the_data(rpm):
    assert rpm["stopped"]["ActiveState"] == "inactive"
    assert rpm["erased"] == KEPT


def test_install_runs_the_service_from_a_copy_that_only_root_can_change(command):
    assert "is running" in command["install"]["stdout"]
    assert command["unit"].items() >= {"SubState": "running", "UnitFileState": "enabled"}.items()
    assert command["not root's"] == ""
    assert "path=/usr/local/lib/fastpath/bin/fastpath " in command["unit"]["ExecStart"]
    assert "/usr/local/bin/fastpath" in command["installed"]


def test_installing_again_replaces_the_copy_and_keeps_the_data(command):
    assert command["upgraded"] == command["installed"]
    assert restarted(command["unit"], command["after the upgrade"])
    assert command["secret after the upgrade"] == command["secret"]


def test_an_upgrade_that_does_not_start_is_undone(command):
    assert command["failed upgrade"]["status"] == 2
    assert "the earlier one is put back" in command["failed upgrade"]["stderr"]
    assert command["earlier is back"]


def test_uninstall_keeps_the_data_and_purge_leaves_nothing(command):
    assert command["stopped"]["ActiveState"] == "inactive"
    assert command["uninstalled"] == KEPT
    assert command["purged"] == []


def test_doctor_sees_lockdown(lockdown):
    check = checks(lockdown["doctor"])["lockdown"]
    assert (lockdown["doctor"]["status"], check["status"]) == (1, "failed")
    assert "grubby" in check["remedy"]["fedora"]
