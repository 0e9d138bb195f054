"""Where bytes came from. Folders are untrusted text, and no file's own name is among them."""

from typing import Literal

from msgspec import Struct

# The bytes of `memory` were written with no read or mapped file behind them. Those of `unknown`
# were read on another thread.
SourceKind = Literal["file", "upstream", "clients", "memory", "unknown"]
Travel = Literal["fast", "copied", "both"]

FAST_SHARE = 0.95  # of a source's bytes must go one way for it to be fast, or copied


def travel_of(ratio: float) -> Travel:
    if ratio >= FAST_SHARE:
        return "fast"
    return "copied" if ratio <= 1 - FAST_SHARE else "both"


class SourceShare(Struct, kw_only=True):
    """A source as it is shown. Its share and ratio are estimates, from so many samples."""

    kind: SourceKind
    name: str  # "/srv/www/history/**", "10.0.0.7:8080" or "clients"
    endings: list[str] = []  # of its files, the heaviest first; "" for those without one
    small: bool = False  # all its files are of 64 KiB or less
    port: int | None = None
    share: float  # of the port's fast bytes and copies' weight
    ratio: float
    travels: Travel
    samples: int

    @property
    def title(self) -> str:
        """Reads on from "bytes" or "traffic"."""
        if self.kind != "file":
            return f"from {self.name}"
        endings = [ending or "no short ending" for ending in self.endings]
        details = ", ".join([*endings, "small files"] if self.small else endings)
        return f"{self.name} ({details})" if details else self.name

    def describe(self) -> str:
        share = f"{self.share:.0%}" if self.share >= 0.01 else "under 1%"
        return f"{self.title}, {share} of the bytes"


class SourceGroup(Struct, kw_only=True, gc=False):
    """What is known of one folder and ending, or of one upstream."""

    kind: SourceKind
    path: tuple[str, ...] = ()  # its folders, or its address; "**" stands for many siblings
    ending: str | None = None  # None where its bytes were not sampled
    small: bool = False
    weight: float  # of its fast bytes and its copies; in a baseline, it fades
    ratio: float
    variance: float = 0.0  # of the ratio, from one reading to the next
    samples: int = 0
    readings: int = 1  # in which it had bytes
    longest_pause: int = 0  # readings in a row in which it was not fast
    burst: float = 0.0  # its mean weight in a reading in which it was copied; it does not fade
    since: int = 0  # the number of the deployment that set its ratio
    accepted: bool = False

    @property
    def travels(self) -> Travel:
        return travel_of(self.ratio)
