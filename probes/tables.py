"""BPF maps, read in batches or in place: BCC's own iteration makes two system calls an entry."""

import ctypes
import errno
import mmap
import operator
import os
import struct
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from fastpath.probes.abi import LINE_BYTES
from fastpath.probes.errors import ProbeError
from fastpath.probes.library import load_bcc
from fastpath.probes.programs import bpf, new_flat_array

_BATCH_BYTES = 64 << 10
_LEAST_BATCH = 64  # entries; the kernel needs room for all those of a bucket
_FEW = 512  # entries, which may be read one by one
_LOOKUP, _NEXT_KEY, _LOOKUP_AND_DELETE = 1, 4, 21
_LOOKUP_BATCH, _LOOKUP_AND_DELETE_BATCH = 24, 25
_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}


class _Batch(ctypes.Structure):
    """The batch commands' part of `union bpf_attr`. BCC 0.18 does not offer them."""

    _fields_ = (
        ("start", ctypes.c_void_p),
        ("cursor", ctypes.c_void_p),
        ("keys", ctypes.c_void_p),
        ("values", ctypes.c_void_p),
        ("count", ctypes.c_uint32),
        ("map", ctypes.c_uint32),
    )


def _limit(table: Any) -> int:
    """BCC 0.18's tables have no `max_entries`."""
    return int(load_bcc().lib.bpf_table_max_entries_id(table.bpf.module, table.map_id))


def unpacker(layout: Any, *names: str) -> Callable[[Any], Iterator[tuple[int, ...]]]:
    """Gives these unsigned fields of each entry of an array, in a quarter of ctypes' time."""
    form, end, in_order = "=", 0, sorted(names, key=lambda name: getattr(layout, name).offset)
    for field in (getattr(layout, name) for name in in_order):
        form += f"{field.offset - end}x{_UNSIGNED[field.size]}"
        end = field.offset + field.size
    entries = struct.Struct(f"{form}{ctypes.sizeof(layout) - end}x").iter_unpack
    as_named = operator.itemgetter(*map(in_order.index, names))
    return lambda array: map(as_named, entries(array))


def enlarge(module: Any, name: str) -> None:
    """Gives a FLAT_ARRAY its true size, under the descriptor that BCC knows and will close."""
    table = module[name.encode()]
    size = ctypes.sizeof(table.Leaf) * LINE_BYTES
    fd = new_flat_array(name, size)
    os.dup2(fd, table.map_fd, inheritable=False)
    os.close(fd)
    table.Leaf = ctypes.c_ubyte * size


class Mapped:
    """An array whose memory this process shares with the kernel."""

    def __init__(self, module: Any, name: str) -> None:
        table = module[name.encode()]
        self.limit: int = _limit(table)
        self.Leaf: Any = table.Leaf
        self._fd: int = table.map_fd
        self._parts: list[mmap.mmap] = []

    def map(self, first: int, count: int) -> mmap.mmap:
        """That many entries. The first must start a page."""
        size = ctypes.sizeof(self.Leaf)
        try:
            part = mmap.mmap(self._fd, count * size, offset=first * size)
        except OSError as error:
            raise ProbeError(
                f"cannot map the probes' counters ({error.strerror})", "run `fastpath doctor`."
            ) from error
        part.madvise(mmap.MADV_DONTFORK)  # a child may give up its privileges
        self._parts.append(part)
        return part

    def close(self) -> None:
        for part in self._parts:
            part.close()


class Table:
    """A hash map."""

    # The kernel skips kprobes on a CPU while a task there is in a lookup, even a preempted task.
    # A batch is in one for all its walk over the empty buckets, but a search for a key is not.
    spares_kprobes: ClassVar[bool] = False

    def __init__(self, module: Any, name: str) -> None:
        table = module[name.encode()]
        self.name = name
        self.limit: int = _limit(table)
        self.Key: Any = table.Key
        self.Leaf: Any = table.Leaf
        self._fd: int = table.map_fd
        self._lib = load_bcc().lib
        self._last_size = 0

    def get(self, key: Any) -> Any:
        leaf = self.Leaf()
        missing = self._lib.bpf_lookup_elem(self._fd, self._key(key), ctypes.byref(leaf))
        return None if missing else leaf

    def put(self, key: Any, value: int) -> bool:
        leaf = ctypes.byref(self.Leaf(value))
        return not self._lib.bpf_update_elem(self._fd, self._key(key), leaf, 0)

    def delete(self, key: Any) -> bool:
        return not self._lib.bpf_delete_elem(self._fd, self._key(key))

    def read(self) -> tuple[Any, Any]:
        """Every key and every value, as two ctypes arrays."""
        return self._entries(_LOOKUP, _LOOKUP_BATCH)

    def drain(self) -> tuple[Any, Any]:
        """Like `read`, and removes what it returns."""
        return self._entries(_LOOKUP_AND_DELETE, _LOOKUP_AND_DELETE_BATCH)

    def _key(self, key: Any) -> Any:
        return ctypes.byref(self.Key(key) if isinstance(key, int) else key)

    def _entries(self, single: int, batch: int) -> tuple[Any, Any]:
        few = self._few_keys() if self.spares_kprobes and self._last_size < _FEW else None
        keys, leaves = self._batches(batch) if few is None else self._singly(single, few)
        self._last_size = len(keys) // ctypes.sizeof(self.Key)
        return (
            (self.Key * self._last_size).from_buffer(keys),
            (self.Leaf * self._last_size).from_buffer(leaves),
        )

    def _few_keys(self) -> set[bytes] | None:
        """None if there are many. The walk starts again when the kernel deletes its last key."""
        key, found = self.Key(), set[bytes]()
        request = (ctypes.c_uint64 * 3)(self._fd, 0, ctypes.addressof(key))
        for _ in range(_FEW):
            if not self._finds(_NEXT_KEY, request):
                return found
            found.add(bytes(key))
            request[1] = ctypes.addressof(key)
        return None

    def _singly(self, command: int, wanted: set[bytes]) -> tuple[bytearray, bytearray]:
        key, leaf = self.Key(), self.Leaf()
        keys, leaves = bytearray(), bytearray()
        request = (ctypes.c_uint64 * 3)(self._fd, *map(ctypes.addressof, (key, leaf)))
        for raw in wanted:
            ctypes.memmove(ctypes.byref(key), raw, len(raw))
            if self._finds(command, request):
                keys += raw
                leaves += bytes(leaf)
        return keys, leaves

    def _finds(self, command: int, request: Any) -> bool:
        failed = bpf(command, request)
        if failed and (code := ctypes.get_errno()) != errno.ENOENT:
            raise ProbeError(
                f"cannot read the {self.name} map ({os.strerror(code)})", "run `fastpath doctor`."
            )
        return not failed

    def _batches(self, command: int) -> tuple[bytearray, bytearray]:
        room = max(_LEAST_BATCH, _BATCH_BYTES // ctypes.sizeof(self.Leaf))
        key_room, leaf_room = (self.Key * room)(), (self.Leaf * room)()
        keys, leaves = bytearray(), bytearray()
        cursor = ctypes.c_uint32()
        batch = _Batch(None, *map(ctypes.addressof, (cursor, key_room, leaf_room)), map=self._fd)
        while True:
            batch.count = room
            more = self._finds(command, batch)
            keys += memoryview(key_room)[: batch.count]
            leaves += memoryview(leaf_room)[: batch.count]
            if not more:
                return keys, leaves
            batch.start = batch.cursor
