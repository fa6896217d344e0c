"""The sign test's interval, for benchmarks whose ratios are few."""

import statistics

from scipy.stats import quantile_test


def median_interval(values):
    interval = quantile_test(values, q=statistics.median(values)).confidence_interval(0.95)
    return float(interval.low), float(interval.high)
