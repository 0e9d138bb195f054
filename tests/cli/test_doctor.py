"""`fastpath doctor` on this kernel, and with parts of the host hidden in a mount namespace."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from fastpath.cli.commands.doctor import checkup
from fastpath.cli.commands.doctor.known_bytes import Trial
from fastpath.probes.btf import VMLINUX
from fastpath.probes.library import load_bcc
from tests.support.daemon import Daemon
from tests.support.programs import FASTPATH, peer

pytestmark = pytest.mark.kernel

NO_CAPABILITIES = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")


@pytest.fixture
def doctor(tmp_path):
    def run(*flags, under=(), config="", text=False, **environment):
        (tmp_path / "doctor.toml").write_text(config)
        command = [*under, FASTPATH, "doctor", "--config", tmp_path / "doctor.toml"]
        command += ["--state-dir", tmp_path / "state", *flags, *([] if text else ["--json"])]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
        assert "Traceback" not in done.stderr
        if text:
            return done
        report = json.loads(done.stdout)
        checks = {check["name"]: check for check in report["checks"]}
        failed = [check for check in checks.values() if check["status"] == "failed"]
        assert (done.returncode, report["ok"]) == ((1, False) if failed else (0, True))
        for check in failed:
            assert check["remedy"].keys() == {"debian", "ubuntu", "fedora"}
            assert all(check["remedy"].values())
        return checks

    return run


def hiding(folder):
    script = f'mount -t tmpfs empty {shlex.quote(str(folder))} && exec "$@"'
    return peer("unshare"), "--mount", "sh", "-c", script, "sh"


def failures(checks):
    return [name for name, check in checks.items() if check["status"] == "failed"]


@pytest.fixture
def impostor(tmp_path):
    """Shaped like the bcc on PyPI: a package of that name without libbcc."""
    (tmp_path / "site" / "bcc").mkdir(parents=True)
    (tmp_path / "site" / "bcc" / "__init__.py").write_text("raise SystemExit('imported')")
    return str(tmp_path / "site")


def test_a_good_host_passes_with_an_exact_count_and_is_left_unchanged(doctor, tmp_path):
    checks = doctor()
    assert failures(checks) == []
    assert checks["counting"]["status"] == checks["tracepoint"]["status"] == "ok"
    assert "1,000,003 bytes by sendfile and 1,000,003 bounced" in checks["counting"]["detail"]
    assert checks["fexit"]["status"] == "skipped"
    assert not (tmp_path / "state").exists()
    assert checks["loads"]["detail"].startswith(("direct", "portable"))
    assert checks["io_uring"]["status"] in ("ok", "note")
    assert checks["long_sends"]["status"] == checks["cpu_clock"]["status"] == "ok"
    loaded = "tls" in Path("/proc/sys/net/ipv4/tcp_available_ulp").read_text().split()
    assert checks["ktls"]["status"] == ("ok" if loaded else "note")
    assert loaded or "modprobe tls" in checks["ktls"]["remedy"]["debian"]


def test_without_perf_events_it_says_why_and_what_stands_in(doctor, tmp_path):
    refuse = "--trace=perf_event_open", "--inject=perf_event_open:error=EACCES"
    checks = doctor(under=(peer("strace"), "-o", tmp_path / "calls", *refuse))
    assert checks["cpu_clock"]["status"] == "ok"
    assert "the scheduler's tick stands in" in checks["cpu_clock"]["detail"]
    assert "open a perf event" in checks["cpu_clock"]["detail"]


def test_without_any_clock_it_says_why_savings_are_unknown():
    trial = Trial({}, "direct", True, [], None, 0, clock=None, clock_refusals=["this", "that"])
    [check] = (check for check in checkup._features(trial) if check.name == "cpu_clock")
    assert (check.status, check.detail) == ("note", "savings are unknown: this; that")


def test_a_missing_engine_fails_only_if_it_is_the_configured_one(doctor):
    without_kprobes = hiding("/sys/bus/event_source/devices")
    assert doctor(under=without_kprobes)["kprobe"]["status"] == "note"
    checks = doctor(under=without_kprobes, config='engine = "kprobe"')
    assert failures(checks) == ["kprobe"]
    assert "--engine tracepoint" in checks["kprobe"]["remedy"]["debian"]


def test_no_command_asks_for_fexit_where_btf_does_not_show_the_fix(doctor, tmp_path):
    older = tmp_path / "btf"
    older.write_bytes(Path(VMLINUX).read_bytes().replace(b"bpf_tramp_image", b"x" * 15))
    bind = f'mount --bind {shlex.quote(str(older))} {VMLINUX} && exec "$@"'
    under = peer("unshare"), "--mount", "sh", "-c", bind, "sh"
    refusal = "fexit can crash this kernel, which lacks a fix from Linux 5.10.28"

    checks = doctor(under=under, config='engine = "fexit"')
    assert (failures(checks), checks["fexit"]["detail"]) == (["fexit"], refusal)
    ours = f"--pid={os.getpid()}"
    for command, *flags in (
        ["engines"],
        ["daemon", ours, f"--state-dir={tmp_path}/state", "--listen=127.0.0.1:0"],
        ["top", ours],
        ["check", "--", "true"],
        ["explain", str(os.getpid())],
    ):
        line = [*under, FASTPATH, command, "--engine=fexit", *flags]
        done = subprocess.run(line, capture_output=True, text=True)
        assert done.returncode
        assert refusal in done.stdout + done.stderr


def test_without_privileges_it_checks_the_rest_and_says_what_it_skipped(doctor):
    done = doctor(under=NO_CAPABILITIES, text=True)
    rows = [line.split()[:2] for line in done.stdout.splitlines()]
    assert done.returncode == 1
    for row in ["FAILED", "privileges"], ["ok", "btf"], ["skipped", "counting"]:
        assert row in rows
    assert "with sudo" in done.stdout


def test_without_btf_it_names_each_distributions_kernel(doctor):
    checks = doctor(under=hiding("/sys/kernel/btf"))
    assert failures(checks) == ["btf"]
    assert len(set(checks["btf"]["remedy"].values())) == 3


def test_the_bcc_from_pypi_is_recognised(doctor, impostor):
    checks = doctor(under=hiding(load_bcc().__path__[0]), PYTHONPATH=impostor)
    assert failures(checks) == ["bcc"]
    assert "unrelated bcc from PyPI" in checks["bcc"]["detail"]
    assert "python3-bpfcc" in checks["bcc"]["remedy"]["ubuntu"]
    assert "dnf install python3-bcc" in checks["bcc"]["remedy"]["fedora"]

    beside_the_real_one = doctor(under=NO_CAPABILITIES, PYTHONPATH=impostor)["bcc"]
    assert beside_the_real_one["status"] == "note"
    assert "unrelated bcc from PyPI" in beside_the_real_one["detail"]


@pytest.mark.parametrize(
    ("version", "name"), [("0.17.0", "BCC 0.17"), ("0.8.0", "BCC 0.8"), ("EAD-HASH", "the BCC")]
)
def test_an_old_bcc_is_refused_unimported_by_the_doctor_and_the_rest(
    doctor, impostor, version, name
):
    Path(impostor, "bcc", "libbcc.py").touch()
    Path(impostor, "bcc", "version.py").write_text(f"__version__ = '{version}'\n")
    checks = doctor(PYTHONPATH=impostor)
    assert failures(checks) == ["bcc"]
    assert checks["bcc"]["detail"] == f"{name} in {impostor}/bcc is too old"
    assert "22.04" in checks["bcc"]["remedy"]["ubuntu"]

    top = [FASTPATH, "top", f"--pid={os.getpid()}"]
    environment = os.environ | {"PYTHONPATH": impostor}
    done = subprocess.run(top, capture_output=True, text=True, env=environment)
    assert done.returncode == 2
    assert "is too old; install BCC 0.18 or later" in done.stderr


def test_a_bad_setting_and_a_bad_folder_are_both_reported(doctor, tmp_path):
    (tmp_path / "state").touch()
    checks = doctor(under=NO_CAPABILITIES, config="engin = 1")
    assert failures(checks) == ["privileges", "configuration", "state_folder"]
    assert "engin" in checks["configuration"]["detail"]


def test_roots_file_in_the_services_folder_is_reported(doctor, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "secret").touch()
    os.chown(tmp_path / "state", 65534, 65534)
    check = doctor(under=hiding("/sys/kernel/btf"))["state_folder"]
    assert check["status"] == "failed"
    assert "chown -R 65534" in check["remedy"]["debian"]


def test_a_daemon_that_watches_the_doctor_counts_the_same_bytes_and_goes_on(doctor, tmp_path):
    with Daemon(tmp_path) as daemon:
        checks = doctor()
        daemon.wait_for_readings(2)
        services = {s.service.name: s for s in daemon.client.overview().services}
        assert failures(checks) == []
        assert f"PID {daemon.process.pid}," in checks["daemon"]["detail"]
        # Each way is a service of its own, so no run of the doctor can look like a regression.
        sent, bounced = (
            next(flow for flow in services[name].flows if flow.route)
            for name in ("doctor-sendfile", "doctor-bounce")
        )
        assert (sent.ratio, bounced.ratio) == (1, 0)
        assert sent.bytes.fast == bounced.bytes.bounced > 0
        assert daemon.client.status().healthy


def test_a_python_built_without_a_call_is_named(doctor, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; del os.memfd_create")
    checks = doctor(PYTHONPATH=str(tmp_path))
    assert failures(checks) == ["python"]
    assert "os.memfd_create" in checks["python"]["detail"]
    assert checks["counting"]["status"] == "skipped"
