"""Seeded mutations of real binaries: the parser may refuse them, and may do nothing worse."""

import contextlib
import mmap
import random
import struct
import tempfile

import pytest
from elftools.elf.elffile import ELFFile

from fastpath.monitor.symbols import golang
from fastpath.monitor.symbols.elf import Elf
from fastpath.monitor.symbols.messages import MAX_NAME_BYTES
from fastpath.monitor.symbols.pclntab import MalformedError, Pclntab
from fastpath.monitor.symbols.sandbox import Sandbox
from tests.support.programs import build_go

EDGES = [b"\0" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x80" * 8, b"\1\0\0\0"]

both_toolchains = pytest.mark.parametrize("toolchain", ["debian", "current"])


class Recording(bytes):
    """Notes which bytes the parser slices, so that mutations land where they matter."""

    def __getitem__(self, index):
        self.touched.add(index.start if isinstance(index, slice) else index)
        return super().__getitem__(index)


class Traced(Pclntab):
    def _unpack(self, record, start):
        self._image.touched.update(range(start, start + record.size, 4))
        return super()._unpack(record, start)


@contextlib.contextmanager
def mutated(image, places, chance):
    saved = []
    for at in chance.choices(places, k=chance.randint(1, 4)):
        junk = chance.choice([*EDGES, chance.randbytes(1), chance.randbytes(4)])
        saved.append((at, image[at : at + len(junk)]))
        image[at : at + len(junk)] = junk
    yield
    for at, original in reversed(saved):
        image[at : at + len(original)] = original


def load(toolchain):
    path = build_go("callers", "-ldflags=-s -w", toolchain=toolchain)
    with open(path, "rb") as file:
        sections = {s.name: s.header for s in ELFFile(file).iter_sections()}
    return bytearray(path.read_bytes()), sections


def inline_base(image, tmp_path):
    (path := tmp_path / "app").write_bytes(image)
    with open(path, "rb") as file:
        return golang.code(
            Elf(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        ).table._funcdata


@both_toolchains
@pytest.mark.timeout(900)
@pytest.mark.parametrize("rounds", [3000, pytest.param(150_000, marks=pytest.mark.full)])
def test_a_damaged_table_is_refused_or_read(toolchain, rounds, tmp_path):
    image, sections = load(toolchain)
    start, base = sections[".gopclntab"].sh_offset, inline_base(image, tmp_path)
    chance = random.Random(5)
    recording, cases = Recording(image), []
    for _ in range(100):
        pc, recording.touched = chance.randrange(sections[".text"].sh_size), set()
        table = Traced(recording, start)
        table._funcdata = base
        table.frames(pc)
        cases.append((pc, sorted(recording.touched)))

    refused = 0
    for number in range(rounds):
        pc, places = chance.choice(cases)
        with mutated(image, places, chance):
            try:
                table = Pclntab(image, start)
                table._funcdata = base
                if number % 20 == 0:
                    table.find_inline_trees([0, len(image), base])
                frames = table.frames(pc)
            except MalformedError:
                refused += 1
                continue
        assert len(frames) <= 33
        assert all(len(frame.function or "") <= MAX_NAME_BYTES for frame in frames)
    assert rounds / 20 < refused < rounds


@both_toolchains
def test_a_truncated_table_is_refused(toolchain):
    image, sections = load(toolchain)
    start = sections[".gopclntab"].sh_offset
    for length in 0, 3, 71, 72, 4096:
        with pytest.raises(MalformedError):
            Pclntab(bytes(image[: start + length]), start).frames(4096)


@both_toolchains
@pytest.mark.parametrize("rounds", [40, pytest.param(1500, marks=pytest.mark.full)])
def test_the_worker_survives_damaged_headers(toolchain, rounds, tmp_path):
    image, sections = load(toolchain)
    (section_headers,) = struct.unpack_from("<Q", image, 0x28)
    places = [*range(400), *range(section_headers, section_headers + 64 * len(sections), 4)]
    for name in ".go.buildinfo", ".note.go.buildid", ".gopclntab":
        places += range(sections[name].sh_offset, sections[name].sh_offset + 64)
    sites = [sections[".text"].sh_offset + 50_000 * n for n in range(4)]
    chance, workers, readable = random.Random(5), [], 0
    sandbox = Sandbox(workers.append)
    try:
        for _ in range(rounds):
            with mutated(image, places, chance), tempfile.TemporaryFile(dir=tmp_path) as file:
                file.write(image)
                file.flush()
                sandbox.ask(file.fileno(), "info")
                readable += sandbox.ask(file.fileno(), "lines", sites).failure is None
    finally:
        sandbox.stop()
    assert len(workers) == 1
    assert 0 < readable < rounds
