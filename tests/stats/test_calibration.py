"""Error rates on seeded replays. `nox -s shootout` runs more of them."""

import math
import random

import pytest

from pinbench.investigate.verdicts import Evidence
from pinbench.results.comparison import PairRatios
from pinbench.stats.sequence import RatioSequence
from tests.support.simulation import (
    FIVE_PERCENT,
    REAL,
    SIMULATED,
    SimulatedLab,
    compared,
    heavy_tails,
    levels,
    replay,
    searched,
)

NOISES = SIMULATED | REAL


def noises(count, make=heavy_tails):
    return [make(random.Random(seed)) for seed in range(count)]


@pytest.mark.parametrize("name", NOISES)
def test_false_verdicts_stay_under_one_percent(name):
    assert sum(compared(noise, 0).sequence.verdict != "same" for noise in noises(500, NOISES[name])) <= 5
    assert sum(compared(noise, math.log(1.01)).sequence.verdict == "slower" for noise in noises(500, NOISES[name])) <= 5


@pytest.mark.parametrize("name", NOISES)
def test_a_step_is_seen_covered_and_found(name):
    shares = replay(NOISES[name], 60)
    for target in ("5% called slower", "covered", "right commit", "no change", "fewest candidates"):
        assert shares[target] >= 0.98, target


def test_the_error_rate_holds_over_all_cases_of_a_run():
    def is_missed(noise, cases):
        low, high = RatioSequence(0.02, cases, [next(noise) for _ in range(150)]).interval
        return not low <= 0 <= high

    assert sum(is_missed(noise, 20) for noise in noises(1000)) <= 2


def test_a_verdict_takes_ten_pairs_and_mirrors():
    assert RatioSequence(0.02, 1, [1.0] * 9).interval is None
    assert [RatioSequence(0.02, 1, [size] * 10).verdict for size in (1.0, -1.0, 0.0)] == ["slower", "faster", "same"]


def test_the_time_still_needed_is_about_right():
    shares = []
    for noise in noises(60):
        sequence = RatioSequence(0.02, 1, [next(noise) for _ in range(8)])
        predicted = sequence.values_needed()
        while sequence.verdict == "undecided":
            sequence.add(next(noise))
        shares.append((len(sequence.values) - 8) / predicted)
    assert 0.5 < sorted(shares)[30] < 2


def test_a_slow_minority_of_processes_is_flagged():
    def minority(rng):
        return (noise + math.log(1.3) * (rng.random() < 0.2) for noise in heavy_tails(rng))

    assert sum("of B's" in " ".join(compared(noise, 0).warnings()) for noise in noises(100, minority)) >= 80
    assert sum(bool(list(compared(noise, 0).warnings())) for noise in noises(300)) <= 2


def test_a_periodic_cost_is_flagged():
    for noise in noises(20):
        evidence = Evidence(0.02, 1)
        while evidence.wants_more:
            evidence.add(PairRatios(typical=next(noise), total=0.3 + 5 * next(noise), seconds=1))
        assert evidence.sequence.verdict == "same"
        assert "some of B's iterations" in next(evidence.warnings())


@pytest.mark.parametrize(("typical", "total", "count"), [(-0.3, 0.2, 1), (0.3, 0, 1), (0.3, 0.2, 0), (0.3, 0.6, 0)])
def test_a_change_that_a_periodic_cost_cancels_is_flagged(typical, total, count):
    evidence = Evidence(0.02, 1)
    while evidence.wants_more:
        evidence.add(PairRatios(typical=typical, total=total, seconds=1))
    assert len(list(evidence.warnings())) == count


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
    found = [searched(SimulatedLab(levels(steps), noise))[1].steps for noise in noises(30)]
    assert sum({step.after for step in each} == steps.keys() for each in found) >= 29


def test_drift_blames_no_commit():
    for noise in noises(10):
        verdict, search = searched(SimulatedLab(levels(dict.fromkeys(range(1, 64), 0.002)), noise))
        assert (verdict, search.steps) == ("slower", [])


def test_a_bias_between_builds_does_not_move_the_culprit():
    right = 0
    for seed, noise in enumerate(noises(200)):
        history = levels({1 + seed % 63: FIVE_PERCENT}, bias=0.005, rng=random.Random(seed))
        right += [step.after for step in searched(SimulatedLab(history, noise))[1].steps[:1]] == [1 + seed % 63]
    assert right >= 197


def test_a_stretch_of_broken_commits_is_not_built_one_by_one():
    lab = SimulatedLab(levels({58: FIVE_PERCENT}), noises(1)[0], frozenset(range(20, 45)))
    assert [step.after for step in searched(lab)[1].steps] == [58]
    assert len(lab.tried) <= 12


def test_a_search_that_runs_out_of_time_says_where_it_was():
    search = searched(SimulatedLab(levels({40: 0.3}), noises(1)[0], most_pairs=13))[1]
    (part,) = search.unfinished
    assert search.steps == []
    assert 0 < part.before < 40 <= part.after


@pytest.mark.parametrize("steps", [{10: 0.7, 30: -3.8}, {30: -3.8, 50: 0.7}], ids=str)
def test_a_known_change_is_traced_before_a_flat_stretch_is_cleared(steps):
    rng = random.Random(0)
    too_noisy_to_clear = iter(lambda: rng.gauss(0, 0.08), None)
    search = searched(SimulatedLab(levels(steps), too_noisy_to_clear, most_pairs=100))[1]
    assert {step.after for step in search.steps} == steps.keys()
    assert search.unfinished
