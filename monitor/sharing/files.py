"""Documents that are given to one host: those of baselines.d, and those that were imported."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from fastpath.monitor.baselines import document, portable
from fastpath.monitor.baselines.document import DocumentError, Entry, Name
from fastpath.monitor.baselines.merging import merge
from fastpath.monitor.config.settings import DEFAULT_CONFIG
from fastpath.monitor.sharing.folder import Folder

MAX_FILE_BYTES = 64 << 20  # a saved run has many programs
MAX_ENTRIES = 2000
MAX_ERRORS = 20


@dataclass
class Files:
    entries: list[tuple[str, Entry]] = field(default_factory=list)  # each with its origin
    errors: list[str] = field(default_factory=list)


def read(path: Path) -> list[Entry]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise DocumentError(f"cannot read {path} ({error.strerror})", "check its name.") from error
    found = document.decode(data, str(path), MAX_FILE_BYTES)
    entries = portable.entries_of(found, str(path))
    if not found.services:  # these were made from its programs, and are not checked yet
        document.decode(document.encode(entries), str(path), MAX_FILE_BYTES)
    return entries


def load(config: str | None, state_dir: str) -> Files:
    """baselines.d lies beside the settings. A bad file is reported, and the others are used."""
    shipped, files = Path(config or DEFAULT_CONFIG).absolute().with_name("baselines.d"), Files()
    for folder in shipped, Imports(state_dir).path:
        for path in sorted(folder.glob("[!.]*.json")):
            origin = f"baselines.d/{path.name}" if folder == shipped else Imports.ORIGIN
            try:
                if not path.is_file():
                    raise DocumentError(f"{path} is not a file", "remove it.")
                entries = read(path)
                if len(files.entries) + len(entries) > MAX_ENTRIES:
                    raise DocumentError(f"{path} is past {MAX_ENTRIES} services", "remove some.")
                files.entries += ((origin, entry) for entry in entries)
            except DocumentError as error:
                files.errors = [*files.errors, str(error)][:MAX_ERRORS]
    return files


class Imports:
    """They are kept, since their service may first run after the daemon's next start."""

    ORIGIN = "an imported file"

    def __init__(self, state_dir: str) -> None:
        self.path = Path(state_dir, "imported")

    def add(self, entry: Entry) -> None:
        with contextlib.suppress(OSError):  # the folder explains its own failure
            self.path.mkdir(exist_ok=True)
        folder, key = Folder(self.path), entry.name.key
        while True:
            data, version = folder.read(key)
            with contextlib.suppress(DocumentError):
                for earlier in document.decode(data or b"", key).services:
                    entry = merge(earlier, entry)
            if folder.write(key, document.encode([entry]), version):
                return

    def remove(self, name: Name) -> None:
        (self.path / name.key).unlink(missing_ok=True)
