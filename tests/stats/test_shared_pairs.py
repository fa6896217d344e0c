"""Verdicts on a case among many, whose pairs may be shared with the others."""

import math

import pytest

from pinbench.measure.pace import Pace
from pinbench.stats.evidence import Evidence
from tests.support.simulation import simulated_pair


def settled(shared, alone, cases=100):
    """The two are the ratios that each kind of pair shows."""
    evidence = Evidence(0.05, cases)
    while evidence.wants_more:
        noise, is_shared = 0.005 * (-1) ** len(evidence.pairs), evidence.may_share
        pair = simulated_pair(math.log(shared if evidence.may_fork else alone) + noise, evidence.look)
        evidence.add(pair.model_copy(update={"shared": is_shared}))
    return evidence


@pytest.mark.parametrize(
    ("shared", "alone", "verdict"),
    [
        (1.1, 1, "same"),
        (1, 1.2, "slower"),
        (2, 1.7, "slower"),
        (1.06, 1.02, "same"),
        (3, 1, "same"),
        (0.5, 1, "same"),
        (0.8, 1.2, "slower"),
        (3, 1.2, "slower"),
        (1.2, 1.2, "slower"),
    ],
)
def test_a_change_is_what_the_cases_own_processes_show(shared, alone, verdict):
    evidence = settled(shared, alone)

    assert (evidence.verdict, math.exp(evidence.estimate)) == (verdict, pytest.approx(alone, rel=0.01))


def test_a_clear_change_is_confirmed_by_one_pair():
    assert sum(not pair.shared for pair in settled(1.2, 1.2).pairs) == 1


def test_more_cases_take_more_pairs_for_a_change_and_none_for_same():
    assert len(settled(1, 1, cases=1000).pairs) == len(settled(1, 1, cases=1).pairs)
    assert len(settled(1.1, 1.1, cases=1000).pairs) > len(settled(1.1, 1.1, cases=1).pairs)


def test_noisy_turns_and_a_dear_start_each_get_more_turns():
    def turns(noise, start_seconds):
        pace = Pace()
        pace.note([-noise, 0, noise])
        return pace.turns(start_seconds, [0.003, 0.003], is_long=False)

    assert turns(0.005, 0.1) < turns(0.005, 3) < turns(0.02, 3)
