import numpy as np
import pytest

from pinbench.stats.trends import change_points, end_of_plateau


def noisy(levels, seed, noise=0.03):
    return np.array(levels) * np.exp(noise * np.random.default_rng(seed).standard_normal(len(levels)))


@pytest.mark.parametrize("length", [6, 12, 30, 200])
def test_a_flat_history_rarely_has_a_change_point(length):
    assert sum(bool(change_points(noisy([1] * length, seed), 0.02)) for seed in range(200)) <= 6


def test_a_step_is_placed_and_sized():
    found = [change_points(noisy([1] * 20 + [1.2] * 10, seed), 0.02) for seed in range(100)]
    assert sum([at for at, _ in each] == [20] and each[0][1] == pytest.approx(1.2, abs=0.06) for each in found) >= 90


def test_one_odd_run_and_a_step_under_the_threshold_are_no_changes():
    assert change_points([1] * 10 + [3] + [1] * 10 + [3], 0.02) == []
    step = [1] * 50 + [1.04] * 50
    assert (change_points(step, 0.05), change_points(step, 0.02)) == ([], [(50, pytest.approx(1.04))])


@pytest.mark.parametrize(
    ("seconds", "end"),
    [([], 0), ([5, 5, 5, 0.7], 3), ([50, 5, 5, 0.7, 0.5], 3), ([1, 9, 1, 1, 9, 1], 0), ([2, 2, 2, 1, 1], 0)],
)
def test_a_plateau_ends_at_the_last_great_fall(seconds, end):
    assert end_of_plateau(seconds) == end
