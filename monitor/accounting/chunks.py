"""The sizes that bouncing reads ask for: a copier's fingerprint."""

from collections.abc import Iterable

from fastpath.monitor.records import ChunkCount


class Chunks:
    """A histogram with four buckets for each power of two, named by its most common size."""

    __slots__ = ("_buckets",)

    def __init__(self, counts: Iterable[ChunkCount] = ()) -> None:
        self._buckets: dict[int, list[int]] = {}
        for count in counts:
            self.add(count.size, count.calls, count.bytes)

    def add(self, size: int, calls: int, moved: int) -> None:
        bucket = self._buckets.setdefault(bucket_of(size), [size, 0, 0, 0])
        # A weighted majority vote, like the kernel's.
        bucket[1] += calls if size == bucket[0] else -calls
        if bucket[1] < 0:
            bucket[:2] = size, -bucket[1]
        bucket[2] += calls
        bucket[3] += moved

    @property
    def most_common(self) -> int | None:
        return _busiest(self._buckets.values())

    def size_of(self, least: int) -> int | None:
        """The most common size from this power of two to the next."""
        within = (b for b in self._buckets.values() if b[0].bit_length() == least.bit_length())
        return _busiest(within) or self.most_common

    def counts(self) -> list[ChunkCount]:
        return [
            ChunkCount(size=size, calls=calls, bytes=moved)
            for size, _, calls, moved in sorted(self._buckets.values())
        ]


def bucket_of(size: int) -> int:
    """The least size in its bucket: its three leading bits, as in the kernel."""
    spare = max(size.bit_length() - 3, 0)
    return size >> spare << spare


def _busiest(buckets: Iterable[list[int]]) -> int | None:
    """A read of a small file asks for its size, so only what carries most bytes is a buffer."""
    rows = list(buckets)
    total = sum(moved for *_, moved in rows)
    return next((size for size, *_, moved in rows if 2 * moved > total), None)
