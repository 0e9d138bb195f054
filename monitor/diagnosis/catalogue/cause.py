"""One entry of the catalogue."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from fastpath.monitor.diagnosis.facts import Facts, Symptom
from fastpath.monitor.records import PossibleCause, Route

Test = Callable[[Facts], object]

COPIED: tuple[Symptom, ...] = ("bounced", "rebuffered")
NOT_FAST: tuple[Symptom, ...] = (*COPIED, "from_memory")
SENDS: tuple[Route, ...] = ("file_to_socket",)
RELAYS: tuple[Route, ...] = ("socket_to_socket", "socket_to_file")
SAVES: tuple[Route, ...] = ("file_to_file",)


def always(facts: Facts) -> bool:
    return True


@dataclass(frozen=True)
class Cause:
    """Its words are constant Markdown, so that nothing from a watched process gets into them."""

    id: str  # stable: the API shows it
    claim: str  # continues both "The cause is that" and "Check whether"
    fix: str
    symptoms: Collection[Symptom] = COPIED
    routes: Collection[Route | None] | None = None  # None is any
    # What no rival cause would give. A setting's value cannot be seen, so it never has any.
    evidence: Test | None = None
    # What makes it worth checking. Without it, a cause that takes no evidence always is.
    hint: Test | None = None
    tested: bool = True  # a test applies the fix to a real program
    fixable: bool = True  # otherwise `fix` says that nothing can be done
    blames: str | None = None  # part of the name of the function that applies the wrapper

    def is_recognised(self, facts: Facts) -> bool:
        return self._fits(facts) and bool(self.evidence and self.evidence(facts))

    def is_possible(self, facts: Facts) -> bool:
        return self._fits(facts) and bool(self.hint(facts) if self.hint else not self.evidence)

    @property
    def advice(self) -> str:
        is_untested = self.fixable and not self.tested
        return f"{self.fix} (This fix is untested.)" if is_untested else self.fix

    @property
    def as_possible(self) -> PossibleCause:
        advice = self.advice[0].lower() + self.advice[1:]
        return PossibleCause(id=self.id, check=f"Check whether {self.claim}. If so, {advice}")

    def _fits(self, facts: Facts) -> bool:
        on_route = self.routes is None or facts.route in self.routes
        return on_route and facts.symptom in self.symptoms
