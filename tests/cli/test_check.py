import json
import os
import pwd
import signal
import subprocess
import sys

import pytest

from tests.support.programs import FASTPATH, PROGRAMS, build_c, build_go, free_port, peer
from tests.support.suspects import FILE_BYTES, READER, go_suspect, location

kernel = pytest.mark.kernel


@pytest.fixture
def check(tmp_path):
    def run(*arguments, prefix=(), **environment):
        ours = {name: value for name, value in os.environ.items() if not name.startswith("SUDO_")}
        command = [*prefix, FASTPATH, "check", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=ours | environment
        )

    return run


def exercise(file, toolchain, mode):
    return [sys.executable, PROGRAMS / "exercise.py", file, go_suspect(toolchain, mode=mode), "-"]


@kernel
@pytest.mark.parametrize("toolchain", ["debian", pytest.param("current", marks=pytest.mark.full)])
def test_it_fails_the_regressed_binary_and_passes_the_fixed_one(check, file, toolchain):
    flags = ["--min-ratio", "0.9", "--program", "suspect"]
    regressed = check(*flags, "--", *exercise(file, toolchain, "reader"))
    assert regressed.returncode == 1
    for words in "exercised", READER, "main.send", location("reader"), "io.LimitReader", "FAIL":
        assert words in regressed.stdout

    fixed = check(*flags, "--json", "--", *exercise(file, toolchain, "direct"))
    outcome = json.loads(fixed.stdout)
    assert (fixed.returncode, outcome["result"], outcome["ratio"]) == (0, "pass", 1)
    assert outcome["bytes"]["fast"] == 5 * FILE_BYTES
    assert outcome["other_programs"] == ["exercise.py"]
    assert fixed.stderr == "exercised\n"


@kernel
def test_only_a_pass_is_saved_and_a_later_run_is_compared(check, file, tmp_path):
    flags = ["--program", "suspect", "--save", "good.json"]
    assert check(*flags, "--", *exercise(file, "debian", "direct")).returncode == 0
    saved = (tmp_path / "good.json").read_bytes()
    flags += ["--baseline", "good.json", "--min-ratio", "0"]
    regressed = check(*flags, "--", *exercise(file, "debian", "reader"))
    assert regressed.returncode == 1
    for words in READER, "by comparison", "against 1.000 in the baseline":
        assert words in regressed.stdout
    assert "Only a pass is saved" in regressed.stderr
    assert (tmp_path / "good.json").read_bytes() == saved


def send(file, written_kib=0):
    """1 MiB by sendfile, and some bytes from memory."""
    code = (
        f"import os; out = os.open('copy', os.O_WRONLY | os.O_CREAT, 0o600)\n"
        f"os.sendfile(out, os.open({str(file)!r}, os.O_RDONLY), 0, 1 << 20)\n"
        f"os.write(out, bytes({written_kib} << 10)); import time; time.sleep(0.5)"
    )
    return [sys.executable, "-c", code]


@kernel
def test_small_drops_do_not_add_up_in_one_file_however_it_is_encoded(check, file, tmp_path):
    saved, flags = tmp_path / "good.json", ["--save", "good.json", "--baseline", "./good.json"]
    assert check(*flags[:2], *send(file)).returncode == 0
    for encoding, written_kib, code in ("utf-8-sig", 40, 0), ("utf-16", 80, 1):
        saved.write_text(saved.read_text(), encoding=encoding)
        done = check(*flags, *send(file, written_kib))
        assert done.returncode == code, done.stdout + done.stderr
    assert "against 1.000 in the baseline" in done.stdout


@kernel
def test_a_32_bit_program_is_no_pass(check, file):
    narrow = build_c("narrow", "-m32", "-nostdlib", "-static", "-fno-pie")
    done = check("--", "sh", "-c", f'{narrow}; "$@"', "sh", *send(file))
    assert done.returncode == 3
    assert "FAIL: some calls of narrow are not counted" in done.stdout


@kernel
def test_dropped_counts_are_no_pass(check, file):
    script = f'{sys.executable} {PROGRAMS / "closer.py"}; "$@"'
    done = check("--json", "--", "sh", "-c", script, "sh", *send(file))
    outcome = json.loads(done.stdout)
    assert (done.returncode, outcome["result"], outcome["ratio"]) == (3, "counts_lost", 1)


@kernel
def test_a_route_leaves_out_the_client(check, file):
    flags = ["--route", "file_to_socket", "--min-fast-bytes", "40MiB"]
    done = check(*flags, "--", *exercise(file, "debian", "direct"))
    assert done.returncode == 0
    assert "PASS: the fast-path ratio is 1.000 over 40 MiB" in done.stdout


@kernel
def test_every_byte_of_every_brief_descendant_is_counted(check, file):
    script = f"for i in $(seq 60); do (dd if={file} of=copy bs=32k count=7 status=none); done"
    done = check("--json", "--", "sh", "-c", script)
    assert done.returncode == 1
    assert json.loads(done.stdout)["bytes"]["bounced"] == 60 * 7 * 32768


