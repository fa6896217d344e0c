import pytest

from pinbench.builds.targets import find_target
from tests.support.cli import ONE_PROCESS, document

RELEASES = find_target("mxnet").releases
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


@pytest.mark.matrix
@pytest.mark.parametrize("variant", find_target("scipy").file.variants)
def test_scipy_multiplies_on_each_blas(variant, runtime):
    case = ("-w", "sparse/csr-dense", "--set", "size=small", "--set", "storage=dense")
    run = document("run", f"scipy:{variant}", *case, "--runtime", runtime, *ONE_PROCESS)

    assert run["cases"][0]["replicates"][0]["output_error"] < 1e-4
    assert {"netlib": "blas"}.get(variant, variant) in [library["name"] for library in run["build"]["libraries"]]
