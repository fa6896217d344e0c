"""Users' workloads, in real workers."""

import pytest

from tests.support.cli import FIXTURES, ONE_PROCESS, document, pinbench

SIX = "pypi:six@1.11.0"
OWN = FIXTURES / "workloads"


def cases_of(*arguments, **options):
    run = document("run", *arguments, "--threads", 1, **options)
    return {" ".join([case["workload"], *map(str, case["params"].values())]): case for case in run["cases"]}


def test_a_bench_file_with_its_module_its_params_and_its_data(tmp_path, runtime):
    (tmp_path / "nümbers 1.txt").write_text("5")
    options = ("--data", "nümbers 1.txt", "--set", "shape=[2,3]", "--runtime", runtime)
    run = document("run", SIX, "-w", OWN / "plain.py::data", *options, *ONE_PROCESS)
    (replicate,) = run["cases"][0]["replicates"]
    assert replicate["output"] == [30]
    assert replicate["loops"] > 100
    assert run["sources"][run["definitions"]["plain/data"]["sources"]]["beside.py"]["text"].startswith("def ")


@pytest.mark.integration
def test_a_workload_that_goes_wrong_fails_alone_and_names_its_line():
    cases = cases_of(SIX, "-w", OWN / "faulty.py", "--runtime", "local", status=3)
    assert cases["faulty/raises"]["error"] == "faulty.py, line 5: ZeroDivisionError: division by zero"
    assert "must return the callable" in cases["faulty/returns_nothing"]["error"]
    assert cases["faulty/generator"]["replicates"][0]["returned"][""]["size"] == 10
    assert "SystemExit" in cases["faulty/exits"]["error"]
    assert "--with" in cases["faulty/lacks_a_package"]["error"]
    assert (cases["faulty/skips"]["status"], cases["faulty/works"]["status"]) == ("unsupported", "ok")


@pytest.mark.matrix
def test_background_work_is_awaited_and_swallowed_errors_are_raised():
    cases = cases_of("mxnet@1.2.0", "-w", OWN / "on_mxnet.py", "--runtime", "local", status=3)
    # Two GFLOP on one core, which only handing the work to the engine would do in microseconds.
    assert cases["on_mxnet/forgets_to_wait"]["seconds"] > 0.002
    assert "MXNetError" in cases["on_mxnet/fails_in_the_engine"]["error"]


@pytest.mark.matrix
def test_an_asv_folder_runs_unchanged():
    cases = cases_of(SIX, "-w", OWN / "asv", "--runtime", "local")
    assert {name: case["status"] for name, case in cases.items()} == {
        "kinds.Cached.time_lookup": "ok",
        "kinds.Consumes.time_pop 1 a": "ok",
        "kinds.Consumes.time_pop 1 <class 'int'>": "ok",
        "kinds.Consumes.time_pop 2 a": "unsupported",
        "kinds.Consumes.time_pop 2 <class 'int'>": "unsupported",
        "kinds.timeraw_import": "ok",
        "kinds.track_size": "ok",
    }
    assert (cases["kinds.track_size"]["figure"], cases["kinds.track_size"]["seconds"]) == (1, None)
    options = ("-w", OWN / "asv::kinds.Consumes", "--runtime", "local")
    chosen = cases_of(SIX, *options, "--set", "kind=a", "--set", "size=1", *ONE_PROCESS)
    assert list(chosen) == ["kinds.Consumes.time_pop 1 a"]
    assert "values that it lists" in pinbench("run", SIX, *options, "--set", "size=9", status=2).stderr


def test_a_command_runs_in_a_fresh_copy_each_time(tmp_path, runtime):
    (tmp_path / "run.sh").write_text("test ! -e done && touch done && echo 250 samples/sec")
    (case,) = cases_of(SIX, "--command", "sh run.sh", "--metric", r"(\d+) s", "--runtime", runtime).values()
    assert (case["throughput"], len(case["replicates"])) == (250, 6)
    assert not (tmp_path / "done").exists()


def test_a_command_that_fails_has_no_time():
    (case,) = cases_of(SIX, "--command", f"python {OWN / 'exits.py'} | cat", "--runtime", "local", status=3).values()
    assert (case["seconds"], case["error"]) == (None, "The command exited with status 1. Its last line: no model")
