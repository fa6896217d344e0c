import math
import random

import pytest

from pinbench.stats.attribution import attribute, total
from pinbench.stats.groups import GroupSearch
from pinbench.stats.search import Search
from tests.support.simulation import THRESHOLD, SimulatedLine, compared

FACTORS = list("abcdefghi")


class SimulatedMixer:
    def __init__(self, time, seed):
        """`time` gives None for a mixture that is broken."""
        rng = random.Random(seed)
        self._time, self._noise, self.pairs = time, iter(lambda: rng.gauss(0, 0.01), None), 0

    def closure(self, carried):
        return carried

    def compare(self, a, b):
        if not (self._time(a) and self._time(b)):
            return None
        evidence = compared(self._noise, math.log(self._time(b) / self._time(a)))
        self.pairs += len(evidence.pairs)
        return evidence

    def steps(self, line, ends, proof):
        ends = ends or self.compare(line[0], line[-1])
        if not ends or ends.verdict == "same":
            return []
        broken = frozenset(at for at, each in enumerate(line) if not self._time(each))
        simulated = SimulatedLine([math.log(self._time(each) or 1) for each in line], self._noise, broken)
        search = Search(simulated, THRESHOLD, is_thorough=False, other_proof=proof)
        search.explain(0, len(line) - 1, ends)
        self.pairs += simulated.pairs
        return search.steps


def effects_of(mixer):
    return list(attribute(FACTORS, GroupSearch(mixer), None))


def found(effects):
    return sorted(("".join(x.factors), "".join(x.given), x.verdict) for x in effects if x.verdict != "same")


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (lambda has: 1.2 if "c" in has else 1, [("c", "", "slower")]),
        (lambda has: 1.5 if {"b", "e"} <= has else 1, [("be", "", "slower")]),
        (lambda has: 1.5 if {"a", "e", "i"} <= has else 1, [("aei", "", "slower")]),
        (
            lambda has: (1.6 if "a" in has else 1) / (1.3 if "d" in has else 1),
            [("a", "", "slower"), ("d", "", "faster")],
        ),
        (lambda has: 2 if {"a", "d"} <= has else 1.2 if "a" in has else 1, [("a", "", "slower"), ("d", "a", "slower")]),
        (lambda has: 2 if {"a", "d"} <= has else 1.2 if "d" in has else 1, [("a", "d", "slower"), ("d", "", "slower")]),
        (lambda has: 2 if {"a", "b"} & has else 1, [("a", "", "slower"), ("ab", "ab", "faster"), ("b", "", "slower")]),
        (lambda has: None if ("b" in has) != ("h" in has) else 2 if "e" in has else 1, [("e", "", "slower")]),
        (lambda has: None if ("b" in has) != ("h" in has) else 2 if "b" in has else 1, [("bh", "", "slower")]),
        (lambda has: 1, []),
    ],
    ids=["one", "pair", "three", "opposed", "on top", "underneath", "either", "among broken", "tied", "none"],
)
def test_the_causes_are_found_and_add_up_to_the_gap_and_the_rest_are_cleared(time, expected):
    for seed in range(3):
        effects = effects_of(SimulatedMixer(time, seed))
        assert found(effects) == expected
        explained = total([effect for effect in effects if effect.matters])
        assert explained == pytest.approx(math.log(time(set(FACTORS)) / time(set())), abs=0.03)
        assert {name for each in effects for name in each.factors} == set(FACTORS)


def test_the_innocent_are_cleared_in_one_comparison():
    def time(has):
        return 1.1 if "f" in has else 1

    in_groups, one_by_one = SimulatedMixer(time, 0), SimulatedMixer(time, 0)
    assert [each.verdict for each in effects_of(in_groups)] == ["slower", "same"]
    for factor in FACTORS:
        one_by_one.compare(set(), {factor})
    assert in_groups.pairs < one_by_one.pairs / 2
