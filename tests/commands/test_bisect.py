"""Bisections of real repositories, on a scripted machine. Each commit's files say how long it takes."""

import functools
import math
import re
import shlex
from pathlib import Path

import pytest
from packaging.version import Version

import pinbench as api
from pinbench.build.sources import SubmoduleChoice
from pinbench.measure.workers import CaseError
from pinbench.report.printed.bisections import print_bisection
from pinbench.session import Session
from pinbench.stats.search import Search
from tests.support.cli import document, pinbench
from tests.support.history import History
from tests.support.scripted_machine import use_scripted_machine

OPTIONS = {"workload": "b.py", "runtime": "local"}


def seconds_of(side, task, is_long):
    """The product of a commit's factors, plus its added times, so that branches can each bring one."""
    resolved = side.built.resolved
    if not resolved.tree:
        return 1 + (resolved.origin.version >= Version("1.12.0"))
    if "hangs" in resolved.tree.paths:
        raise CaseError("The worker was silent.")
    kinds = (".factor", ".rare" if is_long else ".factor"), ".added"
    factors, added = (numbers_in(resolved.tree, kind) for kind in kinds)
    return math.prod(factors) + sum(added)


@functools.cache
def numbers_in(tree, suffixes):
    inner = dict(tree.submodule_trees(SubmoduleChoice())) if ".gitmodules" in tree.paths else {}
    return [float(each.read(x)) for each in (tree, *inner.values()) for x in each.paths if x.endswith(suffixes)]


@pytest.fixture(autouse=True)
def pairs(monkeypatch):
    Path("b.py").write_text("def bench_work():\n    return int\n")
    return use_scripted_machine(monkeypatch, seconds_of, lambda each: not (each.tree and "broken" in each.tree.paths))


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path / "project")
    history.git("tag", "root", history.commit("root", {"kernel.py": ""}))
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


def test_a_slowdown_that_was_partly_undone_gives_both_commits(history):
    grow(history, *"abcde", b=2, d=0.8)
    assert named(history, bisected(history)) == [(["b"], 2), (["d"], 0.8)]
    assert named(history, bisected(history, "main", "root")) == [(["b"], 0.5), (["d"], 1.25)]
    assert named(history, bisected(history, skip=history.commits["b"])) == [(["b", "c"], 2), (["d"], 0.8)]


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
    [({"own.factor": "1.2"}, 1.8), ({"a.factor": "1.1"}, 1.1)],
)
def test_a_merge_is_named_where_its_branch_does_not_add_up_to_it(history, resolution, ratio):
    history.git("checkout", "-b", "topic")
    grow(history, "a", a=1.5)
    merge(history, resolution)
    bisection = bisected(history)
    assert (named(history, bisection), bisection.cases[0].drift) == ([(["merge"], ratio)], None)
    assert "(a) is 1.50× slower" in bisection.culprits[0].notes[1]


def test_time_that_a_branch_adds_is_found_though_main_has_slowed_since(history):
    history.git("checkout", "-b", "topic")
    history.commit("a", {"a.factor.added": "1"})
    history.git("checkout", "main")
    grow(history, "b", b=3)
    merge(history)
    bisection = bisected(history)
    assert (named(history, bisection), bisection.cases[0].drift) == ([(["b"], 3), (["a"], 2)], None)


def test_a_commit_that_old_has_a_copy_of_is_not_blamed(history):
    history.git("checkout", "-b", "topic")
    grow(history, "a", "b", a=2, b=1.3)
    history.git("checkout", "main")
    old = history.commit("copy", {"a.factor": "2"})
    merge(history)
    assert named(history, bisected(history, old)) == [(["b"], 1.3)]


def test_a_branch_is_searched_without_its_skipped_tip(history):
    history.git("checkout", "-b", "topic")
    grow(history, "a", "b", "c", a=2)
    merge(history)
    bisection = bisected(history, skip="topic..topic~1")
    assert named(history, bisection) == [(["a"], 2)]
    assert {visit.ref for visit in bisection.visits}.isdisjoint(history.commits[name] for name in "bc")


def test_a_reverted_slowdown_does_not_hide_the_lasting_one(history):
    grow(history, *"abcde", a=2)
    history.git("revert", "--no-edit", history.commits["a"])
    history.commits["revert"] = history.git("rev-parse", "HEAD")
    grow(history, "f", "g", f=2)
    bisection = bisected(history)
    assert sorted(named(history, bisection)) == [(["a"], 2), (["f"], 2), (["revert"], 0.5)]
    assert sum("reverts this" in note for culprit in bisection.culprits for note in culprit.notes) == 1


def test_a_fix_that_only_old_has_is_found_from_the_merge_base(history):
    grow(history, "a")
    history.git("checkout", "-b", "release", "root")
    grow(history, "fix", "b", fix=0.5)
    bisection = bisected(history, "release", "main")
    assert named(history, bisection) == [(["fix"], 2)]
    assert (bisection.culprits[0].is_missing_from_new, round(bisection.culprits[0].own_ratio, 1)) == (True, 0.5)


