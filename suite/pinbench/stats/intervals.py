"""Student's and Welch's intervals, for a handful of processes."""

import math
import statistics
import warnings
from collections.abc import Sequence

import numpy as np

CONFIDENCE = 0.95
# Fewer say too little about their own scatter.
FEWEST_VALUES = 6

FEWEST_REPLICATES = 3
# A machine moves by this much between two runs, which the scatter within each run does not show.
DRIFT_ALLOWANCE = 0.05

ERROR_RATE = 0.01


def quantile(freedom: float, error_rate: float) -> float:
    """How many standard errors an interval reaches to each side."""
    from scipy.special import stdtrit  # slow to import

    return -float(stdtrit(freedom, error_rate / 2))


def mean_interval(times: Sequence[float]) -> tuple[float, float] | None:
    """On the scale of ratios, so that it stays above zero."""
    if len(times) < FEWEST_VALUES:
        return None
    mean = statistics.fmean(times)
    reach = quantile(len(times) - 1, 1 - CONFIDENCE) * statistics.stdev(times) / mean / math.sqrt(len(times))
    return mean * math.exp(-reach), mean * math.exp(reach)


def location_interval(values: Sequence[float], error_rate: float, least_spread: float) -> tuple[float, float]:
    """A few values may agree by luck, so their spread is taken to be no less than `least_spread`."""
    spread = max(statistics.stdev(values), least_spread)
    mean, reach = statistics.fmean(values), quantile(len(values) - 1, error_rate) * spread / math.sqrt(len(values))
    return mean - reach, mean + reach


def ratio_of_sums(a: Sequence[float], b: Sequence[float], error_rate: float) -> tuple[float, tuple[float, float]]:
    """The log of B's total over A's, for paired times, with its interval by the delta method."""
    a_mean, b_mean = statistics.fmean(a), statistics.fmean(b)
    influences = [other / b_mean - one / a_mean for one, other in zip(a, b, strict=True)]
    estimate = math.log(b_mean / a_mean)
    low, high = location_interval(influences, error_rate, 0)
    return estimate, (estimate + low, estimate + high)


def spread(values: Sequence[float]) -> float:
    """A standard deviation that outliers do not move."""
    middle = statistics.median(values)
    return 1.4826 * statistics.median(abs(value - middle) for value in values)


def unpaired_interval(a: Sequence[float], b: Sequence[float], cases: int) -> tuple[float, float] | None:
    """Welch's interval for the log ratio of the mean times."""
    if min(len(a), len(b)) < FEWEST_REPLICATES:
        return None
    from scipy.stats import ttest_ind  # slow to import

    # Near its mean, the log of a time moves as its share of that mean does.
    one, other = (np.divide(side, statistics.fmean(side)) for side in (a, b))
    with warnings.catch_warnings(action="ignore"):  # of a side whose times are all the same
        low, high = ttest_ind(other, one, equal_var=False).confidence_interval(1 - ERROR_RATE / cases)
    centre, reach = math.log(statistics.fmean(b) / statistics.fmean(a)), float(np.nan_to_num(high - low)) / 2
    return centre - reach, centre + reach


def rounding_reach(readings: Sequence[tuple[float, float]]) -> float:
    """The log of how far off one side's printed figures may all be. Each comes with its rounding, as a share of it.

    Where they vary, their rounding is noise like any other.
    """
    if len({f"{value:.12g}" for value, _ in readings}) > 2:
        return 0
    return -math.log1p(-min(0.5, max((share for _, share in readings), default=0)))
