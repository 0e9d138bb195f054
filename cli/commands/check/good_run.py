"""A passing run of `check`, kept in a file for later runs to be compared with."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import structs

from fastpath.cli.commands.check.launch import User
from fastpath.cli.errors import CommandError
from fastpath.cli.output.findings import Finding
from fastpath.monitor.accounting.usage import sum_of
from fastpath.monitor.baselines import document, portable
from fastpath.monitor.baselines.document import Entry
from fastpath.monitor.records import Bytes, Diagnosis, Flow, Release
from fastpath.monitor.sharing.files import MAX_FILE_BYTES

MAX_PROGRAMS = 256  # the busiest


def load(path: str) -> list[Finding]:
    """A saved run, or a daemon's export."""
    remedy = "make it with `fastpath check --save`."
    try:
        with open(path, "rb") as file:
            found = document.decode(file.read(MAX_FILE_BYTES + 1), path, MAX_FILE_BYTES)
        return msgspec.convert(found.programs, list[Finding]) or list(map(_as_run, found.services))
    except OSError as error:
        raise CommandError(f"cannot read {path} ({error.strerror})", remedy) from error
    except msgspec.ValidationError as error:
        raise CommandError(f"{path} is not a saved run ({error})", remedy) from error


def _as_run(entry: Entry) -> Finding:
    """An hour of the service's traffic."""
    flows = []
    for outlet in entry.outlets:
        moved = Bytes(*(3600 * rate for rate in structs.astuple(outlet.rate)))
        ratio = outlet.usual_ratio
        flows.append(
            Flow(
                route=outlet.route,
                port=outlet.port,
                bytes=moved,
                ratio=ratio,
                copied_weight=round(moved.fast * (1 - ratio) / ratio) if ratio else 0,
                tls=outlet.tls,
            )
        )
    stacks = [stack for outlet in entry.outlets for stack in outlet.stacks]
    busiest = entry.outlets[0] if entry.outlets else None
    release = busiest.release if busiest else Release()
    return Finding(
        program=entry.program,
        pids=[],
        runtime=None,
        toolchain=busiest.toolchain if busiest else None,
        build_id=release.build_id,
        build=release.build,
        started_at=release.started_at,
        ratio=sum_of(flows).ratio,
        bytes=sum_of(flows).bytes,
        chunk_bytes=None,
        diagnosis=Diagnosis(verdict="fast", summary="", tls=busiest.tls if busiest else None),
        flows=flows,
        syscalls=[],
        stacks=[stack for stack in stacks if stack.moved != "fast"],
        fast_stacks=[stack for stack in stacks if stack.moved == "fast"],
        unseen=[],
    )


def is_same_file(path: str, other: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)


def require_room(path: str) -> None:
    """Fail before the command runs, and not after."""
    target = Path(path)
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise CommandError(f"cannot save to {path}", "name a file in a folder that exists.")


def save(path: str, programs: Sequence[Finding], owner: User | None) -> None:
    """An earlier file is replaced whole or not at all. Under sudo, it is the invoking user's."""
    kept = [structs.replace(program, pids=[]) for program in programs[:MAX_PROGRAMS]]
    runs = msgspec.convert(kept, list[portable.Run], from_attributes=True)
    try:
        with contextlib.ExitStack() as on_failure:
            descriptor, partial = tempfile.mkstemp(dir=Path(path).parent)
            on_failure.callback(os.unlink, partial)
            with open(descriptor, "wb") as file:
                file.write(document.encode(portable.of_runs(runs), kept))
                os.fchmod(descriptor, 0o644)
                if owner:
                    os.fchown(descriptor, owner.uid, owner.gid)
            os.replace(partial, path)
            on_failure.pop_all()
    except OSError as error:
        raise CommandError(
            f"cannot save to {path} ({error.strerror})", "name another file."
        ) from error
