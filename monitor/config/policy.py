"""What the configuration's rules say about one service, route and port."""

from typing import NamedTuple

from msgspec import structs

from fastpath.monitor.config.globs import any_matches
from fastpath.monitor.config.settings import NEW_COPIER_SHARE, Settings, Thresholds
from fastpath.monitor.records import FlowKey, Service

# Each run of these picks its own way to copy, by file system and flags, so no run is a
# baseline for the next. Other commands are told from services by their short lives.
ONE_OFF_COMMANDS = frozenset(
    ("cat", "cp", "cpio", "dd", "install", "mv", "pv", "rsync", "scp", "tar", "tee")
)

ALLOWANCE = 0.7  # of `new_copier_share`: suspect bytes within it add up to nothing

_DEFAULTS = Thresholds()


class Policy(NamedTuple):
    thresholds: Thresholds
    ignore: bool = False
    accept_until: float = 0.0
    min_ratio: float | None = None
    rules: tuple[int, ...] = ()  # those that matched, counted from 1

    @property
    def evidence(self) -> float:
        return self.thresholds.evidence_mib * (1 << 20)

    @property
    def allowance(self) -> float:
        """Whoever set `ratio_drop` meant it for every kind of regression."""
        limits = self.thresholds
        if limits.new_copier_share:
            return ALLOWANCE * limits.new_copier_share
        untouched = limits.ratio_drop == _DEFAULTS.ratio_drop
        return ALLOWANCE * (NEW_COPIER_SHARE if untouched else limits.ratio_drop)


def policy_for(settings: Settings, service: Service, key: FlowKey) -> Policy:
    """Every rule that matches applies; a later one overrides an earlier one."""
    names = [name for name in (service.name, service.unit, service.workload) if name]
    policy = Policy(settings.detection, any(any_matches(glob, names) for glob in settings.exclude))
    for number, rule in enumerate(settings.rules, 1):
        if rule.matches(names, *key):
            expires = rule.expires.timestamp() if rule.accept and rule.expires else 0.0
            drop = rule.thresholds.get("ratio_drop")
            overrides = ({"new_copier_share": drop} if drop else {}) | rule.thresholds
            policy = Policy(
                structs.replace(policy.thresholds, **overrides),
                policy.ignore or rule.ignore,
                max(policy.accept_until, expires),
                rule.min_ratio or policy.min_ratio,
                (*policy.rules, number),
            )
    named = any(settings.rules[number - 1].service != "*" for number in policy.rules)
    if service.name in ONE_OFF_COMMANDS and not named:
        return policy._replace(ignore=True)
    return policy


class Policies:
    """Those of one set of settings, worked out once, and which of its rules have met traffic."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: dict[tuple[str, FlowKey], Policy] = {}
        self.matched: set[int] = set()

    def of(self, service: Service, key: FlowKey) -> Policy:
        if (service.id, key) not in self._known:
            self._known[service.id, key] = policy_for(self._settings, service, key)
        return self._known[service.id, key]

    def unmatched_rules(self) -> list[str]:
        numbered = enumerate(self._settings.rules, 1)
        return [f"rules[{n}] ({rule.service})" for n, rule in numbered if n not in self.matched]

    def sweep(self) -> None:
        self._known = {}
