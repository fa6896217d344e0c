"""Compiling for real, with the pinned toolchains."""

import json
import re
import signal
import socket
import uuid
from pathlib import Path

import psutil
import pytest

from tests.support.cli import ONE_PROCESS, SMALL_CASE, document, eventually, pinbench, read_until, started
from tests.support.history import History

VALUE = "def bench_value():\n    import mine\n    return lambda: mine.VALUE\n"


def compiled(mini_mxnet, name, *options, runtime="local", **keywords):
    arguments = ("--commit", mini_mxnet.commits[name][:7], "--repo", mini_mxnet.path, "--runtime", runtime)
    return pinbench("build", *arguments, *options, **keywords)


@pytest.fixture
def project(tmp_path):
    history = History(tmp_path / "project")
    setup = (
        "from setuptools import setup\nsetup(name='mine', version='1.0', py_modules=['mine'], install_requires=['six'])"
    )
    history.commit("one", {"setup.py": setup, "mine.py": "VALUE = 1", "bench.py": VALUE})
    history.commit("two", {"mine.py": "VALUE = 2"})
    return history


@pytest.mark.parametrize(
    ("name", "variant", "blas"),
    [("old", "mklml", "mklml"), ("new", "openblas", "openblas")],
)
@pytest.mark.matrix
def test_a_commit_is_compiled_with_the_flags_and_the_blas_asked_for(mini_mxnet, runtime, name, variant, blas):
    setup = f"mxnet:{variant}@{mini_mxnet.commits[name][:7]} --flag ADD_CFLAGS=-O0"
    run = document("run", setup, "--repo", mini_mxnet.path, "--runtime", runtime, *SMALL_CASE, *ONE_PROCESS)

    build = run["build"]
    assert (build["commit"], build["flags"]["ADD_CFLAGS"]) == (mini_mxnet.commits[name], "-O0")
    assert [each["name"] for each in build["libraries"] if each["role"] == "blas" and each["package"] != "numpy"] == [
        blas
    ]
    assert "mshadow" in build["recipe"]["compilation"]["submodules"]
    assert any("debug build" in warning for warning in run["warnings"])


@pytest.mark.matrix
def test_a_failure_is_remembered_and_a_patch_mends_it(mini_mxnet):
    pinbench("prune", "--failures")
    first, second = (compiled(mini_mxnet, "broken", status=3).stderr for _ in range(2))
    assert "not been run on MXNet's own source" in first
    assert ("Compiling" in first, "Compiling" in second, "remembered" in second) == (True, False, True)
    assert "version.cc" in Path(re.search(r"The whole log is (.+)", second)[1]).read_text()

    assert "does not apply" not in compiled(mini_mxnet, "broken", "--patch", mini_mxnet.mending_patch).stderr
    assert "does not apply" in compiled(mini_mxnet, "tip", "--patch", mini_mxnet.mending_patch, status=3).stderr
    assert "without it" in compiled(mini_mxnet, "tip", "--patch-if-fits", mini_mxnet.mending_patch).stderr


@pytest.mark.matrix
def test_a_build_that_lacks_its_variants_library_is_refused(mini_mxnet):
    assert "did not load openblas" in compiled(mini_mxnet, "mislinked", "mxnet:openblas", status=3).stderr


@pytest.mark.integration
def test_a_projects_commits_and_its_working_tree_each_run_their_own_code(project, monkeypatch):
    monkeypatch.chdir(project.path)
    project.write({"mine.py": "VALUE = 3"})
    command = ("--command", "python -c 'import mine; print(mine.VALUE, \"s\")'", "--metric", r"(\d+) s")
    setups = ("project@HEAD~1..HEAD", "project")
    runs = document("run", *setups, "-w", "bench.py", *command, "--runtime", "local", "--budget", "6s")["runs"]

    assert [run["cases"][0]["replicates"][0]["output"] for run in runs] == [[1], [2], [3]]
    assert [run["cases"][1]["seconds"] for run in runs] == [1, 2, 3]
    assert [run["build"]["dirty"] for run in runs] == [False, False, True]
    assert {(run["build"]["packages"]["six"], run["cases"][0]["fingerprint"]) for run in runs} == {
        ("1.11.0", runs[0]["cases"][0]["fingerprint"])
    }


