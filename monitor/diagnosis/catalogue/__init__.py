"""The known causes of copying and their fixes, with one module a family of programs.

Each module has `CAUSES`, the likeliest first, and `causes(facts)` for those of this program.
"""

from collections.abc import Sequence
from typing import Protocol

from fastpath.monitor.diagnosis.catalogue import (
    general,
    go,
    java,
    kernel,
    native,
    python,
    scripts,
    servers,
    tls,
)
from fastpath.monitor.diagnosis.catalogue.cause import Cause
from fastpath.monitor.diagnosis.facts import Facts

MAX_POSSIBLE = 4


class Family(Protocol):
    @property
    def CAUSES(self) -> Sequence[Cause]: ...

    def causes(self, facts: Facts) -> Sequence[Cause]: ...


# TLS or a refusal explains a copy whatever else is true, and a packaged server is not its language.
FAMILIES: tuple[Family, ...] = (tls, kernel, servers, go, java, python, scripts, native, general)
_OF_SERVERS: tuple[Family, ...] = (tls, kernel, servers, general)


def recognised_cause(facts: Facts) -> Cause | None:
    return next((cause for cause in _causes(facts) if cause.is_recognised(facts)), None)


def possible_causes(facts: Facts) -> list[Cause]:
    return [cause for cause in _causes(facts) if cause.is_possible(facts)][:MAX_POSSIBLE]


def _causes(facts: Facts) -> list[Cause]:
    families = _OF_SERVERS if servers.server_of(facts) else FAMILIES
    return [cause for family in families for cause in family.causes(facts)]
