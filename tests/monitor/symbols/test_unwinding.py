"""readelf is the oracle of the rules, and real threaded programs of the whole."""

import random
import re
import struct
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from fastpath.monitor.records import Frame
from fastpath.monitor.symbols.binary import Binary
from fastpath.monitor.symbols.frame_cache import FrameCache
from fastpath.monitor.symbols.frames import Named
from fastpath.monitor.symbols.messages import Rule
from fastpath.monitor.symbols.sandbox import Sandbox
from fastpath.monitor.symbols.unwinding import MAX_DEPTH, unwind
from fastpath.probes.readings import IN_REGISTER, Snapshot
from tests.support.programs import peer
from tests.support.stacks import build_stacked


def library(name):
    return subprocess.check_output([peer("g++"), f"-print-file-name={name}"], text=True).strip()


BINARIES = {
    "libc": lambda: library("libc.so.6"),
    "libstdc++": lambda: library("libstdc++.so"),
    "static": lambda: build_stacked("-static"),
    "arm64": lambda: build_stacked("-static", "-mbranch-protection=standard", arm64=True),
}


def rows_by_readelf(path):
    """Each row's address and its cells, by column."""
    command = [peer("readelf"), "--debug-dump=frames-interp,no-follow-links", path]
    for entry in subprocess.check_output(command, text=True).split("\n\n"):
        title, *table = re.sub(r" \(\w+\)", "", entry).strip().splitlines() or [""]
        if table and (span := re.search(r" FDE .*\.\.(\w+)", title)):
            columns, *rows = map(str.split, table)
            by_address = {int(row[0], 16): dict(zip(columns, row, strict=True)) for row in rows}
            yield from (row for row in by_address.items() if row[0] < int(span[1], 16))


def expected(cells):
    cfa = re.fullmatch(r"(r?sp|rbp|x29)([+-]\d+)", cells["CFA"])
    saved = cells.get("ra", "u"), cells.get("rbp", cells.get("x29", "u"))
    if not cfa or not all(re.fullmatch(r"u|c[+-]\d+", cell) for cell in saved):
        return None
    places = (None if cell == "u" else int(cell[1:]) for cell in saved)
    return Rule("sp" not in cfa[1], int(cfa[2]), *places)


@pytest.mark.parametrize("name", BINARIES)
def test_rules_agree_with_readelf(name):
    with open(path := BINARIES[name](), "rb") as file:
        binary, elf = Binary(file.fileno()), ELFFile(file)
        text = elf.get_section_by_name(".text").header
    rows = random.Random(1).sample(list(rows_by_readelf(path)), 500)
    # readelf prints "u" both for a return address that is undefined, and for one in its register.
    rows = [
        row for row in rows if row[1]["CFA"] != "exp" and (name == "arm64" or row[1]["ra"] != "u")
    ]
    found = [binary.rule(address + 1 - text.sh_addr + text.sh_offset) for address, _ in rows]
    assert found == [expected(cells) for _, cells in rows]
    assert sum(rule is not None for rule in found) > 450


def test_the_worker_survives_damaged_entries(tmp_path):
    program, chance, workers = build_stacked("-pie"), random.Random(2), []
    with open(program, "rb") as file:
        sections = {section.name: section.header for section in ELFFile(file).iter_sections()}
    text, first, last = (sections[name] for name in (".text", ".eh_frame_hdr", ".eh_frame"))
    offsets = list(range(text.sh_offset, text.sh_offset + text.sh_size, 32))
    sandbox, answers = Sandbox(workers.append), set()
    try:
        for number in range(40):
            image = bytearray(program.read_bytes())
            for _ in range(4):
                at = chance.randrange(first.sh_offset, last.sh_offset + last.sh_size)
                struct.pack_into("<I", image, at, chance.choice([0, 2**32 - 1, number]))
            (damaged := tmp_path / str(number)).write_bytes(image)
            with open(damaged, "rb") as file:
                reply = sandbox.ask(file.fileno(), "rules", offsets)
            assert (reply.failure, len(reply.rules)) == (None, len(offsets))
            answers.add(tuple(reply.rules))
    finally:
        sandbox.stop()
    assert len(workers) == 1 < len(answers)


def generated(chance):
    """Calls in every kind of frame, with what older calls left between. Gives rules and stack."""
    rules, code, frames = {}, {}, {}
    top, frame_pointer_at = 0, IN_REGISTER
    for address in range(1, chance.randint(2, MAX_DEPTH)):
        cfa, kind = top + 8 * chance.randint(6, 40), chance.randrange(4)
        code[top] = chance.randint(1, 99)
        if kind < 2:
            rules[address] = Rule(False, cfa - top, -8, -16 if kind else None)
            frame_pointer_at = cfa - 16 if kind else frame_pointer_at
        elif kind == 2:
            rules[address] = Rule(True, 16, -8, -16)
            frames[frame_pointer_at] = frame_pointer_at = cfa - 16
        else:
            rules[address] = Rule(True, -8, -8, None, realigned=True)
            frames[cfa - 40] = cfa
            frames[frame_pointer_at] = frame_pointer_at = cfa - 32
        code[cfa - 8], top = address + 1, cfa
    return rules, Snapshot(1, code, frames)


@pytest.mark.parametrize("seed", range(5))
def test_a_missing_word_shortens_a_stack_and_never_changes_it(seed):
    chance = random.Random(seed)
    for _ in range(100):
        rules, whole = generated(chance)
        addresses, trail = unwind(whole, rules.get)
        assert addresses == tuple(range(1, len(rules) + 2))

        cache = FrameCache()
        cache.put(7, whole, Named((Frame("known"),), trail))
        kept = (
            {place: word for place, word in words.items() if chance.random() < 0.97}
            for words in (whole.code, whole.frames)
        )
        fewer, _ = unwind(partial := Snapshot(1, *kept), rules.get)
        assert fewer == addresses[: len(fewer)]
        assert bool(cache.get(7, partial)) == (fewer == addresses)
        assert cache.get(8, whole) is None
