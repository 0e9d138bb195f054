"""`check` in a real repository, where a new version of a module hides the file from `io.Copy`."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from fastpath.cli.commands.check import formats, gate
from fastpath.cli.commands.check.checkout import Checkout
from fastpath.cli.commands.check.demand import Demand
from fastpath.cli.output.findings import Finding
from fastpath.monitor.records import Build, Bytes, Culprit, Diagnosis, Flow
from tests.support.programs import CACHE, FASTPATH, MIB, PROGRAMS, go_toolchain, peer

MAIN = """package main
import ("fmt"; "io"; "net"; "os"; "example.com/trace")
func main() {
	listener, _ := net.Listen("tcp", "127.0.0.1:"+os.Args[2])
	fmt.Println("ready")
	for {
		client, _ := listener.Accept()
		file, _ := os.Open(os.Args[3])
		io.Copy(client, trace.Wrap(file))
		client.Close()
	}
}
"""
TRACE = """package trace
import "io"
type counter struct{ io.Reader; n int }
func (c *counter) Read(p []byte) (int, error) { c.n++; return c.Reader.Read(p) }
func Wrap(r io.Reader) io.Reader { return %s }
"""
GO_MOD = "module example.com/site\n\ngo 1.19\n\nrequire (\n\texample.com/trace %s\n)\n"


def module(version, wrapped):
    return {
        "go.mod": GO_MOD % version,
        "vendor/modules.txt": f"# example.com/trace {version}\n## explicit\nexample.com/trace\n",
        "vendor/example.com/trace/trace.go": TRACE % wrapped,
    }


HISTORY = {
    "first": {"main.go": MAIN, ".gitignore": "site\ncopy\n", **module("v1.2.0", "r")},
    "does not build": {"main.go": MAIN + "}"},
    "moves no bytes": {"main.go": MAIN.replace("os.Args[3]", '"/dev/null"')},
    "mended": {"main.go": MAIN},
    "guilty": module("v1.3.0", "&counter{Reader: r}"),
}


def run(repository, *command, **more):
    ours = {name: value for name, value in os.environ.items() if not name.startswith("SUDO_")}
    ours |= {"GOCACHE": str(CACHE / "go"), "GOTOOLCHAIN": "local", "GOFLAGS": "", **more}
    ours |= {"CGO_ENABLED": "0"}
    return subprocess.run(command, cwd=repository, env=ours, capture_output=True, text=True)


def git(repository, *arguments):
    who = "-c", "user.name=a", "-c", "user.email=a@example.com"
    done = run(repository, peer("git"), *who, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "site"
    git(tmp_path, "init", "-q", folder)
    for subject, files in HISTORY.items():
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        git(folder, "add", ".")
        git(folder, "commit", "-qm", subject)
        git(folder, "tag", subject.replace(" ", "-"))
    return folder


@pytest.fixture
def check(file):
    exercise = f"{sys.executable} {PROGRAMS / 'exercise.py'} {file} ./site -"
    script = f"{go_toolchain('debian')} build -trimpath -o site && {exercise}"
    return lambda *flags: [FASTPATH, "check", "--program=site", *flags, "--", "sh", "-c", script]


@pytest.mark.full
@pytest.mark.kernel
def test_bisect_skips_what_does_not_build_or_moves_no_bytes(repository, check):
    git(repository, "bisect", "start", "guilty", "first")
    git(repository, "checkout", "-q", "does-not-build")
    story = git(repository, "bisect", "run", *check("--bisect"))
    log = git(repository, "bisect", "log").splitlines()
    steps = [(line.split()[1], line.partition("] ")[2]) for line in log if line[:2] == "# "]
    assert ("skip:", "does not build") in steps, story
    assert steps[-1] == ("first", "guilty")
    git(repository, "checkout", "-q", "moves-no-bytes")
    assert run(repository, *check("--bisect")).returncode == 125


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--min-ration=1", "--", "true"], 128),
        (["--baseline=missing.json", "--", "true"], 128),
        (["--json", "--format=junit", "--", "true"], 128),
        pytest.param(["--", "./not-in-this-commit"], 125, marks=pytest.mark.kernel),
    ],
)
def test_bisect_blames_no_commit_for_a_check_that_cannot_run(tmp_path, arguments, code):
    done = run(tmp_path, FASTPATH, "check", "--bisect", *arguments)
    assert (done.returncode, "fastpath" in done.stderr) == (code, True)


@pytest.mark.kernel
def test_github_gets_a_table_and_the_go_mod_line(repository, check, tmp_path):
    good, summary = tmp_path / "good.json", tmp_path / "summary.md"
    git(repository, "checkout", "-q", "mended")
    passed = run(repository, *check(f"--save={good}", "--format=junit"))
    suite = ElementTree.fromstring(passed.stdout).find("testsuite")
    assert (passed.returncode, suite.get("failures"), suite.get("errors")) == (0, "0", "0")

    git(repository, "checkout", "-q", "guilty")
    command = check(f"--baseline={good}", "--format=github")
    failed = run(repository, *command, GITHUB_STEP_SUMMARY=str(summary))
    annotation = failed.stdout.splitlines()[-1]
    assert annotation.startswith("::error title=site left the fast path,file=go.mod,line=6::")
    assert "trace.(*counter).Read" in annotation
    assert failed.returncode == 1
    assert "| `site` | 1.000 → 0.000 | 1.000 → 0.000 | 40 MiB → 0 B |" in summary.read_text()


def finding(name="site", fast=0, **culprit):
    moved = Bytes(fast=fast, bounced=8 * MIB - fast)
    flow = Flow(route="file_to_socket", port=80, bytes=moved)
    diagnosis = Diagnosis(verdict="bouncing", summary="", culprit=Culprit(**culprit))
    unknown = dict.fromkeys(("runtime", "toolchain", "build_id", "ratio", "chunk_bytes"))
    empty = {"pids": [], "syscalls": [], "stacks": [], "unseen": []}
    build = Build(modules={"example.com/trace": "v1.3.0"})
    known = {"program": name, "bytes": moved, "diagnosis": diagnosis, "flows": [flow]}
    return Finding(build=build, **known, **unknown, **empty)


@pytest.mark.parametrize(
    ("culprit", "line"),
    [
        ({"location": "{root}/main.go:9"}, ("main.go", 9)),
        ({"location": "example.com/site/main.go:9"}, ("main.go", 9)),
        ({"location": "{root}/main.go:9", "wrapped_at": "{root}/main.go:4"}, ("main.go", 4)),
        ({"location": "/go/pkg/mod/example.com/trace@v1.3.0/trace.go:4"}, ("go.mod", 6)),
        ({"location": "/usr/lib/go/src/cmd/main.go:9"}, None),
        ({"location": "{root}/main.go:9", "found_by": "undecided"}, None),
        ({"location": f"{__file__}:1"}, None),
        ({"location": "{root}/\0" + "x" * 5000 + ":1"}, None),
    ],
)
def test_the_guilty_line_is_in_the_checkout_or_is_left_out(repository, culprit, line):
    culprit = {key: value.format(root=repository) for key, value in culprit.items()}
    assert Checkout(repository / "vendor").guilty_line(finding(**culprit)) == line


def test_a_name_stays_text_in_every_format(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "::error::a|b`\n::warning,%0A <img> @all \x1b\ufffe"
    demand, good = Demand(min_ratio=0, min_bytes=1), finding(name, fast=8 * MIB)
    outcome = gate.judge(demand, [finding(name)], 0, {}, [good])
    assert outcome.failing == [name]

    html = MarkdownIt().enable("table").render(formats.markdown(outcome, {name: good}))
    page = ElementTree.fromstring(f"<body>{html}</body>")
    first, *figures = page.iter("td")
    assert (first[0].text[:12], len(figures)) == ("::error::a|b", 5)
    assert page.find(".//img") is None

    stop, *_, resume, annotation = formats.github(outcome, {name: good}).splitlines()
    assert resume == f"::{stop.removeprefix('::stop-commands::')}::"
    assert annotation.startswith("::error title=%3A%3Aerror%3A%3Aa|b`\\n%3A%3Awarning%2C%250A ")

    failure = ElementTree.fromstring(formats.junit(outcome, {name: good})).find(".//failure")
    assert "1.000 → 0.000" in failure.text


def test_no_proof_is_an_error_and_never_a_pass():
    outcome = gate.judge(Demand(min_ratio=0.9, min_bytes=MIB), [], 0, {})
    error = ElementTree.fromstring(formats.junit(outcome, {})).find(".//testcase/error")
    assert error.get("type") == "too_little_traffic"
    assert "::error title=fastpath check::only 0 B was relayed" in formats.github(outcome, {})
    assert formats.markdown(outcome, {}).startswith("# fastpath check: FAIL")
