"""A folder of documents, which may be on a network file system."""

import contextlib
import errno
import fcntl
import hashlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from fastpath.monitor.baselines.document import MAX_BYTES
from fastpath.monitor.sharing.stores import Stored, StoreError

_MODE = 0o664  # the daemon's uid may differ among hosts, which then share a group


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, key: str) -> Stored:
        with self._explained("read"):
            try:
                with open(self._path / key, "rb", opener=_open_plainly) as file:
                    data = file.read(MAX_BYTES + 1) or b""
            except FileNotFoundError:
                self._path.stat()  # a share that is not mounted is not an empty one
                return Stored(None, None)
        return Stored(data, hashlib.sha256(data).hexdigest())

    def write(self, key: str, data: bytes, version: str | None) -> bool:
        lock_path = self._path / ".lock"
        with self._explained("write to"), open(lock_path, "ab", opener=_open_plainly) as lock:
            with contextlib.suppress(PermissionError):  # another user made it
                os.fchmod(lock.fileno(), _MODE)
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.read(key).version != version:
                return False
            partial = self._path / f".{secrets.token_hex(8)}"
            try:
                with open(partial, "xb") as file:
                    os.fchmod(file.fileno(), _MODE)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(self._path / key)
            finally:
                partial.unlink(missing_ok=True)
        return True

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "mount or make that folder, and let the daemon's user write to it."
            if error.errno == errno.EROFS:
                remedy = (
                    f"under systemd, add ReadWritePaths=-{self._path} to [Service] with"
                    " `systemctl edit fastpath`, and restart it."
                )
            raise StoreError(f"cannot {verb} {self._path} ({error.strerror})", remedy) from error


def _open_plainly(path: str, flags: int) -> int:
    """Other hosts write here, so follow no link and wait for no pipe."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, _MODE)
