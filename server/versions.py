"""Tells one content of a file from another, without reading either."""

import hashlib
import io
import math
import os
import time

MAX_DATED_FILES = 4096


class OpenFile:
    """A file that is being served, with its status when it was opened."""

    def __init__(self, fd: int, status: os.stat_result, real_path: bytes) -> None:
        self.stream = io.FileIO(fd)
        self.status = status
        self._checked = status, real_path

    def close(self) -> None:
        self.stream.close()

    def version(self) -> bytes:
        """A writer can keep the size and restore the mtime, but cannot choose the ctime."""
        status = self.status
        facts = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return hashlib.blake2s(b"%d %d %d %d" % facts, digest_size=8).hexdigest().encode()

    def was_written(self) -> bool:
        """Whether its bytes may have changed since the last check."""
        (before, old_path), now = self._checked, os.fstat(self.stream.fileno())
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            return True
        if now.st_ctime_ns == before.st_ctime_ns:
            return False
        # Replacing it by a rename moves the ctime too, as chmod does, and harms no download.
        path = os.readlink(b"/proc/self/fd/%d" % self.stream.fileno())
        self._checked = now, path
        return path == old_path and _attributes(now) == _attributes(before)


class Dates:
    """Remembers the dates given to the latest files, to notice one that names two versions.

    That is the strong validator of RFC 9110, section 8.8.2.2.
    """

    def __init__(self) -> None:
        self._files: dict[bytes, tuple[bytes, int, float]] = {}

    def of(self, path: bytes, version: bytes, status: os.stat_result) -> tuple[int, bool]:
        """The file's date, and whether it is later than that of every earlier version served."""
        now = time.time()
        date = int(min(status.st_mtime, now))
        last_version, last_date, superseded = self._files.pop(path, (version, date, -math.inf))
        if version != last_version:
            superseded = max(superseded, last_date)
        if date <= superseded:  # curl and wget compare dates themselves, and need a later one
            date = int(min(status.st_ctime, now))
        self._files[path] = version, date, superseded
        if len(self._files) > MAX_DATED_FILES:
            del self._files[next(iter(self._files))]
        return date, date > superseded


def _attributes(status: os.stat_result) -> tuple[int, ...]:
    return status.st_nlink, status.st_mode, status.st_uid, status.st_gid
