"""The two signs of a regression, and a rule's minimum: each is weighed over a spell. Pure."""

from collections import Counter, deque
from typing import Literal

from fastpath.monitor.accounting.outlets import Output, Way
from fastpath.monitor.detection import constants as c
from fastpath.monitor.detection.habits import Habits
from fastpath.monitor.detection.policy import Policy

Signal = Literal["new_copier", "displacement", "minimum"]
# A "pending" spell shows its signal, and only lacks bytes or time.
Ruling = Literal["regressed", "pending", "open", "harmless"]

MAX_SHOWN_READINGS = 120


class Spell:
    """It lasts while its suspect bytes exceed a share of all. A quiet second changes nothing."""

    def __init__(self, signal: Signal, fresh: bool, now: float) -> None:
        self.signal = signal
        self.fresh = fresh  # it began before the deployment was seen to be fast
        self.since = self.last_bad = self.last = now
        self.bad = self.fast = self.peers = 0  # readings; its own fast bytes, and others'
        self.last_fast = 0
        self.suspect = self.total = self.excess = self.pause = 0.0
        self.copied = Counter[Way]()
        self.blamed = Counter[Way]()
        self.outputs: deque[tuple[float, Output]] = deque(maxlen=MAX_SHOWN_READINGS)

    def add(self, suspect: float, total: float, tolerance: float, now: float) -> None:
        self.last = now
        self.suspect += suspect
        self.total += total
        self.excess += suspect - tolerance * total
        if suspect > tolerance * total:
            self.bad += 1
            self.pause, self.last_bad = max(self.pause, now - self.last_bad), now

    def note(
        self, output: Output, fast: int, peers: int, copied: Counter[Way], blamed: Counter[Way]
    ) -> None:
        self.fast, self.last_fast = self.fast + fast, fast
        self.peers += peers
        self.copied += copied
        self.blamed += blamed
        self.outputs.append((self.last, output))

    @property
    def share(self) -> float:
        return self.suspect / self.total

    @property
    def seconds(self) -> float:
        return self.last - self.since + 1

    def held(self, seconds: float, until: float) -> bool:
        return until - self.since >= seconds - 0.25  # readings are a second apart, give or take

    def latest(self) -> list[Output]:
        """Without a first reading, which may have begun well."""
        return [output for _, output in self.outputs][len(self.outputs) >= c.LEAST_READINGS :]

    def shown(self) -> Output:
        shown = Output()
        for output in self.latest():
            shown.add(output)
        return shown

    @property
    def shown_seconds(self) -> float:
        return self.last - self.outputs[0][0] + (len(self.outputs) < c.LEAST_READINGS)


def rule(spell: Spell, habits: Habits, policy: Policy, now: float) -> Ruling:
    enough = spell.suspect >= policy.evidence * (1 if spell.bad > 1 else c.LONE_READING_EVIDENCE)
    steady = spell.bad >= c.LEAST_READINGS
    long_hold = policy.thresholds.hold_seconds
    if spell.signal == "minimum":
        held = steady and spell.held(long_hold, spell.last_bad)
        return "regressed" if enough and held else "pending"

    if spell.signal == "new_copier":
        found, whole, wait = _is_new(spell, habits, policy), spell.share >= c.WHOLE_SHARE, 0.0
    else:
        # Downloads that pause have not stopped, until the pause outlasts those seen before.
        wait = c.LULL_MARGIN * habits.lull
        ruling, whole = _displacement(spell, habits, policy)
        if ruling == "harmless" and spell.held(max(wait, long_hold), spell.last):
            return "harmless"
        found = ruling == "regressed"
    bouncing = is_bounce(spell)
    hold = policy.thresholds.deployment_hold_seconds
    hold = hold if bouncing else policy.thresholds.lost_hold_seconds
    if not (whole and spell.fresh):
        hold = max(long_hold, hold if spell.fresh or not bouncing else 0)
    if whole and spell.signal == "new_copier":
        held = spell.held(hold, now)
    else:
        held = steady and spell.held(max(hold, wait), spell.last_bad)
    return ("regressed" if enough and held else "pending") if found else "open"


def is_bounce(spell: Spell) -> bool:
    bounced = sum(weight for way, weight in spell.blamed.items() if way.how == "bounced")
    return 2 * bounced >= spell.blamed.total()


