"""Judging and following each measure, on a scripted machine. A commit's files say what it costs."""

import shlex
import time
from pathlib import Path

import pytest

import pinbench as api
from pinbench.measure.starts import PairError
from pinbench.measure.workers import CaseError
from tests.support.cli import document, pinbench
from tests.support.documents import STORED
from tests.support.history import History
from tests.support.scripted_machine import use_scripted_machine

BASE = {"time": 1, "memory": 200e6, "growth": 0, "first-call": 1.1, "import": 0.1}
COSTS = {"memory": 20e6, "growth": 10_000, "first-call": 0.3, "import": 0.05, "time": 1}
WORDS = {"memory": "larger", "growth": "larger", "first-call": "slower", "import": "slower"}


def figure_of(side, task):
    paths, name = side.built.resolved.tree.paths, task.measure.name
    if "broken" in paths and name != "time":
        raise PairError(1, CaseError("It crashed."))
    return BASE[name] + COSTS[name] * (name in paths) + (name == "first-call" and "time" in paths)


@pytest.fixture(autouse=True)
def history(tmp_path, monkeypatch):
    history = History(tmp_path / "project")
    for name in ("base", *COSTS, "broken"):
        history.commit(f"before {name}", {"kernel.py": "", f"{name}.txt": ""})
        history.git("tag", name, history.commit(name, {name: ""}))
    monkeypatch.chdir(history.path)
    Path("../b.py").write_text("def bench_work():\n    return int\n")
    use_scripted_machine(monkeypatch, lambda side, task, _: figure_of(side, task), figure_of=figure_of)
    return history


def words(command, old, new, *options):
    return command, f"project@{old}", f"project@{new}", "-w", "../b.py", "--runtime", "local", *options


@pytest.mark.parametrize("measure", WORDS)
def test_a_measure_is_judged_and_followed(measure, history):
    (case,) = document(*words("compare", "base", "import", "--measure", measure), status=1)["cases"]
    assert (case["measure"], case["verdict"]) == (measure, WORDS[measure])
    assert case["interval"][0] <= case["measures"][measure]["ratio"] == case["ratio"] <= case["interval"][1]
    (culprit,) = document(*words("bisect", "base", "import", "--measure", measure))["culprits"]
    assert (culprit["measure"], culprit["candidates"]) == (measure, [history.commits[measure]])
    assert document(*shlex.split(culprit["command"])[1:], status=1)["cases"][0]["verdict"] == WORDS[measure]


def test_the_first_measure_is_the_cases_and_any_stops_a_gate():
    asked = words("compare", "base", "memory", "--measure", "Time, first_call", "--measure", "memory")
    (case,) = document(*asked, status=1)["cases"]
    verdicts = {name: each["verdict"] for name, each in case["measures"].items()}
    assert (case["verdict"], verdicts) == ("same", {"time": "same", "first-call": "same", "memory": "larger"})
    assert "1.10× larger, accepted" in pinbench(*asked, "--accept", "b/work").stdout
    pinbench(*words("compare", "memory", "base", "--measure", "memory"))
    pinbench(*words("compare", "memory", "base", "--measure", "memory", "--fail-on", "faster"), status=1)


@pytest.mark.parametrize(("command", "status"), [("compare", 0), ("bisect", 1)])
def test_a_clear_change_is_shown_unasked_with_its_command(command, status, history):
    shown = pinbench(*words(command, "base", "growth"), "-o", "r.json", status=status).stdout
    assert [line for line in shown.splitlines() if line.startswith("also")] == [
        "also: b/work: memory is 1.10× larger: 200 MB to 220 MB",
        "also: b/work: growth is at least 100× larger: 0 B a call to 10.0 kB a call",
    ]
    assert "220 MB\nTo pursue it: " in shown
    pursuing = shlex.split(shown.partition("To pursue it: pinbench ")[2].splitlines()[0])
    assert document(*pursuing)["culprits"][0]["candidates"] == [history.commits["memory"]]
    pinbench("report", "r.json", "-o", "r.md")
    assert "memory is 1.10× larger" in Path("r.md").read_text()


def test_a_first_call_that_only_does_the_slower_work_is_no_news():
    (case,) = document(*words("compare", "import", "time"), status=1)["cases"]
    assert [name for name, each in case["measures"].items() if each["command"]] == []
    assert len(case["measures"]["first-call"]["pairs"]) == 1


def test_a_measure_that_fails_costs_the_case_only_if_it_was_asked_for():
    assert "(memory) could not be measured on B: It crashed." in pinbench(*words("compare", "time", "broken")).stdout
    pinbench(*words("compare", "time", "broken", "--measure", "time,memory"), status=3)


def test_the_smallest_budget_still_takes_the_measure_that_was_asked_for(monkeypatch):
    use_scripted_machine(monkeypatch, lambda *_: time.sleep(0.002) or 1, figure_of=figure_of)
    asked = words("compare", "base", "growth", "--measure", "growth", "--budget", "1ms", "--fail-on", "larger")
    assert "larger in every pair" in pinbench(*asked, status=1).stdout


def test_a_search_does_not_follow_a_measure_of_work_that_fails_when_it_is_timed(monkeypatch):
    def crash(side, task, is_alone):
        raise CaseError("It crashed.") if is_alone else PairError(1, CaseError("It crashed."))

    use_scripted_machine(monkeypatch, crash, figure_of=figure_of)
    assert (
        document(*words("bisect", "base", "memory", "--measure", "memory"), status=3)["cases"][0]["verdict"] == "failed"
    )


def test_a_measure_that_the_work_lacks_says_why():
    asked = ("compare", "project@base", "project@growth", "--command", "true", "--runtime", "local")
    assert "no calls to grow over" in pinbench(*asked, "--measure", "growth", status=3).stdout
    pinbench(*asked, "--measure", "growth,memory", status=1)


def test_a_bad_measure_is_refused():
    with pytest.raises(ValueError, match="Did you mean memory"):
        api.compare("mxnet", "mxnet", measure="memroy")
    with pytest.raises(ValueError, match="--measure is for measuring"):
        api.compare(STORED / "run-1.json", STORED / "run-1.json", measure="memory")
