"""Finding every step in a line of commits, through noise and broken builds."""

import collections
import itertools
import math
import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from pinbench.results.comparison import PairRatios
from pinbench.stats.evidence import Evidence, Look, total_log_ratio
from pinbench.stats.intervals import spread

# One comparison that will not settle must not use up the whole budget.
MOST_PAIRS = 400
# For what is left once a step is known. Only a change close to the threshold needs more.
_MOST_PAIRS_FOR_THE_REST = 60
_FEWEST_PAIRS_TO_SPLIT = 10
_SURE_TO_CONFIRM = 0.99
_PAIRS_TO_RETREAT, _MOST_RETREATS = 9, 2
_PAIRS_TO_FOLLOW = 4
_LEVELS_FORESEEN = 3
# Where a cost comes in some processes, a reading takes enough pairs to meet it this often.
_SLOW_PROCESSES_IN_A_READING = 3
_SMALL_SHARE, _LARGEST_SHARE_IN_NOISE = 0.1, 0.25

OUT_OF_TIME = "the budget ended"
TOO_CLOSE = "the change is too close to the threshold for this machine's noise"
UNSETTLED = "a further small change could be neither shown nor ruled out through this machine's noise"
TOO_COARSE = "the script prints too few digits"
_FLAKY_END = "one of its ends fails now and then"

Proof = Callable[[int, int, float], Evidence | None]
"""Fresh pairs that show, in another way, a step of about this size between two positions."""


class Posterior:
    """Where one step of a known size lies. Gap g is between positions g and g + 1."""

    def __init__(self, low: int, high: int, step: float, noise: float) -> None:
        self._low = low
        self._step = step
        # Each build has a bias of its own, so no single pair may count for too much.
        self._scale = max(noise / abs(step), 0.25)
        self._logs = np.zeros(high - low)
        self._cumulative = np.linspace(0, 1, high - low + 1)

    def observe(self, a: int, b: int, log_ratio: float) -> None:
        # Clipped, because a change far beyond the step, which a later one partly undoes, still points one way.
        share = min(1.25, max(-0.25, log_ratio / self._step))
        self._logs[a - self._low : b - self._low] += self._log_density(share - 1) - self._log_density(share)
        weights = np.exp(self._logs - self._logs.max())
        self._cumulative[1:] = np.cumsum(weights) / weights.sum()

    def mass(self, a: int, b: int) -> float:
        return float(self._cumulative[b - self._low] - self._cumulative[a - self._low])

    def likeliest(self, built: Sequence[int]) -> tuple[int, int]:
        return max(itertools.pairwise(built), key=lambda ends: self.mass(*ends))

    def most_telling(self, built: Sequence[int]) -> tuple[int, int]:
        """The two that enclose the mass nearest to a half; of those that do about as well, the closest together."""
        ends = itertools.combinations(built, 2)
        return min(ends, key=lambda pair: (round(abs(self.mass(*pair) - 0.5), 2), pair[1] - pair[0]))

    def next_to_build(self, a: int, b: int, broken: Collection[int]) -> int | None:
        """Near the median between a and b, but away from broken commits, which come in stretches."""
        nearby = [position for position in broken if a < position < b]

        def worth(position: int) -> float:
            distance = min((abs(position - other) for other in nearby), default=1)
            # Rounded, so that a tie is broken in the same way now as when this commit was built ahead.
            balance = round(self.mass(a, position) * self.mass(position, b) / (self.mass(a, b) ** 2 or 1), 7)
            return balance * distance / (distance + len(nearby))

        return max((position for position in range(a + 1, b) if position not in broken), key=worth, default=None)

    def next_levels(self, a: int, b: int, broken: Collection[int], depth: int) -> list[int]:
        """`next_to_build`, then what would follow it on either side, and so on."""
        gaps, positions = [(a, b)], []
        for _ in range(depth):
            splits = [
                (low, at, high) for low, high in gaps if (at := self.next_to_build(low, high, broken)) is not None
            ]
            positions += [at for _, at, _ in splits]
            gaps = [gap for low, at, high in splits for gap in ((low, at), (at, high))]
        return positions

    def _log_density(self, residual: float) -> float:
        """Student's t with four degrees of freedom."""
        return float(-2.5 * np.log1p((residual / self._scale) ** 2 / 4))


