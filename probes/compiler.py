"""Compiles the BPF sources for this kernel, scope and engine."""

import contextlib
import ctypes
import mmap
import os
import re
import resource
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fastpath.probes import abi, btf, code_cache
from fastpath.probes.architectures import this_architecture
from fastpath.probes.errors import ProbeError
from fastpath.probes.features import Features
from fastpath.probes.layout import straighten
from fastpath.probes.library import load_bcc
from fastpath.probes.programs import bind_casts, bind_values, swap_maps
from fastpath.probes.scope import Scope
from fastpath.probes.tables import enlarge

_SOURCES = Path(__file__).with_name("bpf")
# BCC rewrites map calls in its main file only, so the parts are joined instead of included.
_BODY = (
    *("idioms", "maps", "loads", "shares", "sockets", "descriptors", "tls", "scope", "processes"),
    *("timing", "buffers", "runs", "callers", "ticks", "stacks", "spans", "chatter", "origins"),
    *("offers", "lanes", "tallies", "pipes", "accounting", "sandboxes", "syscalls", "names"),
    *("mappings", "sources", "addresses", "walks", "snapshots", "start_files"),
)
# io_uring has its own copy of each sequel, on its own maps, since it may interrupt the other.
_RING_COPIES = {"on_ring_spans": "on_more_spans", "on_ring_sample": "on_sample"}
_RING_MAPS = (b"sequels", b"unfinished", b"offer_rooms", b"naming_rooms")
_FLAT_ARRAY = re.compile(r"^FLAT_ARRAY\((\w+)", re.M)
_FUNCTION_BODY = re.compile(r"(?<=\))\n\{\n.*?^\}$", re.M | re.S)
_HOT = ("on_sys_exit", "on_return", "on_any_return")
_FLAGS = (
    "-fno-strict-aliasing",  # like the kernel, the sources read through pointers of other types
    "-g0",  # this and the next halve the time to compile
    *("-Xclang", "-disable-llvm-passes"),  # BCC runs the optimiser itself afterwards
)
_TASK_HELPERS = {"CURRENT_TASK_HELPER": 158, "TASK_REGS_HELPER": 175}  # unknown to an older BCC
_INITIAL_PID_NAMESPACE = 0xEFFFFFFC


@dataclass(frozen=True)
class Build:
    """Compiled, with its maps made and nothing loaded yet."""

    module: Any  # BCC's
    functions: dict[str, bytes]
    features: Features  # those that it uses

    def code(self, function: str) -> bytes:
        if function in _RING_COPIES:
            maps = self.module
            swaps = {maps[name].map_fd: maps[b"ring_" + name].map_fd for name in _RING_MAPS}
            return swap_maps(self.code(_RING_COPIES[function]), swaps)
        flat = {int(name): self.module[name.name.lower().encode()].map_fd for name in abi.Flat}
        code = bind_values(self.functions[function], flat)
        if not self.features.cast:
            return code
        return bind_casts(straighten(code) if function in _HOT else code, self.features.cast)


def compile_probes(
    engine: str, scope: Scope, limits: abi.Limits, types: btf.Types, features: Features
) -> Build:
    source = _joined(*_BODY, "fprobe" if engine == "kprobe" and features.fprobes else engine)
    defines = _architecture(types) | _offsets(types, source) | abi.constants(limits)
    defines |= {
        "WHOLE_HOST": int(scope.whole_host),
        "SEES_SKIPPED_CALLS": int(engine == "tracepoint"),
        "TYPED_REGS": int(engine == "tracepoint" and bool(features.cast)),
        "PREEMPTIBLE": int(features.preemptible),
        "BY_CGROUP": int(bool(scope.cgroups)),
        "SCRATCH_ROOMS": len(abi.SYSCALLS) if engine == "fexit" else 1,
    }
    if features.cast:
        defines |= {"DIRECT_LOADS": 1, "PLAIN_WORDS": types.structure("pt_regs") or 0}
    if features.rings:
        try:
            defines |= _offsets(types, rings := _joined("ring_parts", "rings"))
            defines["COMPLETION_BY_ADDRESS"] = int(features.rings.completion_by_address)
            source += rings
        except ProbeError:
            features = replace(features, rings=None)
    try:
        defines |= _offsets(types, sends := _joined("sends")) | {"PAGE_BYTES": mmap.PAGESIZE}
        source += sends
    except ProbeError:
        features = replace(features, sends=False)
    if types.function("bpf_task_pt_regs"):
        defines |= _TASK_HELPERS
    namespace = os.stat("/proc/self/ns/pid").st_ino
    if namespace != _INITIAL_PID_NAMESPACE:
        defines["PID_NAMESPACE"] = namespace
    with _locked_memory(types):
        flags = [*_FLAGS, *(f"-D{name}={value}" for name, value in sorted(defines.items()))]
        module, functions = _compile_once(source, flags)
        for name in _FLAT_ARRAY.findall(source):
            enlarge(module, name)
    return Build(module, functions, features)


