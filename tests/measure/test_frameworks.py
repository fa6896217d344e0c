"""Two real frameworks on the same work. `nox -s conformance` has the others."""

import json
import re
from pathlib import Path

from tests.conformance.probes import PROBES
from tests.conformance.probing import conforms, opened
from tests.support.cli import ONE_PROCESS, pinbench


def test_two_frameworks_are_ranked_in_one_table():
    case = ("-w", "training/alexnet-cifar", "--set", "batch=2", "--runtime", "local")
    printed = pinbench("run", "chainer", "mxnet", *case, *ONE_PROCESS, "-o", "r.json").stdout

    cases = {run["setup"]: run["cases"][0] for run in json.loads(Path("r.json").read_bytes())["runs"]}
    assert re.findall(r"^\d +(\w+):", printed, re.MULTILINE) == sorted(cases, key=lambda name: cases[name]["seconds"])
    assert printed.count(cases["mxnet"]["fingerprint"]) == printed.count(cases["chainer"]["fingerprint"]) == 1
    assert "dependencies" not in printed


def test_the_shared_program_is_right_on_a_framework_that_runs_as_it_is_called():
    with opened("chainer", "local", [*PROBES["inference"], *PROBES["training"]]) as (station, _, tasks):
        assert all(conforms(station, tasks))
