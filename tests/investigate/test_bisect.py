"""Bisections of real repositories. A command prints each commit's time, so these tests need no quiet machine."""

import shlex
import signal
from pathlib import Path

import pytest

import pinbench as api
from pinbench.investigate.workshop import Workshop
from pinbench.report.bisection_text import print_bisection
from pinbench.stats.search import Search
from tests.support.cli import document, pinbench, read_until, started
from tests.support.history import History
from tests.support.planted import BENCH, planted_history

# The time is the product of the project's factors, plus its added times, so that branches can each bring one.
PRINTED = """
import factors, glob
time = 1
for file in glob.glob(factors.ALL):
    time *= float(open(file).read())
print(time + sum(float(open(file).read()) for file in glob.glob(factors.ALL + ".added")), "ms")
"""
FACTORS = "import os\nALL = os.path.dirname(__file__) + '/*.factor'"
PERIODIC = """
import factors, itertools

def bench_periodic():
    calls = itertools.count()
    return lambda: sum(range(100000 * (40 if factors.ALL == 40 and next(calls) % 10 == 9 else 1))) * 0
"""
OPTIONS = {"command": "python printed.py", "metric": r"(\S+) ms", "runtime": "local"}


@pytest.fixture
def history(tmp_path):
    Path("printed.py").write_text(PRINTED)
    history = History(tmp_path / "project")
    history.commit("root", {"factors.py": FACTORS})
    history.git("tag", "root")
    return history


def grow(history, *names, **factors):
    for name in names:
        history.commit(name, {f"{name}.factor": str(factors.get(name, 1))})


def merge(history, files=None):
    history.git("checkout", "main")
    history.git("merge", "--no-ff", "--no-commit", "topic")
    history.commit("merge", files)


def bisected(history, old="root", new="main", **options):
    return api.bisect(f"project@{old}", f"project@{new}", repo=history.path, **OPTIONS, **options)


def named(history, bisection):
    names = {commit: name for name, commit in history.commits.items()}
    return [([names[each] for each in culprit.candidates], round(culprit.ratio, 2)) for culprit in bisection.culprits]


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
def test_a_slowdown_that_was_partly_undone_gives_both_commits(history):
    grow(history, *"abcde", b=2, d=0.8)
    assert named(history, bisected(history)) == [(["b"], 2), (["d"], 0.8)]
    assert named(history, bisected(history, "main", "root")) == [(["b"], 0.5), (["d"], 1.25)]
    assert named(history, bisected(history, skip=history.commits["b"])) == [(["b", "c"], 2), (["d"], 0.8)]


@pytest.mark.matrix
def test_a_merge_is_searched_unless_first_parent_is_asked_for(history):
    history.git("checkout", "-b", "topic")
    grow(history, "a", "b", "c", b=1.5)
    history.git("checkout", "main")
    grow(history, "d", d=1.2)
    history.git("checkout", "topic")
    history.git("merge", "--no-edit", "main")
    merge(history)

    assert named(history, bisected(history)) == [(["b"], 1.5), (["d"], 1.2)]
    assert named(history, bisected(history, first_parent=True)) == [(["merge"], 1.5), (["d"], 1.2)]


@pytest.mark.parametrize(
    ("resolution", "ratio"),
    [({"own.factor": "1.2"}, 1.8), pytest.param({"a.factor": "1.1"}, 1.1, marks=pytest.mark.matrix)],
)
def test_a_merge_is_named_where_its_branch_does_not_add_up_to_it(history, resolution, ratio):
    history.git("checkout", "-b", "topic")
    grow(history, "a", a=1.5)
    merge(history, resolution)
    bisection = bisected(history)
    assert (named(history, bisection), bisection.cases[0].drift) == ([(["merge"], ratio)], None)
    assert "(a) is 1.50× slower" in bisection.culprits[0].notes[1]


@pytest.mark.matrix
def test_time_that_a_branch_adds_is_found_though_main_has_slowed_since(history):
    history.git("checkout", "-b", "topic")
    history.commit("a", {"a.factor.added": "1"})
    history.git("checkout", "main")
    grow(history, "b", b=3)
    merge(history)
    bisection = bisected(history)
    assert (named(history, bisection), bisection.cases[0].drift) == ([(["b"], 3), (["a"], 2)], None)


@pytest.mark.matrix
def test_a_commit_that_old_has_a_copy_of_is_not_blamed(history):
    history.git("checkout", "-b", "topic")
    grow(history, "a", "b", a=2, b=1.3)
    history.git("checkout", "main")
    old = history.commit("copy", {"a.factor": "2"})
    merge(history)
    assert named(history, bisected(history, old)) == [(["b"], 1.3)]


@pytest.mark.matrix
def test_a_branch_is_searched_without_its_skipped_tip(history):
    history.git("checkout", "-b", "topic")
    grow(history, "a", "b", "c", a=2)
    merge(history)
    bisection = bisected(history, skip="topic..topic~1")
    assert named(history, bisection) == [(["a"], 2)]
    assert {visit.ref for visit in bisection.visits}.isdisjoint(history.commits[name] for name in "bc")


