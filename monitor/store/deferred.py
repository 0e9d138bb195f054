"""Writes of rows that change all the time, deferred to stay within a budget. Pure."""

from collections.abc import Container

from fastpath.monitor.store.rows import Write

# A commit rewrites whole pages of each table and index, twice, so only large ones are cheap.
BATCH_BYTES = 768 << 10
BYTES_A_READING = 4 << 10
MIN_READINGS_APART = 10
MAX_HELD_BYTES = 16 << 20


class DeferredWrites:
    """The latest write of each row, with the row that has waited longest first."""

    def __init__(self) -> None:
        self._held: dict[object, Write] = {}
        self._bytes = 0
        self._readings_to_wait = 0

    def __len__(self) -> int:
        return len(self._held)

    def hold(self, write: Write) -> None:
        earlier = self._held.get(write.key)
        self._bytes += write.size - (earlier.size if earlier else 0)
        self._held[write.key] = write

    def discard(self, key: object) -> None:
        if write := self._held.pop(key, None):
            self._bytes -= write.size

    def discard_services(self, service_ids: Container[object]) -> None:
        for write in list(self._held.values()):
            if write.service_id in service_ids:
                self.discard(write.key)

    def take_due(self, writable: bool) -> list[Write]:
        """Call it once a reading. When memory is at its limit, the budget gives way."""
        self._readings_to_wait -= 1
        excess = self._bytes - MAX_HELD_BYTES
        if not self._held or (excess <= 0 and (self._readings_to_wait > 0 or not writable)):
            return []
        before = self._bytes
        batch = self._take(max(BATCH_BYTES, excess))
        self._readings_to_wait = max(MIN_READINGS_APART, (before - self._bytes) // BYTES_A_READING)
        return batch

    def take_all(self) -> list[Write]:
        return self._take(self._bytes)

    def _take(self, size: int) -> list[Write]:
        batch, left = [], self._bytes - size
        while self._held and self._bytes > left:
            batch.append(next(iter(self._held.values())))
            self.discard(batch[-1].key)
        return batch
