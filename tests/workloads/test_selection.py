import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.request.values import parse_assignments
from pinbench.system.errors import UsageError
from pinbench.workloads import expand
from pinbench.workloads.catalog import SUITES, built_in


@pytest.mark.parametrize(
    ("assignment", "values"),
    [
        ("x=1,32", [1, 32]),
        (" x = 1, 32,1", [1, 32]),
        ("x=[1,32,56,56]", [[1, 32, 56, 56]]),
        ("x=[1,2],[3]", [[1, 2], [3]]),
        ('x=float16,"a,b",true,0.5', ["float16", "a,b", True, 0.5]),
        ("x=NaN,1e999", ["NaN", "1e999"]),
    ],
)
def test_values_are_json_or_bare_words(assignment, values):
    assert parse_assignments([assignment]) == {"x": values}


@pytest.mark.parametrize("assignment", ["x", "=1", "x=", "x=1,,2", "x=[1,2", "x=" + "[" * 5000, "x=" + "1" * 20_000])
def test_malformed_assignments_are_refused(assignment):
    with pytest.raises(UsageError, match="--set"):
        parse_assignments([assignment])


@given(st.text(alphabet='x=,[]{}"\\:1e.- '))
def test_any_assignment_gives_values_or_a_usage_error(text):
    with contextlib.suppress(UsageError):
        assert all(parse_assignments([f"x={text}"]).values())


def test_suites_names_and_globs():
    assert len(expand(built_in("inference"), {})) == 42
    assert [each.name for each in built_in("Inference/VGG*")] == ["inference/vgg-11", "inference/vgg-16"]


def test_quick_is_a_subset_and_no_case_runs_twice():
    assert len(expand([*built_in("quick"), *built_in("inference")], {})) == 42


@pytest.mark.parametrize("suite", SUITES)
def test_a_size_only_chooses_defaults(suite):
    small, full = (expand(built_in(suite), {"size": [size]}) for size in ("Small", "full"))
    assert [task.label for task in small] != [task.label for task in full]
    assert [task.label for task in full] == [task.label for task in expand(built_in(suite), {})]
    assert not any("size" in task.params for task in small)


@pytest.mark.parametrize(
    ("name", "chosen", "cause"),
    [
        ("sparse", {"density": [10]}, "fractions"),
        ("layers", {"phase": ["backwards"]}, "Did you mean backward"),
        ("operators/relu", {"shape": [[1, 2]]}, "as many axes"),
        ("operators/blocked-slice", {"shape": [[1, 8, 8, 8]]}, "too small"),
        ("data", {"workers": [0]}, "from 1 to"),
    ],
)
def test_a_value_that_makes_no_sense_is_refused(name, chosen, cause):
    with pytest.raises(UsageError, match=cause):
        expand(built_in(name), chosen)


def test_a_workload_that_its_small_suite_leaves_out_is_still_small_by_name():
    small = {"size": ["small"]}
    assert "training/resnet-50" not in [task.workload.name for task in expand(built_in("training"), small)]
    assert [task.params["batch"] for task in expand(built_in("training/resnet-50"), small)] == [2]


def test_a_shape_goes_to_the_operators_that_have_as_many_axes():
    tasks = expand(built_in("operators"), {"shape": [[8, 16]]})
    assert [task.workload.name[10:] for task in tasks] == ["dense", "softmax", "layer-norm"]
