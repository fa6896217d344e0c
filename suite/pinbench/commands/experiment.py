"""`explain --test` for one case: measuring mixtures of the two sides, and each difference's share of the gap."""

import functools
import math
from collections.abc import Sequence

from pinbench.commands.ablation import Ablation
from pinbench.measure.record import with_advice
from pinbench.measure.side import Side
from pinbench.measure.starts import PairError
from pinbench.results.comparison import Cause, ComparedCase, PairRatios, Remainder
from pinbench.session import Session, Trial
from pinbench.stats.attribution import Effect, attribute, margin, most_effects, total
from pinbench.stats.evidence import Evidence, Look
from pinbench.stats.groups import Carried, GroupSearch
from pinbench.stats.search import BrokenError, Proof, Search, Step
from pinbench.system import progress
from pinbench.system.errors import BuildError, TransientBuildError, UsageError
from pinbench.system.privacy import scrub

# An effect that lies on the threshold would otherwise take the whole budget.
_MOST_PAIRS = 150
_OUT_OF_TIME = "The budget ended first. Raise --budget."


class Experiment:
    def __init__(self, session: Session, case: ComparedCase, ablation: Ablation, cases: int) -> None:
        self._session, self._case, self._factors = session, case, list(map(str, ablation.factors))
        self._mixer = _Mixer(session, ablation, case.threshold, cases * most_effects(len(self._factors)))
        self._gap = math.log(case.ratio or 1)
        self._effects: list[Effect] = []

    def run(self) -> None:
        ends = Evidence(self._case.threshold)
        for pair in self._case.pairs:
            ends.add(pair)
        known = ends if ends.verdict in ("slower", "faster") else None
        for effect in attribute(self._factors, GroupSearch(self._mixer), known) if self._factors else ():
            self._effects.append(effect)
            self._session.save()

    @property
    def causes(self) -> list[Cause]:
        ranked = sorted(self._effects, key=lambda effect: (not effect.matters, -abs(effect.log_ratio or 0)))
        return list(map(self._cause, ranked))

    @property
    def remainder(self) -> Remainder:
        found = [effect for effect in self._effects if effect.matters]
        left, reach = self._gap - total(found), margin(found)
        gap = self._case.interval and [math.log(bound) - self._gap for bound in self._case.interval]
        interval = gap and (math.exp(left + gap[0] - reach), math.exp(left + gap[1] + reach))
        names = {"workload": self._case.workload, "params": self._case.params}
        return Remainder(**names, ratio=math.exp(left), interval=interval or None, share=left / self._gap)

    def _cause(self, effect: Effect) -> Cause:
        gaps = [math.log(bound) for bound in self._case.interval or ()] or [self._gap]
        shares = [bound / gap for bound in effect.interval or () for gap in gaps] if min(gaps) * max(gaps) > 0 else []
        mixtures = Carried([*effect.given, *effect.factors]), Carried(effect.given)
        reason = next(filter(None, map(self._mixer.failures.get, mixtures)), _OUT_OF_TIME)
        return Cause(
            workload=self._case.workload,
            params=self._case.params,
            factor=" + ".join(effect.factors),
            given=list(effect.given),
            verdict=effect.verdict or "untested",
            ratio=None if effect.log_ratio is None else math.exp(effect.log_ratio),
            interval=effect.interval and (math.exp(effect.interval[0]), math.exp(effect.interval[1])),
            share=None if effect.log_ratio is None else effect.log_ratio / self._gap,
            share_interval=(min(shares), max(shares)) if shares else None,
            reason=None if effect.verdict else reason,
        )


class _Mixer:
    def __init__(self, session: Session, ablation: Ablation, threshold: float, sharing: int) -> None:
        self.session, self._ablation, self._threshold, self._sharing = session, ablation, threshold, sharing
        self.sides: dict[Carried, Side] = {}
        self.failures: dict[Carried, str] = {}

    def closure(self, carried: Carried) -> Carried:
        return carried

    def compare(self, a: Carried, b: Carried) -> Evidence | None:
        if self.session.is_out_of_time or not (self.build(a) and self.build(b)):
            return None
        try:
            return self._search([a, b]).compare(0, 1, _MOST_PAIRS)
        except BrokenError:
            return None

    def steps(self, line: Sequence[Carried], ends: Evidence | None, proof: Proof) -> Sequence[Step]:
        ends = ends or self.compare(line[0], line[-1])
        if not (ends and ends.verdict in ("slower", "faster") and self.build(line[0]) and self.build(line[-1])):
            return []
        search = self._search(line, proof)
        search.explain(0, len(line) - 1, ends)
        return search.steps

    def build(self, carried: Carried) -> bool:
        if carried not in self.sides and carried not in self.failures:
            try:
                self.sides[carried] = self._ablation.side(carried)
            except TransientBuildError:
                raise
            except (BuildError, UsageError) as error:
                self.failures[carried] = scrub(str(error).splitlines()[0])
        return carried not in self.failures

    def pair(self, a: Carried, b: Carried, look: Look | None) -> PairRatios:
        self.session.check_budget()
        sides = [self.sides[a], self.sides[b]]
        tasks = [side.tasks[0] for side in sides]
        progress.now_and_then(f"Testing {', '.join(sorted(b - a))}")
        try:
            return self.session.pair(sides, tasks, look).ratios
        except PairError as error:
            self.failures[(a, b)[error.side]] = scrub(with_advice(tasks[error.side], error.cause))
            raise BrokenError from None

    def _search(self, line: Sequence[Carried], proof: Proof | None = None) -> Search:
        return Search(_MixtureLine(self, line), self._threshold, self._sharing, is_thorough=False, other_proof=proof)


class _MixtureLine:
    def __init__(self, mixer: _Mixer, line: Sequence[Carried]) -> None:
        self._mixer, self._line = mixer, line

    def built(self) -> set[int]:
        return {at for at, each in enumerate(self._line) if each in self._mixer.sides} - self.broken()

    def broken(self) -> set[int]:
        return {at for at, each in enumerate(self._line) if each in self._mixer.failures}

    def build(self, position: int, likely_next: Sequence[int]) -> None:
        self._mixer.build(self._line[position])

    def pair(self, a: int, b: int, look: Look | None) -> PairRatios:
        return self._mixer.pair(self._line[a], self._line[b], look)

    def settle(self, a: int, b: int, evidence: Evidence, most_pairs: int) -> None:
        self._mixer.session.settle([Trial(evidence, functools.partial(self.pair, a, b), min(most_pairs, _MOST_PAIRS))])

    def pairs_per_build(self) -> float:
        return 1

    def show(self, a: int, b: int) -> None:
        """Each pair says what it tests."""