class BrokenError(Exception):
    """A commit that had built could not be measured. The line now lists it as broken."""


class OutOfTimeError(Exception):
    pass


class Line(Protocol):
    """Builds and measures positions of the line."""

    def built(self) -> Collection[int]: ...

    def broken(self) -> Collection[int]:
        """With those that are to be skipped."""

    def build(self, position: int, likely_next: Sequence[int]) -> None:
        """Afterwards it is either built or broken."""

    def pair(self, a: int, b: int, look: Look | None) -> PairRatios:
        """Fresh processes of both. Raises BrokenError or OutOfTimeError."""

    def settle(self, a: int, b: int, evidence: Evidence, most_pairs: int) -> None:
        """Add pairs until it wants no more, or time runs out. Raises BrokenError."""

    def pairs_per_build(self) -> float:
        """How many pairs take as long as one build."""

    def show(self, a: int, b: int) -> None:
        """The step now sought is very likely between these."""


@dataclass(frozen=True)
class Step:
    before: int
    after: int
    """All between the two are broken."""
    log_ratio: float
    interval: tuple[float, float]
    probability: float
    """One minus the chance that noise alone would have confirmed some step of the search so strongly."""
    pairs: int


@dataclass(frozen=True)
class Unfinished:
    before: int
    after: int
    reason: str
    log_ratio: float | None = None
    """Of the change that has been traced to here, and not confirmed."""


@dataclass(frozen=True)
class _Gauge:
    """How a change is read: in the way that showed it, since the typical call may not have it."""

    noise: float
    look: Look | None = None
    pairs: int = 1

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        if evidence.basis != "processes":
            return cls(spread(evidence.values), evidence.look)
        middle = statistics.median(evidence.values)
        slow = sum(abs(value - middle) > abs(evidence.estimate - middle) for value in evidence.values)
        pairs = math.ceil(_SLOW_PROCESSES_IN_A_READING * len(evidence.values) / max(1, slow))
        return cls(abs(evidence.estimate) / 2, evidence.look, pairs)

    def read(self, line: Line, a: int, b: int) -> float:
        pairs = [line.pair(a, b, self.look) for _ in range(self.pairs)]
        return total_log_ratio(pairs) if self.look or self.pairs > 1 else pairs[0].typical


@dataclass(frozen=True)
class _Stretch:
    low: int
    high: int
    step: float
    gauge: _Gauge


