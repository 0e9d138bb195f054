"""Whether the stacks show a compressor at work. Reads that exceed writes have many causes."""

import re

from fastpath.monitor.diagnosis.facts import Facts
from fastpath.monitor.records import Frame, Stack

# Go's packages that do the work, and not the middleware that may decide against it.
GO_PACKAGES = (
    *(f"compress/{name}." for name in ("flate", "gzip", "zlib", "bzip2", "s2", "zstd")),
    *("/brotli.", "/snappy.", "/pgzip."),
)
_FUNCTION = re.compile(
    r"(^|\.)(de)?compress(_\w+)?$|Compressor\.|^java\.util\.zip\.(Deflater|GZIP)"
)
_PYTHON_MODULE = re.compile(r"/python3[\d.]+t?/(gzip|bz2|lzma)\.py$")
_MIN_SAMPLES = 2


def is_seen(facts: Facts) -> bool:
    if facts.symptom not in ("rebuffered", "from_memory"):
        return False  # What a compressor writes is never the buffer that was read.
    if facts.runtime == "go":
        return facts.shows(*GO_PACKAGES)
    # Samples by time are of the whole process, so a compressor that was there before says nothing.
    healthy = facts.before.stacks if facts.before else ()
    if any(map(_is_compressing, healthy)):
        return False
    return sum(stack.weight for stack in facts.stacks if _is_compressing(stack)) >= _MIN_SAMPLES


def _is_compressing(stack: Stack) -> bool:
    return stack.unit == "samples" and any(map(_compresses, stack.frames))


def _compresses(frame: Frame) -> bool:
    return bool(_FUNCTION.search(frame.function or "") or _PYTHON_MODULE.search(frame.file or ""))
