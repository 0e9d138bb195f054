"""Commits and modules, from real binaries that are built in a real repository."""

import os
import subprocess

import pytest

from fastpath.monitor.diagnosis.changes import what_changed
from fastpath.monitor.records import Build, Culprit, Release
from fastpath.monitor.symbols.binary import Binary
from tests.support.programs import go_toolchain, peer

MAIN = 'package main\nimport "example.com/trace"\nfunc main() { trace.Start() }\n'


def built(folder, toolchain, version):
    """Vendored, so that a module has a version without a proxy."""
    files = {
        "go.mod": f"module example.com/site\ngo 1.19\nrequire example.com/trace {version}\n",
        "main.go": MAIN,
        ".gitignore": "site\n",
        "vendor/modules.txt": f"# example.com/trace {version}\n## explicit\nexample.com/trace\n",
        "vendor/example.com/trace/trace.go": "package trace\nfunc Start() {}\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = [peer("git"), "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", version]:
        subprocess.run([*git, *step], check=True)
    command = [go_toolchain(toolchain), "build", "-ldflags=-s -w", "-o", "site"]
    subprocess.run(command, cwd=folder, env=os.environ | {"GOFLAGS": ""}, check=True)
    with open(folder / "site", "rb") as binary:
        build = Binary(binary.fileno()).info().build
    assert build.commit == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    return Release(build=build)


@pytest.mark.parametrize("toolchain", ["debian", "current"])
def test_a_new_commit_and_a_new_version_of_a_module(tmp_path, toolchain):
    good, bad = (built(tmp_path, toolchain, version) for version in ("v1.2.0", "v1.3.0"))
    changed = what_changed(good, bad, Culprit(wrapper="example.com/trace.(*writer).Write"))
    assert changed.describe() == [
        ("Module", "example.com/trace v1.2.0 → v1.3.0, which holds the culprit"),
        ("Commit", f"{good.build.commit[:12]} → {bad.build.commit[:12]}"),
    ]
    assert what_changed(good, good, None).describe() == []


@pytest.mark.parametrize(
    ("function", "module"),
    [
        ("z.io/otel/http.(*w).Write", "z.io/otel/http"),
        ("z.io/otel/httpx.(*w).Write", "z.io/otel"),
        ("z.io/otel.Wrap[a.io/m1.T].func1", "z.io/otel"),
        ("z.io/yaml%2ev3.(*w).Write", "z.io/yaml.v3"),
        ("main.(*w).Write", None),
    ],
)
def test_the_module_that_holds_the_culprit_comes_first(function, module):
    paths = [*(f"a.io/m{n}" for n in range(9)), "z.io/otel", "z.io/otel/http", "z.io/yaml.v3"]
    good, bad = (Release(build=Build(modules=dict.fromkeys(paths, v))) for v in ("v1", "v2"))
    changed = what_changed(good, bad, Culprit(wrapper=function))
    assert [m.path for m in changed.modules if m.holds_culprit] == ([module] if module else [])
    assert changed.modules[0].path == (module or "a.io/m0")
    assert len(changed.modules) + changed.more_modules == len(paths)


def test_nothing_is_called_added_where_the_good_modules_are_unknown():
    bad = Release(build=Build(commit="abc", modules={"a.io/m": "v1"}))
    assert what_changed(Release(number=3), bad, None).describe() == []
