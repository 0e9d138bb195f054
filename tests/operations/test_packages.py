"""What `scripts/package` builds, judged by the distributions' tools and run from its own files.

test_service.py installs the packages, in a guest.
"""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from elftools.elf.elffile import ELFFile
from packaging.utils import canonicalize_name

from distribution import unused
from distribution.release import PYTHON_MINORS
from tests.guest import userlands
from tests.support import conda, packages
from tests.support.programs import MIB, ROOT, peer

pytestmark = [pytest.mark.timeout(1800), pytest.mark.xdist_group("packages")]
full = pytest.mark.full

SITE = "usr/lib/fastpath/site-packages"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unpack(deb, folder):
    run("dpkg-deb", "--extract", deb, folder)
    return folder


def files(tree):
    return {f"/{p.relative_to(tree)}" for p in tree.rglob("*") if p.is_symlink() or p.is_file()}


@pytest.fixture(scope="module")
def deb():
    return packages.build("deb")


@pytest.fixture(scope="module")
def tree(deb, tmp_path_factory):
    return unpack(deb, tmp_path_factory.mktemp("deb"))


@pytest.fixture(scope="module")
def python(deb, tmp_path_factory):
    """The package's environment, in a copy of its own, since running it leaves byte code."""
    folder = unpack(deb, tmp_path_factory.mktemp("running"))
    (folder / "usr/bin/python3").symlink_to("/usr/bin/python3")
    return folder / "usr/lib/fastpath/bin/python", "-I"


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ("deb --revision 0", {}, "--revision counts from 1"),
        ("deb --base debian", {}, "only for an image"),
        ("rpm", {"PATH": "/nowhere"}, "rpmbuild is missing; install rpm"),
        ("deb", {"SOURCE_DATE_EPOCH": "today"}, "give it in seconds since 1970"),
    ],
)
def test_a_mistake_is_named_before_anything_is_built(tmp_path, arguments, variables, message):
    command = [sys.executable, "-m", "distribution", *arguments.split(), f"--output={tmp_path}"]
    environment = os.environ | variables
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in done.stderr


def test_the_changelog_begins_with_this_version():
    headings = re.findall("^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert headings[0] == packages.VERSION


@full
def test_the_checksums_cover_the_package_and_its_bill(deb):
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=deb.parent)
    assert checked == f"{deb.name}: OK\n{deb.name}.cdx.json: OK\n"


