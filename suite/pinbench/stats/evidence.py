"""From a case's pairs to a verdict on its total time.

The typical ratio of short pairs settles fastest, so it is judged first. It stands only if it agrees with the total:
long pairs look for a cost on some calls, and the balance of outlying pairs for a cost in some processes.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinbench.results.comparison import Basis, PairRatios
from pinbench.stats.intervals import ERROR_RATE, ratio_of_sums, rounding_reach, spread
from pinbench.stats.sequence import STAKES, RatioSequence, Verdict, verdict_of

# For each side. `same` and `faster` get the longer look, since a rare cost that they missed would pass a gate.
_LOOK_SECONDS, _LONGER_LOOK_SECONDS = 0.35, 1.0
_CASES_WITH_A_WHOLE_LOOK, _LEAST_SHARE_OF_A_LOOK = 3, 0.1
_PAIRS_BEFORE_A_LOOK = 9
_MOST_PAIRS_TO_CONFIRM = 6
# Two processes rarely differ by more through noise alone.
_FAR = math.log(1.1)
_AGREEING_SHARE = 0.6
# A gap that was seen to be far is not dismissed on fewer long pairs.
_PAIRS_TO_DISMISS = 5
# A huge change is proven by a few pairs. More narrow its interval, which is worth this much waiting.
_SECONDS_FOR_PRECISION = 10

# How far off a pair lies, and how many pairs it is given to recur. The larger a cost, the rarer it may be and matter.
_PATIENCE = {math.log(1.1): 12, math.log(1.5): 36, math.log(3): 60}
_LEANING, _LIKELY = 1.4, 3


@dataclass(frozen=True)
class Imbalance:
    chance: float
    """At most, that two sides which are alike would be so lopsided."""
    may_grow: bool
    """Whether a few more pairs may well prove it."""


@dataclass(frozen=True)
class Look:
    """A long pair, in which each side is timed for at least so many seconds."""

    seconds: float
    is_judged: bool
    """The first only shows whether there is a rare cost. Later ones give its size."""
    share: float = 1
    """Of those seconds, for a case among many whose calls are all alike, as far as can be seen."""


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    basis: Basis
    wants_more: bool
    rounded: tuple[float, float] | None = None
    """The interval, where it has to allow for the rounding of a printed figure."""


class Evidence:
    """The pairs of one case so far."""

    def __init__(self, threshold: float, cases: int = 1) -> None:
        """`cases` is how many comparisons share the error rate."""
        self.threshold = threshold
        self.delta = math.log1p(threshold)
        self._cases, self._error_rate = cases, ERROR_RATE / cases
        self._trusts_shared = True
        self._start_again()

    def _start_again(self) -> None:
        self.pairs: list[PairRatios] = []
        self.look: Look | None = None
        """For the next pair. None asks for a short one."""
        self._typical, self._totals = (RatioSequence(self.threshold, self._cases) for _ in range(2))
        self._long: list[PairRatios] = []
        self._is_uneven = False
        """Whether the long pairs' totals disagree with the typical ratio."""
        self._is_confirming = False
        self._judgement = Judgement("undecided", "typical", wants_more=True)

    def add(self, pair: PairRatios) -> None:
        self.pairs.append(pair)
        self._typical.add(pair.typical)
        if pair.long:
            self._long.append(pair)
            if len(self._long) == 2:  # the first only raised the doubt
                self._totals = RatioSequence(self.threshold, self._cases)
            self._totals.add(pair.total)
            self._is_uneven = self._totals_disagree()
        self._judgement = self._with_rounding(self._judge())
        self.look = self._next_look()
        self._is_confirming = False
        if any(each.shared for each in self.pairs) and (self.verdict != "undecided" or not self._trusts_shared):
            self._confirm()

    def _confirm(self) -> None:
        """What shared pairs show stands once fresh processes show the same. If they do not, only they count."""
        is_same, noise = self.verdict == "same", spread(self.values)
        own = [each for each in self.judged_pairs if not each.shared or (is_same and each is self._long[0])]
        values = [each.total if self._is_uneven else each.typical for each in own]
        holds: bool | None = False
        if self._trusts_shared and is_same:
            holds = not values or abs(statistics.median(values)) <= max(self.delta, _error(values, noise)) or None
        elif self._trusts_shared and self.basis != "processes":
            holds = agrees(values, self.estimate, noise, self.delta)
        if holds:
            return
        self._trusts_shared = holds is None and len(values) < _MOST_PAIRS_TO_CONFIRM
        last = list(itertools.takewhile(lambda each: not each.shared, reversed(self.pairs)))
        if self._trusts_shared or not last:
            self._is_confirming, self._judgement = True, Judgement("undecided", self.basis, wants_more=True)
        else:
            self._start_again()
            for pair in reversed(last):
                self.add(pair)

    @property
    def may_fork(self) -> bool:
        """The first long pair is of fresh processes, which shows whether forks hide a change."""
        return self.may_share and not (self.look and not self._long)

    @property
    def may_share(self) -> bool:
        """Whether the next pair may be shared. The first long pair of a likely change is also its confirmation."""
        is_telling = self.look and not self._long and abs(statistics.median(self._typical.values)) > self.delta
        return self._trusts_shared and not (self._is_confirming or is_telling)

    @property
    def verdict(self) -> Verdict:
        return self._judgement.verdict

    @property
    def basis(self) -> Basis:
        return self._judgement.basis

    @property
    def wants_more(self) -> bool:
        return self._judgement.wants_more

    @property
    def is_too_coarse(self) -> bool:
        """Whether the printed figures have too few digits for a verdict, however many pairs agree on them."""
        return self.verdict == "undecided" and bool(self._judgement.rounded)

    @property
    def values(self) -> list[float]:
        """The log ratios that are judged."""
        return self._sequence.values

    @property
    def estimate(self) -> float:
        return self._over_all_processes()[0] if self.basis == "processes" else self._sequence.estimate

    @property
    def interval(self) -> tuple[float, float] | None:
        if self._judgement.rounded:
            return self._judgement.rounded
        if self.basis == "processes":
            return self._over_all_processes()[1]
        if self._is_slower_either_way and (typical := self._typical.interval):
            return min(typical[0], *self.values), max(typical[1], *self.values)
        return self._sequence.interval

    @property
    def chance(self) -> float:
        """At most, that noise alone would give evidence of a change as strong as this."""
        if self.basis == "processes":
            return min(self._error_rate, self._imbalance().chance)
        return (self._typical if self._is_slower_either_way else self._sequence).chance

    @property
    def is_far_slower(self) -> bool:
        """Whether every pair was slower by more than noise explains: 50% for one pair, 25% for two, down to 10%."""
        far = max(self.delta, _FAR, math.log1p(0.5 / max(1, len(self.values))))
        return bool(self.values) and min(self.values) - self._rounding_reach() > far

    def seconds_needed(self) -> float:
        """How much more measuring would probably give a verdict."""
        sequence = self._sequence
        pairs = sequence.values_needed() if sequence.verdict == "undecided" else len(sequence.values)
        return pairs * statistics.fmean(pair.seconds for pair in self.judged_pairs)

    @property
    def _sequence(self) -> RatioSequence:
        return self._totals if self._is_uneven else self._typical

    @property
    def judged_pairs(self) -> list[PairRatios]:
        return self._long[1:] or self._long if self._is_uneven else self.pairs

    @property
    def _is_slower_either_way(self) -> bool:
        """The typical time is proven slower, and the totals, too few to prove anything, only change by how much."""
        is_open = self._is_uneven and self._totals.verdict == "undecided"
        return is_open and self._typical.verdict == "slower" and min(self._totals.values) > self.delta

    def _judge(self) -> Judgement:
        sequence, balance = self._sequence, self._imbalance()
        if balance.chance <= self._error_rate or self.basis == "processes":
            verdict = verdict_of(*self._over_all_processes(), self.delta)
            return Judgement(verdict, "processes", verdict == "undecided")
        basis: Basis = "total" if self._is_uneven else "typical"
        verdict = sequence.verdict
        if verdict == "undecided":
            return Judgement("slower" if self._is_slower_either_way else verdict, basis, wants_more=True)
        if not self._long or (balance.may_grow and self._outliers_matter(verdict)):
            return Judgement(verdict if verdict == "slower" else "undecided", basis, wants_more=True)
        is_cheap = sum(pair.seconds for pair in self.judged_pairs) < _SECONDS_FOR_PRECISION
        return Judgement(verdict, basis, wants_more=sequence.is_rough and is_cheap)

    def _with_rounding(self, judgement: Judgement) -> Judgement:
        self._judgement = judgement
        if judgement.verdict == "undecided" or not ((reach := self._rounding_reach()) and (known := self.interval)):
            return judgement
        low, high = max(known[0], min(self.values)), min(known[1], max(self.values))
        interval = min(low, self.estimate) - reach, max(high, self.estimate) + reach
        return replace(judgement, verdict=verdict_of(self.estimate, interval, self.delta), rounded=interval)

    def _rounding_reach(self) -> float:
        printed = [(pair.figures or _times(pair), pair.rounding) for pair in self.pairs if pair.rounding]
        return sum(rounding_reach([(both[side], shares[side]) for both, shares in printed]) for side in (0, 1))

    def _imbalance(self) -> Imbalance:
        return imbalance(self.values, self.delta)

    def _outliers_matter(self, verdict: Verdict) -> bool:
        """Whether the total over all processes lies outside what the verdict would claim."""
        total = total_log_ratio(self.judged_pairs)
        if verdict == "same":
            return abs(total) > self.delta / 2
        low, high = self._sequence.interval or (-math.inf, math.inf)
        return not low - _FAR / 2 <= total <= high + _FAR / 2

    def _over_all_processes(self) -> tuple[float, tuple[float, float]]:
        # It is looked at after every pair, so it gets only a part of the error rate.
        a, b = zip(*map(_times, self.judged_pairs), strict=True)
        return ratio_of_sums(a, b, self._error_rate / 10)

    def _totals_disagree(self) -> bool:
        typical = statistics.median(self._typical.values)
        tolerance = max(self.delta, abs(typical) / 10)
        if min(typical, *(pair.total for pair in self._long)) > self.delta:
            # It is slower either way, so a gap that is no more than the pairs' noise is not worth a wait.
            tolerance = max(tolerance, min(_FAR, 2 * spread(self._typical.values)))
        gaps = [pair.total - pair.typical for pair in self._long]
        agreeing = max(sum(sign * gap > tolerance for gap in gaps) for sign in (1, -1))
        is_in_doubt = len(gaps) < _PAIRS_TO_DISMISS and max(abs(gaps[0]), abs(self._short_pairs_gap())) > _FAR
        is_large = abs(statistics.fmean(gaps)) > max(_FAR, 2 * tolerance)
        return agreeing > _AGREEING_SHARE * len(gaps) or is_large or is_in_doubt

    def _short_pairs_gap(self) -> float:
        return statistics.median([pair.total - pair.typical for pair in self.pairs if not pair.long] or [0])

    def _next_look(self) -> Look | None:
        share = min(1, max(_LEAST_SHARE_OF_A_LOOK, _CASES_WITH_A_WHOLE_LOOK / self._cases))
        if self._long:
            return Look(self.look.seconds if self.look else _LOOK_SECONDS, True, share) if self._is_uneven else None
        shows_already = len(self.pairs) > 2 and self._short_pairs_gap() > _FAR
        if len(self.pairs) < _PAIRS_BEFORE_A_LOOK and self._typical.verdict == "undecided" and not shows_already:
            return None
        is_slower = statistics.median(pair.typical for pair in self.pairs) > self.delta
        return Look(_LOOK_SECONDS if is_slower or shows_already else _LONGER_LOOK_SECONDS, False, share)


