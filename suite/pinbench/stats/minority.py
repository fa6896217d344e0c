"""Whether a minority of one side's processes are far slower than the rest, which the typical pair would hide.

If the sides are alike, a pair that lies far from the middle is as likely to lie above it as below. So bets on the side
of such pairs cannot be won.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from pinbench.stats.sequence import STAKES

# How far off a pair lies, and how many pairs it is given to recur. The larger a cost, the rarer it may be and matter.
_PATIENCE = {math.log(1.1): 12, math.log(1.5): 36, math.log(3): 60}
_LEANING, _LIKELY = 1.4, 3


@dataclass(frozen=True)
class Imbalance:
    chance: float
    """At most, that two sides which are alike would be so lopsided."""
    may_grow: bool
    """Whether a few more pairs may well prove it."""


def imbalance(log_ratios: Sequence[float], least_distance: float) -> Imbalance:
    middle = statistics.median(log_ratios)
    best, may_grow = 1.0, False
    far = [at for at, value in enumerate(log_ratios) if abs(value - middle) > least_distance]
    for distance, patience in _PATIENCE.items():
        far = [at for at in far if abs(log_ratios[at] - middle) > distance]
        if not far:
            break
        above = sum(log_ratios[at] > middle for at in far)
        fortune = _fortune(max(above, len(far) - above), min(above, len(far) - above))
        best = max(best, fortune)
        if fortune > _LEANING:
            may_grow |= len(log_ratios) - far[-1] <= patience * (3 if fortune > _LIKELY else 1)
    return Imbalance(min(1, 2 * len(_PATIENCE) / best), may_grow)


def _fortune(won: int, lost: int) -> float:
    logs = (won * math.log1p(stake) + lost * math.log1p(-stake) for stake in STAKES)
    return sum(math.exp(min(log, 500)) for log in logs) / len(STAKES)