@dataclass
class Search:
    line: Line
    threshold: float
    cases: int = 1
    is_thorough: bool = True
    """Whether it goes on once its steps explain the whole change, to rule out smaller ones and ones that cancel."""
    other_proof: Proof | None = None
    has_stopped_early: bool = False
    steps: list[Step] = field(default_factory=list)
    unfinished: list[Unfinished] = field(default_factory=list)
    _confirmations: int = 0
    _flanks: dict[tuple[int, int], Evidence] = field(default_factory=dict)
    """Stretches that may hold a further change, with their pairs so far."""

    def compare(self, a: int, b: int, most_pairs: int = MOST_PAIRS) -> Evidence:
        """On fresh pairs. It is undecided if time runs out."""
        evidence = Evidence(self.threshold, self.cases)
        self.line.settle(a, b, evidence, most_pairs)
        return evidence

    def explain(self, low: int, high: int, ends: Evidence) -> None:
        """Find the steps behind a confirmed change between two built positions."""
        if set(range(low + 1, high)).issubset(self.line.broken()):
            # No search chose these two, so their own pairs are the confirmation.
            self._confirmations += 1
            self._record(low, high, ends)
            return
        waiting = [_Stretch(low, high, ends.estimate, _Gauge.of(ends))]
        while waiting or self._flanks:
            # Ruling a change out takes many pairs, so it waits until every known change has been traced.
            found = [(step.log_ratio, step.interval) for step in self.steps]
            if found and not (waiting or self.is_thorough) and is_explained(ends, found):
                self.has_stopped_early = True
                return
            if not waiting:
                waiting = self._sample_a_flank(0 if self.is_thorough else ends.estimate - sum(x for x, _ in found))
                continue
            stretch = waiting.pop(max(range(len(waiting)), key=lambda index: abs(waiting[index].step)))
            try:
                waiting += self._examine(stretch, ends)
            except BrokenError:
                if {stretch.low, stretch.high}.isdisjoint(self.line.broken()):
                    waiting.append(stretch)
                else:
                    self.unfinished.append(Unfinished(stretch.low, stretch.high, _FLAKY_END))

    def _examine(self, stretch: _Stretch, whole: Evidence) -> list[_Stretch]:
        """Gives the parts of it that still hold a change."""
        posterior = Posterior(stretch.low, stretch.high, stretch.step, stretch.gauge.noise)
        readings: dict[tuple[int, int], list[float]] = collections.defaultdict(list)
        retreats = 0
        while True:
            built = sorted(position for position in self.line.built() if stretch.low <= position <= stretch.high)
            if built[:1] + built[-1:] != [stretch.low, stretch.high]:
                raise BrokenError
            a, b = posterior.likeliest(built)
            untried = posterior.next_to_build(a, b, self.line.broken())
            if posterior.mass(a, b) >= (_SURE_TO_CONFIRM if untried is None else self._sure_to_build()):
                self.line.show(a, b)
                if untried is None:
                    begun = self._begin_confirming(stretch, a, b, posterior, may_retreat=retreats < _MOST_RETREATS)
                    if begun:
                        self._confirm(stretch, a, b, whole, begun)
                        return []
                    retreats += 1
                    continue
                self.line.build(untried, posterior.next_levels(a, b, self.line.broken(), _LEVELS_FORESEEN)[1:])
                continue
            if sum(map(len, readings.values())) >= MOST_PAIRS:
                return self._stop(stretch, posterior, built, TOO_CLOSE)
            ends = posterior.most_telling(built)
            try:
                readings[ends].append(stretch.gauge.read(self.line, *ends))
            except OutOfTimeError:
                return self._stop(stretch, posterior, built, OUT_OF_TIME)
            posterior.observe(*ends, readings[ends][-1])
            if parts := self._split(stretch, ends, readings[ends]):
                small = [part for part in parts if abs(part.step) <= 0.75 * math.log1p(self.threshold)]
                self._suspect([(part.low, part.high) for part in small])
                return [part for part in parts if part not in small]

    def _sure_to_build(self) -> float:
        """The dearer a build is, the more pairs are worth taking so that none is wasted."""
        return 1 - min(0.05, max(0.002, 1 / max(self.line.pairs_per_build(), 1)))

    def _split(self, stretch: _Stretch, ends: tuple[int, int], readings: Sequence[float]) -> list[_Stretch]:
        """If these two enclose clearly more than nothing and clearly less than all, there is no single step."""
        if len(readings) < _FEWEST_PAIRS_TO_SPLIT:
            return []
        inside = statistics.median(readings)
        margin = 4 * max(stretch.gauge.noise, spread(readings)) / math.sqrt(len(readings)) / abs(stretch.step)
        if not max(margin, 0.25) < inside / stretch.step < 1 - max(margin, 0.25):
            return []
        outside = [(a, b) for a, b in ((stretch.low, ends[0]), (ends[1], stretch.high)) if a < b]
        if len(outside) == 1:
            return [_Stretch(*ends, inside, stretch.gauge), _Stretch(*outside[0], stretch.step - inside, stretch.gauge)]
        self._suspect(outside)
        return [_Stretch(*ends, inside, stretch.gauge)]

    def _begin_confirming(
        self, stretch: _Stretch, a: int, b: int, posterior: Posterior, may_retreat: bool
    ) -> Evidence | None:
        """None if its first pairs show that noise led here. To prove them `same` would take many more."""
        evidence = Evidence(self.threshold, self.cases)
        self._confirmations += 1
        if self.other_proof or stretch.gauge.look or stretch.gauge.pairs > 1 or not may_retreat:
            return evidence
        for count in range(1, _PAIRS_TO_RETREAT + 1):
            self.line.settle(a, b, evidence, count)
            if len(evidence.pairs) < count:
                break
            posterior.observe(a, b, evidence.pairs[-1].typical)
            if posterior.mass(a, b) < 0.5 and abs(evidence.estimate) < min(evidence.delta, abs(stretch.step) / 2):
                return None
        return evidence

    def _confirm(self, stretch: _Stretch, a: int, b: int, ends: Evidence, begun: Evidence) -> None:
        """Then both flanks are compared. That finds other steps, and the true one if noise led astray."""
        most_pairs = _MOST_PAIRS_FOR_THE_REST if self.steps and stretch.gauge.pairs == 1 else MOST_PAIRS
        other = self.other_proof(a, b, stretch.step) if self.other_proof and not self.steps else None
        # Ratios that were taken elsewhere do not multiply to the line's, so one serves only if it is the whole change.
        is_whole = other and other.interval and is_explained(ends, [(other.estimate, other.interval)])
        fresh = other if other and is_whole else begun
        if fresh is begun:
            self.line.settle(a, b, begun, most_pairs)
        self._suspect([(stretch.low, a), (b, stretch.high)])
        if fresh.verdict == "undecided":
            log_ratio = fresh.estimate if fresh.pairs else stretch.step
            self.unfinished.append(Unfinished(a, b, why_undecided(fresh, most_pairs), log_ratio))
        elif fresh.verdict != "same":
            self._record(a, b, fresh)

    def _record(self, a: int, b: int, evidence: Evidence) -> None:
        assert evidence.interval
        probability = max(0, 1 - self._confirmations * evidence.chance)
        self.steps.append(Step(a, b, evidence.estimate, evidence.interval, probability, len(evidence.pairs)))

    def _suspect(self, ranges: Sequence[tuple[int, int]]) -> None:
        self._flanks |= {(a, b): Evidence(self.threshold, self.cases) for a, b in ranges if a < b}

    def _sample_a_flank(self, left: float) -> list[_Stretch]:
        """One pair, for each flank in turn. Gives the flank back once it is seen to hold a change.

        One that seems to hold what is `left` of the gap goes first, and needs no proof, since its steps get theirs.
        """

        def holds_it(evidence: Evidence) -> bool:
            return bool(left and evidence.pairs) and all(value / left > 1 / 3 for value in evidence.values)

        ends = min(self._flanks, key=lambda each: (not holds_it(self._flanks[each]), len(self._flanks[each].pairs)))
        evidence = self._flanks.pop(ends)
        try:
            evidence.add(self.line.pair(*ends, evidence.look))
        except OutOfTimeError:
            self.unfinished.append(Unfinished(*ends, f"{OUT_OF_TIME} before a further change was ruled out"))
            return []
        except BrokenError:
            self.unfinished.append(Unfinished(*ends, _FLAKY_END))
            return []
        is_likely = len(evidence.pairs) >= _PAIRS_TO_FOLLOW and holds_it(evidence)
        if is_likely and min(map(abs, evidence.values)) > evidence.delta:
            return [_Stretch(*ends, evidence.estimate, _Gauge.of(evidence))]
        if evidence.wants_more and len(evidence.pairs) < _MOST_PAIRS_FOR_THE_REST:
            self._flanks[ends] = evidence
        elif abs(evidence.estimate) > evidence.delta:
            return [_Stretch(*ends, evidence.estimate, _Gauge.of(evidence))]
        elif evidence.verdict == "undecided":
            self.unfinished.append(Unfinished(*ends, UNSETTLED))
        return []

    def _stop(self, stretch: _Stretch, posterior: Posterior, built: Sequence[int], reason: str) -> list[_Stretch]:
        a = max(position for position in built if posterior.mass(stretch.low, position) < 0.025)
        b = min(position for position in built if posterior.mass(position, stretch.high) < 0.025)
        self.unfinished.append(Unfinished(a, b, reason, stretch.step))
        return []


def is_explained(ends: Evidence, steps: Sequence[tuple[float, tuple[float, float]]]) -> bool:
    """Whether what they leave is under the threshold, a small share of the change, or no more than their errors."""
    gap = abs(ends.estimate)
    noise = noise_allowance([*filter(None, [ends.interval]), *(interval for _, interval in steps)])
    left = abs(ends.estimate - sum(log_ratio for log_ratio, _ in steps))
    return left <= max(ends.delta, _SMALL_SHARE * gap, min(noise, _LARGEST_SHARE_IN_NOISE * gap))


def noise_allowance(intervals: Iterable[tuple[float, float]]) -> float:
    """How far a sum of estimates with these intervals may be off through noise alone."""
    return math.hypot(*((high - low) / 2 for low, high in intervals))


def why_undecided(evidence: Evidence, most_pairs: int = MOST_PAIRS) -> str:
    if evidence.is_too_coarse:
        return TOO_COARSE
    return OUT_OF_TIME if len(evidence.pairs) < most_pairs else TOO_CLOSE
