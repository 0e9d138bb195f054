"""Moves a program's rare blocks to its end, so that the common path is one short stretch of code.

A busy server's own work keeps the probe out of the first cache and the branch predictor, and each
jump over a rare block then costs a miss. LLVM's BPF backend cannot reorder conditional branches,
so it leaves blocks in the order of the source, whatever `__builtin_expect` says.
"""

from dataclasses import dataclass
from itertools import pairwise

from fastpath.probes.abi import RARE_MARK
from fastpath.probes.programs import INSTRUCTION, LOAD_WIDE

_CLASS, _JUMPS = 0x07, (0x05, 0x06)
_TEST = 0xF0
_GOTO, _CALL, _EXIT = 0x05, 0x85, 0x95
# == and !=, > and <=, >= and <, and the last two again with signs.
_PAIRS = {0x10: 0x50, 0x20: 0xB0, 0x30: 0xA0, 0x60: 0xD0, 0x70: 0xC0}
_OPPOSITES = _PAIRS | {second: first for first, second in _PAIRS.items()}

_Instruction = tuple[int, int, int, int]


@dataclass
class _Block:
    """Blocks are known by where they began."""

    body: list[_Instruction]
    is_rare: bool = False
    branch: tuple[_Instruction, int] | None = None  # a conditional jump, and its target
    sequel: int | None = None  # where it goes otherwise


def straighten(code: bytes) -> bytes:
    blocks = _blocks(list(INSTRUCTION.iter_unpack(code)))
    order = _order(blocks)
    laid: list[_Instruction] = []
    starts, targets = {}, {}
    for start, following in zip(order, [*order[1:], None], strict=True):
        starts[start] = len(laid)
        laid += blocks[start].body
        for jump, target in _jumps(blocks[start], following):
            targets[len(laid)] = target
            laid.append(jump)
    for at, target in targets.items():
        operation, registers, _, operand = laid[at]
        laid[at] = operation, registers, starts[target] - at - 1, operand
    return b"".join(INSTRUCTION.pack(*instruction) for instruction in laid)


def _blocks(code: list[_Instruction]) -> dict[int, _Block]:
    targets = {
        at: at + 1 + offset
        for at, (operation, _, offset, _) in enumerate(code)
        if operation & _CLASS in _JUMPS and operation not in (_CALL, _EXIT)
    }
    exits = (at for at, instruction in enumerate(code) if instruction[0] == _EXIT)
    starts = sorted({0, *targets.values(), *(at + 1 for at in (*targets, *exits)), len(code)})
    blocks = {}
    for start, end in pairwise(starts):
        block = blocks[start] = _Block(code[start:end], sequel=end)
        block.is_rare = any(op == LOAD_WIDE and word == RARE_MARK for op, *_, word in block.body)
        if block.body[-1][0] == _EXIT:
            block.sequel = None
        elif block.body[-1][0] == _GOTO:
            block.body.pop()
            block.sequel = targets[end - 1]
        elif end - 1 in targets:
            block.branch = block.body.pop(), targets[end - 1]
    return blocks


def _order(blocks: dict[int, _Block]) -> list[int]:
    """What can be reached without a rare block comes first. Each part is in reverse postorder."""
    order: list[int] = []
    entries, seen = [0], set[int]()
    for entry in entries:  # which grows
        part, stack = [], [(entry, False)]
        while stack:
            start, is_done = stack.pop()
            block = blocks[start]
            if is_done:
                part.append(start)
            elif start not in seen and block.is_rare and start != entry:
                entries.append(start)
            elif start not in seen:
                seen.add(start)
                exits = block.sequel, block.branch[1] if block.branch else None
                stack += [(start, True), *((to, False) for to in exits if to is not None)]
        order += reversed(part)
    return order


def _jumps(block: _Block, following: int | None) -> list[tuple[_Instruction, int]]:
    jumps, sequel = [], block.sequel
    if block.branch:
        (operation, registers, _, operand), target = block.branch
        if target == following and operation & _TEST in _OPPOSITES and sequel is not None:
            operation = operation & ~_TEST | _OPPOSITES[operation & _TEST]
            target, sequel = sequel, target
        jumps.append(((operation, registers, 0, operand), target))
    if sequel is not None and sequel != following:
        jumps.append(((_GOTO, 0, 0, 0), sequel))
    return jumps
