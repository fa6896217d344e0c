"""An interval for a log ratio that stays valid whenever sampling stops.

It is a betting confidence sequence (Waudby-Smith and Ramdas, JRSS B 2024) for Huber's location. For each candidate
location, a gambler bets that the next value lies above it, and another that it lies below. At the true location
neither game can be won, so a capital of 1/α refutes the candidate with error α, however long the game has run.

The bets treat 5% and 150× alike, and take ten values for either. So a tenth of the error rate goes to Student's
interval, which proves a huge change sooner.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np

from pinbench.stats.intervals import ERROR_RATE, location_interval

Verdict = Literal["slower", "faster", "same", "undecided"]

STAKES = (0.1, 0.3, 0.6, 0.95)
_ROOT_STEPS = 30
_STUDENTS_SHARE = 0.1
# Student's interval trusts the shape of the noise, so it must clear a margin that no noise reaches.
_HUGE = math.log(1.25)
_LEAST_SPREAD = 0.03


class BettingMartingale:
    """Of a gambler who splits one unit among the stakes, and whose payoffs lie between -1 and 1."""

    def __init__(self) -> None:
        self._logs = [0.0] * len(STAKES)
        self.now = self.highest = 1.0

    def play(self, payoff: float) -> None:
        self._logs = [log + math.log1p(stake * payoff) for log, stake in zip(self._logs, STAKES, strict=True)]
        self.now = sum(math.exp(min(log, 500)) for log in self._logs) / len(STAKES)
        self.highest = max(self.highest, self.now)


class RatioSequence:
    def __init__(self, threshold: float, cases: int = 1, log_ratios: Iterable[float] = ()) -> None:
        """`cases` is how many sequences share the error rate of a change.

        `same` has the whole rate, since it can only be wrong for the few cases that have changed.
        """
        self.delta = math.log1p(threshold)
        self.values: list[float] = []
        self._error_rate = ERROR_RATE / cases
        self._winning = 2 / (self._error_rate * (1 - _STUDENTS_SHARE))
        self._clearing = 2 / (ERROR_RATE * (1 - _STUDENTS_SHARE))
        self._huge: tuple[float, float] | None = None
        """Student's interval, once it has proven a huge change."""
        # By direction and location: the four games that a verdict rests on.
        self._games = {
            (sign, sign * share * self.delta): BettingMartingale() for sign in (1, -1) for share in (0.5, -1)
        }
        for value in log_ratios:
            self.add(value)

    def add(self, log_ratio: float) -> None:
        self.values.append(log_ratio)
        for (sign, location), game in self._games.items():
            game.play(sign * self._payoff(log_ratio, location))
        self._huge = self._huge_change() or self._huge

    @property
    def verdict(self) -> Verdict:
        if self._huge and self.is_rough and self._huge[0] <= self.estimate <= self._huge[1]:
            return "slower" if self._huge[0] > 0 else "faster"
        return self._by_bets

    @property
    def is_rough(self) -> bool:
        """Whether only Student's interval has an answer yet, which is a wide one."""
        return self._huge is not None and self._by_bets == "undecided"

    @property
    def chance(self) -> float:
        """At most, that two sides which are alike would lean so far to one side."""
        if self.is_rough:
            return self._error_rate * _STUDENTS_SHARE
        values = np.array(self.values)
        return min(1, 2 / (1 - _STUDENTS_SHARE) / max(self._highest_capital(sign * values, 0) for sign in (1, -1)))

    def _huge_change(self) -> tuple[float, float] | None:
        # If half of all processes were slow, every fourth pair would look like a huge slowdown.
        looks = len(self.values) - math.ceil(math.log(2 / self._error_rate, 4)) + 1
        margin = max(_HUGE, self.delta)
        if looks < 1 or abs(sum(self.values)) < margin * len(self.values) or self._by_bets != "undecided":
            return None
        error_rate = self._error_rate * _STUDENTS_SHARE / (looks * (looks + 1))
        low, high = location_interval(self.values, error_rate, _LEAST_SPREAD)
        return (low, high) if low > margin or high < -margin else None

    @property
    def _by_bets(self) -> Verdict:
        """A bound that only had to clear zero would call half the threshold `slower` one time in twenty."""
        if self._is_won(1, 0.5) and self._pull(self.delta) > 0:
            return "slower"
        if self._is_won(-1, 0.5) and self._pull(-self.delta) < 0:
            return "faster"
        if self._is_won(1, -1) and self._is_won(-1, -1) and self._pull(self.delta) < 0 < self._pull(-self.delta):
            return "same"
        return "undecided"

    @property
    def estimate(self) -> float:
        return huber_location(self.values, self.delta)

    @property
    def interval(self) -> tuple[float, float] | None:
        """None until there are enough values to refute anything."""
        if self.is_rough and self.verdict != "undecided":
            return self._huge
        values, bar = np.array(self.values), self._clearing if self.verdict == "same" else self._winning
        if not self.values or self._highest_capital(values, values.min() - 2 * self.delta) < bar:
            return None
        low, high = (sign * self._lowest_standing(sign * values, bar) for sign in (1, -1))
        estimate = self.estimate
        return min(low, high, estimate), max(low, high, estimate)

    def values_needed(self) -> int:
        """How many more would probably give a verdict, if they are like those so far."""
        estimate = self.estimate if self.values else 0.0
        games = [(1, -1), (-1, -1)] if abs(estimate) < self.delta else [(1 if estimate > 0 else -1, 0.5)]
        return max(1, *(self._needed(sign, share, estimate) for sign, share in games))

    def _needed(self, sign: int, share: float, estimate: float) -> int:
        location = sign * share * self.delta
        game, bar = self._games[sign, location], self._bar(share)
        payoffs = [sign * self._payoff(value, location) for value in self.values or [estimate]]
        growth = max(sum(math.log1p(stake * payoff) for payoff in payoffs) / len(payoffs) for stake in STAKES)
        shortfall = math.log(bar / max(game.now, 1e-9)) if game.highest < bar else 0
        # An estimate on the threshold is soon carried to one side of it, which bounds the wait.
        return math.ceil(shortfall / max(growth, 0.005))

    def _payoff(self, value: float, location: float) -> float:
        return max(-1.0, min(1.0, (value - location) / self.delta))

    def _pull(self, location: float) -> float:
        """Above zero if the estimate is above this location."""
        return sum(self._payoff(value, location) for value in self.values)

    def _is_won(self, sign: int, share: float) -> bool:
        return self._games[sign, sign * share * self.delta].highest >= self._bar(share)

    def _bar(self, share: float) -> float:
        return self._winning if share > 0 else self._clearing

    def _highest_capital(self, values: np.ndarray, location: float) -> float:
        payoffs = np.clip((values - location) / self.delta, -1, 1)
        logs = np.cumsum(np.log1p(np.outer(payoffs, STAKES)), axis=0)
        return float(np.exp(np.minimum(logs, 500)).mean(axis=1).max())

    def _lowest_standing(self, values: np.ndarray, bar: float) -> float:
        lowest = values.min() - 2 * self.delta
        return _boundary(lambda location: self._highest_capital(values, location) >= bar, lowest, values.max())


def verdict_of(estimate: float, interval: tuple[float, float], delta: float) -> Verdict:
    """The same rule, for an interval from elsewhere."""
    if interval[0] > delta / 2 and estimate > delta:
        return "slower"
    if interval[1] < -delta / 2 and estimate < -delta:
        return "faster"
    return "same" if -delta <= interval[0] and interval[1] <= delta else "undecided"


def huber_location(values: Sequence[float], delta: float) -> float:
    """The middle of the solutions, where there is a stretch of them."""
    array = np.sort(values)
    # The pull falls in straight pieces between these.
    knots, sums = np.sort(np.concatenate([array - delta, array + delta])), np.concatenate([[0], np.cumsum(array)])
    low, high = np.searchsorted(array, knots - delta), np.searchsorted(array, knots + delta)
    pulls = sums[high] - sums[low] - knots * (high - low) + delta * (len(array) - high - low)
    return float(np.interp([-1e-10, 1e-10], -pulls, knots).mean())


def _boundary(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Where a condition that holds below, and not above, stops holding."""
    for _ in range(_ROOT_STEPS):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return float(low + high) / 2
