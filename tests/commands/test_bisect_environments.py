"""Bisections of real lists of real wheels, on a scripted machine. A mixture's versions give its time."""

import re
import shlex
from pathlib import Path

import pytest

import pinbench as api
from pinbench import session
from pinbench.build.pinning import versions_of
from pinbench.commands.package_search import PackageSearch
from pinbench.measure.workers import CaseError
from pinbench.runtimes.builder import Built
from pinbench.runtimes.local import LocalEnvironment
from tests.support.cli import document, pinbench
from tests.support.scripted_machine import use_scripted_machine
from tests.support.upgrades import package_name, publish, write_list
from tests.support.wheels import write_wheel

COUNT, NEWEST = 8, 5
OPTIONS = {"workload": "b.py", "runtime": "local", "index": "index"}


@pytest.fixture
def ends():
    Path("b.py").write_text("def bench_work():\n    return int\n")
    for number in range(COUNT):
        for release in range(NEWEST + 1):
            publish(Path("index"), number, release)
    return [write_list(Path(name), dict.fromkeys(range(COUNT), at)) for name, at in (("old", 0), ("new", NEWEST))]


@pytest.fixture
def timed_by(monkeypatch):
    """The function is given the release of each package, by its number or its name, and Python's under `python`."""

    def use(seconds_of):
        def seconds(side, task, is_long):
            lock = side.built.recipe.lock
            versions = versions_of([*lock.conda, *lock.wheels]) | {"python": lock.python}
            numbered = {n: int(versions[name][2:]) for n in range(COUNT + 1) if (name := package_name(n)) in versions}
            return seconds_of(versions | numbered)

        use_scripted_machine(monkeypatch, seconds)

        class Pinning(session.Measurer):
            def build(self, builder, resolved):
                recipe = builder.recipe(resolved)
                return Built(resolved, LocalEnvironment(recipe.digest, [], {}), recipe, None, frozenset())

        monkeypatch.setattr(session, "Measurer", Pinning)

    return use


def named(bisection):
    return sorted((each.package, *each.candidates, round(each.ratio, 2)) for each in bisection.culprits)


@pytest.mark.parametrize(
    ("seconds_of", "expected"),
    [
        (lambda has: 1 + (has[5] >= 2), [(5, "1.2", 2)]),
        (lambda has: (1 + (has[1] >= 5)) * (1 + 2 * (has[6] >= 1)), [(1, "1.5", 2), (6, "1.1", 3)]),
        (lambda has: 1 + (has[2] >= 3 and has[7] >= 4), [(2, "1.3", 2), (7, "1.4", 2)]),
        (lambda has: (1 + (has[0] >= 1)) * (1 + 2 * (has[0] >= 4)), [(0, "1.1", 2), (0, "1.4", 3)]),
        (lambda has: 1 + sum(has[n] >= 2 for n in (1, 4, 6)), [(1, "1.2", 2), (4, "1.2", 2), (6, "1.2", 2)]),
        (lambda has: 1 + (has[1] >= 2 or has[6] >= 3), [(1, "1.2", 2), (6, "1.3", 2)]),
        (lambda has: 1, []),
    ],
    ids=["one", "two", "only together", "two releases", "added times", "either", "none"],
)
def test_the_guilty_packages_and_their_releases_are_named(ends, timed_by, request, seconds_of, expected):
    timed_by(seconds_of)
    bisection = api.bisect(*ends, **OPTIONS)
    assert named(bisection) == [(package_name(number), *rest) for number, *rest in expected]
    assert bisection.outcome == ("found" if expected else "no-change")
    assert len(expected) > 1 or bisection.builds <= 2 + 3 + 2 + 3
    is_pair = request.node.callspec.id == "only together"
    assert [len(each.together_with) for each in bisection.culprits] == [is_pair] * len(expected)
    assert bisection.cases[0].unsearched in (None, pytest.approx(1))


