import json
import signal
import socket
import subprocess
import sys

import pytest

from tests.support import suspects
from tests.support.programs import FASTPATH, PROGRAMS, build_c
from tests.support.suspects import FILE_BYTES, READER, go_suspect, location

pytestmark = pytest.mark.kernel


def explain(spawn, pid, *flags):
    """Returns once the probes are attached. It watches until it is interrupted."""
    command = [FASTPATH, "explain", pid, "--seconds=600", *flags]
    process = spawn(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert process.stderr.readline().startswith("Watching")
    return process


def finish(process):
    process.send_signal(signal.SIGINT)
    output = process.communicate()[0]
    assert process.returncode == 0
    return output


def test_the_verdict_table_stacks_and_fix(spawn, file, tmp_path):
    server, port = suspects.start(spawn, [go_suspect()], "reader", file)
    markdown, folded = tmp_path / "report.md", tmp_path / "stacks.txt"
    process = explain(spawn, server.pid, "--markdown", markdown, "--folded", folded)
    assert sum(suspects.download(port) for _ in range(3)) == 3 * FILE_BYTES
    output = finish(process)

    assert output.startswith(f"suspect (pid {server.pid}, go1.")
    for text in output, markdown.read_text():
        for words in ": bouncing", "never tried", READER, location("reader"), "io.LimitReader":
            assert words in text
    (row,) = (line.split() for line in output.splitlines() if line.startswith("read "))
    # Each download ends with a read that finds the end of the file.
    assert row[1:4] == [f"{3 * (FILE_BYTES // 32768 + 1)}", "0", f"{3 * FILE_BYTES:,}"]
    stacks = dict(line.rsplit(" ", 1) for line in folded.read_text().splitlines())
    assert any(";main.send;io.Copy;" in stack and READER in stack for stack in stacks)
    assert all(int(weight) > 0 for weight in stacks.values())


def test_python_is_sampled_by_time(spawn, file):
    program = [sys.executable, PROGRAMS / "suspect.py"]
    server, port = suspects.start(spawn, program, "copyfileobj", file)
    with suspects.traffic(port, pause=0):
        command = [FASTPATH, "explain", str(server.pid), "--seconds=1", "--python-stacks", "--json"]
        result = json.loads(subprocess.check_output(command))
    assert (result["verdict"], result["ratio"]) == ("bouncing", 0)
    (found,) = result["programs"]
    assert found["diagnosis"]["copier"] == "64 KiB read and sendto in Python"
    assert found["diagnosis"]["culprit"] == {
        "wrapper": None,
        "caller": "deliver",
        "location": location("copyfileobj", "suspect.py"),
        "sampled_by": "time",
        "found_by": "inference",
        "candidates": [],
        "wrapped_in": None,
        "wrapped_at": None,
    }


def test_it_ends_with_an_idle_process(spawn):
    sleeper = spawn(["sleep", "600"])
    process = explain(spawn, sleeper.pid)
    sleeper.kill()
    assert process.communicate()[0].startswith(f"idle: process {sleeper.pid}")
    assert process.returncode == 0


def test_a_process_that_does_not_exist():
    done = subprocess.run([FASTPATH, "explain", str(1 << 22)], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("fastpath: there is no process")


def test_a_process_that_only_reads_is_not_idle(spawn, file):
    script = f"import sys\nfor _ in sys.stdin: open({str(file)!r}, 'rb').read(); print(flush=True)"
    reader = spawn([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process = explain(spawn, reader.pid, "--json")
    reader.stdin.write(b"\n")
    reader.stdin.flush()
    reader.stdout.readline()
    result = json.loads(finish(process))
    assert result["verdict"] == "reading"
    assert result["programs"][0]["read_bytes"] >= FILE_BYTES


def test_a_send_that_began_earlier_is_under_way(spawn, file):
    server, port = suspects.start(spawn, [build_c("causes/mapper")], "sendfile", file)
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.recv(1)
        assert finish(explain(spawn, server.pid)).splitlines()[0].endswith(": sending")
