import json
from pathlib import Path

import pytest

from tests.support.cli import FIXTURES, ONE_PROCESS, document, pinbench
from tests.support.planted import BENCH, planted_history

CASE = ("-w", "operators/relu", "--set", "size=small", "--threads", 1)
LOCAL = ("--runtime", "local")


def edited(change):
    run = json.loads(Path("r.json").read_bytes())
    change(run)
    Path("edited.json").write_text(json.dumps(run))
    return "edited.json"


@pytest.fixture
def measured():
    pinbench("run", "KMP_BLOCKTIME=1 mxnet", *CASE, *LOCAL, *ONE_PROCESS, "-o", "r.json")


def test_pinbenchs_own_build_is_reproduced_without_a_question(measured):
    comparison = document("reproduce", "r.json", *LOCAL, *ONE_PROCESS, variables={"KMP_BLOCKTIME": "7"})
    assert comparison["b"]["settings"] == comparison["a"]["settings"]
    assert comparison["reproduction"] == {
        "software": [],
        "system_libraries": [],
        "same_hardware": True,
        "figures": "undecided",
    }


def test_another_library_is_not_reproduced_and_other_hardware_is_named(measured):
    def change(run):
        next(each for each in run["build"]["libraries"] if each["name"] == "mxnet")["sha256"] = "0" * 64
        run["hardware"]["cpu"]["model"] = "Another CPU"

    printed = pinbench("reproduce", edited(change), *LOCAL, *ONE_PROCESS, status=1).stdout
    assert all(text in printed for text in ("software is not identical", "libmxnet.so", "other hardware"))


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (lambda run: run["settings"]["variables"].update(LD_PRELOAD="x.so"), "LD_PRELOAD=x.so"),
        (lambda run: run["settings"]["variables"].update(MXNET_LIBRARY_PATH="/x"), "MXNET_LIBRARY_PATH=/x"),
        (lambda run: run["build"]["recipe"].update(dockerfile="RUN a\x1b[2K\rRUN b"), "RUN a\\x1b[2K\\rRUN b"),
        (lambda run: run["build"]["recipe"]["wheel"].update(sha256="0" * 64), "mxnet-1.9.1-py3"),
    ],
    ids=range(4),
)
def test_a_strangers_code_is_shown_and_nothing_is_built(measured, empty_cache, change, shown):
    said = pinbench("reproduce", edited(change), status=2).stderr
    assert shown in said
    assert "--yes" in said
    assert not empty_cache.exists()


def test_a_file_that_would_leave_its_workload_is_refused():
    workload = ("-w", FIXTURES / "workloads" / "tuned.py")
    pinbench("run", "pypi:six@1.16.0", *workload, *LOCAL, *ONE_PROCESS, "-o", "r.json")

    def change(run):
        (files,) = run["sources"].values()
        files["../../escaped.py"] = files["tuned.py"]

    assert "outside its workload" in pinbench("reproduce", edited(change), "--yes", status=2).stderr


@pytest.mark.matrix
def test_a_commit_is_compiled_again_and_runs_the_workload_that_the_result_holds(tmp_path):
    history = planted_history(tmp_path / "project", [5, 6])
    Path("bench.py").write_text(BENCH)
    setup = f"project@{history.commits['0']} --repo {history.path}"
    pinbench("run", setup, "-w", "bench.py", *LOCAL, *ONE_PROCESS, "-o", "r.json")
    Path("bench.py").unlink()
    moved = history.path.rename(tmp_path / "moved")

    assert "--repo" in pinbench("reproduce", "r.json", "--yes", *LOCAL, status=2).stderr
    comparison = document("reproduce", "r.json", "--yes", "--repo", moved, *LOCAL, *ONE_PROCESS)
    assert (comparison["b"]["build"]["commit"], comparison["reproduction"]["software"]) == (history.commits["0"], [])
    assert comparison["b"]["cases"][0]["fingerprint"] == comparison["a"]["cases"][0]["fingerprint"]


@pytest.mark.matrix
def test_a_result_from_docker_is_reproduced_from_nothing_on_a_lock_that_has_moved_on(engine, tmp_path):
    run = document("run", "mxnet", "--with", "numpy==1.19.4", *CASE, "--runtime", "docker", "-o", "r.json")
    engine.images.remove(run["runtime"]["image"])
    empty = {"PINBENCH_CACHE": str(tmp_path / "empty")}
    options = ("--runtime", "docker", "--yes", "--threshold", "900%")
    comparison = document("reproduce", "r.json", *options, variables=empty)

    assert comparison["b"]["build"]["libraries"] == run["build"]["libraries"]
    assert (comparison["b"]["build"]["packages"]["numpy"], comparison["reproduction"]["figures"]) == ("1.19.4", "agree")
