"""Bisections that build and measure. Where a command prints each commit's time, they need no quiet machine."""

import shlex
import signal
from pathlib import Path

import pytest

import pinbench as api
from tests.support.cli import document, pinbench, read_until, started
from tests.support.history import History
from tests.support.planted import BENCH, planted_history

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


def test_a_change_that_the_median_hides_is_followed(tmp_path):
    history = planted_history(tmp_path / "project", [1, 2])
    Path("b.py").write_text(PERIODIC)
    options = {"workload": "b.py", "threads": 1, "threshold": "50%", "runtime": "local"}
    bisection = api.bisect("project@HEAD~1", "project@HEAD", repo=history.path, **options)
    assert (bisection.cases[0].basis, bisection.culprits[0].candidates) == ("total", [history.commits["1"]])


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
