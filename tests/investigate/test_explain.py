import pytest

import pinbench as api
from pinbench.investigate.suspects import suspects
from tests.support.cli import FIXTURES, document, pinbench

SIX = "pypi:six@1.16.0"
TUNED = ("-w", FIXTURES / "workloads" / "tuned.py", "--set", "percent=200", "--threads", 1, "--runtime", "local")


def verdicts(explanation):
    return {cause["factor"]: cause["verdict"] for cause in explanation["causes"]}


@pytest.mark.matrix
def test_two_variables_that_matter_only_together_are_found():
    options = ("--set", "slowing=A+C", "--threshold", "40%", "--test")
    explanation = document("explain", SIX, f"A=1 B=1 C=1 {SIX}", *TUNED, *options)

    assert [each["field"] for each in explanation["differences"] if each["field"] != "hardware.load"] == [
        f"settings.variables.{name}" for name in "ABC"
    ]
    assert verdicts(explanation) == {"A + C": "slower", "A": "same", "B": "same", "C": "same"}
    low, high = explanation["causes"][0]["share_interval"]
    assert low < explanation["causes"][0]["share"] < high


@pytest.mark.matrix
def test_two_results_are_rebuilt_for_the_experiment_once_their_code_is_trusted():
    pinbench("run", SIX, "C=1 pypi:six@1.17.0", "--python", "3.9", *TUNED, "--budget", "1ms", "-o", "r.json")
    command = ("explain", "r.json::1", "r.json::2", "--test", "--threshold", "40%", "--runtime", "local")

    assert "| def bench_loop" in pinbench(*command, status=2).stderr
    assert verdicts(document(*command, "--yes")) == {"C": "slower", "framework": "same"}


def test_likely_causes_come_first_and_what_cannot_matter_is_left_out():
    a = api.load(FIXTURES / "documents" / "run-1.json")
    libraries = [
        each.model_copy(update={"version": "9"}) if each.name == "mkldnn" else each for each in a.build.libraries
    ]
    packages = a.build.packages | {"numpy": "9", "certifi": "9", "conda:openssl": "9"}
    variables = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "64")
    cpu = a.hardware.cpu.model_copy(update={"model": "Other"})
    changes = {
        "build": a.build.model_copy(update={"libraries": libraries, "packages": packages}),
        "settings": a.settings.model_copy(update={"threads": 64, "variables": a.settings.variables | variables}),
        "hardware": a.hardware.model_copy(update={"cpu": cpu, "memory_bytes": 1}),
    }
    fields = [difference.field for difference in suspects(a, a.model_copy(update=changes), [])]
    assert fields == ["hardware.cpu.model", "settings.threads", "build.libraries.mkldnn", "build.packages.numpy"]


@pytest.mark.matrix
def test_slice_comes_first_between_1_4_1_and_1_5_0():
    setups = ("mxnet:mkldnn@1.4.1", "mxnet:mkldnn@1.5.0")
    explanation = document("explain", *setups, "-w", "operators/blocked-slice", "--set", "size=small", "--threads", 1)
    assert (explanation["cases"][0]["verdict"], explanation["operators"][0]["name"]) == ("faster", "slice")
