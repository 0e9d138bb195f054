"""The dashboard's logins that were ended before their time, and the codes that begin one."""

import hashlib
import secrets
import threading
import time
from collections.abc import Mapping

import msgspec

from fastpath.monitor.errors import MonitorError
from fastpath.monitor.records import LINK_SECONDS, Role
from fastpath.monitor.store.folder import StateFolder
from fastpath.monitor.store.notices import Notices

FILE = "ended-logins"
ROLES = ("admin", "read")
MAX_ENDED = 1000  # for each role
MAX_NAME = 64
MAX_CODES = 100


class LoginCodes:
    """Each logs in once. Being in memory, they end with a restart, and work on a full disk."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unused: dict[bytes, tuple[Role, float]] = {}  # by digest; the oldest first

    def issue(self, role: Role) -> str:
        code = secrets.token_urlsafe(24)
        with self._lock:
            self._unused[_digest(code)] = role, _now() + LINK_SECONDS
            if len(self._unused) > MAX_CODES:
                del self._unused[next(iter(self._unused))]
        return code

    def redeem(self, code: str) -> Role | None:
        with self._lock:
            role, expires = self._unused.pop(_digest(code), (None, 0.0))
        return role if _now() < expires else None


def _digest(code: str) -> bytes:
    """So that the time of a look-up tells nothing of a code."""
    return hashlib.sha256(code.encode()).digest()


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class EndedLogins:
    """When each was issued, by its name: `ROLE.RANDOM`.

    A role's own name stands for all of its logins up to that time. Past the limit the oldest are
    folded into it, so an ended login never returns, and a reader cannot end an administrator's.
    It has a file of its own, which outlives a damaged database.
    """

    def __init__(self, folder: StateFolder, notices: Notices) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        try:
            stored = folder.read(FILE)
            self._ended = {} if stored is None else msgspec.json.decode(stored, type=dict[str, int])
        except (OSError, ValueError):
            notices.add(f"{folder.path / FILE} is unreadable, so every earlier login is ended.")
            self._ended = dict.fromkeys(ROLES, int(time.time()) - 1)

    def end(self, logins: Mapping[str, int]) -> dict[str, int]:
        """Add these, on disk before it returns. Returns all that are ended."""
        if any(len(name) > MAX_NAME or name.partition(".")[0] not in ROLES for name in logins):
            raise MonitorError("that is not a login", "log out through the dashboard.")
        with self._lock:
            if logins:
                for name, issued in logins.items():
                    self._ended[name] = max(issued, self._ended.get(name, 0))
                for role in ROLES:
                    self._fold(role)
                self._save()
            return dict(self._ended)

    def _fold(self, role: str) -> None:
        names = [name for name in self._ended if name.startswith(f"{role}.")]
        for name in sorted(names, key=self._ended.__getitem__)[:-MAX_ENDED]:
            self._ended[role] = max(self._ended.pop(name), self._ended.get(role, 0))

    def _save(self) -> None:
        try:
            self._folder.write(FILE, msgspec.json.encode(self._ended))
        except OSError as error:
            raise MonitorError(
                f"cannot write {FILE} ({error.strerror})", "check the state folder's disk."
            ) from error