def test_a_build_command_gets_its_flags_and_no_network(tmp_path, runtime):
    history = History(tmp_path / "project")
    history.commit("only", {"bench.py": VALUE})
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        command = f'python -c "{connect}"; echo "VALUE = $CHOSEN + $?" > mine.py'
        options = ("--repo", history.path, "--build-command", command, "--flag", "CHOSEN=7", "--runtime", runtime)
        done = pinbench("run", "project", *options, "-w", history.path / "bench.py", *ONE_PROCESS, "--json")
    status_of_connecting = 0 if "allows no user namespaces" in done.stderr else 1
    assert json.loads(done.stdout)["cases"][0]["replicates"][0]["output"] == [7 + status_of_connecting]


def test_a_failed_build_is_tried_once(project):
    unseen = f"false {uuid.uuid4()}"  # a warm cache remembers the failure of the last test run
    options = ("--repo", project.path, "--runtime", "local", "--build-command", unseen)
    first, second = (pinbench("build", "project@HEAD", *options, status=3).stderr for _ in range(2))
    assert ("Compiling" in first, "Compiling" in second, "remembered" in second) == (True, False, True)


def test_a_full_disk_is_not_remembered(project):
    options = ("--repo", project.path, "--runtime", "local", "--build-command", "echo x | cat > /dev/full")
    for _ in range(2):
        assert re.search("Compiling.*disk is full", pinbench("build", "project", *options, status=3).stderr, re.DOTALL)


def test_a_build_ends_when_its_host_is_killed(project, runtime):
    def sleepers():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "601.5"]]

    with started(
        "build", "project", "--repo", project.path, "--runtime", runtime, "--build-command", "sleep 601.5"
    ) as host:
        read_until(host, "Compiling")
        assert eventually(sleepers)
        host.send_signal(signal.SIGKILL)
    assert eventually(lambda: not sleepers())


@pytest.mark.integration
def test_a_source_distribution_is_a_release(tmp_path):
    (tmp_path / "b.py").write_text("import termcolor\ndef bench_b():\n    return lambda: termcolor.colored('x', 'red')")
    build = document("run", "pypi:termcolor@1.1.0", "-w", "b.py", "--runtime", "local", *ONE_PROCESS)["build"]
    assert (build["version"], build["recipe"]["compilation"]["sdist"]["file"]) == ("1.1.0", "termcolor-1.1.0.tar.gz")


@pytest.mark.matrix
def test_a_team_compiles_each_commit_once(project, registry, engine, monkeypatch, tmp_path):
    arguments = ("build", "project@HEAD", "--repo", project.path, "--registry", registry)
    tag = pinbench(*arguments).stdout.strip()
    image_id = engine.images.get(tag).id
    engine.images.remove(tag)

    monkeypatch.setenv("PINBENCH_CACHE", str(tmp_path / "colleague"))
    again = pinbench(*arguments)
    assert engine.images.get(again.stdout.strip()).id == image_id
    assert not re.search("Compiling|Building", again.stderr)


@pytest.mark.integration
def test_the_checkout_never_stands_in_for_a_commit(tmp_path, monkeypatch):
    history = History(tmp_path / "project")
    files = {
        "src/mine.py": "VALUE = 1",
        "train.py": "import mine; print(mine.VALUE, 's')",
        "benchmarks/__init__.py": "",
    }
    history.commit("one", files | {"benchmarks/b.py": "def time_it(): pass"})
    history.commit(
        "two", {"src/mine.py": "VALUE = 2", "added.py": "", "b.py": "import added\ndef bench_b(): return dict"}
    )
    monkeypatch.chdir(history.path)
    command = ("--command", "API_TOKEN=hunter2 PYTHONPATH=src python train.py", "--metric", r"(\d) s")
    options = ("-w", "b.py", "-w", "benchmarks", "--flag", "MY_TOKEN=hunter2", "--runtime", "local")
    runs = document("run", "project@HEAD~1..HEAD", *command, *options, status=3)["runs"]

    assert [[case["status"] for case in run["cases"]] for run in runs] == [["failed", "ok", "ok"], ["ok"] * 3]
    assert [run["cases"][2]["seconds"] for run in runs] == [1, 2]
    assert "hunter2" not in str(runs)


@pytest.mark.matrix
def test_a_build_cannot_spoil_the_shared_toolchain(project):
    options = ("project", "--repo", project.path, "--runtime", "local", "--build-command")
    assert "must not install" in pinbench("build", *options, "pip install .", status=2).stderr
    assert "shared" in pinbench("build", *options, 'touch "$PINBENCH_TOOLCHAIN/spoilt"', status=3).stderr
    pinbench("build", *options, 'test ! -e "$PINBENCH_TOOLCHAIN/spoilt"')