@full
def test_the_bill_is_cyclonedx_and_lists_what_is_bundled_as_it_is_locked(deb, tree):
    text = Path(f"{deb}.cdx.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_5).validate_str(text) is None
    assert (tree / "usr/share/doc/fastpath/sbom.cdx.json").read_text() == text
    components = json.loads(text)["components"]
    records = (path.stem.split("-") for path in (tree / SITE).glob("*.dist-info"))
    bundled = {(canonicalize_name(name), version) for name, version in records}
    listed = {(each["name"], each["version"]) for each in components}
    assert bundled == {*listed, ("fastpath-monitor", packages.VERSION)}
    lock = (ROOT / "requirements/run.lock").read_text()
    for each in components:
        assert f"{each['name']}=={each['version']} " in lock
        assert all(wheel["hashes"][0]["content"] in lock for wheel in each["externalReferences"])


@full
def test_building_again_gives_the_same_bytes(deb, tmp_path, monkeypatch):
    # The cached one may have an earlier commit's time.
    control = subprocess.check_output(["dpkg-deb", "--ctrl-tarfile", deb])
    with tarfile.open(fileobj=io.BytesIO(control)) as archive:
        [time] = {member.mtime for member in archive}
    monkeypatch.setenv("SOURCE_DATE_EPOCH", str(time))
    assert packages.package("deb", f"--output={tmp_path}").read_bytes() == deb.read_bytes()


@full
def test_lintian_finds_no_error_and_no_warning(deb):
    assert run(peer("lintian"), "--allow-root", "--fail-on=error,warning", deb) == ""


@full
def test_the_deb_brings_the_manual_and_the_completions_and_stays_small(tree):
    manual = run("zcat", tree / "usr/share/man/man1/fastpath.1.gz")
    assert f"fastpath {packages.VERSION}" in manual
    completions = list(tree.glob("usr/share/*/*completions*/*fastpath*"))
    assert len(completions) == 3
    assert all("test-alert" in path.read_text() for path in completions)
    assert os.access(tree / "usr/lib/fastpath/bin/py-spy", os.X_OK)
    assert sum(path.lstat().st_size for path in tree.rglob("*")) < 60 * MIB


@full
@pytest.mark.parametrize(("arch", "machine"), [("amd64", "x64"), ("arm64", "AArch64")])
def test_each_compiled_module_is_there_for_every_python_served(tmp_path, arch, machine):
    package = packages.build("deb", *(["--arch=arm64"] if arch == "arm64" else []))
    assert run("dpkg-deb", "--field", package, "Architecture") == f"{arch}\n"
    tree, served = unpack(package, tmp_path), {}
    for path in tree.rglob("*.so"):
        module, minor = re.fullmatch(r"(.*)\.cpython-3(\d+)-.*", str(path)).groups()
        served.setdefault(module, set()).add(int(minor))
    assert any("msgspec" in module for module in served)
    assert [name for name, minors in served.items() if minors != set(PYTHON_MINORS)] == []
    for path in [*tree.rglob("*.so"), tree / "usr/lib/fastpath/bin/py-spy"]:
        with open(path, "rb") as file:
            assert ELFFile(file).get_machine_arch() == machine, path


@full
def test_every_module_imports_without_what_was_left_out(python):
    script = (
        "import importlib, pathlib, fastpath\n"
        "[top] = map(pathlib.Path, fastpath.__path__)\n"
        "for path in top.rglob('*.py'):\n"
        "    if path.stem not in ('__main__', 'pytest_plugin'):\n"
        "        parts = path.relative_to(top.parent).with_suffix('').parts\n"
        "        print(importlib.import_module('.'.join(parts).removesuffix('.__init__')).__file__)"
    )
    imported = run(*python, "-c", script, cwd="/").split()
    assert len(imported) > 100
    assert all(path.startswith(str(python[0].parents[1])) for path in imported)
    site = python[0].parents[1] / "site-packages"
    assert [n for n in unused.LIBRARIES if list(site.glob(f"{n.replace('-', '_')}*"))] == []


def regressions_in_the_demo(*python):
    story = run(*python, "-m", "fastpath.cli", "demo", "--once", "--listen=127.0.0.1:0", cwd="/")
    return story.count("the webhook received BounceRegression")


@full
@pytest.mark.kernel
def test_the_demo_runs_from_the_packages_files(python):
    assert regressions_in_the_demo(*python) == 2


@full
@pytest.mark.kernel
def test_the_same_files_run_on_debian_13s_python_and_bcc(deb, tmp_path):
    newer, root = userlands.debian_13(tmp_path / "newer"), unpack(deb, tmp_path / "root")
    environment = root / "usr/lib/fastpath"
    shutil.copy(newer.python, root / "usr/bin/python3")
    shutil.copy(newer.python.parents[1] / "pyvenv.cfg", environment)
    (root / SITE / "bcc.pth").write_text(f"{newer.tree}/usr/lib/python3/dist-packages\n")
    assert run(environment / "bin/python", "--version").startswith("Python 3.13.")
    assert regressions_in_the_demo(environment / "bin/python", "-I") == 2


@full
@pytest.mark.kernel
@pytest.mark.parametrize(
    ("minor", "system", "bcc"),
    [(PYTHON_MINORS[0], userlands.debian_11, "0.18.0"), (PYTHON_MINORS[-1], None, "")],
    ids=["oldest-as-on-ubuntu-22.04", "newest"],
)
def test_the_same_files_run_on_each_end_of_the_pythons_served(
    deb, tmp_path, monkeypatch, minor, system, bcc
):
    prefix = conda.environment("python", (f"python=3.{minor}",))
    root = unpack(deb, tmp_path / "root")
    (root / "usr/bin/python3").symlink_to(prefix / "bin/python")
    (root / "usr/lib/fastpath/pyvenv.cfg").write_text(f"home = {prefix}/bin\n")
    if system:
        tree = system(tmp_path / "older").tree
        (root / SITE / "bcc.pth").write_text(f"{tree}/usr/lib/python3/dist-packages\n")
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{tree}/usr/lib/x86_64-linux-gnu")
    python = root / "usr/lib/fastpath/bin/python", "-I"
    script = "from fastpath.probes.library import load_bcc; print(load_bcc().__version__)"
    assert run(*python, "-c", script).startswith(bcc)
    assert run(*python, "--version").startswith(f"Python 3.{minor}.")
    assert regressions_in_the_demo(*python) == 2


@full
def test_bench_draws_with_what_is_left_of_rich_and_plotly(python, tmp_path):
    flags = "--size=2M", "--rounds=1", "--no-go", "--only=file", "--chart=chart.html"
    assert "CPU, in ms per GiB" in run(*python, "-m", "fastpath.cli", "bench", *flags, cwd=tmp_path)
    assert '"type":"bar"' in (tmp_path / "chart.html").read_text()


@full
def test_the_rpm_has_the_debs_files_and_names_fedoras_packages(tree, tmp_path):
    rpm = packages.build("rpm")

    def query(*options):
        return run("rpm", f"--dbpath={tmp_path}", "--query", "--package", *options, rpm)

    assert "digests OK" in run("rpm", f"--dbpath={tmp_path}", "--checksig", rpm)
    listing = query("--queryformat=[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES}\n]")
    rows = [line.split(" ", 2) for line in listing.splitlines()]
    assert {owner for _, owner, _ in rows} == {"root"}
    assert {name for mode, _, name in rows if mode[0] != "d"} ^ files(tree) == {
        "/usr/share/doc/fastpath/changelog.Debian.gz",
        "/usr/share/lintian/overrides/fastpath",
        "/usr/share/zsh/vendor-completions/_fastpath",
        "/usr/share/zsh/site-functions/_fastpath",
    }
    assert "python3-bcc >= 0.18" in query("--requires").splitlines()
    assert query("--provides").count("\n") == 2  # itself, and none of the libraries inside


@full
def test_the_image_starts_the_daemon_and_has_all_that_it_imports(tmp_path):
    run("tar", "-xf", packages.image(), "-C", tmp_path)

    def blob(reference):
        path = tmp_path / "blobs" / reference["digest"].replace(":", "/")
        assert hashlib.sha256(path.read_bytes()).hexdigest() == path.name
        return path

    [entry] = json.loads((tmp_path / "index.json").read_text())["manifests"]
    assert entry["annotations"]["org.opencontainers.image.ref.name"] == packages.IMAGE
    manifest = json.loads(blob(entry).read_text())
    config = json.loads(blob(manifest["config"]).read_text())["config"]
    assert config["Cmd"] == ["daemon"]
    assert config["Labels"]["org.opencontainers.image.version"] == packages.VERSION

    root = tmp_path / "root"
    root.mkdir()
    for layer in manifest["layers"]:
        run("tar", "-xf", blob(layer), "-C", root)
    if os.geteuid():
        pytest.skip("chroot needs root")
    inside = peer("chroot"), root
    assert run(*inside, *config["Entrypoint"], "--version") == f"fastpath {packages.VERSION}\n"
    script = (
        "import fastpath.cli.commands.daemon as daemon, fastpath.web.main\n"
        "from fastpath.probes.library import load_bcc\n"
        "import os; print(load_bcc().BPF.__name__, os.path.exists(daemon.__cached__))"
    )
    assert run(*inside, "/usr/lib/fastpath/bin/python", "-IBc", script) == "BPF True\n"
