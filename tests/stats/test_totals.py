"""Costs that the typical call hides, on seeded replays."""

import math
import random

import pytest

from pinbench.results.comparison import PairRatios
from pinbench.stats.evidence import Evidence
from tests.support.simulation import REAL, SimulatedLine, compared, heavy_tails, levels, searched, simulated_pair


def noises(count, make=heavy_tails):
    return [make(random.Random(seed)) for seed in range(count)]


def with_rare_cost(noise, typical, rare_cost):
    evidence = Evidence(0.02)
    while evidence.wants_more:
        evidence.add(simulated_pair(typical + next(noise), evidence.look, rare_cost + next(noise) / 2))
    return evidence


@pytest.mark.parametrize(
    ("typical", "rare_cost", "verdict"),
    [(0, 0.2, "slower"), (0, -0.2, "faster"), (-0.3, 0.5, "slower"), (0.3, -0.3, "same"), (0.3, 1, "slower")],
)
def test_the_total_decides_where_the_typical_call_disagrees(typical, rare_cost, verdict):
    for evidence in (with_rare_cost(noise, typical, rare_cost) for noise in noises(20)):
        assert (evidence.verdict, evidence.basis) == (verdict, "total")
        assert evidence.estimate == pytest.approx(typical + rare_cost, abs=0.03)


def test_same_and_faster_wait_for_a_long_pair():
    for size, verdict in ((0, "undecided"), (-0.1, "undecided"), (0.1, "slower")):
        evidence = Evidence(0.02)
        for _ in range(20):
            evidence.add(simulated_pair(size, 0))
        assert (evidence.verdict, evidence.wants_more) == (verdict, True)


@pytest.mark.parametrize(("share", "factor", "least"), [(1 / 3, 10, 97), (0.2, 1.3, 80), (0.15, 5, 88)])
def test_a_cost_in_some_processes_is_slower_by_its_share_of_the_total(share, factor, least):
    def minority(rng):
        return (noise + math.log(factor) * (rng.random() < share) for noise in heavy_tails(rng))

    slower = [each for noise in noises(100, minority) if (each := compared(noise, 0)).verdict == "slower"]
    truth = math.log1p(share * (factor - 1))
    assert len(slower) >= least
    assert sum(not each.interval[0] <= truth <= each.interval[1] for each in slower) <= 3


def test_a_search_follows_a_cost_on_few_calls():
    for seed, noise in enumerate(noises(20)):
        line = SimulatedLine(levels({50: 0.1}), noise, rare_costs=levels({1 + seed: 0.2}))
        assert [step.after for step in searched(line)[1].steps] == [1 + seed, 50]


def test_a_search_follows_a_cost_in_some_processes():
    class Unlucky(SimulatedLine):
        def pair(self, a, b, look):
            one, other = (10 if position >= 37 and rng.random() < 1 / 3 else 1 for position in (a, b))
            ratio = super().pair(a, b, look).typical + math.log(other / one)
            return PairRatios(typical=ratio, total=ratio, seconds=1, long=bool(look), a_seconds=one)

    rng = random.Random(0)
    found = [[step.after for step in searched(Unlucky(levels({}), noise))[1].steps] for noise in noises(20)]
    assert found.count([37]) >= 18
    assert all(each in ([37], []) for each in found)


@pytest.mark.parametrize(
    ("ratios", "is_alarming"),
    [([2], True), ([1.3], False), ([1.3, 1.4], True), ([2, 2, 1.05], False), ([1.12] * 6, True), ([0.5], False)],
)
def test_pairs_that_are_all_far_slower_are_an_alarm(ratios, is_alarming):
    evidence = Evidence(0.02)
    for ratio in ratios:
        evidence.add(simulated_pair(math.log(ratio), 0))
    assert (evidence.verdict, evidence.is_far_slower) == ("undecided", is_alarming)


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize("pairs", [1, 2, 4, 8])
def test_real_noise_is_rarely_an_alarm(name, pairs):
    assert sum(compared(noise, 0, most_pairs=pairs).is_far_slower for noise in noises(500, REAL[name])) <= 5


def test_one_stray_long_pair_does_not_dismiss_a_cost_that_was_seen():
    evidence, costs = Evidence(0.02), iter([0.2, -0.4, *[0.2] * 30])
    while evidence.wants_more:
        evidence.add(simulated_pair(0, evidence.look, next(costs) if evidence.look else 0))
    assert (evidence.verdict, evidence.basis) == ("slower", "total")
