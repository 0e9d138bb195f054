"""The served folder, and the guarantee that nothing outside it is opened."""

import errno
import os
import stat
from urllib.parse import unquote_to_bytes

from fastpath.server.errors import ServerError
from fastpath.server.versions import OpenFile

WELL_KNOWN = b"/.well-known"


def decode_path(path: bytes) -> bytes:
    """A URL's path, decoded once and without dot segments. ValueError if it leaves the root."""
    decoded = unquote_to_bytes(path)
    if not decoded.startswith(b"/") or b"\0" in decoded:
        raise ValueError("not a path")
    kept: list[bytes] = []
    for segment in decoded.split(b"/"):
        if segment == b"..":
            if not kept:
                raise ValueError("above the root")
            kept.pop()
        elif segment not in (b"", b"."):
            kept.append(segment)
    if decoded.endswith((b"/", b"/.", b"/..")):
        kept.append(b"")
    return b"/" + b"/".join(kept)


def is_hidden(path: bytes) -> bool:
    """Whether a decoded path has a name that starts with a dot, but for RFC 8615's folder."""
    if (path + b"/").startswith(WELL_KNOWN + b"/"):
        path = path[len(WELL_KNOWN) :]
    return b"/." in path


class Root:
    def __init__(self, folder: str) -> None:
        if not os.path.isdir(folder):
            raise ServerError(f"{folder} is not a folder", "give the folder to serve")
        if not os.path.isdir("/proc/self/fd"):
            raise ServerError("paths cannot be checked without /proc", "mount it")
        self._folder = os.fsencode(os.path.join(os.getcwd(), folder))
        self._prefix = self._resolve()

    def open(self, path: bytes) -> OpenFile:
        """Open a regular file by its decoded path, or raise OSError.

        O_PATH pins what the path leads to without opening it, so a FIFO cannot block and a device
        is not touched. The checks and the real open all use that pin, so a link swapped in
        between changes nothing.
        """
        pin = os.open(self._folder + path, os.O_PATH)
        try:
            link = b"/proc/self/fd/%d" % pin
            real_path = os.readlink(link)
            if not self._contains(real_path + b"/"):
                raise FileNotFoundError(errno.ENOENT, "outside the root")
            status = os.fstat(pin)
            if stat.S_ISDIR(status.st_mode):
                raise IsADirectoryError(errno.EISDIR, "a folder")
            if not stat.S_ISREG(status.st_mode):
                raise PermissionError(errno.EACCES, "not a regular file")
            # O_NONBLOCK: another process's lease on the file must not stall every client.
            return OpenFile(os.open(link, os.O_RDONLY | os.O_NONBLOCK), status, real_path)
        finally:
            os.close(pin)

    def _contains(self, real_path: bytes) -> bool:
        if not real_path.startswith(self._prefix):
            self._prefix = self._resolve()  # the root may be a link that a release has switched
        return real_path.startswith(self._prefix)

    def _resolve(self) -> bytes:
        return os.path.join(os.path.realpath(self._folder), b"")
