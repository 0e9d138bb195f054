"""Sizes and durations as people write them."""

import re

KIB = 1024

_SIZE = re.compile(r"(\d{1,19}(?:\.\d{1,9})?) ?(?:([kmgt])(i?)(b?)|b?)", re.IGNORECASE | re.ASCII)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_TERM = re.compile(r"(\d{1,12}(?:\.\d{1,9})?) ?(ms|min|[smhdw]) ?", re.ASCII)


def parse_size(text: str, kilobyte: int = 1000) -> int:
    """K, M, G and T are binary, as KiB is. KB, MB, GB and TB are powers of `kilobyte`."""
    if not (match := _SIZE.fullmatch(text)):
        raise ValueError(f"{text!r} is not a size; write it like 65536, 512KiB or 1.5GiB")
    number, prefix, binary, suffix = match.groups()
    base = kilobyte if suffix and not binary else KIB
    return round(float(number) * float(base ** " kmgt".index((prefix or " ").lower())))


def parse_seconds(text: str) -> float:
    """A bare number is seconds."""
    if text and not _TERM.sub("", text):
        return sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text))
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a duration; write it like 30, 90s or 1h30m") from None


def size(count: float) -> str:
    for unit in "B", "KiB", "MiB", "GiB", "TiB":
        if count < KIB or unit == "TiB":
            break
        count /= KIB
    return f"{count:.{0 if count >= 100 else 1}f}".removesuffix(".0") + f" {unit}"


def cores(amount: float) -> str:
    """Never rounded to nothing: light traffic can cost several times what it did."""
    if amount < 0.001:
        return "under 0.001 cores"
    return f"{amount:.{2 if amount >= 0.01 else 3}f} cores"
