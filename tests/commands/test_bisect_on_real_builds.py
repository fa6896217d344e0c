"""Bisections that build and measure. Where a command prints each commit's time, they need no quiet machine."""

import itertools
import shlex
import signal
from pathlib import Path

import pytest

import pinbench as api
from tests.support.cli import document, pinbench, read_until, started
from tests.support.history import History
from tests.support.marks import DOCKER_IN_MATRIX
from tests.support.planted import BENCH, kernel, planted_history
from tests.support.upgrades import module_name, package_name, publish, write_list, write_workload
from tests.support.wheels import PACKAGE, wheel

pytestmark = pytest.mark.integration
OPTIONS = {"command": "python printed.py", "metric": r"(\S+) ms", "runtime": "local"}
PERIODIC = """
import kernel, itertools
def bench_periodic():
    calls = itertools.count()
    return lambda: sum(range(100000 * (40 if kernel.ROUNDS == 2 and next(calls) % 10 == 9 else 1))) * 0
"""


@pytest.mark.matrix
def test_a_real_slowdown_among_broken_commits_is_found_and_its_command_confirms_it(tmp_path):
    history = planted_history(tmp_path / "project", [200] * 4 + [1000] * 3, broken={3})
    Path("b.py").write_text(BENCH)
    options = ("--repo", history.path, "-w", "b.py", "--threads", 1, "--threshold", "50%", "--runtime", "local")
    done = pinbench("bisect", "project@HEAD~6", "project@HEAD", *options, "-o", "b.json")

    (culprit,) = api.load("b.json").culprits
    assert (culprit.candidates, culprit.subjects) == ([history.commits["3"], history.commits["4"]], ["3", "4"])
    assert "commits left" in done.stderr
    assert all(text in done.stdout for text in (history.commits["4"], "× slower", "confirmed against", culprit.command))
    assert document(*shlex.split(culprit.command)[1:], status=1)["cases"][0]["verdict"] == "slower"


@pytest.mark.matrix
def test_a_change_that_the_median_hides_is_followed(tmp_path):
    history = planted_history(tmp_path / "project", [1, 2])
    Path("b.py").write_text(PERIODIC)
    options = {"workload": "b.py", "threads": 1, "threshold": "50%", "runtime": "local"}
    bisection = api.bisect("project@HEAD~1", "project@HEAD", repo=history.path, **options)
    assert (bisection.cases[0].basis, bisection.culprits[0].candidates) == ("total", [history.commits["1"]])


@pytest.mark.matrix
def test_a_killed_bisection_resumes_with_its_measurements(tmp_path):
    history = planted_history(tmp_path / "project", [1, 1, 1, 2, 2])
    Path("printed.py").write_text("import kernel; print(kernel.ROUNDS, 'ms')")
    words = [word for name, value in OPTIONS.items() for word in (f"--{name}", value)]
    command = ("bisect", "project@HEAD~4", "project@HEAD", "--repo", history.path, *words, "-o", "b.json")
    with started(*command) as process:
        read_until(process, "commits left")
        process.send_signal(signal.SIGKILL)
    assert not api.load("b.json").complete
    assert "Resuming" in pinbench(*command).stderr
    finished = api.load("b.json")
    assert [(each.candidates, round(each.ratio, 2)) for each in finished.culprits] == [([history.commits["3"]], 2)]
    assert len(finished.measurements[0].pairs) == 10


@pytest.mark.matrix
def test_a_package_is_searched_through_its_wheels_and_then_its_source(tmp_path):
    """six gained ensure_str in 1.12.0."""
    Path("printed.py").write_text("import six; print(1 + hasattr(six, 'ensure_str'), 'ms')")
    source = History(tmp_path / "six")
    for name, text in (("1.11.0", ""), ("adds", "ensure_str = 1"), ("1.12.0", "ensure_str = 2")):
        source.git("tag", f"v{name}", source.commit(name, {"six.py": text}))
    (culprit,) = api.bisect("pypi:six@1.10.0", "pypi:six@1.14.0", repo=source.path, **OPTIONS).culprits
    assert culprit.candidates == [source.commits["adds"]]


@pytest.mark.matrix
def test_blame_descends_from_a_commit_to_a_package_its_release_and_its_commit(tmp_path):
    index, library, application = (
        tmp_path / "index",
        History(tmp_path / "library", "2024-03"),
        History(tmp_path / "app", "2024-03"),
    )
    packaging = f'[project]\nname = "{PACKAGE}"\nversion = "1"\n[tool.setuptools]\npy-modules = ["kernel"]\n'
    for name, rounds in (("1.0", 100), ("1.1", 100), ("tidy", 100), ("slow", 300), ("1.2", 300), ("1.3", 300)):
        library.commit(name, kernel(rounds) | {"pyproject.toml": packaging})
        if name.startswith("1."):
            library.git("tag", f"v{name}")
            wheel(index, name, rounds)
    for name, version, six in (("start", "1.0", "1.15.0"), ("upgrade", "1.3", "1.16.0"), ("later", "1.3", "1.16.0")):
        application.commit(name, {"requirements.txt": f"{PACKAGE}=={version}\nsix=={six}\n", "app.py": f"# {name}"})
    (tmp_path / "b.py").write_text(BENCH)
    options = ("--repo", application.path, "--index", index, "--repo-of", f"{PACKAGE}={library.path}", "-w", "b.py")
    options += ("--threshold", "30%", "--measure", "time", "--threads", 1, "--runtime", "local")

    (culprit,) = document("bisect", "project@main~2", "project@main", *options)["culprits"]
    assert (culprit["package"], culprit["candidates"]) == (PACKAGE, [library.commits["slow"]])
    assert [each["candidates"] for each in culprit["within"]] == [[application.commits["upgrade"]], ["1.3"], ["1.2"]]


@DOCKER_IN_MATRIX
def test_two_environments_are_mixed_and_the_function_is_named(tmp_path, runtime):
    for number, release in itertools.product(range(3), range(3)):
        publish(tmp_path / "index", number, release, 20_000 if number == 1 and release else 2000)
    ends = [write_list(tmp_path / name, dict.fromkeys(range(3), at)) for name, at in (("old", 0), ("new", 2))]
    options = ("--index", "index", "--python", "3.9", "-w", write_workload(tmp_path / "b.py", range(3)), "--threads", 1)
    (culprit,) = document("bisect", *ends, *options, "--threshold", "50%", "--runtime", runtime)["culprits"]
    assert (culprit["package"], culprit["candidates"]) == (package_name(1), ["1.1"])
    assert culprit["functions"][0]["file"] == f"{module_name(1)}/__init__.py"
