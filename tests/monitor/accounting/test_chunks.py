"""Which sizes of read share a row."""

from fastpath.monitor.accounting.batching import merged
from fastpath.monitor.accounting.chunks import Chunks
from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import Activity, Tally
from tests.support.synthetic import TASK

KIB = 1 << 10


def test_close_sizes_share_a_row_and_others_do_not():
    chunks = Chunks([])
    for kib, calls in (32, 7), (36, 2), (48, 11), (4, 1):
        chunks.add(kib * KIB, calls, kib * KIB * calls)
    assert [(row.size // KIB, row.calls) for row in chunks.counts()] == [(4, 1), (32, 9), (48, 11)]
    assert (chunks.size_of(32 * KIB), chunks.size_of(4 * KIB)) == (48 * KIB, 4 * KIB)
    assert Chunks(chunks.counts()).counts() == chunks.counts()


def test_pooled_readings_keep_them_apart():
    def reading(chunk):
        tally = Tally(Path.BOUNCED, Kind.FILE, Kind.SOCKET, 80, False, chunk, 1, chunk)
        return Activity(TASK, tallies=[tally])

    pooled = merged(reading(32 * KIB), reading(48 * KIB))
    assert [tally.chunk for tally in pooled.tallies] == [32 * KIB, 48 * KIB]
