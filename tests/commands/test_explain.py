import json
import re
from pathlib import Path

import pytest

import pinbench as api
from pinbench.commands.differences import ranked_differences
from pinbench.workloads import Task
from tests.support.cli import FIXTURES, document, pinbench
from tests.support.documents import night
from tests.support.scripted_machine import use_scripted_machine

SIX = "pypi:six@1.16.0"
TUNED = ("-w", FIXTURES / "workloads" / "tuned.py", "--set", "percent=200", "--threads", 1, "--runtime", "local")


def verdicts(explanation):
    return {cause["factor"]: cause["verdict"] for cause in explanation["causes"]}


def test_two_variables_that_matter_only_together_are_found(monkeypatch):
    use_scripted_machine(monkeypatch, lambda side, *_: 1 + ({"A", "C"} <= side.settings.variables.keys()))
    options = ("--test",)
    explanation = document("explain", SIX, f"A=1 B=1 C=1 {SIX}", *TUNED, *options)

    assert [each["field"] for each in explanation["differences"] if each["field"] != "hardware.load"] == [
        f"settings.variables.{name}" for name in "ABC"
    ]
    assert verdicts(explanation) == {"A + C": "slower", "B": "same"}
    low, high = explanation["causes"][0]["share_interval"]
    assert low <= explanation["causes"][0]["share"] <= high
    assert explanation["command"].startswith("pinbench explain ")
    assert " --test " in explanation["command"]


def test_a_release_a_param_and_the_threads_each_get_their_share(monkeypatch):
    def seconds_of(side, task, is_long):
        return (2 if side.built.resolved.setup.ref == "1.17.0" else 1) * task.params["percent"] / side.settings.threads

    use_scripted_machine(monkeypatch, seconds_of)
    sides = f"{SIX} --threads 2", "pypi:six@1.17.0 --set percent=600"
    done = pinbench("explain", *sides, *TUNED, "--test", "-o", "e.json")
    ratios = {cause.factor.partition(",")[0]: round(cause.ratio, 2) for cause in api.load("e.json").causes}
    assert ratios == {"param percent": 3, "ref": 2, "threads": 2}
    assert "within the noise" in done.stdout


def test_a_mixture_that_does_not_build_is_untested_and_says_why(monkeypatch):
    def builds(resolved):
        return (resolved.setup.ref, resolved.setup.options.with_) != ("1.16.0", ("idna",))

    use_scripted_machine(monkeypatch, lambda side, *_: 1 + (side.built.resolved.setup.ref == "1.17.0"), builds)
    done = pinbench("explain", SIX, "pypi:six@1.17.0 --with idna", *TUNED, "--test", "-o", "e.json")
    assert {cause.factor: cause.verdict for cause in api.load("e.json").causes} == {
        "ref": "slower",
        "--with idna": "untested",
    }
    assert re.search(r"--with idna .* \[(\d)](?s:.*)\[\1] untested: Could not compile", done.stdout)


def test_sides_that_are_alike_have_nothing_to_test(monkeypatch):
    pairs = use_scripted_machine(monkeypatch, lambda *_: 1)
    explanation = document("explain", SIX, f"A=1 {SIX}", *TUNED, "--test")
    assert (explanation["causes"], len(explanation["cases"][0]["pairs"])) == ([], len(pairs))
    assert "nothing was tested" in " ".join(explanation["warnings"])


def test_two_results_are_told_apart_by_their_variables_framework_and_dependencies(monkeypatch):
    run = night(0)
    slower = night(0, factor=3)
    slower["settings"]["variables"]["KMP_BLOCKTIME"] = "0"
    slower["build"]["recipe"]["wheel"]["version"] = "9"
    del slower["build"]["recipe"]["lock"]["wheels"][0]
    for name, each in (("a.json", run), ("b.json", slower)):
        Path(name).write_text(json.dumps(each))

    def seconds_of(side, *_):
        return (1 + (side.built.recipe.wheel.version == "9")) * (
            1.5 if "KMP_BLOCKTIME" in side.settings.variables else 1
        )

    use_scripted_machine(monkeypatch, seconds_of)
    monkeypatch.setattr(Task, "mounts", lambda _: {})
    explanation = document("explain", "a.json", "b.json", "--test", "--yes")
    assert verdicts(explanation) == {"framework": "slower", "KMP_BLOCKTIME": "slower", "dependencies": "same"}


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
    fields = [difference.field for difference in ranked_differences(a, a.model_copy(update=changes), [])]
    assert fields == ["hardware.cpu.model", "settings.threads", "build.libraries.mkldnn", "build.packages.numpy"]


@pytest.mark.matrix
def test_slice_comes_first_between_1_4_1_and_1_5_0():
    setups = ("mxnet:mkldnn@1.4.1", "mxnet:mkldnn@1.5.0")
    explanation = document("explain", *setups, "-w", "operators/blocked-slice", "--set", "size=small", "--threads", 1)
    assert (explanation["cases"][0]["verdict"], explanation["operators"][0]["name"]) == ("faster", "slice")


@pytest.mark.parametrize("command", ["compare", "explain"])
def test_a_thread_variable_is_shown_with_the_value_that_each_side_had(monkeypatch, command):
    use_scripted_machine(monkeypatch, lambda *_: 1)
    found = document(command, SIX, f"OMP_NUM_THREADS=2 MKL_NUM_THREADS=7 {SIX}", *TUNED[:4], "--runtime", "local")
    values = {each["field"]: (each["a"], each["b"]) for each in found["differences"]}
    assert values["settings.variables.MKL_NUM_THREADS"] == (str(found["a"]["settings"]["threads"]), "7")