@pytest.mark.matrix
def test_a_reverted_slowdown_does_not_hide_the_lasting_one(history):
    grow(history, *"abcde", a=2)
    history.git("revert", "--no-edit", history.commits["a"])
    history.commits["revert"] = history.git("rev-parse", "HEAD")
    grow(history, "f", "g", f=2)
    bisection = bisected(history)
    assert sorted(named(history, bisection)) == [(["a"], 2), (["f"], 2), (["revert"], 0.5)]
    assert sum("reverts this" in note for culprit in bisection.culprits for note in culprit.notes) == 1


def test_a_change_that_the_median_hides_is_followed(history):
    history.commit("a", {"factors.py": "ALL = 40"})
    Path("b.py").write_text(PERIODIC)
    options = {"workload": "b.py", "threads": 1, "threshold": "50%", "runtime": "local"}
    bisection = api.bisect("project@root", "project@main", repo=history.path, **options)
    assert (bisection.cases[0].basis, named(history, bisection)[0][0]) == ("total", ["a"])


@pytest.mark.matrix
def test_a_fix_that_only_old_has_is_found_from_the_merge_base(history):
    grow(history, "a")
    history.git("checkout", "-b", "release", "root")
    grow(history, "fix", "b", fix=0.5)
    bisection = bisected(history, "release", "main")
    assert named(history, bisection) == [(["fix"], 2)]
    assert "NEW lacks" in bisection.culprits[0].notes[0]


@pytest.mark.matrix
def test_no_change_and_drift_name_no_commit(history):
    grow(history, *"abcde", b=1.015, c=1.015, d=1.015, e=1.015)
    flat, drifting = bisected(history, new="main~4"), bisected(history)
    assert (flat.outcome, flat.builds, drifting.outcome) == ("no-change", 2, "undecided")
    assert drifting.cases[0].drift == pytest.approx(1.015**4, abs=0.001)


@pytest.mark.matrix
def test_a_hang_is_stepped_round(history):
    grow(history, "a")
    history.commit("hang", {"factors.py": "import time; time.sleep(600)"})
    history.commit("b", {"factors.py": FACTORS})
    grow(history, "c", c=3)
    bisection = bisected(history, timeout="3s")
    assert named(history, bisection) == [(["c"], 3)]
    assert "silent" in bisection.failures[0].error


def test_a_killed_bisection_resumes_with_its_measurements(history):
    grow(history, *"abcd", c=2)
    words = [word for name, value in OPTIONS.items() for word in (f"--{name}", value)]
    command = ("bisect", "project@root", "project@main", "--repo", history.path, *words, "-o", "b.json")
    with started(*command) as process:
        read_until(process, "commits left")
        process.send_signal(signal.SIGKILL)
    assert not api.load("b.json").complete

    assert "Resuming" in pinbench(*command).stderr
    finished = api.load("b.json")
    assert named(history, finished) == [(["c"], 2)]
    assert len(finished.measurements[0].pairs) == 10


@pytest.mark.parametrize("has_source", [False, pytest.param(True, marks=pytest.mark.matrix)])
def test_releases_are_searched_first_and_then_their_commits(tmp_path, has_source):
    """six gained ensure_str in 1.12.0."""
    Path("printed.py").write_text("import six; print(1 + hasattr(six, 'ensure_str'), 'ms')")
    source = History(tmp_path / "six")
    for name, text in (("1.11.0", ""), ("adds", "ensure_str = 1"), ("1.12.0", "ensure_str = 2")):
        source.git("tag", f"v{name}", source.commit(name, {"six.py": text}))
    options = OPTIONS | {"repo": source.path if has_source else None}
    (culprit,) = api.bisect("pypi:six@1.10.0", "pypi:six@1.14.0", **options).culprits
    assert culprit.candidates == [source.commits["adds"] if has_source else "1.12.0"]
    assert has_source or "--repo" in culprit.notes[0]


def test_a_repository_out_of_reach_leaves_the_releases_as_the_answer():
    Path("printed.py").write_text("import six; print(1 + hasattr(six, 'ensure_str'), 'ms')")
    bisection = api.bisect("pypi:six@1.11.0", "pypi:six@1.12.0", repo="file:///nonexistent/six", **OPTIONS)
    (culprit,) = bisection.culprits
    assert (bisection.complete, culprit.candidates) == (True, ["1.12.0"])
    assert "Cannot reach" in culprit.notes[0]


def test_a_search_that_runs_out_of_time_says_what_it_narrowed_to(history, monkeypatch, capsys):
    grow(history, *"abcd", c=2)
    confirm = Search._confirm

    def confirm_too_late(*arguments):
        monkeypatch.setattr(Workshop, "is_out_of_time", True)
        confirm(*arguments)

    monkeypatch.setattr(Search, "_confirm", confirm_too_late)
    print_bisection(bisection := bisected(history))
    traced = bisection.cases[0].open_ranges[0]
    assert (bisection.outcome, traced.last, traced.candidates) == ("undecided", history.commits["c"], 1)
    assert f"Narrowed to {traced.last[:10]}" in capsys.readouterr().out
