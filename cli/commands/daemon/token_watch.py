"""Notices that a token in `dashboard.token_dir` was added, replaced or removed."""

import os
import threading
import time


class TokenWatch:
    """It looks from a thread of its own, since the folder's disk may hang."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self._changed = threading.Event()
        self._closed = False
        if folder:
            first = _stamps(folder)  # before the web process reads them
            threading.Thread(target=self._watch, args=[folder, first], daemon=True).start()

    def take_change(self) -> bool:
        changed = self._changed.is_set()
        if changed:
            self._changed.clear()
        return changed

    def close(self) -> None:
        self._closed = True

    def _watch(self, folder: str, before: list[object]) -> None:
        while not self._closed:
            time.sleep(1)
            if (now := _stamps(folder)) != before:
                before = now
                self._changed.set()


def _stamps(folder: str) -> list[object]:
    return [_stamp(os.path.join(folder, name)) for name in ("admin.token", "read.token")]


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_ctime_ns, status.st_size
