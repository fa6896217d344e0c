import math
import random

import pytest

from pinbench.stats.attribution import UntestableError, attribute, comparisons_needed, total
from pinbench.stats.sequence import RatioSequence

FACTORS = list("abcde")


def effects_of(time, seed=0):
    rng = random.Random(seed)

    def compare(before, after):
        sequence = RatioSequence(0.02, comparisons_needed(len(FACTORS)))
        while sequence.verdict == "undecided" and len(sequence.values) < 150:
            sequence.add(math.log(time(after) / time(before)) + rng.gauss(0, 0.01))
        return sequence

    return list(attribute(FACTORS, compare))


def found(effects):
    return [("".join(each.factors), "".join(each.given), each.verdict) for each in effects if each.verdict != "same"]


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (lambda has: 1.2 if "c" in has else 1, [("c", "", "slower")]),
        (lambda has: 1.5 if {"b", "e"} <= has else 1, [("be", "", "slower")]),
        (
            lambda has: (1.3 if "a" in has else 1) / (1.3 if "d" in has else 1),
            [("a", "", "slower"), ("d", "", "faster")],
        ),
        (lambda has: 2 if {"a", "d"} <= has else 1.2 if "a" in has else 1, [("a", "", "slower"), ("d", "a", "slower")]),
        (lambda has: 2 if {"a", "b"} & has else 1, [("a", "", "slower"), ("b", "", "slower"), ("ab", "ab", "faster")]),
        (lambda has: 1, []),
    ],
    ids=["one", "only together", "cancelling", "on top of another", "either one", "none"],
)
def test_the_causes_are_found_and_add_up_to_the_gap(time, expected):
    for seed in range(5):
        effects = effects_of(time, seed)
        assert found(effects) == expected
        explained = total([effect for effect in effects if effect.matters])
        assert explained == pytest.approx(math.log(time(set(FACTORS)) / time(set())), abs=0.03)


def test_a_factor_that_cannot_be_carried_alone_is_not_cleared():
    def time(has):
        if "a" in has and "b" not in has:
            raise UntestableError("a needs b")
        return 2 if "a" in has else 1

    assert found(effects_of(time)) == [("a", "", None), ("ab", "", "slower")]
