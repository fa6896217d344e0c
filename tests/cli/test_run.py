"""The main job, on real MXNet."""

import json
from pathlib import Path

import pytest

import pinbench as api
from tests.support.cli import ONE_PROCESS, SMALL_CASE, document, pinbench, worker_processes

COMMIT = "75a9e187d00a8b7ebc71412a02ed0e3ae489d91f"


def test_a_commit_is_measured_and_the_result_says_what_ran(runtime, tmp_path):
    before = worker_processes()
    shell = {"KMP_BLOCKTIME": "1", "MY_TOKEN": "hunter2"}
    done = pinbench("run", "--commit", "75a9e18", "--runtime", runtime, "--threads", 1, *SMALL_CASE, variables=shell)

    (path,) = tmp_path.glob("results/*.json")
    run = api.load(path)
    libraries = {library.name: library for library in run.build.libraries}
    (case,) = run.cases
    assert (run.build.version, run.build.commit, run.build.flags["MKLDNN"]) == ("1.5.0", COMMIT, "1")
    assert (libraries["mkldnn"].version, libraries["mklml"].version) == ("0.19.0", "2019.0.5 build 20190502")
    assert any(kernel.startswith("convolution: ") for kernel in libraries["mkldnn"].kernels)
    assert run.build.packages["numpy"] == "1.19.5"
    assert (run.runtime.kind, bool(run.runtime.image_id)) == (runtime, runtime == "docker")
    assert (run.settings.threads, run.settings.variables["KMP_BLOCKTIME"]) == (1, "1")
    assert len({replicate.seed for replicate in case.replicates}) == 6
    assert case.interval[0] <= case.seconds <= case.interval[1]
    assert case.peak_memory_bytes > 11_295_240 * 4
    assert "Images per second" in done.stdout
    assert "hunter2" not in path.read_text()
    assert f"{Path.home()}/" not in path.read_text()
    assert worker_processes() <= before


@pytest.mark.matrix
def test_static_libraries_are_found_and_several_setups_make_one_document():
    setups = ("mxnet", "OPENBLAS_CORETYPE=Sandybridge mxnet:openblas@1.5.0")
    newest, old = document("run", *setups, "--runtime", "local", *SMALL_CASE, *ONE_PROCESS)["runs"]

    def static(run):
        return [library for library in run["build"]["libraries"] if library["file"] is None]

    assert [(library["name"], library["version"]) for library in static(newest)] == [("mkldnn", "2.4.4")]
    assert [(library["name"], library["kernels"]) for library in static(old)] == [("openblas", ["Sandybridge"])]
    assert any("OPENBLAS_CORETYPE=Haswell" in warning for warning in old["warnings"])
    assert newest["build"]["commit"] is None
    assert newest["cases"][0]["fingerprint"] == old["cases"][0]["fingerprint"]


@pytest.mark.integration
def test_a_budget_that_ends_early_says_what_is_missing():
    run = api.run(workload="inference/inception-bn", set="batch=1,2", runtime="local", budget="1ms")
    assert [(case.params, case.interval) for case in run.cases] == [({"batch": 1, "dtype": "float32"}, None)]
    assert any("before 1 of 2 cases" in warning for warning in run.warnings)


@pytest.mark.matrix
def test_a_failed_case_is_recorded_and_the_run_goes_on():
    cases = ("-w", "inference/inception-bn", "--set", "batch=512,1")
    run = document("run", "--runtime", "local", "--timeout", "8s", "--threads", 1, *cases, status=3)
    assert [(case["status"], case["seconds"] is None) for case in run["cases"]] == [("failed", True), ("ok", False)]


@pytest.fixture(scope="module")
def own_mxnet():
    """The options and variables with which a user would point at MXNet 1.5.0 of their own."""
    script = "import json, os, sys; print(json.dumps([sys.executable, os.environ['PYTHONUSERBASE']]))"
    python, base = json.loads(
        pinbench("exec", "mxnet@1.5.0", "--runtime", "local", "--", "python", "-c", script).stdout
    )
    return ("--interpreter", python, *SMALL_CASE, *ONE_PROCESS), {"PYTHONUSERBASE": base}


def test_an_interpreter_is_measured_as_it_is(own_mxnet):
    build = document("run", *own_mxnet[0], variables=own_mxnet[1])["build"]
    assert (build["pinned"], build["recipe"], build["commit"]) == (False, None, COMMIT)


@pytest.mark.parametrize(
    ("setup", "cause"), [("mxnet@1.6.0", "imported mxnet 1.5.0"), ("mxnet:openblas", "loaded mkldnn")]
)
def test_other_software_than_was_asked_for_is_an_error(own_mxnet, tmp_path, setup, cause):
    assert cause in pinbench("run", setup, *own_mxnet[0], variables=own_mxnet[1], status=3).stderr
    assert list(tmp_path.iterdir()) == []


def test_an_image_is_measured_as_it_is(engine):
    tag = pinbench("build", "mxnet@1.5.0", "--runtime", "docker").stdout.strip()
    run = document("run", "--image", tag, *SMALL_CASE, *ONE_PROCESS)
    assert (run["build"]["pinned"], run["build"]["version"]) == (False, "1.5.0")
    assert run["runtime"]["image_id"] == engine.images.get(tag).id


@pytest.mark.integration
def test_a_limit_on_threads_is_obeyed_and_a_library_may_be_switched_off():
    run = document("run", "OMP_THREAD_LIMIT=1 MXNET_MKLDNN_ENABLED=0 mxnet", *SMALL_CASE, *ONE_PROCESS)
    assert run["settings"]["threads"] == 1
    assert "mkldnn" not in [library["name"] for library in run["build"]["libraries"]]


def test_a_shell_in_a_build_reads_none_of_the_users_start_up_files(tmp_path):
    (tmp_path / ".bashrc").write_text("echo from-bashrc")
    command = ("exec", "mxnet", "--runtime", "local", "--", "bash", "-ic", "echo inside")
    assert pinbench(*command, variables={"HOME": str(tmp_path)}).stdout == "inside\n"
