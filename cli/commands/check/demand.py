"""What a run of `check` must meet, and which of its bytes are judged."""

from fnmatch import fnmatchcase

from msgspec import Struct

from fastpath.monitor.records import FlowKey, Route

MAX_DROP = 0.05


class Demand(Struct, kw_only=True):
    min_ratio: float
    min_bytes: int
    min_fast_bytes: int = 0
    program: str | None = None
    route: Route | None = None
    port: int | None = None
    max_drop: float = MAX_DROP

    def covers(self, key: FlowKey) -> bool:
        """`other` bytes have no route, and are covered by any."""
        route, port = key
        return (route is None or self.route in (None, route)) and self.port in (None, port)

    def names(self, program: str) -> bool:
        return self.program in (None, program) or fnmatchcase(program, self.program or "")