def test_packages_that_must_move_together_do(ends, timed_by):
    for release in range(NEWEST + 1):
        publish(Path("index"), 6, release, requires=[f"{package_name(1)}==1.{release}"])

    def seconds_of(has):
        assert has[1] == has[6]
        return 1 + (has[1] >= 3)

    timed_by(seconds_of)
    (culprit,) = api.bisect(*ends, **OPTIONS).culprits
    assert (culprit.package, culprit.candidates) == (package_name(6), ["1.3"])
    assert culprit.moves_with == {package_name(1): ("1.2", "1.3")}


@pytest.mark.parametrize("bounds", [("<1.2", "", "", ">=1.2", ">=1.2", ">=1.2"), ("<1.2",) * 3 + (">=1.2",) * 3])
def test_a_package_that_another_takes_along_is_blamed_itself(ends, timed_by, bounds):
    for release, bound in enumerate(bounds):
        publish(Path("index"), 6, release, requires=[package_name(1) + bound])
    timed_by(lambda has: 1 + (has[1] >= 4))
    bisection = api.bisect(*ends, **OPTIONS)
    assert (named(bisection), bisection.culprits[0].moves_with) == ([(package_name(1), "1.4", 2)], {})
    assert {each.package for each in bisection.culprits[0].within} <= {package_name(1)}


def test_what_both_ends_leave_out_stays_out(ends, timed_by):
    publish(Path("index"), COUNT, 0)
    for release in range(NEWEST + 1):
        publish(Path("index"), 3, release, requires=[package_name(COUNT)])
    timed_by(lambda has: (1 + (has[3] >= 4)) * (1 + 2 * (COUNT in has)))
    bisection = api.bisect(*ends, **OPTIONS, without=package_name(COUNT))
    assert named(bisection) == [(package_name(3), "1.4", 2)]
    assert f"--without {package_name(COUNT)}" in bisection.culprits[0].standalone_command


def test_a_search_that_ends_among_the_releases_blames_no_single_one_until_it_is_resumed(ends, timed_by):
    timed_by(lambda has: 1 + (has[5] >= 2))
    among_releases = PackageSearch.among_releases

    def too_late(*arguments):
        late.setattr(session.Session, "is_out_of_time", True)
        return among_releases(*arguments)

    with pytest.MonkeyPatch.context() as late:
        late.setattr(PackageSearch, "among_releases", too_late)
        bisection = api.bisect(*ends, **OPTIONS)
    assert named(api.bisect(*ends, **OPTIONS)) == [(package_name(5), "1.2", 2)]
    assert named(bisection) == [(package_name(5), "1.1", "1.2", "1.3", "1.4", "1.5", 2)]
    assert bisection.cases[0].open_ranges[0].before == f"{package_name(5)} 1.0"


def test_a_release_gets_a_dependency_that_neither_end_has(ends, timed_by):
    publish(Path("index"), COUNT, 0)
    for release in (2, 3):
        publish(Path("index"), 4, release, requires=[package_name(COUNT)])

    def seconds_of(has):
        assert (COUNT in has) == (has[4] in (2, 3))
        return 1 + (has[4] >= 3)

    timed_by(seconds_of)
    assert named(api.bisect(*ends, **OPTIONS)) == [(package_name(4), "1.3", 2)]


def test_mixtures_that_fail_are_stepped_round(ends, timed_by):
    def seconds_of(has):
        if (has[1] > 0) != (has[6] > 0) or has[3] == 2:
            raise CaseError("ImportError: cannot import name 'helper'")
        return 1 + (has[3] >= 2)

    timed_by(seconds_of)
    assert named(api.bisect(*ends, **OPTIONS)) == [(package_name(3), "1.2", "1.3", 2)]
    assert named(api.bisect(*ends, **OPTIONS, skip=f"{package_name(3)}==1.3")) == [
        (package_name(3), "1.2", "1.3", "1.4", 2)
    ]


