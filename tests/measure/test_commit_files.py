"""The project's files come from each side's commit, and the user's private files stay out of results."""

import json
import os
import time
from pathlib import Path

import pytest

import pinbench as api
from pinbench.system.cache import cache_root, remove_workload_copies
from tests.support.cli import ONE_PROCESS, document, pinbench
from tests.support.history import History
from tests.workloads.test_own import write

SETUP = 'from setuptools import setup\nsetup(name="pkg", version="1", package_dir={"": "src"}, packages=["pkg"])\n'
TRAIN = """import glob
from src.pkg import COST
print("took", {own} + COST + 100 * len(glob.glob("steps/*")) + 1000 * len(glob.glob("untracked/*")), "s")
"""
BENCH = (
    "from src.pkg import COST\nfrom bench_tools import FACTOR\ndef bench_cost():\n    return lambda: COST * FACTOR\n"
)
COMMAND = {"command": "python train.py", "metric": r"took (\d+)"}
QUICK = {"runtime": "local", "threads": 1, "budget": "1ms"}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    history = History(tmp_path_factory.mktemp("commits") / "project")
    first = {"train.py": TRAIN.format(own=1), "src/pkg/__init__.py": "COST = 10", "steps/a": "", "steps/b": ""}
    history.commit("old", first | {"setup.py": SETUP})
    history.git("rm", "steps/a", "steps/b")
    second = {"train.py": TRAIN.format(own=2), "src/pkg/__init__.py": "COST = 20", "steps/c": ""}
    history.commit("new", second | {"bench_cost.py": BENCH, "bench_tools.py": "FACTOR = 3"})
    history.write({"untracked/a": "", "train.py": TRAIN.format(own=9)})
    return history


def test_a_command_runs_each_commits_files_and_the_sides_stay_comparable(history, monkeypatch, tmp_path):
    monkeypatch.chdir(history.path)
    runs = api.run("project@HEAD~1", "project@HEAD", **COMMAND, **QUICK, output=tmp_path / "r.json").runs
    assert [run.cases[0].seconds for run in runs] == [1211, 1122]
    assert runs[0].cases[0].fingerprint == runs[1].cases[0].fingerprint

    again = document(
        "reproduce", f"{tmp_path}/r.json::1", "--yes", "--runtime", "local", *ONE_PROCESS, "-o", tmp_path / "a.json"
    )
    assert (again["b"]["cases"][0]["seconds"], again["b"]["cases"][0]["fingerprint"]) == (
        1211,
        runs[0].cases[0].fingerprint,
    )


@pytest.mark.parametrize("command", ["cd {} && python train.py", "cd project/steps && cd .. && python train.py"])
def test_a_command_reaches_the_commit_from_outside_the_checkout(history, monkeypatch, command):
    monkeypatch.chdir(history.path.parent)
    run = api.run(
        "project@HEAD~1", repo="project", command=command.format(history.path), metric=COMMAND["metric"], **QUICK
    )
    assert run.cases[0].seconds == 1211


def test_a_bench_file_and_its_tools_are_shared_and_the_code_that_it_imports_is_not(history):
    options = {"repo": history.path, "workload": history.path / "bench_cost.py"}
    cases = [run.cases[0] for run in api.run("project@HEAD~1", "project@HEAD", **options, **QUICK).runs]
    assert [case.replicates[0].output for case in cases] == [[30], [60]]
    assert cases[0].fingerprint == cases[1].fingerprint
    with pytest.raises(ValueError, match="stand in for the package"):
        api.run("pypi:six@1.11.0", workload=_imports_a_copy_of_six(), **QUICK)


def test_the_settings_that_only_the_projects_code_reads_come_from_the_commit(tmp_path):
    history = History(tmp_path / "project")
    code = "from pathlib import Path\nCOST = int((Path(__file__).parent / 'cost.cfg').read_text())"
    files = {"scripts/superfast.py": code, "src/pkg/__init__.py": "", "setup.py": SETUP}
    history.commit("old", files | {"scripts/cost.cfg": "1"})
    bench = "from scripts.superfast import COST\ndef bench_cost():\n    return lambda: COST"
    history.commit("new", {"scripts/cost.cfg": "2", "b.py": bench})
    history.write({".env": "KEY=hunter2hunter2"})
    runs = api.run("project@HEAD~1", "project", repo=history.path, workload=history.path / "b.py", **QUICK).runs
    assert [run.cases[0].replicates[0].output for run in runs] == [[1], [2]]
    assert not runs[1].build.dirty, "an untracked .env is no part of a build"


def _imports_a_copy_of_six():
    write({"b.py": "import src.six\ndef bench_a(): pass", "src/six.py": ""})
    return "b.py"


def test_private_files_are_read_and_reach_neither_the_result_nor_the_cache(runtime):
    source = """import glob, os
def bench_count():
    return lambda: len(glob.glob("linked/*")) + 10 * len(glob.glob(os.environ["PINBENCH_DATA"] + "/*/*"))
def bench_tells():
    print(open(".env").read())
    raise OSError(open(".env").read().split("=")[1])
"""
    write({"b.py": source, ".env": "PLAIN=kept-private-7", "far/a": "", "far/b": "", "set/own/c": ""})
    Path(".env").chmod(0o600)
    os.symlink("far", "linked")
    os.symlink(Path("far").resolve(), "set/linked")
    options = ("-w", "b.py", "--command", "cat .env; false", "--data", "set", "--runtime", runtime, "-o", "r.json")
    pinbench("run", "pypi:six@1.11.0", *options, "--threads", 1, status=3)

    count, tells, command = json.loads(Path("r.json").read_text())["cases"]
    assert count["replicates"][0]["output"] == [32]
    assert "OSError: hidden" in tells["error"]
    assert "hidden" in command["error"]
    assert "kept-private" not in Path("r.json").read_text()
    assert not [path for path in cache_root().glob("workloads/*/.env") if "kept-private" in path.read_text()]

    Path(".env").write_text("PLAIN=another")
    said = pinbench("reproduce", "r.json", "--data", "set", "--yes", status=2).stderr
    assert all(text in said for text in ("'.env' (the one here differs)", "current folder", "--embed"))


def test_copies_that_an_earlier_version_left_in_the_cache_go(empty_cache):
    write({"cache/workloads/old/.env": "", "cache/workloads/in use/.env": ""})
    os.utime("cache/workloads/old", (0, time.time() - 10**6))
    remove_workload_copies()
    assert os.listdir("cache/workloads") == ["in use"]
    assert Path("cache/workloads").stat().st_mode & 0o077 == 0
