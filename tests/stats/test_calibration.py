"""Error rates on seeded replays. `nox -s shootout` runs more of them."""

import math
import random
import sys

import pytest

from pinbench.stats.search import UNSETTLED
from pinbench.stats.sequence import RatioSequence
from tests.support.simulation import (
    FIVE_PERCENT,
    REAL,
    SIMULATED,
    SimulatedLine,
    compared,
    heavy_tails,
    levels,
    replay,
    searched,
)

NOISES = SIMULATED | REAL


@pytest.fixture(autouse=True)
def _untraced():
    """Measuring coverage doubles the time of these, and other tests cover the same lines."""
    tracer = sys.gettrace()
    sys.settrace(None)
    yield
    sys.settrace(tracer)


def noises(count, make=heavy_tails):
    return [make(random.Random(seed)) for seed in range(count)]


@pytest.mark.parametrize("name", NOISES)
def test_false_verdicts_stay_under_one_percent(name):
    assert sum(compared(noise, 0).verdict != "same" for noise in noises(500, NOISES[name])) <= 5
    assert sum(compared(noise, math.log(1.01)).verdict == "slower" for noise in noises(500, NOISES[name])) <= 5


@pytest.mark.parametrize("name", NOISES)
def test_a_step_is_seen_covered_and_found(name):
    shares = replay(NOISES[name], 60)
    for target in ("5% called slower", "covered", "right commit", "no change", "fewest candidates"):
        assert shares[target] >= 0.98, target


def test_the_rate_of_false_alarms_holds_over_all_cases_of_a_run():
    def is_missed(noise, cases):
        low, high = RatioSequence(0.02, cases, [FIVE_PERCENT + next(noise) for _ in range(150)]).interval
        return not low <= FIVE_PERCENT <= high

    assert sum(is_missed(noise, 20) for noise in noises(1000)) <= 2


def test_a_small_change_takes_ten_pairs_and_a_huge_one_four():
    def pairs_needed(size, cases=1):
        verdicts = (RatioSequence(0.02, cases, [size] * count).verdict for count in range(30))
        return next((count, verdict) for count, verdict in enumerate(verdicts) if verdict != "undecided")

    assert list(map(pairs_needed, (0.1, -0.1, 0))) == [(10, "slower"), (10, "faster"), (10, "same")]
    assert list(map(pairs_needed, (2.3, -5))) == [(4, "slower"), (4, "faster")]
    assert pairs_needed(2.3, cases=20) == (6, "slower")


def test_builds_whose_processes_are_fast_or_very_slow_raise_no_false_alarm():
    def two_speeds(rng):
        return (noise + 2.3 * ((rng.random() < 0.3) - (rng.random() < 0.3)) for noise in heavy_tails(rng))

    verdicts = [compared(noise, 0, most_pairs=40).verdict for noise in noises(500, two_speeds)]
    assert verdicts.count("slower") + verdicts.count("faster") <= 5


def test_the_time_still_needed_is_about_right():
    shares = []
    for noise in noises(60):
        sequence = RatioSequence(0.02, 1, [next(noise) for _ in range(8)])
        predicted = sequence.values_needed()
        while sequence.verdict == "undecided":
            sequence.add(next(noise))
        shares.append((len(sequence.values) - 8) / predicted)
    assert 0.5 < sorted(shares)[30] < 2


@pytest.mark.parametrize(
    "steps",
    [
        {20: -FIVE_PERCENT},
        {10: 0.2, 33: 0.1, 50: 0.05},
        {20: 0.1, 45: 0.1},
        {20: 0.3, 40: -0.15},
        {12: 1.0, 13: -0.94},
        {30: 0.95, 31: -4.8},
    ],
    ids=str,
)
def test_every_step_is_found(steps):
    found = [searched(SimulatedLine(levels(steps), noise))[1].steps for noise in noises(30)]
    assert sum({step.after for step in each} == steps.keys() for each in found) >= 29


def test_drift_blames_no_commit():
    for noise in noises(10):
        verdict, search = searched(SimulatedLine(levels(dict.fromkeys(range(1, 64), 0.002)), noise))
        assert (verdict, search.steps) == ("slower", [])


def test_a_bias_between_builds_does_not_move_the_culprit():
    right = 0
    for seed, noise in enumerate(noises(200)):
        history = levels({1 + seed % 63: FIVE_PERCENT}, bias=0.005, rng=random.Random(seed))
        right += [step.after for step in searched(SimulatedLine(history, noise))[1].steps[:1]] == [1 + seed % 63]
    assert right >= 197


def test_a_stretch_of_broken_commits_is_not_built_one_by_one():
    line = SimulatedLine(levels({58: FIVE_PERCENT}), noises(1)[0], frozenset(range(20, 45)))
    assert [step.after for step in searched(line)[1].steps] == [58]
    assert len(line.tried) <= 12


def test_a_search_that_runs_out_of_time_says_where_it_was():
    search = searched(SimulatedLine(levels({40: 0.3}), noises(1)[0], most_pairs=13))[1]
    (part,) = search.unfinished
    assert search.steps == []
    assert 0 < part.before < 40 <= part.after
    assert part.log_ratio == pytest.approx(0.3, abs=0.03)


def test_a_stretch_too_noisy_to_clear_is_listed():
    rng = random.Random(0)
    noise = iter(lambda: rng.choice([-0.06, 0.06]) + rng.gauss(0, 0.002), None)
    search = searched(SimulatedLine(levels({30: 1.0}), noise))[1]
    assert [step.after for step in search.steps] == [30]
    assert UNSETTLED in {part.reason for part in search.unfinished}


def test_a_culprits_probability_follows_its_evidence_and_overclaims_nothing():
    found = [step for noise in noises(40) for step in searched(SimulatedLine(levels({9: 0.04}), noise))[1].steps]
    assert len({round(step.probability, 5) for step in found}) > 10
    for limit in (0.01, 0.1):
        chances = [RatioSequence(0.02, 1, [next(noise) for _ in range(40)]).chance for noise in noises(300)]
        assert sum(chance <= limit for chance in chances) <= 300 * limit


@pytest.mark.parametrize("steps", [{10: 0.7, 30: -3.8}, {30: -3.8, 50: 0.7}], ids=str)
def test_a_known_change_is_traced_before_a_flat_stretch_is_cleared(steps):
    rng = random.Random(0)
    too_noisy_to_clear = iter(lambda: rng.gauss(0, 0.08), None)
    search = searched(SimulatedLine(levels(steps), too_noisy_to_clear, most_pairs=100))[1]
    assert {step.after for step in search.steps} == steps.keys()
    assert search.unfinished