@kernel
def test_a_slow_rebuffered_stream_is_seen_while_processes_keep_starting(check, file):
    stream = (
        f"source, target = open({str(file)!r}, 'rb', 0), open('copy', 'wb', 0)\n"
        "for _ in range(200):\n"
        "    target.write(source.read(8192)[::-1])\n"
        "    subprocess.run(['sleep', '0.01'])\n"
    )
    done = check("--json", "--", sys.executable, "-c", f"import subprocess\n{stream}")
    moved = json.loads(done.stdout)["bytes"]
    assert done.returncode == 1
    assert moved["rebuffered"] > 0.9 * sum(moved.values())


@kernel
def test_a_program_that_ended_unread_has_no_runtime(check, file):
    # fastpath is stopped for the whole life of dd.
    script = f"kill -STOP $PPID; dd if={file} of=copy bs=32k status=none; kill -CONT $PPID"
    (found,) = json.loads(check("--json", "--", "sh", "-c", script).stdout)["programs"]
    assert (found["program"], found["runtime"]) == ("dd", None)
    assert (found["diagnosis"]["fixes"], found["diagnosis"]["possible_causes"]) == ([], [])


@kernel
def test_the_first_call_is_seen_and_too_little_is_no_pass(check, file):
    done = check("--json", "--min-ratio=0", "dd", f"if={file}", "of=copy", "bs=8k", "count=1")
    assert done.returncode == 3
    assert json.loads(done.stdout)["bytes"]["bounced"] == 8192


@kernel
def test_under_sudo_the_command_runs_as_the_invoking_user(check):
    nobody = pwd.getpwnam("nobody")
    script = "echo $(id -u) $(id -G) $USER $HOME; grep -E 'CapEff|SigIgn' /proc/self/status; exit 7"
    sudo = {"SUDO_UID": str(nobody.pw_uid), "SUDO_GID": str(nobody.pw_gid)}
    done = check("--", "sh", "-c", script, **sudo)
    identity, ignored, capabilities, *_ = done.stdout.splitlines()
    assert identity == f"{nobody.pw_uid} {nobody.pw_gid} nobody {nobody.pw_dir}"
    assert int(capabilities.split()[1], 16) == 0
    assert not int(ignored.split()[1], 16) & 1 << signal.SIGPIPE - 1
    assert done.returncode == 4
    assert "the command exited with 7" in done.stdout


@kernel
def test_a_signal_reaches_the_command(spawn):
    command = [FASTPATH, "check", "--", "sh", "-c", "echo started; exec sleep 600"]
    process = spawn(command, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "started\n"
    process.terminate()
    assert "ended by signal 15" in process.communicate()[0]
    assert process.returncode == 4


@kernel
def test_a_missing_command_cannot_run(check):
    done = check("--", "./missing")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("fastpath: cannot run ./missing (No such file or directory)")


def test_a_python_built_without_pidfd_open_is_refused_in_words(check, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; del os.pidfd_open")
    done = check("--", "touch", "started", PYTHONPATH=str(tmp_path))
    assert done.returncode == 2
    assert "without os.pidfd_open; make the virtual environment with" in done.stderr
    assert not (tmp_path / "started").exists()


@kernel
def test_without_privileges_the_command_never_starts(check, tmp_path):
    without = [peer("setpriv"), "--bounding-set=-sys_admin,-bpf,-perfmon"]
    done = check("--", "touch", "started", prefix=without)
    assert done.returncode == 2
    assert "sudo" in done.stderr
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--", "nothing to run"),
        ("--min-ratio 90 true", "from 0 to 1"),
        ("--min-ratio nan true", "from 0 to 1"),
        ("--min-bytes lots true", "not a size"),
        ("--baseline missing.json true", "cannot read missing.json"),
        ("--baseline /etc/passwd true", "is no baseline"),
        ("--baseline /dev/zero true", "larger than"),
        ("--save missing/good.json true", "cannot save to"),
        ("--user no-such-user true", "there is no user"),
    ],
)
def test_bad_arguments(check, arguments, complaint):
    done = check(*arguments.split())
    assert done.returncode == 2
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


@kernel
def test_half_of_the_bytes_gzipped_is_a_ratio_of_one_half(check, tmp_path):
    for name in "sent.bin", "zipped.txt":
        (tmp_path / name).write_bytes(b"some words " * ((40 << 20) // 11))
    (tmp_path / "settings").write_text(".txt\n\n1")
    port = free_port()
    urls = " ".join(f"-o /dev/null 127.0.0.1:{port}/{name}" for name in ("sent.bin", "zipped.txt"))
    server = f"{build_go('static')} {port} {tmp_path} settings"
    script = f"{server} & {peer('curl')} -s --retry 20 --retry-connrefused {urls}; kill $!"
    done = check("--json", "--program", "static", "--", "sh", "-c", script)
    outcome = json.loads(done.stdout)
    assert (done.returncode, outcome["ratio"]) == (1, pytest.approx(0.5, abs=0.005))
    assert "checksum" not in outcome["programs"][0]["diagnosis"]["summary"]
    sources = {s["travels"]: s["endings"] for s in outcome["programs"][0]["sources"]}
    assert sources == {"fast": [".bin"], "copied": [".txt"]}
