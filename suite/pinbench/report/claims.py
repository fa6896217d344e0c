"""Whether two cases of `run` differ, from the rounds that they shared."""

import math
import statistics

from pinbench.results.run import Case, Replicate
from pinbench.stats.sequence import DEFAULT_THRESHOLD, ERROR_RATE
from pinbench.stats.student import FEWEST_VALUES, location_interval

# A table makes many such claims, and each must be one that `compare` would bear out.
_ERROR_RATE = ERROR_RATE / 10
_LEAST_SPREAD = 0.02


def differ_in_rounds(a: Case, b: Case, scale: float = 1) -> bool:
    """`scale` multiplies B's times. Processes that ran at different times prove nothing, so only rounds count."""
    theirs = {replicate.seed: replicate for replicate in b.replicates}
    rounds = [(replicate, theirs[replicate.seed]) for replicate in a.replicates if replicate.seed in theirs]
    if len(rounds) < FEWEST_VALUES - 1 or not (a.seconds and b.seconds):
        return False
    values = [math.log(scale * _undisturbed_ratio(*each)) for each in rounds]
    low, high = location_interval(values, _ERROR_RATE, _LEAST_SPREAD)
    is_clear = min(abs(low), abs(high)) > math.log1p(DEFAULT_THRESHOLD) and low * high > 0
    return is_clear and statistics.fmean(values) * math.log(scale * b.seconds / a.seconds) > 0


def _undisturbed_ratio(a: Replicate, b: Replicate) -> float:
    if a.preempted_share is None or b.preempted_share is None:
        return b.seconds / a.seconds
    return b.seconds * (1 - b.preempted_share) / (a.seconds * (1 - a.preempted_share))
