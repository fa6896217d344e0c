"""Comparing two runs that were measured at different times."""

import math
import statistics
from collections.abc import Sequence

from pinbench.stats.sequence import ERROR_RATE
from pinbench.stats.student import quantile

FEWEST_REPLICATES = 3
# A machine moves by this much between two runs, which the scatter within each run does not show.
DRIFT_ALLOWANCE = 0.05


def unpaired_interval(a: Sequence[float], b: Sequence[float], cases: int) -> tuple[float, float] | None:
    """Welch's interval for the log ratio of the mean times."""
    if min(len(a), len(b)) < FEWEST_REPLICATES:
        return None
    variances = [statistics.variance(side) / statistics.fmean(side) ** 2 / len(side) + 1e-18 for side in (a, b)]
    freedom = sum(variances) ** 2 / sum(each**2 / (len(side) - 1) for each, side in zip(variances, (a, b), strict=True))
    reach = quantile(freedom, ERROR_RATE / cases) * math.sqrt(sum(variances))
    centre = math.log(statistics.fmean(b) / statistics.fmean(a))
    return centre - reach, centre + reach
