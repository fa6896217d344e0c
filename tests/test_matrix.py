import json
import re
from pathlib import Path

import pytest

from pinbench.build.targets import find_target
from tests.support.cli import ONE_PROCESS, document, pinbench

MXNET = find_target("mxnet")
RELEASES = [release for release in MXNET.releases if MXNET.file.variants[release.variant].devices == ["cpu"]]
# This wheel's matrix products are wrong on several threads.
OPTIONS = {"mxnet:openblas@1.2.1": "--threads 1"}


@pytest.mark.matrix
@pytest.mark.parametrize("release", RELEASES, ids=lambda release: f"{release.variant}@{release.version}")
def test_release_computes_resnet_50(release, runtime):
    setup = f"mxnet:{release.variant}@{release.version}"
    setup = f"{setup} {OPTIONS.get(setup, '')}"
    run = document("run", setup, "-w", "inference/resnet-50", "--set", "batch=2", "--runtime", runtime, *ONE_PROCESS)

    assert run["cases"][0]["replicates"][0]["output_error"] < 1e-4
    assert (run["build"]["version"], run["build"]["commit"]) == (release.version, release.commit)
    assert [library["name"] for library in run["build"]["libraries"] if library["system"]] == ["libc"]


SPREAD = {
    "pytorch": "1.6.0 1.9.1 1.12.1 2.3.1 2.9.1 2.14.1",
    "jax": "0.4.13 0.4.26 0.4.38 0.6.2 0.9.2 0.12.2",
    "onnxruntime": "0.1.2 1.2.0 1.10.0 1.16.3 1.23.2 1.32.0",
    "tensorflow": "2.4.0 2.12.1",
    "tinygrad": "0.11.0",
    "chainer": "6.0.0",
    "theano": "1.0.4",
}


@pytest.mark.matrix
@pytest.mark.parametrize("setup", [f"{name}@{version}" for name, each in SPREAD.items() for version in each.split()])
def test_a_release_of_its_date_computes_resnet_50(setup):
    run = document("run", setup, "-w", "inference/resnet-50", "--set", "batch=2", "--runtime", "local", *ONE_PROCESS)
    assert run["cases"][0]["replicates"][0]["output_error"] < 1e-4
    assert run["build"]["version"] == setup.partition("@")[2]


@pytest.mark.matrix
def test_a_cuda_image_builds_without_a_gpu(engine):
    libraries = "ls /opt/pinbench/dependencies/lib"
    listed = pinbench("exec", "mxnet:cudnn --device cpu", "--runtime", "docker", "--", *libraries.split()).stdout
    assert {"libcudart.so.11.0", "libcudnn.so.8", "libnccl.so.2"} <= set(listed.split())


@pytest.mark.matrix
def test_eight_frameworks_are_ranked_on_the_same_work():
    targets = ("mxnet", "pytorch", "tensorflow", "chainer", "cntk", "caffe", "theano", "tinygrad")
    case = ("-w", "inference/resnet-50", "--set", "batch=1")
    printed = pinbench("run", *targets, *case, "--runtime", "local", *ONE_PROCESS, "-o", "r.json").stdout

    cases = [run["cases"][0] for run in json.loads(Path("r.json").read_bytes())["runs"]]
    assert len({case["fingerprint"] for case in cases}) == printed.count("against the first") == 1
    assert max(case["replicates"][0]["output_error"] for case in cases) < 1e-4
    by_speed = [target for _, target in sorted(zip((case["seconds"] for case in cases), targets, strict=True))]
    assert re.findall(r"^\d +(\w+):", printed, re.MULTILINE) == by_speed