def agrees(values: Sequence[float], estimate: float, noise: float, delta: float) -> bool | None:
    """Whether a few log ratios show the change that others with this noise gave. None while they cannot tell."""
    if not values:
        return None
    middle, error = statistics.median(values), _error(values, noise)
    off = abs(middle - estimate) / max(error, abs(estimate) / 10, delta / 4)
    if off <= 1 and math.copysign(1, estimate) * middle > max(error, delta):
        return True
    return False if off > 2 and len(values) > 1 else None


def _error(values: Sequence[float], noise: float) -> float:
    return 2.5 * noise / math.sqrt(len(values))


def total_log_ratio(pairs: list[PairRatios]) -> float:
    """Over all their processes."""
    a, b = (sum(times) for times in zip(*map(_times, pairs), strict=True))
    return math.log(b / a)


def _times(pair: PairRatios) -> tuple[float, float]:
    a = pair.a_seconds or 1
    return a, a * math.exp(pair.total)


def imbalance(log_ratios: Sequence[float], least_distance: float) -> Imbalance:
    """Whether a minority of one side's processes are far slower than the rest, which the typical pair would hide.

    If the sides are alike, a pair far from the middle is as likely to lie above it as below, so no bet on that wins.
    """
    middle = statistics.median(log_ratios)
    best, may_grow = 1.0, False
    far = [at for at, value in enumerate(log_ratios) if abs(value - middle) > least_distance]
    for distance, patience in _PATIENCE.items():
        far = [at for at in far if abs(log_ratios[at] - middle) > distance]
        if not far:
            break
        above = sum(log_ratios[at] > middle for at in far)
        capital = _capital(max(above, len(far) - above), min(above, len(far) - above))
        best = max(best, capital)
        if capital > _LEANING:
            may_grow |= len(log_ratios) - far[-1] <= patience * (3 if capital > _LIKELY else 1)
    return Imbalance(min(1, 2 * len(_PATIENCE) / best), may_grow)


def _capital(won: int, lost: int) -> float:
    logs = (won * math.log1p(stake) + lost * math.log1p(-stake) for stake in STAKES)
    return sum(math.exp(min(log, 500)) for log in logs) / len(STAKES)
