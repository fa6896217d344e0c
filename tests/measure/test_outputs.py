"""Two sides that return different things are not compared, and chance or rounding is no difference."""

import dataclasses
import json
import math
import random
import time

import numpy as np
import pytest

from pinbench.measure.outputs import output_difference
from pinbench.results.run import Replicate
from pinbench_worker.user.outline import outline
from pinbench_worker.user.summary import summarise

MATRIX = np.random.default_rng(0).normal(size=(60, 60))
WORDS = [f"word{number}" for number in range(300)]


@dataclasses.dataclass
class Report:
    rows: list


def side(function, outlined=True):
    def replicate(seed):
        result = function()
        returned = json.loads(json.dumps(outline(result), allow_nan=False)) if outlined else {}
        fixed = {"seconds": 1, "samples": [1], "loops": 1, "warmup": [], "settled": True, "seed": seed}
        unknown = dict.fromkeys(["items", "peak_memory_bytes", "output_error"])
        return Replicate(output=summarise(result), returned=returned, **fixed, **unknown)

    return [replicate(seed) for seed in range(6)]


def noise(size):
    return np.random.default_rng().random(size)


DIFFERENT = {
    "none": (lambda: 7, lambda: None, "A returns 7, and B None"),
    "none for an object": (object, lambda: None, "B None"),
    "empty": (lambda: WORDS, list, "size 0"),
    "one fewer": (lambda: list(range(5000)), lambda: list(range(4999)), "size 4,999"),
    "shorter text": (lambda: "ab" * 50, lambda: "ab" * 49, "size 98"),
    "other text": (lambda: "AB" * 50, lambda: "ab" * 50, "other content"),
    "fewer keys": (lambda: dict.fromkeys(WORDS, 1), lambda: dict.fromkeys(WORDS[1:], 1), "size 299"),
    "other counts": (lambda: dict.fromkeys(WORDS, 2), lambda: dict.fromkeys(WORDS, 1), "other values"),
    "large mapping": (lambda: dict.fromkeys(range(9000), 2), lambda: dict.fromkeys(range(9000), 1), "other values"),
    "smaller set": (lambda: set(WORDS), lambda: set(WORDS[:9]), "size 9"),
    "half a sum": (lambda: sum(range(100)), lambda: sum(range(50)), "4,950, and B 1,225"),
    "huge number": (lambda: math.factorial(900), lambda: math.factorial(450), "A returns"),
    "nan": (lambda: 0.5, lambda: math.nan, "B returns NaN"),
    "one nan in noise": (lambda: noise(9000), lambda: np.insert(noise(8999), 77, np.nan), "B returns NaN"),
    "zeros for noise": (lambda: noise(90), lambda: np.zeros(90), "B returns only zeros"),
    "less noise": (lambda: noise(90), lambda: noise(45), "size 45"),
    "far less by chance": (
        lambda: np.flatnonzero(noise(9000) < 0.8),
        lambda: np.flatnonzero(noise(9000) < 0.2),
        "size",
    ),
    "half filled": (lambda: MATRIX, lambda: np.triu(MATRIX), "other values"),
    "reversed": (lambda: MATRIX, lambda: MATRIX[::-1], "other values"),
    "unsorted": (lambda: sorted(WORDS), lambda: WORDS, "other content"),
    "beside a time": (lambda: (time.time(), 10), lambda: (time.time(), 5), "in the part [1]"),
    "nested": (lambda: {"rows": WORDS, "n": 1}, lambda: {"rows": [], "n": 1}, "size 0"),
    "a field": (lambda: Report(WORDS), lambda: Report(WORDS[:5]), "in the part .rows"),
    "a flag for a list": (lambda: WORDS, lambda: False, "A returns a sequence"),
}
ALIKE = {
    "nothing": (lambda: None, lambda: None),
    "rounding": (lambda: sum([0.1] * 999), lambda: math.fsum([0.1] * 999)),
    "a residual": (lambda: 1e-16, lambda: 0.0),
    "float16": (lambda: MATRIX @ MATRIX, lambda: MATRIX.astype("float16") @ MATRIX.astype("float16")),
    "printed floats": (lambda: json.dumps([0.1 + 0.2, *WORDS]), lambda: json.dumps([0.3, *WORDS])),
    "unseeded": (lambda: noise(50), lambda: noise(50)),
    "a size by chance": (lambda: np.flatnonzero(noise(500) < 0.5), lambda: np.flatnonzero(noise(500) < 0.5)),
    "a duration": (lambda: random.gauss(2, 0.01), lambda: random.gauss(1, 0.01)),
    "dates": (lambda: "made on 2020-01-02 by 1.9.1", lambda: "made on 2021-11-12 by 1.10.0"),
    "shuffled": (lambda: random.sample(WORDS, 300), lambda: random.sample(WORDS, 300)),
    "order of keys": (lambda: {"a": 1, "b": 2}, lambda: {"b": 2, "a": 1}),
    "list and array": (lambda: MATRIX[0].tolist(), lambda: MATRIX[0]),
    "rows and array": (MATRIX.tolist, lambda: MATRIX),
    "scalar types": (lambda: 3, lambda: np.float32(3)),
    "both nan": (lambda: math.nan, lambda: math.nan),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_difference_is_named_whichever_side_has_it(name):
    a, b, words = DIFFERENT[name]
    assert words in output_difference(side(a), side(b))
    assert output_difference(side(b), side(a))


@pytest.mark.parametrize("name", ALIKE)
def test_chance_and_rounding_are_no_difference(name):
    a, b = ALIKE[name]
    assert output_difference(side(a), side(b)) is None


def test_a_stored_result_with_no_outline_is_checked_by_its_figures():
    for name in ("none", "empty", "half a sum", "nan", "reversed"):
        a, b, _ = DIFFERENT[name]
        assert output_difference(side(a, outlined=False), side(b)), name
        assert output_difference(side(a, outlined=False), side(a)) is None, name
    for name in ("float16", "unseeded", "dates"):
        a, b = ALIKE[name]
        assert output_difference(side(a, outlined=False), side(b)) is None, name


def test_no_text_is_stored():
    assert "secret" not in json.dumps(outline({"secret": ["secret", b"secret", {"secret"}]}))


@pytest.mark.parametrize(("share", "differs"), [(0.99, True), (0.91, False)])
def test_cached_work_that_is_far_dearer_on_one_side_is_a_difference(share, differs):
    base = side(list)[0]
    a, b = ([base.model_copy(update={"cached_share": each})] * 3 for each in (0.9, share))
    assert ("11.0 times as long" in (output_difference(a, b) or "")) == differs
    assert bool(output_difference(a, b)) == differs
