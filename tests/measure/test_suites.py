"""The suites, from the command line."""

import json
import re
from pathlib import Path

import pytest

from tests.support.cli import ONE_PROCESS, document, pinbench

LOCAL = ("--runtime", "local")


@pytest.mark.matrix
def test_one_command_sets_sparse_against_dense_and_scipy():
    params = ("--set", "shape=[64,5000,16]", "--set", "density=0.001", "--set", "distribution=uniform")
    done = pinbench(
        "run", "mxnet", "scipy", "-w", "sparse/csr-dense", *params, *LOCAL, "--budget", "12s", "-o", "r.json"
    )
    assert re.search(
        r"density +sparse +dense +sparse against dense +SciPy +sparse against SciPy\n.*\n +0\.1% ", done.stdout
    )
    assert re.search(r"Measuring 0/\d+, about \d+[sm] left", done.stderr)
    scipy = json.loads(Path("r.json").read_bytes())["runs"][1]
    assert "openblas" in [library["name"] for library in scipy["build"]["libraries"]]
    sparse = scipy["cases"][0]
    assert sparse["gflops"] * sparse["seconds"] == pytest.approx(2 * 320 * 16 / 1e9)


def test_a_users_libsvm_file_is_hashed_and_its_rows_counted():
    Path("my rows.t").write_text("1 1:0.5 3:2\n0 2:1\n-1 1:3\n")
    run = document("run", "-w", "sparse", "--data", "my rows.t", "--set", "batch=2", *LOCAL, *ONE_PROCESS, status=3)
    assert (run["complete"], "before 1 of 2 cases had run" in run["warnings"][-1]) == (False, True)
    assert run["definitions"]["sparse/libsvm"]["data"]["name"] == "my rows.t"
    assert (run["cases"][0]["params"]["epoch_size"], run["cases"][0]["items"]) == (2000, 3)


def test_kdda_as_a_dense_matrix_is_refused_before_it_allocates():
    params = ("--set", "storage=dense", "--set", "epoch_size=500000")
    (case,) = document("run", "-w", "sparse/kdda*", *params, *LOCAL, status=3)["cases"]
    assert case["status"] == "unsupported"
    assert re.match(r"It needs about 40,4\d\d GB of memory", case["error"])


@pytest.mark.parametrize("setup", ["mxnet:mkldnn@1.5.0", "mxnet"])
@pytest.mark.integration
def test_a_profile_counts_each_call_once(setup):
    run = document("run", setup, "-w", "operators/blocked-slice", "--profile", *LOCAL, *ONE_PROCESS, status=3)
    counts = {operator["name"]: operator["count"] for operator in run["cases"][0]["profile"]}
    assert (counts["slice"], counts["Concat"]) == (8, 1)
    assert Path("/dev/null").is_char_device()


@pytest.mark.matrix
def test_a_loader_that_feeds_a_step_reports_its_share():
    (case,) = document(
        "run", "-w", "data/feeding", "--set", "size=small", "--set", "epoch_size=3", *LOCAL, *ONE_PROCESS
    )["cases"]
    assert case["items"] == 3
    assert 0 < case["waiting_share"] < 1


@pytest.mark.integration
def test_twice_the_devices_at_one_batch_is_other_work():
    case = ("-w", "training/alexnet-cifar", "--set", "batch=2")
    (compared,) = document("compare", "mxnet", "mxnet --device cpu:0,1", *case, *LOCAL, status=3)["cases"]
    assert (compared["verdict"], "epoch_size" in compared["reason"]) == ("incomparable", True)
