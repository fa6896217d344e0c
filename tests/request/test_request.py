import dataclasses
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.cli.commands import pinbench as group
from pinbench.request import Request
from pinbench.request.options import OF_COMMAND
from pinbench.request.values import parse_assignments, write_assignments
from pinbench.system.units import parse_duration, write_duration

TYPED = [
    "run 'A=1 mxnet@1.5.0..1.6.0 --threads 1,2 --flag X=1' --steps 3 -w a -w b --set 'shape=[1,2],\"1\"' --profile",
    "run --plan p.toml --rows 1,4-6 --budget 90s --timeout 2h --threads 2 --runtime local",
    "compare a b --threshold 1.5% --threshold 'x*=5%' --accept 'dot size=9' --command 'echo 1 ms' --metric '(1)'",
    "bisect a@1 a@2 --skip x..y --first-parent --with numpy --from source --patch a.patch --budget 10m",
    "explain a b --test --data here --embed '*.txt' --device gpu:0,1",
]


def parsed(line):
    name, *words = shlex.split(line)
    given = group.commands[name].make_context(name, words).params
    keys = {option.key for option in OF_COMMAND[name]}
    arguments = given.get("setups") or [value for key, value in given.items() if key not in keys and value]
    return Request.parse(name, arguments, {key: given[key] for key in keys})


@pytest.mark.parametrize("line", TYPED)
def test_a_request_is_written_back_as_a_command_that_asks_the_same(line):
    request = parsed(line)
    assert parsed(request.command_line().removeprefix("pinbench ")) == request


def test_keywords_ask_the_same_as_a_command_line():
    keywords = {"threads": [1, 2], "budget": 600, "with": "numpy", "workload": "quick", "set": "batch=1,32"}
    typed = "run mxnet --threads 1,2 --budget 10m --with numpy -w quick --set batch=1,32"
    assert Request.parse("run", ["mxnet"], keywords) == parsed(typed)


def test_a_command_leaves_out_secrets_and_what_changes_no_figure():
    request = parsed("compare 'HF_TOKEN=abc123 a' b -o mine.json --json --fail-on none --on slurm")
    assert request.command_line() == "pinbench compare 'HF_TOKEN=hidden a' b"


def test_another_command_takes_only_its_own_options():
    confirming = dataclasses.replace(parsed("bisect a@1 a@2 --skip x --threshold 5%"), name="compare")
    assert confirming.command_line() == "pinbench compare a@1 a@2 --threshold 5%"


@given(st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=4))
def test_any_value_of_set_is_read_as_it_was_written(value):
    assert parse_assignments(write_assignments({"x": [value]})) == {"x": [value]}


@pytest.mark.parametrize("typed", ["90s", "10m", "2h", "0.001s"])
def test_a_duration_is_written_as_people_type_it(typed):
    assert write_duration(parse_duration(typed, "--budget")) == typed