def _is_new(spell: Spell, habits: Habits, policy: Policy) -> bool:
    """A known copier that vanished as this one came has only changed its chunk."""
    kinds = {way[:2] for way in spell.blamed}
    gone = (w for way, w in habits.copied.items() if way[:2] in kinds and not spell.copied[way])
    unchanged = habits.share(sum(gone)) * c.COPIER_GROWTH * (spell.share < c.WHOLE_SHARE)
    return spell.share - unchanged >= policy.copier_share * c.SHARE_SLACK


def _displacement(spell: Spell, habits: Habits, policy: Policy) -> tuple[Ruling, bool]:
    """Whether copied bytes rose in place of fast ones, and whether those have all but stopped."""
    seconds, drop = spell.seconds, policy.thresholds.ratio_drop * c.SHARE_SLACK
    usual, pace = habits.fast.rate, (spell.fast + spell.peers) / seconds
    fall = usual - pace
    # Beside healthy instances, one that sends nothing fast has stopped too.
    alone = spell.peers > 0 and spell.fast <= c.KNOWN_SHARE * spell.total
    stopped = alone or pace <= c.STOPPED_PACE * usual
    grown, spell.blamed = _risen(spell, habits, fall)
    kept_pace = fall < drop * usual / (1 if seconds >= c.YOUNG_SECONDS else 2) and not alone
    resumed = not spell.blamed and spell.last_fast >= c.PAUSED_PACE * usual
    if kept_pace or resumed or grown < drop * spell.total / seconds:
        return "harmless", False
    # Young habits cannot tell chance from change, unless the change is there in every second.
    telling = habits.fast.seconds >= c.YOUNG_SECONDS or spell.bad >= c.SHARE_SLACK * seconds
    # Nor have they seen how long the downloads pause.
    ended = stopped and (telling or spell.fresh or seconds >= c.YOUNG_SECONDS)
    chance = habits.fast.chance(seconds) * (2 if any(map(habits.knows, spell.blamed)) else 1)
    least_fall = max(drop * usual, grown * c.SHARE_SLACK**2, chance)
    # Generated replies can slow the downloads beside them, so those must all but stop.
    telling &= any(way.how in ("bounced", "rebuffered") for way in spell.blamed) or (
        spell.fresh and fall >= c.WHOLE_SHARE * usual
    )
    displaced = ended or (telling and fall >= least_fall)
    return "regressed" if displaced and spell.blamed else "open", stopped


def _risen(spell: Spell, habits: Habits, fall: float) -> tuple[float, Counter[Way]]:
    """By how much a second the copiers have risen, and those that rose enough to replace `fall`."""
    grown, blamed = 0.0, Counter[Way]()
    for kind in {_kind(way) for way in spell.copied}:
        ways = {way: weight for way, weight in spell.copied.items() if _kind(way) == kind}
        before = sum(weight for way, weight in habits.copied.items() if _kind(way) == kind)
        before /= habits.fast.seconds
        rise = sum(ways.values()) / spell.seconds - before
        if rise < before * ((c.MEMORY_GROWTH if kind[0] is None else c.COPIER_GROWTH) - 1):
            continue
        grown += rise
        doubtful = any(habits.knows(way) or way.how in ("estimated", "memory") for way in ways)
        in_place = fall * c.KNOWN_IN_PLACE * doubtful
        if spell.fresh:  # a deployment may leave it far slower than what it replaced
            beyond_chance = max(2 * habits.slow.chance(spell.seconds), c.MEMORY_GROWTH * before)
            # Not so writes from memory, which cost little: where known, they are API replies.
            replies = kind[0] is None and any(map(habits.knows, ways))
            in_place = min(in_place, max(beyond_chance, in_place / 2 * replies))
        # A few large files can make any copier look busy.
        sustained = not doubtful or rise * spell.seconds >= c.DOUBTFUL_LUMPS * habits.lump
        if sustained and rise >= max(fall * c.LEAST_IN_PLACE, in_place):
            blamed.update(ways)
    return grown, blamed


def _kind(way: Way) -> tuple[str | None, bool]:
    return way.route, way.how == "bounced"