def test_a_package_that_went_missing_is_named_with_a_command_that_confirms_it(ends, timed_by):
    write_wheel(Path("index"), "pinbench-test-speedups", "2.0", {"speedups.py": ""})
    Path("old").write_text(Path("old").read_text() + "pinbench-test-speedups==2.0\n")
    timed_by(lambda has: 1 if "pinbench-test-speedups" in has else 3)
    done = pinbench("bisect", *ends, "--index", "index", "-w", "b.py", "--runtime", "local", "-o", "b.json")
    assert named(api.load("b.json")) == [("pinbench-test-speedups", "absent", 3)]
    confirming = shlex.split(re.search("To confirm: pinbench (.*)", done.stdout)[1])
    assert document(*confirming, status=1)["cases"][0]["ratio"] == pytest.approx(3)


def test_python_counts_as_a_package(ends, timed_by):
    timed_by(lambda has: 2 if has["python"] in ("3.10", "3.11") else 1)
    (culprit,) = api.bisect(f"{ends[0]} --python 3.9", f"{ends[1]} --python 3.11", **OPTIONS).culprits
    assert (culprit.package, culprit.before[:4], culprit.candidates[0][:5]) == ("python", "3.9.", "3.10.")


def test_a_withdrawn_release_is_left_out_and_named(timed_by):
    Path("b.py").write_text("def bench_work():\n    return int\n")
    Path("old").write_text("jsonschema==3.2.0\n")
    Path("new").write_text("jsonschema==4.1.0\n")
    timed_by(lambda has: 1 + has["jsonschema"].startswith("4."))
    (culprit,) = api.bisect("env:old", "env:new", python="3.9", workload="b.py", runtime="local").culprits
    assert (culprit.package, culprit.before, culprit.candidates) == ("jsonschema", "3.2.0", ["4.0.1"])
    assert "4.0.0 was withdrawn" in culprit.notes[0]


def test_only_thorough_goes_on_to_a_small_change_and_the_rest_is_stated(ends, timed_by):
    timed_by(lambda has: (1 + 9 * (has[6] >= 2)) * (1.1 if has[0] >= 4 else 1))
    quick, thorough = api.bisect(*ends, **OPTIONS), api.bisect(*ends, **OPTIONS, thorough=True)
    assert (named(quick), round(quick.cases[0].unsearched, 2)) == ([(package_name(6), "1.2", 10)], 1.1)
    assert named(thorough) == [(package_name(0), "1.4", 1.1), (package_name(6), "1.2", 10)]


def test_the_bug_report_has_a_command_that_needs_neither_list(ends, timed_by):
    timed_by(lambda has: 1 + (has[5] >= 2))
    done = pinbench("bisect", *ends, "--index", "index", "-w", "b.py", "--runtime", "local", "-o", "b.json")
    assert done.stderr.index(f"Found: {package_name(5)} 1.5") < done.stderr.index(f"Found: {package_name(5)} 1.2")
    pinbench("report", "b.json", "-o", "issue.md", "-o", "page.html")
    report = Path("issue.md").read_text()
    assert report.startswith(f"## {package_name(5)} 1.2 is 2.00× slower than 1.1")
    assert all(text in report for text in ("def bench_work", api.load("b.json").hardware.cpu.model))
    for name in ("old", "new"):
        Path(name).unlink()
    command = shlex.split(re.search(r"```sh\npinbench (.*)", report)[1])
    assert document(*command, status=1)["cases"][0]["ratio"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["env:old", "env:old"], "two different environments"),
        (["env:old", "pypi:six@1.16.0"], "both be environments"),
        (["env:old", "A=1 env:new"], "explain --test"),
        (["env:old", "env:new", "--skip", "abc123"], "numpy==1.17.0"),
        (["env:old", "env:new", "--repo-of", "numpy"], "PACKAGE=PATH"),
        (["env:old", "env:new", "--repo-of", "numpy=nowhere"], "no folder nowhere"),
    ],
)
def test_bad_ends_are_refused(ends, arguments, advice):
    assert advice in pinbench("bisect", *arguments, "-w", "b.py", status=2).stderr
