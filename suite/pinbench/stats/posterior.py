"""Where one step of a known size lies in a line of commits. Gap g is between positions g and g + 1."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np


class Posterior:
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
