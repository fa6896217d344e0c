import numpy as np
import pytest

from pinbench.stats.trends import change_points, end_of_plateau


def noisy(levels, seed, noise=0.03):
    return np.array(levels) * np.exp(noise * np.random.default_rng(seed).standard_normal(len(levels)))


@pytest.mark.parametrize("length", [2, 3, 4, 6, 12, 30, 200])
def test_a_flat_history_rarely_has_a_change_point(length):
    assert sum(bool(change_points(noisy([1] * length, seed), 0.02)) for seed in range(200)) <= 6


def narrow(seconds):
    return [(each / 1.01, each * 1.01) for each in seconds]


@pytest.mark.parametrize("noise", [0.01, 0.03, 0.08])
@pytest.mark.parametrize("length", [2, 3, 4, 6, 12, 30])
def test_narrow_intervals_rarely_put_a_step_at_the_end_of_a_flat_history(length, noise):
    histories = [noisy([1] * length, seed, noise) for seed in range(200)]
    found = [{at for at, _ in change_points(each, 0.02, narrow(each))} for each in histories]
    assert sum(bool(each & {1, length - 1}) for each in found) <= 4


@pytest.mark.parametrize(
    ("levels", "steps"),
    [
        ([1, 3.7], {1: 3.7}),
        ([1, 3.7, 3.7, 3.7], {1: 3.7}),
        ([1, 1, 1, 3.7], {3: 3.7}),
        ([1, 3.7, 3.7, 1], {1: 3.7, 3: 1 / 3.7}),
        ([1] * 10 + [2] * 10 + [2.6], {10: 2, 20: 1.3}),
        ([1] * 8 + [3, 1], {}),
    ],
)
def test_a_step_after_the_first_run_or_at_the_newest_is_marked(levels, steps):
    seconds = noisy(levels, seed=0)
    assert dict(change_points(seconds, 0.02, narrow(seconds))) == pytest.approx(steps, rel=0.06)


def test_a_newest_run_whose_own_interval_reaches_the_level_is_no_step():
    seconds = [1] * 10 + [2]
    assert change_points(seconds, 0.02, [*narrow(seconds[:-1]), (0.9, 4)]) == []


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
