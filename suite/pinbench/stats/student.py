"""Student's intervals, for a handful of processes."""

import math
import statistics
from collections.abc import Sequence

CONFIDENCE = 0.95
# Fewer say too little about their own scatter.
FEWEST_VALUES = 6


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
