"""What a shared store is: documents by key, each replaced only by one who has read it."""

from typing import NamedTuple, Protocol

from fastpath.monitor.errors import MonitorError

TIMEOUT_SECONDS = 5


class Stored(NamedTuple):
    data: bytes | None  # None where there is none; cut just after the limit of a document
    version: str | None


class StoreError(MonitorError):
    """The store cannot be reached, or refuses."""


class SharedStore(Protocol):
    def read(self, key: str) -> Stored: ...

    def write(self, key: str, data: bytes, version: str | None) -> bool:
        """False if another has written since that version was read."""
