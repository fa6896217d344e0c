"""Two real frameworks on the same work. `nox -s conformance` has the others."""

import json
import re
from pathlib import Path

import pytest

from tests.conformance.probes import PROBES
from tests.conformance.probing import conforms, opened
from tests.support.cli import ONE_PROCESS, document, pinbench
from tests.support.history import history_of_releases


@pytest.mark.matrix
def test_two_frameworks_are_ranked_in_one_table():
    case = ("-w", "training/alexnet-cifar", "--set", "batch=2", "--runtime", "local")
    printed = pinbench("run", "chainer", "mxnet", *case, *ONE_PROCESS, "-o", "r.json").stdout

    cases = {run["setup"]: run["cases"][0] for run in json.loads(Path("r.json").read_bytes())["runs"]}
    assert re.findall(r"^\d +(\w+):", printed, re.MULTILINE) == sorted(cases, key=lambda name: cases[name]["seconds"])
    assert printed.count(cases["mxnet"]["fingerprint"]) == printed.count(cases["chainer"]["fingerprint"]) == 1
    assert "dependencies" not in printed


@pytest.mark.integration
def test_the_shared_program_is_right_on_a_framework_that_runs_as_it_is_called():
    with opened("chainer", "local", [*PROBES["inference"], *PROBES["training"]]) as (supervisor, _, tasks):
        assert all(conforms(supervisor, tasks))


@pytest.mark.matrix
def test_a_framework_built_as_a_project_runs_its_built_in_suites_and_is_reproduced(tmp_path):
    history = history_of_releases(tmp_path / "chainer", "chainer", ["7.8.1"])
    case = ("-w", "training/fcn5", "--set", "size=small", "--set", "batch=2", "--runtime", "local", *ONE_PROCESS)
    run = document(
        "run", "project@main --python 3.8 --with numpy==1.19.5", "--repo", history.path, *case, "-o", "r.json"
    )
    assert (run["build"]["recipe"]["adapter"], run["cases"][0]["status"]) == ("chainer", "ok")

    again = document("reproduce", "r.json", "--yes", "--runtime", "local", "--threshold", "900%", *ONE_PROCESS)
    assert (again["reproduction"]["software"], again["b"]["cases"][0]["status"]) == ([], "ok")
