"""Which rows two profiles give, on samples that are drawn from known shares."""

import itertools
import random

import pytest

from pinbench.measure.profiling.of_memory import matched_lines
from pinbench.measure.profiling.of_time import matched_functions
from pinbench.measure.profiling.recording import Recorded

STEADY = {f"main f{number}": 1 / number for number in range(1, 60)}


def frame(name, line=1, statement=0):
    return {"name": name, "file": "a.py", "line": line, "function": name, "statement": statement}


def batch(seconds, samples, rng, burst=1):
    names = sorted({name for stack in seconds for name in stack.split()})
    drawn = rng.choices(list(seconds), list(seconds.values()), k=samples // burst) * burst
    stacks = [list(map(names.index, each.split())) for each in drawn]
    return {"frames": list(map(frame, names)), "stacks": stacks, "amounts": [1] * len(stacks)}


def recorded(seconds, rng, native=None, burst=1):
    times = [sum(seconds.values()) * rng.gauss(1, 0.02) for _ in range(6)]
    return Recorded(
        [batch(seconds, 100, rng, burst) for _ in range(10)], [batch(native, 200, rng)] if native else [], times
    )


def rows(*sides):
    return matched_functions(sides).profiled().functions


@pytest.mark.parametrize("burst", [1, 10])
def test_noise_alone_almost_never_gives_a_row(burst):
    rng = random.Random(0)
    assert sum(bool(rows(*(recorded(STEADY, rng, burst=burst) for _ in "AB"))) for _ in range(50)) <= 1


def test_a_function_whose_share_fell_only_because_another_grew_has_no_row():
    rng = random.Random(0)
    (row,) = rows(recorded(STEADY, rng), recorded(STEADY | {"main f9": 4}, rng))
    assert (row.name, row.b_seconds - row.a_seconds) == ("f9", pytest.approx(3.9, rel=0.1))


def test_a_native_function_gets_a_row_only_for_a_change_of_its_own():
    rng = random.Random(0)
    a = recorded({"main dot": 2, "main sort": 1}, rng, {"dot gemm": 1.9, "dot": 0.1, "sort qsort": 1})
    b = recorded({"main dot": 6, "main sort": 3}, rng, {"dot gemm": 5.9, "dot": 0.1, "sort qsort": 1, "sort": 2})
    assert [(row.name, row.caller) for row in rows(a, b)] == [("gemm", "dot"), ("sort", None)]


def test_under_a_scripts_top_level_many_small_native_functions_go_by_library():
    rng, spread = random.Random(0), {f"<module> kernel{number}": 1 for number in range(40)}
    found = rows(recorded({"<module>": 1}, rng, spread), recorded({"<module>": 3}, rng, spread))
    assert (found[0].name, found[0].caller) == ("(other functions)", "<module>")


def test_the_flame_graph_is_bounded_and_each_frame_follows_its_caller():
    rng = random.Random(0)
    deep = {" ".join(f"f{rng.randrange(300)}" for _ in range(80)): 1 for _ in range(40)}
    stacks = matched_functions([recorded(deep, rng), recorded(deep | {"f1 slow": 40}, rng)]).profiled().stacks
    assert 100 < len(stacks) <= 250
    assert all(one.depth <= before.depth + 1 for before, one in itertools.pairwise(stacks))


def test_a_line_is_matched_when_it_moves_and_when_it_is_rewritten():
    def profile(*lines):
        frames = [frame(name, line, hash(text)) for name, line, text, _ in lines]
        return {"frames": frames, "stacks": [[0], [1], [2]], "amounts": [each[3] for each in lines], "unseen": 0}

    a = profile(("f", 2, "x = big()", 900), ("f", 3, "y = bytes(100)", 100), ("g", 9, "z = old()", 500))
    b = profile(("f", 5, "x = big()", 900), ("f", 6, "y = bytes(700)", 700), ("g", 12, "z = new()", 500))
    (row,) = matched_lines([a, b], least_bytes=10).profiled().functions
    assert (row.name, row.line, row.a_bytes, row.b_bytes) == ("f", 6, 100, 700)
