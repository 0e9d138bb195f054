"""A passing run of `check`, kept in a file for later runs to be compared with."""

import contextlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from fastpath.base.quantities import size
from fastpath.cli.commands.check.launch import User
from fastpath.cli.errors import CommandError
from fastpath.cli.output.findings import Finding

MAX_BYTES = 64 << 20
MAX_PROGRAMS = 256  # the busiest


class GoodRun(Struct, kw_only=True):
    format: Literal["fastpath-check-1"]
    programs: list[Finding]


def load(path: str) -> list[Finding]:
    remedy = "make it with `fastpath check --save`."
    try:
        with open(path, "rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise CommandError(f"{path} is larger than {size(MAX_BYTES)}", remedy)
        return msgspec.json.decode(text.decode(json.detect_encoding(text)), type=GoodRun).programs
    except OSError as error:
        raise CommandError(f"cannot read {path} ({error.strerror})", remedy) from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CommandError(f"{path} is not a saved run ({error})", remedy) from error


def is_same_file(path: str, other: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)


def require_room(path: str) -> None:
    """Fail before the command runs, and not after."""
    target = Path(path)
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise CommandError(f"cannot save to {path}", "name a file in a folder that exists.")


def save(path: str, programs: Sequence[Finding], owner: User | None) -> None:
    """An earlier file is replaced whole or not at all. Under sudo, it is the invoking user's."""
    run = GoodRun(format="fastpath-check-1", programs=list(programs[:MAX_PROGRAMS]))
    try:
        with contextlib.ExitStack() as on_failure:
            descriptor, partial = tempfile.mkstemp(dir=Path(path).parent)
            on_failure.callback(os.unlink, partial)
            with open(descriptor, "wb") as file:
                file.write(msgspec.json.encode(run) + b"\n")
                os.fchmod(descriptor, 0o644)
                if owner:
                    os.fchown(descriptor, owner.uid, owner.gid)
            os.replace(partial, path)
            on_failure.pop_all()
    except OSError as error:
        raise CommandError(
            f"cannot save to {path} ({error.strerror})", "name another file."
        ) from error
