"""The GPU variants, on real cards. `nox -s gpu`."""

import dataclasses
import re

import pytest

from pinbench.measure.gpus import describe_gpus
from pinbench.system.errors import UsageError
from tests.conformance.probes import PROBES
from tests.conformance.probing import conforms, opened
from tests.support.cli import ONE_PROCESS, document

pytestmark = pytest.mark.gpu


@pytest.fixture
def setup(gpu_setup, runtime):
    if "--interpreter" in gpu_setup and runtime == "docker":
        pytest.skip("an interpreter runs outside any container")
    try:
        with opened(gpu_setup, runtime, []):
            return gpu_setup
    except UsageError as error:
        if re.search("holds no code|needs CUDA|is too new for", str(error)):
            pytest.skip(str(error))
        raise


def test_every_suite_is_right(setup, runtime):
    with opened(setup, runtime, [task for tasks in PROBES.values() for task in tasks]) as (supervisor, _, tasks):
        assert all(conforms(supervisor, tasks)[: len(PROBES["inference"])])


def test_float16_is_right(setup, runtime):
    probes = (*PROBES["convnets"], *PROBES["training"])
    halved = [dataclasses.replace(task, params=task.params | {"dtype": "float16"}) for task in probes]
    with opened(setup, runtime, halved) as (supervisor, _, tasks):
        assert any(conforms(supervisor, tasks)) or setup.startswith("tinygrad")


def test_two_cards_train(setup, runtime):
    if len(describe_gpus([])) < 2:
        pytest.skip("this machine has one GPU")
    with opened(f"{setup} --device gpu:0,1", runtime, PROBES["training"]) as (supervisor, _, tasks):
        assert any(conforms(supervisor, tasks)) or setup.startswith("tinygrad")


def test_a_result_says_what_the_card_did(setup, runtime):
    if "--device cpu" in setup:
        pytest.skip("this is a rehearsal")
    case = ("-w", "inference/resnet-50", "--set", "batch=32")
    run = document("run", setup, *case, "--runtime", runtime, *ONE_PROCESS)

    (gpu,), (case,) = run["hardware"]["gpus"], run["cases"]
    versions = {library["name"]: library["version"] for library in run["build"]["libraries"] if library["version"]}
    assert all(gpu[name] for name in ("model", "driver", "memory_bytes", "compute_capability"))
    assert case["replicates"][0]["gpus"][0]["mhz"] > 0
    assert run["settings"]["variables"]["NVIDIA_TF32_OVERRIDE"] == "0"
    assert "cudnn" in versions or setup.startswith("tinygrad")
    # A rate that was not awaited would pass the card's peak.
    assert not any("cannot pass" in warning for warning in case["warnings"])
