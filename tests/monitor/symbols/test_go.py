"""Go's runtime is the oracle: the same addresses must get the same names."""

import json
import os
import re
import shutil
import struct
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from fastpath.monitor.diagnosis.culprit import find_culprit
from fastpath.monitor.records import Culprit, Frame, Stack
from fastpath.monitor.symbols.symbolizer import Symbolizer
from tests.support.programs import CACHE, PROGRAMS, build_go, go_toolchain, peer

STRIPPED = ("-ldflags=-s -w",)
PIE = ("-buildmode=pie", "-ldflags=-s -w")
SOURCE = PROGRAMS / "callers.go"
COPY_LINE = SOURCE.read_text().partition("// the copy")[0].count("\n") + 1

both_toolchains = pytest.mark.parametrize("toolchain", ["debian", "current"])


def assert_resolves(symbolizer, pid, report):
    ((frames, _),) = symbolizer.resolve(pid, [tuple(report["stack"])]).result()
    assert frames == tuple(Frame(**frame) for frame in report["frames"])
    assert len(frames) > len(report["stack"]), "io.Copy should have been inlined"
    assert find_culprit([Stack(side="read", frames=frames, weight=1)], "go") == Culprit(
        wrapper="main.(*countingReader).Read", caller="main.serve", location=f"{SOURCE}:{COPY_LINE}"
    )


@both_toolchains
@pytest.mark.parametrize(
    "flags", [STRIPPED, pytest.param(PIE, marks=pytest.mark.full)], ids=["stripped", "pie"]
)
def test_names_and_lines_agree_with_the_runtime(symbolizer, reporting, toolchain, flags):
    pid, report = reporting(build_go("callers", *flags, toolchain=toolchain))
    assert_resolves(symbolizer, pid, report)

    places = list(report["places"].items())[::4]
    resolved = symbolizer.resolve(pid, [(int(pc),) for pc, _ in places]).result()
    assert len(places) > 50
    for (_, expected), (frames, _) in zip(places, resolved, strict=True):
        # The runtime shortens the type arguments of a generic function.
        function = re.sub(r"\[.*\]", "[...]", frames[0].function)
        assert function == re.sub(r"\[.*\]", "[...]", expected["function"])
        assert (frames[0].file, frames[0].line) == (expected["file"], expected["line"])


@both_toolchains
def test_build_id_and_toolchain(symbolizer, reporting, toolchain):
    binary = build_go("callers", *STRIPPED, toolchain=toolchain)
    pid, report = reporting(binary)
    info = symbolizer.inspect(pid).result()
    notes = subprocess.check_output([peer("readelf"), "-n", binary], text=True)
    if gnu := re.search(r"Build ID: (\w+)", notes):
        assert info.build_id == gnu[1]
    else:
        go = subprocess.check_output([peer("go"), "tool", "buildid", binary], text=True)
        assert info.build_id == go.strip()
    assert (info.is_go, info.toolchain) == (True, report["version"])


@both_toolchains
def test_binary_replaced_on_disk(symbolizer, reporting, tmp_path, toolchain):
    path = shutil.copy(build_go("callers", *STRIPPED, toolchain=toolchain), tmp_path / "app")
    pid, report = reporting(path)
    shutil.copy("/bin/true", tmp_path / "next")
    (tmp_path / "next").rename(path)
    assert symbolizer.inspect(pid).result().is_go
    assert_resolves(symbolizer, pid, report)


@pytest.mark.kernel
def test_binary_in_another_mount_namespace(symbolizer, reporting, tmp_path):
    shutil.copy("/bin/true", tmp_path / "app")
    script = 'mount -t tmpfs none "$1" && cp "$2" "$1/app" && exec "$1/app"'
    binary = build_go("callers", *PIE)
    pid, report = reporting(peer("unshare"), "--mount", "sh", "-c", script, "sh", tmp_path, binary)
    assert_resolves(symbolizer, pid, report)


@both_toolchains
def test_binary_without_section_headers(symbolizer, reporting, tmp_path, toolchain):
    path = shutil.copy(build_go("callers", *STRIPPED, toolchain=toolchain), tmp_path / "app")
    with open(path, "r+b") as file:
        for offset, length in (0x28, 8), (0x3C, 4):  # e_shoff; e_shnum and e_shstrndx
            file.seek(offset)
            file.write(bytes(length))
    pid, report = reporting(path)
    assert symbolizer.inspect(pid).result().toolchain == report["version"]
    assert_resolves(symbolizer, pid, report)


def test_pointers_left_to_the_loader(symbolizer, reporting, tmp_path):
    """lld writes a PIE's pointers only as relocations, and leaves zeros in the data."""
    path = shutil.copy(build_go("callers", *PIE), tmp_path / "app")
    with open(path, "r+b") as file:
        elf = ELFFile(file)
        (relocations,) = (s.data() for s in elf.iter_sections("SHT_RELA") if s["sh_size"] > 1000)
        loaded = [segment.header for segment in elf.iter_segments("PT_LOAD")]
        for address, _, _ in struct.iter_unpack("<QQQ", relocations):
            segment = next(s for s in loaded if 0 <= address - s.p_vaddr < s.p_filesz)
            file.seek(address - segment.p_vaddr + segment.p_offset)
            file.write(bytes(8))
    assert_resolves(symbolizer, *reporting(path))


@pytest.mark.full
@both_toolchains
@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_externally_linked(symbolizer, reporting, tmp_path, toolchain, mode):
    environment = os.environ | {"GOCACHE": str(CACHE / "go"), "CGO_ENABLED": "1"}
    flags = [f"-buildmode={mode}", "-ldflags=-s -w -linkmode=external", "-o", tmp_path / "app"]
    subprocess.run([go_toolchain(toolchain), "build", *flags, SOURCE], env=environment, check=True)
    assert_resolves(symbolizer, *reporting(tmp_path / "app"))


def test_an_eager_request_outlives_its_process(spawn):
    process = spawn([build_go("callers", *PIE)], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    report = json.loads(process.stdout.readline())
    with Symbolizer() as symbolizer:
        symbolizer.eager = True
        symbolizer.inspect(os.getpid())  # The request waits behind this, while the worker starts.
        future = symbolizer.resolve(process.pid, [tuple(report["stack"])])
        process.kill()
        process.wait()
        assert future.result()[0].frames == tuple(Frame(**frame) for frame in report["frames"])
