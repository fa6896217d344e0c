"""`explain --test` for one case: measuring mixtures of the two sides, and sharing the gap out."""

import math
import random
import time
from collections.abc import Iterator

from pinbench.investigate.mixtures import Mixtures
from pinbench.measure.pairs import PairError, measure_pair
from pinbench.measure.summary import with_advice
from pinbench.results.comparison import ComparedCase
from pinbench.results.explanation import Cause, Remainder
from pinbench.stats.attribution import Carried, Effect, UntestableError, attribute, comparisons_needed, doubt, total
from pinbench.stats.evidence import Evidence
from pinbench.system import progress
from pinbench.system.errors import BuildError, PassingBuildError, UsageError
from pinbench.system.privacy import scrub

# An effect that lies on the threshold would otherwise take the whole budget.
_MOST_PAIRS = 150


class Clock:
    """The measuring time that is left. Builds do not count."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Experiment:
    def __init__(self, case: ComparedCase, mixtures: Mixtures, cases: int, clock: Clock) -> None:
        self._case, self._mixtures, self._clock = case, mixtures, clock
        self._sharing = cases * comparisons_needed(len(mixtures.factors))
        self._gap = math.log(case.ratio or 1)
        self._effects: list[Effect] = []

    def steps(self) -> Iterator[None]:
        """Yields whenever there is more to save."""
        for effect in attribute(self._mixtures.factors, self._compare) if self._mixtures.factors else ():
            self._effects.append(effect)
            yield

    @property
    def causes(self) -> list[Cause]:
        ranked = sorted(self._effects, key=lambda effect: (not effect.matters, -abs(effect.log_ratio or 0)))
        return list(map(self._cause, ranked))

    @property
    def remainder(self) -> Remainder:
        found = [effect for effect in self._effects if effect.matters]
        left, reach = self._gap - total(found), doubt(found)
        gap = self._case.interval and [math.log(bound) - self._gap for bound in self._case.interval]
        interval = gap and (math.exp(left + gap[0] - reach), math.exp(left + gap[1] + reach))
        names = {"workload": self._case.workload, "params": self._case.params}
        return Remainder(**names, ratio=math.exp(left), interval=interval or None, share=left / self._gap)

    def _compare(self, before: Carried, after: Carried) -> Evidence:
        if self._clock.seconds <= 0:
            raise UntestableError("The budget ended first. Raise --budget.")
        try:
            sides = [self._mixtures.side(carried) for carried in (before, after)]
        except PassingBuildError:
            raise
        except (BuildError, UsageError) as error:
            raise UntestableError(scrub(str(error).splitlines()[0])) from None
        tasks, evidence = [side.tasks[0] for side in sides], Evidence(self._case.threshold, self._sharing)
        with sides[0].station() as one, sides[1].station() as other:
            while not evidence.pairs or self._may_go_on(evidence):
                progress.now_and_then(f"Testing {', '.join(sorted(after - before))}: pair {len(evidence.pairs) + 1}")
                started = time.monotonic()
                try:
                    evidence.add(measure_pair([one, other], tasks, random.Random(), evidence.look).ratios)
                except PairError as error:
                    raise UntestableError(scrub(with_advice(tasks[error.side], error.cause))) from None
                finally:
                    self._clock.seconds -= time.monotonic() - started
        return evidence

    def _may_go_on(self, evidence: Evidence) -> bool:
        return evidence.wants_more and len(evidence.pairs) < _MOST_PAIRS and self._clock.seconds > 0

    def _cause(self, effect: Effect) -> Cause:
        gaps = [math.log(bound) for bound in self._case.interval or ()] or [self._gap]
        shares = [bound / gap for bound in effect.interval or () for gap in gaps] if min(gaps) * max(gaps) > 0 else []
        return Cause(
            workload=self._case.workload,
            params=self._case.params,
            factor=" + ".join(map(_name, effect.factors)),
            given=list(map(_name, effect.given)),
            verdict=effect.verdict or "untested",
            ratio=None if effect.log_ratio is None else math.exp(effect.log_ratio),
            interval=effect.interval and (math.exp(effect.interval[0]), math.exp(effect.interval[1])),
            share=None if effect.log_ratio is None else effect.log_ratio / self._gap,
            share_interval=(min(shares), max(shares)) if shares else None,
            reason=effect.reason,
        )


def _name(factor: str) -> str:
    """A variable goes by its own name."""
    return factor.removeprefix("variable ")
