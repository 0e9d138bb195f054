"""The stacks of stacked.c, in a form that a guest can write down."""

import ctypes
import struct
import sys
from itertools import takewhile

from fastpath.monitor.symbols.binary import Binary
from fastpath.monitor.symbols.unwinding import unwind
from fastpath.probes.tables import Table
from tests.support.programs import build_c

MARKS = (b"hush7", struct.pack("<Q", 0x401001))
_LOADED_AT = 0x400000  # a static program

# The program's own functions, innermost first, as it reads.
CALLERS = {
    **{way: [way, "serve"] for way in ("small", "huge", "two_buffers", "variable", "realigned")},
    **{way: [way, "serve"] for way in ("pointed_at", "in_register")},
    "deep": ["small", *["recurse"] * 30, "deep", "serve"],
    "out_of_reach": ["out_of_reach"],
}


def build_stacked(*flags, arm64=False):
    compiler = "aarch64-linux-gnu-gcc" if arm64 else "gcc"
    return build_c("stacked", "-O2", "-w", *flags, compiler=compiler)


def own(functions):
    """Without the C library's at either end."""
    first = next((at for at, name in enumerate(functions) if name in CALLERS), len(functions))
    return list(takewhile(lambda name: name not in ("start_thread", None), functions[first:]))


def callers(program, samples):
    """The distinct stacks of a static program, which need not be running."""
    with open(program, "rb") as file:
        binary = Binary(file.fileno())
    found = set()
    for sample in samples:
        addresses, _ = unwind(sample.stack, lambda address: binary.rule(address - _LOADED_AT))
        names = [frame.function for at in addresses for frame in binary.names(at - _LOADED_AT)]
        found.add(tuple(own(names)))
    return sorted(map(list, found))


def every_map(module):
    """The keys and values of all but the stack of vacant slots and the tables of programs."""
    lib = sys.modules["bcc"].lib
    for index in range(lib.bpf_num_tables(ctypes.c_void_p(module.module))):
        name = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)(
            ("bpf_table_name", lib)
        )(module.module, index)
        if name == b"vacancies" or name.endswith(b"sequels"):
            continue
        if "PerCpu" in type(module[name]).__name__:
            yield from (bytes(module[name].getvalue(key)) for key in module[name])
        else:
            yield from map(bytes, Table(module, name.decode()).read())
