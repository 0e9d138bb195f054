"""Keeps compiled code until the next boot, since LLVM takes most of a start."""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

import msgspec

FOLDER = Path("/run/fastpath-probes")
MAX_ENTRIES = 32  # of about 200 KiB


class Compiled(msgspec.Struct):
    functions: dict[str, bytes]
    maps: list[int]  # the descriptors that the functions name, in BCC's order


def key_of(source: str, flags: list[str]) -> str:
    return hashlib.sha256(msgspec.msgpack.encode([source, flags])).hexdigest()


def get(key: str, folder: Path = FOLDER) -> Compiled | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if _is_private(folder):
            return msgspec.msgpack.decode((folder / key).read_bytes(), type=Compiled)
    return None


def put(key: str, compiled: Compiled, folder: Path = FOLDER) -> None:
    """Where it may not write, as under the unit, every start compiles."""
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        if not _is_private(folder):
            return
        for old in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True)[MAX_ENTRIES - 1 :]:
            old.unlink()
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(msgspec.msgpack.encode(compiled))
        os.replace(file.name, folder / key)


def _is_private(folder: Path) -> bool:
    """Whoever can write there chooses what the kernel runs."""
    found = folder.lstat()
    return found.st_mode == stat.S_IFDIR | 0o700 and found.st_uid == os.geteuid()