def _joined(*parts: str) -> str:
    return "".join(
        f'#line 1 "{part}.bpf.c"\n' + (_SOURCES / f"{part}.bpf.c").read_text() for part in parts
    )


def _offsets(types: btf.Types, source: str) -> dict[str, int]:
    needed, optional = btf.references(source)
    found = types.offsets(needed | optional)
    if missing := sorted(needed - found.keys()):
        raise ProbeError(
            f"this kernel's BTF lacks {missing[0].replace('__', '.')}",
            "use Linux 5.10 or later with cgroups and PID namespaces, or a newer fastpath.",
        )
    return found


def _architecture(types: btf.Types) -> dict[str, int]:
    architecture = this_architecture()
    compat = _offsets(types, f"task_struct__thread_info thread_info__{architecture.compat_member}")
    return {
        **{f"REGS_ARG{i}": offset for i, offset in enumerate(architecture.arguments)},
        **{f"REGS_{name}": offset for name, offset in architecture.unwinding.items()},
        "SIGNATURE_BITS": architecture.signature_bits,
        "REGS_NUMBER": architecture.number,
        "REGS_WINDOW": architecture.window[0],
        "REGS_WINDOW_BYTES": architecture.window[1],
        "REGS_MODE": architecture.mode[0],
        "MODE_MASK": architecture.mode[1],
        "MODE_NATIVE": architecture.mode[2],
        "REGS_LINK": architecture.link[0],
        "REGS_RESUME": architecture.link[1],
        "REGS_RESTORED": architecture.restored,
        "TIF_SECCOMP": architecture.seccomp_mask,
        "TIF_SYSCALL_EMU": architecture.emulation_mask,
        "KPROBE_ARG0": architecture.kprobe_argument,
        "KPROBE_RESULT": architecture.kprobe_result,
        "COMPAT_FLAGS": sum(compat.values()),
        "COMPAT_MASK": architecture.compat_mask,
    }


def _compile_once(source: str, flags: list[str]) -> tuple[Any, dict[str, bytes]]:
    """BCC's module, and its functions. For code that was kept, it only has to make the maps."""
    key = code_cache.key_of(source, flags)
    if kept := code_cache.get(key):
        module = _compile(_FUNCTION_BODY.sub(";", source), flags)
        swaps = dict(zip(kept.maps, _maps_of(module), strict=True))
        return module, {name: swap_maps(code, swaps) for name, code in kept.functions.items()}
    module, lib = _compile(source, flags), load_bcc().lib
    count = lib.bpf_num_functions(module.module)
    names = (lib.bpf_function_name(module.module, index) for index in range(count))
    functions = {name.decode(): bytes(module.dump_func(name)) for name in names}
    code_cache.put(key, code_cache.Compiled(functions, _maps_of(module)))
    return module, functions


def _maps_of(module: Any) -> list[int]:
    lib, handle = load_bcc().lib, ctypes.c_void_p(module.module)
    indexes = map(ctypes.c_size_t, range(lib.bpf_num_tables(handle)))
    return [lib.bpf_table_fd_id(handle, index) for index in indexes]


def _compile(source: str, flags: list[str]) -> Any:
    """Against the stand-in headers."""
    bcc = load_bcc()
    with _stand_in_headers():
        try:
            return bcc.BPF(text=source.encode(), cflags=flags)
        except Exception as error:  # BCC raises nothing narrower
            raise ProbeError(
                "BCC could not compile the probes or make their maps",
                "see its message above, and run `fastpath doctor`.",
            ) from error


@contextlib.contextmanager
def _locked_memory(types: btf.Types) -> Iterator[None]:
    """Before Linux 5.11, all of a user's maps and programs count against this limit."""
    limit = resource.RLIM_INFINITY
    if types.structure("bpf_map_memory"):
        try:
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
        except ValueError:  # not allowed
            limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
    try:
        yield
    except ProbeError as error:
        if limit == resource.RLIM_INFINITY:
            raise
        raise ProbeError(
            f"{error.cause}, which this kernel counts against {limit >> 10:,} KiB of locked memory",
            "grant CAP_SYS_RESOURCE, or raise the limit to 512 MiB.",
        ) from error


@contextlib.contextmanager
def _stand_in_headers() -> Iterator[None]:
    before = os.environ.get("BCC_KERNEL_SOURCE")
    os.environ["BCC_KERNEL_SOURCE"] = str(_SOURCES / "kernel")
    try:
        yield
    finally:
        if before is None:
            del os.environ["BCC_KERNEL_SOURCE"]
        else:
            os.environ["BCC_KERNEL_SOURCE"] = before
