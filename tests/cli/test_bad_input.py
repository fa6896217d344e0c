import sys

import pytest

import pinbench as api
from tests.support.cli import SMALL_CASE, pinbench

NO_ENGINE = {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["mxnte"], "Did you mean mxnet"),
        (["mxnet:mkldn"], "Did you mean mkldnn"),
        (["mxnet:mklml@1.5.0"], "only as mkldnn and openblas"),
        (["mxnet@1.5.2"], "1.5.1"),
        (["mxnet@1.7.0.post1"], "1.7.0"),
        (["--commit", "48749a5", "--from", "wheel"], "No published mxnet wheel was built from"),
        (["--flag", "USE_OPENMP=0", "--from", "wheel"], "needs a build from source"),
        (["--with", "./folder"], "takes a package"),
        (["--python", "2.7"], "from 3.6 on"),
        (["--steps", "3"], "OLD..NEW"),
        (["mxnet@1.6.0..1.2.0"], "older release first"),
        (["mxnet@1.2.0.."], "both ends"),
        (["project", "-w", "missing.py"], "no file or folder"),
        (["CFLAGS=-O0 project"], "build flag"),
        (["pypi"], "names no package"),
        (["--metric", "(x)"], "--command"),
        (["--command", "true", "--metric", "x"], "one group"),
        (["--command", "true", "--metric", "("], "not a regular expression"),
        (["--data", "."], "would not read it"),
        (["--registry", "team/images"], "HOST"),
        (["mxnet@1.5.0", "--commit", "1.6.0"], "different refs"),
        (["-w", "resnet50"], "inference/resnet-50"),
        (["-w", "infrence"], "Did you mean inference"),
        (["--set", "bacth=1"], "Did you mean batch"),
        (["--set", "batch=0"], "from 1 to"),
        (["--set", "batch=true"], "whole numbers"),
        (["OMP_NUM_THREADS=2 mxnet", "--threads", "1"], "disagree"),
        (["--threads", "0"], "from 1 to"),
        (["--threads", "1,"], "such as 4 or 1,2"),
        (["--device", "cpu:0,0"], "such as cpu:0,1"),
        (["scipy", "--from", "source"], "needs --repo"),
        (["caffe@1a2b3c4"], "does not build caffe"),
        (["pytorch:mkl@main", "--repo", "."], "leave out the variant"),
        (["pypi:tinygrad@0.11.0"], "tinygrad@VERSION runs the suites"),
        (["-w", "transformers/decoder", "--set", "phase=forward"], "prefill, decode"),
        (["USE_OPENMP=0 mxnet"], "build flag"),
        (["mxnet --thread 2"], "--threads"),
        (["'mxnet"], "quotation"),
        (["--runtime", "dokcer"], "Did you mean docker"),
        (["caffe", "--device", "gpu"], "has no GPU variant"),
        (["pytorch:mkl", "--device", "gpu"], "write pytorch:cudnn"),
        (["pytorch", "--set", "execution=jit"], "eager, compiled"),
        (["mxnet", "pytorch", "--set", "layout=channels-first"], "mxnet has no such setting"),
        (["--targets", "."], "holds no target.toml"),
        (["--budget", "soon"], "10m"),
        (["--interpreter", "no-such-python"], "not a program"),
        (["--interpreter", ""], "is empty"),
        (["mxnet --image ''"], "is empty"),
        (["-o", "."], "file's name"),
        (["mxnet@1.5.0", "mxnet@9.0"], "no published release"),
    ],
)
def test_bad_input_is_refused_before_anything_is_built(empty_cache, arguments, advice):
    assert advice in pinbench("run", *arguments, status=2).stderr
    assert not empty_cache.exists()


def test_a_dry_run_shows_the_plan_and_does_nothing(tmp_path, empty_cache):
    output = pinbench("run", "--commit", "75a9e18", "--dry-run").stdout
    assert "mxnet_mkl-1.5.0" in output
    assert "inference/resnet-50 batch=4" in output
    assert list(tmp_path.iterdir()) == []


def test_docker_is_not_replaced_silently():
    assert "--runtime local" in pinbench("build", "--runtime", "docker", status=3, variables=NO_ENGINE).stderr


def test_local_is_the_default_where_no_engine_answers():
    assert "Runtime: local" in pinbench("build", variables=NO_ENGINE).stderr


def test_an_interpreter_without_the_framework_names_the_cause_and_the_log():
    error = pinbench("run", "--interpreter", sys.executable, *SMALL_CASE, status=3).stderr
    assert "No module named 'mxnet'" in error
    assert "The whole log is" in error


def test_list_and_doctor():
    listing = pinbench("list").stdout
    assert all(text in listing for text in ("0.12.1", "75a9e18", "inference/vgg-16", "138,357,544"))
    assert "problem  runtime" in pinbench("doctor", "--runtime", "docker", status=1, variables=NO_ENGINE).stdout


@pytest.mark.parametrize(
    "call",
    [
        lambda: api.run(thread=1),
        lambda: api.run(["mxnet"]),
        lambda: api.run(commit=1.5),
        lambda: api.run(threads=[0]),
        lambda: api.run(workload=5),
        lambda: api.frame({"kind": "run"}),
    ],
)
def test_the_python_api_raises_value_error(call):
    with pytest.raises(ValueError, match=r"not|no option|cannot"):
        call()


def test_an_image_name_that_is_not_one_is_bad_input(engine):
    assert "no image" in pinbench("run", "--image", "Bad Name", status=2).stderr
