"""Straightened code, against the original in a small interpreter."""

import operator
import random

import pytest

from fastpath.probes.abi import RARE_MARK
from fastpath.probes.layout import straighten
from fastpath.probes.programs import INSTRUCTION, LOAD_WIDE

ADD, GOTO, CALL, EXIT = 0x07, 0x05, 0x85, 0x95
TESTS = {0x10: "eq", 0x50: "ne", 0x20: "gt", 0x30: "ge", 0xA0: "lt", 0xB0: "le", 0x40: "and_"}
TESTS |= {0x60: "gt", 0x70: "ge", 0xC0: "lt", 0xD0: "le"}
MARK = [(LOAD_WIDE, 1, 0, RARE_MARK), (0, 0, 0, 0)]


def packed(program):
    return b"".join(INSTRUCTION.pack(*instruction) for instruction in program)


def trace(code, value):
    """The operands of its first additions and calls."""
    program, at, done = list(INSTRUCTION.iter_unpack(code)), 0, []
    while len(done) < 100 and program[at][0] != EXIT:
        operation, _, offset, operand = program[at]
        at += 2 if operation == LOAD_WIDE else 1
        if operation in (ADD, CALL):
            value = (value + operand) % 8
            done.append(operand)
        elif operation == GOTO or (
            operation != LOAD_WIDE and getattr(operator, TESTS[operation & 0xF0])(value, operand)
        ):
            at += offset
    return done


def random_program(chance):
    program, starts, jumps = [], [], []
    for block in range(chance.randint(1, 30)):
        starts.append(len(program))
        program += [(chance.choice([ADD, CALL]), 0, 0, block), *MARK * (chance.random() < 0.3)]
        jump = chance.choice([*TESTS]) | chance.choice([5, 6])
        if end := chance.choice([None, EXIT, GOTO, *[jump] * 7]):
            jumps += [len(program)] * (end != EXIT)
            program.append((end, 0, 0, chance.randrange(8)))
    for at in jumps:
        program[at] = program[at][0], 0, chance.choice(starts) - at - 1, program[at][3]
    return packed([*program, (EXIT, 0, 0, 0)])


@pytest.mark.parametrize("seed", range(3))
def test_it_does_what_it_did(seed):
    chance = random.Random(seed)
    for _ in range(200):
        code = random_program(chance)
        straight = straighten(code)
        assert [trace(straight, n) for n in range(8)] == [trace(code, n) for n in range(8)]


def test_the_common_path_no_longer_jumps():
    rare, common, end = (ADD, 0, 0, 1), (ADD, 0, 0, 2), (EXIT, 0, 0, 0)
    straight = straighten(packed([(0x15, 0, 3, 7), *MARK, rare, common, end]))
    assert straight == packed([(0x55, 0, 2, 7), common, end, *MARK, rare, (GOTO, 0, -6, 0)])
