import random

import pytest

from pinbench.stats.intervals import FEWEST_VALUES, mean_interval
from pinbench.stats.trends import has_settled


def test_an_interval_takes_six_processes():
    assert mean_interval([1, 2, 3, 4, 5][: FEWEST_VALUES - 1]) is None
    assert mean_interval([99, 101] * 3) == pytest.approx((98.857, 101.156), abs=0.001)


@pytest.mark.parametrize("count", [6, 11])
def test_it_covers_the_mean_of_skewed_times(count):
    rng = random.Random(0)
    intervals = [mean_interval([rng.gammavariate(25, 1) for _ in range(count)]) for _ in range(2000)]
    assert sum(low <= 25 <= high for low, high in intervals) / 2000 > 0.94


@pytest.mark.parametrize(
    ("milliseconds", "windows_needed"),
    [([10, 10, 10, 10], 3), ([40, 30, 20, 21, 10, 10, 10.1, 10], 7), ([5000, 4000, 4010, 4000], 3)],
)
def test_warm_up_lasts_while_timings_fall(milliseconds, windows_needed):
    windows = [value / 1000 for value in milliseconds]
    assert next(count for count in range(len(windows)) if has_settled(windows[:count])) == windows_needed
