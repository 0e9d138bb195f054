"""The answer to each regression: what was measured, and who is at fault."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from fastpath.monitor.accounting.source_names import named
from fastpath.monitor.accounting.source_table import SourceTable, source_of
from fastpath.monitor.accounting.sources import Source
from fastpath.monitor.accounting.usage import Flows, total
from fastpath.monitor.baselines.last_good import usual_ratio
from fastpath.monitor.baselines.observed import Observed
from fastpath.monitor.baselines.places import POOL
from fastpath.monitor.detection.tracks import Case, Track
from fastpath.monitor.diagnosis import answers
from fastpath.monitor.diagnosis.changes import since_last_good
from fastpath.monitor.diagnosis.cost import cores_saved, cores_wasted, cost_of
from fastpath.monitor.diagnosis.facts import Before
from fastpath.monitor.records import (
    Baseline,
    Diagnosis,
    Evidence,
    FlowKey,
    Route,
    SourceShare,
)

REFRESH_SECONDS = 30
MAX_ANSWERS_A_READING = 8  # for one service, so that hundreds of bad instances delay nothing
MAX_SOURCES = 10
LEAST_PART = 0.05  # of a regression's bytes, for a copier's sources to be named


class Answer(NamedTuple):
    case: Case
    evidence: Evidence
    diagnosis: Diagnosis
    route: Route | None  # of most of the suspect copies
    given_at: float
    accused: frozenset[Source]


class Diagnostician:
    """`wait_for_stacks` gives those of some deployment ids a moment to be resolved."""

    def __init__(self, wait_for_stacks: Callable[[list[str]], None] = lambda _: None) -> None:
        self._wait_for_stacks = wait_for_stacks
        self._answers: dict[Case, Answer] = {}

    def explain(self, cases: list[Case], now: float) -> list[Answer]:
        """The latest answer to each. One that finds no time now is left for the next reading."""
        known = {case: self._answers[case] for case in cases if case in self._answers}
        due = [case for case in cases if case not in known]
        due += [case for case, answer in known.items() if _is_stale(answer, now)]
        given, counts = {}, Counter[str]()
        for case in due:
            counts[service := case.track.service.record.id] += 1
            if counts[service] <= MAX_ANSWERS_A_READING:
                given[case] = _answer(case, now)
        # Stacks are resolved while a suspicion holds, so this seldom has to wait.
        unnamed = [c for c, a in given.items() if c not in known and not a.diagnosis.culprit]
        if unnamed:
            self._wait_for_stacks([case.track.deployment.record.id for case in unnamed])
            given |= {case: _answer(case, now) for case in unnamed}
        self._answers = known | given
        return [self._answers[case] for case in cases if case in self._answers]


def _is_stale(answer: Answer, now: float) -> bool:
    suspicion = answer.case.suspicion
    awaits_stacks = not answer.diagnosis.culprit and now - suspicion.since < REFRESH_SECONDS
    if suspicion.last_bad != now:
        return False
    has_spread = not _accused(answer.case) <= answer.accused
    return awaits_stacks or has_spread or now - answer.given_at >= REFRESH_SECONDS


def _accused(case: Case) -> frozenset[Source]:
    least = LEAST_PART * case.suspicion.suspect
    return frozenset(source for source, part in case.suspicion.accused.items() if part >= least)


def _answer(case: Case, now: float) -> Answer:
    track, before, shown = case.track, case.before, case.evidence.shown()
    deployment, port = track.deployment, track.place.key.port
    blamed = [copier for copier, _ in shown.blamed.most_common()]
    routes = {track.place.route, None, *(copier.route for copier in blamed)}
    flows = Flows({FlowKey(r, port): usage for r, usage in shown.usage.items() if r in routes})
    present = total(flows.values())
    rate = present.weight / shown.seconds
    cost_before = before.cpu_ms_per_gib if before else None
    cost_now = None if present.is_shared else present.cpu_ms_per_gib
    chunk = None
    if case.evidence.is_bounce:
        chunk = deployment.chunks.size_of(next((each.chunk for each in blamed if each.chunk), 0))
    diagnosis = answers.of_flows(
        track.service,
        deployment,
        flows,
        None if track.place.port == POOL else list(flows),
        f"In {shown.seconds:.0f} s of the regression",
        chunk_bytes=chunk,
        before=before and _before(before),
        regressed=True,
    )
    rates = {copier: weight / shown.seconds for copier, weight in shown.blamed.items()}
    ports = {key.port for key in deployment.flows} if track.place.port == POOL else {port}
    wasted = cores_saved(deployment, ports, rates)
    if wasted is None:  # too few ticks so far
        wasted = cores_wasted(cost_before, cost_now, rate)
    diagnosis.cost = cost_of(cost_now, cost_before, rate, wasted)
    unweighed = sum(weight for copier, weight in shown.blamed.items() if not copier.route)
    whole = present.weight + unweighed or 1
    evidence = Evidence(
        ratio_before=_rounded(usual_ratio(before) if before else None, 4),
        ratio_now=_rounded(present.ratio, 4),
        chunk_bytes=chunk,
        cpu_ms_per_gib_before=_rounded(cost_before, 1),
        cpu_ms_per_gib_now=_rounded(cost_now, 1),
        cores_wasted=_rounded(wasted, 3),
        changed=list(deployment.record.changed) if case.deployed else [],
        culprit=diagnosis.culprit,
        signal="minimum"
        if not before
        else "displacement"
        if case.is_displacement
        else "new_copier",
        share=round(min(shown.blamed.total() / whole, 1.0), 4),
        sources=_sources(shown, whole, port) if _can_name_sources(case) else [],
        gone=_gone(case.track, port) if case.is_displacement else [],
        what_changed=since_last_good(before, track.service, deployment, diagnosis),
        estimated=case.suspicion.is_sampled,
    )
    return Answer(
        case, evidence, diagnosis, blamed[0].route if blamed else None, now, _accused(case)
    )


def _before(baseline: Baseline) -> Before:
    return Before(
        stacks=baseline.stacks, toolchain=baseline.toolchain, route=baseline.route, tls=baseline.tls
    )


def _can_name_sources(case: Case) -> bool:
    """A baseline of totals cannot say which of a known copier's sources are new to it."""
    has_sources = any(group.samples for group in case.track.standard.sources)
    return has_sources or not case.is_displacement


def _sources(shown: Observed, whole: float, port: int | None) -> list[SourceShare]:
    """Those that regressed, in patterns that leave out what is still fast."""
    blamed, guilty = shown.blamed, SourceTable()
    least = LEAST_PART * blamed.total()
    # A copier that was always there is suspect by chance now and then, on any source.
    for copier in (copier for copier, weight in blamed.items() if weight >= least):
        for group in shown.suspect[copier].copies():
            guilty.add(group)
    innocent = [
        g for g in shown.sources if g.travels != "copied" and source_of(g) not in guilty.groups
    ]
    rows = named([group for group in guilty if group.ending is not None], innocent, whole, port)
    return rows[:MAX_SOURCES]


def _gone(track: Track, port: int | None) -> list[SourceShare]:
    gone = [group for group in track.sightings.gone() if group.ending is not None]
    relayed = [group for group in track.standard.sources if group.kind != "memory"]
    still_fast = [group for group in relayed if group.travels != "copied" and group not in gone]
    return named(gone, still_fast, sum(group.weight for group in relayed), port)[:MAX_SOURCES]


def _rounded(figure: float | None, digits: int) -> float | None:
    return None if figure is None else round(figure, digits)