def test_no_change_and_drift_name_no_commit(history):
    grow(history, *"abcde", b=1.015, c=1.015, d=1.015, e=1.015)
    flat, drifting = bisected(history, new="main~4"), bisected(history)
    assert (flat.outcome, flat.builds, drifting.outcome) == ("no-change", 2, "undecided")
    assert drifting.cases[0].drift == pytest.approx(1.015**4, abs=0.001)


@pytest.mark.parametrize("fault", ["hangs", "broken"])
def test_a_commit_that_cannot_be_measured_is_stepped_round_and_widens_only_its_neighbour(history, fault):
    history.commit(fault, {fault: ""})
    history.git("rm", fault)
    grow(history, "a", "b", "c", b=3)
    history.commit("again", {fault: ""})
    history.git("rm", fault)
    grow(history, "d", d=2)
    bisection = bisected(history)
    assert named(history, bisection) == [(["b"], 3), (["again", "d"], 2)]
    stepped_round = [*bisection.failures, *(visit for visit in bisection.visits if visit.error)]
    assert history.commits["again"] in {each.ref for each in stepped_round}


def test_a_cost_that_only_long_pairs_meet_is_followed(history):
    grow(history, "a", "b")
    history.commit("rare", {"flush.rare": "1.2"})
    grow(history, "c")
    bisection = bisected(history)
    assert (bisection.cases[0].basis, named(history, bisection)) == ("total", [(["rare"], 1.2)])


def test_the_command_prints_the_culprit_and_one_that_confirms_it(history):
    grow(history, *"abcd", c=2)
    done = pinbench("bisect", "project@root", "project@main", "--repo", history.path, "-w", "b.py", "--budget", "1h")
    assert all(text in done.stdout for text in (history.commits["c"], "2.00× slower", "confirmed against"))
    confirming = shlex.split(re.search("To confirm: pinbench (.*)", done.stdout)[1])
    assert document(*confirming, status=1)["cases"][0]["ratio"] == pytest.approx(2)


@pytest.mark.parametrize("has_source", [False, True])
def test_releases_are_searched_first_and_then_their_commits(tmp_path, has_source):
    source = History(tmp_path / "six")
    for name, factor in (("1.11.0", "1"), ("adds", "2"), ("1.12.0", "2")):
        source.git("tag", f"v{name}", source.commit(name, {"six.factor": factor}))
    options = OPTIONS | {"repo": source.path if has_source else None}
    (culprit,) = api.bisect("pypi:six@1.10.0", "pypi:six@1.14.0", **options).culprits
    assert culprit.candidates == [source.commits["adds"] if has_source else "1.12.0"]
    assert has_source or "--repo" in culprit.notes[0]


def test_a_repository_out_of_reach_leaves_the_releases_as_the_answer():
    bisection = api.bisect("pypi:six@1.11.0", "pypi:six@1.12.0", repo="file:///nonexistent/six", **OPTIONS)
    (culprit,) = bisection.culprits
    assert (bisection.complete, culprit.candidates) == (True, ["1.12.0"])
    assert "Cannot reach" in culprit.notes[0]


def test_a_search_that_runs_out_of_time_says_what_it_narrowed_to_and_goes_on_from_there(history, pairs, capsys):
    grow(history, *"abcd", c=2)
    confirm = Search._begin_confirming

    def confirm_too_late(*arguments, **keywords):
        late.setattr(Session, "is_out_of_time", True)
        return confirm(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as late:
        late.setattr(Search, "_begin_confirming", confirm_too_late)
        print_bisection(bisection := bisected(history))
    traced = bisection.cases[0].open_ranges[0]
    assert (bisection.outcome, traced.last, traced.candidates) == ("undecided", history.commits["c"], 1)
    assert f"Narrowed to {traced.last[:10]}" in capsys.readouterr().out

    resumed = bisected(history)
    assert named(history, resumed) == [(["c"], 2)]
    assert sum(len(each.pairs) for each in resumed.measurements) == len(pairs)


@pytest.mark.parametrize("own_factor", [1, 1.5])
def test_a_commit_that_moves_a_submodule_is_followed_into_it(history, tmp_path, own_factor):
    inner, innermost = History(tmp_path / "inner"), History(tmp_path / "innermost")
    grow(innermost, "u", "v", "w", v=3)
    inner.commit("a", submodules={"deep": (innermost.path, innermost.commits["u"])})
    grow(inner, "b", "c", c=2)
    inner.commit("d", submodules={"deep": (innermost.path, innermost.commits["w"])})
    old = history.commit("adds", submodules={"vendor/lib": (inner.path, inner.commits["a"])})
    history.commit("bump", {"own.factor": str(own_factor)}, {"vendor/lib": (inner.path, inner.commits["d"])})
    grow(history, "later")

    culprits = bisected(history, old).culprits
    assert [(each.submodule, each.candidates, round(each.ratio, 2)) for each in culprits[-2:]] == [
        ("vendor/lib/deep", [innermost.commits["v"]], 3),
        ("vendor/lib", [inner.commits["c"]], 2),
    ]
    assert [each.candidates for each in culprits[:-2]] == [[history.commits["bump"]]] * (own_factor > 1)
    assert [each.candidates for each in culprits[-2].within] == [[history.commits["bump"]], [inner.commits["d"]]]
    confirming = shlex.split(culprits[-2].command)[1:]
    assert document(*confirming, status=1)["cases"][0]["ratio"] == pytest.approx(3)
