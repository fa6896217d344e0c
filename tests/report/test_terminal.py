"""What a command prints: the answer first, each thing once, and all of it within 80 columns."""

import contextlib
import io
import re
import shlex
from pathlib import Path

import pytest

import pinbench as api
from pinbench.cli.hints import next_command
from pinbench.cli.measuring import show
from pinbench.report import Panel, Row, terminal
from pinbench.request import Request
from pinbench.results.run import Runs
from pinbench.system import progress
from tests.support.cli import pinbench
from tests.support.documents import STORED

ANSWERS = {
    "bisection-1": "7e63d9428d (11) made bench/kernel 1.38× slower.",
    "comparison-1": "No change from mxnet 1.4.1 to mxnet 1.5.0 is proven (2 cases: 2 undecided).",
    "explanation-1": "B is 1.77× faster than A on inference/alexnet batch=4, "
    "and OPENBLAS_CORETYPE explains 90% of the gap.",
    "run-1": "mxnet 1.5.0 ran 2 cases, in 109 ms to 423 ms an iteration.",
}


def printed(document):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        show(document, Path("r.json"), as_json=False)
    return output.getvalue()


@pytest.mark.parametrize(("name", "answer"), ANSWERS.items())
def test_the_answer_is_first_and_a_command_is_last(name, answer):
    first, *_, last = printed(api.load(STORED / f"{name}.json")).splitlines()
    assert (first, last[:15]) == (answer, "hint: pinbench ")


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.name)
def test_all_but_commands_fit_80_columns_and_every_mark_has_its_note(path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = printed(api.load(path))

    assert [line for line in text.splitlines() if len(line) > 80 and ": pinbench " not in line] == []
    assert set(re.findall(r" \[(\d+)]", text)) == set(re.findall(r"^\[(\d+)] ", text, re.MULTILINE))


@pytest.mark.parametrize("width", [20, 40, 60, 200])
def test_a_narrow_table_loses_and_cuts_no_cell(width, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(width))
    cells = ["a-rather-long-name", "1.38×-slower", "1.38-(1.19–1.56)", "12.0-ms"]
    terminal.table(Panel(["case", "verdict", "the ratio and its interval", "A"], [Row(cells)] * 2, 2))
    text = capsys.readouterr().out

    assert [text.count(cell) for cell in cells] == [2] * 4
    assert max(map(len, text.splitlines())) <= width


def test_what_several_releases_share_is_said_once():
    run = api.load(STORED / "run-1.json")
    runs = [run.model_copy(update={"setup": f"mxnet@1.{minor}.0"}) for minor in range(4)]
    text = printed(Runs(kind="runs", schema_version=1, runs=runs, failures=[]))

    assert [text.count(each) for each in ("AMD EPYC", "Other work kept", "The processes differ")] == [1] * 3
    assert "differ by 57% to 166%" in text


def test_the_rows_of_a_plan_with_one_setup_are_one_table():
    run = api.load(STORED / "run-1.json")
    rows = [run.model_copy(update={"cases": [case]}) for case in run.cases]

    assert printed(Runs(kind="runs", schema_version=1, runs=rows, failures=[])) == printed(run)


def test_a_wide_gap_between_runs_that_took_no_turns_is_given_as_unproven():
    run = api.load(STORED / "run-1.json")
    apart = [each.model_copy(update={"seed": each.seed + 1}) for each in run.cases[0].replicates]
    case = run.cases[0].model_copy(update={"seconds": 3 * run.cases[0].seconds, "replicates": apart})
    later = run.model_copy(update={"setup": "mxnet@1.6.0", "cases": [case]})
    text = printed(Runs(kind="runs", schema_version=1, runs=[run, later], failures=[]))

    assert text.startswith("No difference is proven, though mxnet@1.6.0 took 3.00× as long as ")


def test_a_commit_that_new_lacks_is_not_said_to_have_done_the_opposite():
    bisection = api.load(STORED / "bisection-1.json")
    lacked = bisection.culprits[0].model_copy(update={"notes": ["NEW lacks this commit, which is on OLD's side."]})
    bisection = bisection.model_copy(update={"culprits": [lacked]})
    Path("b.json").write_text(bisection.model_dump_json())
    pinbench("report", "b.json", "-o", "one.md")
    pinbench("report", "b.json", STORED / "run-1.json", "-o", "two.md")

    assert printed(bisection).startswith("NEW lacks 7e63d9428d (11), which made bench/kernel 1.38× faster.")
    assert re.search("## 7e63d9428d is 1.38× faster than .*, and NEW lacks it", Path("one.md").read_text())
    assert "1 proven slowdown: 1.38× slower without it." in Path("two.md").read_text()


def test_a_downgrade_is_not_taken_for_a_release_that_made_the_change():
    bisection = api.load(STORED / "bisection-1.json")
    step = {"package": "numpy", "before": "1.17.0", "candidates": ["1.16.6"], "subjects": []}
    text = printed(bisection.model_copy(update={"culprits": [bisection.culprits[0].model_copy(update=step)]}))

    assert text.startswith("numpy 1.16.6, as a step back from 1.17.0, made bench/kernel 1.38× slower.")


def test_a_search_that_never_began_gives_the_verdicts_of_its_ends():
    bisection = api.load(STORED / "bisection-1.json")
    cases = [bisection.cases[0].model_copy(update={"verdict": each, "workload": each}) for each in ("same", "failed")]
    text = printed(bisection.model_copy(update={"culprits": [], "outcome": "undecided", "cases": cases}))

    assert text.startswith("No change from OLD to NEW is proven, so nothing was searched (2 cases: 1 failed, 1 same).")


@pytest.mark.parametrize(
    ("accepted", "end"),
    [
        ([True, False], "2.00× slower than mxnet 1.4.1 on b (2 cases: 1 slower, 1 slower but accepted)."),
        ([True, True], "9.00× slower than mxnet 1.4.1 on a, which is accepted (2 cases: 2 slower but accepted)."),
    ],
)
def test_the_answer_names_the_slowdown_that_fails_the_gate(accepted, end):
    comparison = api.load(STORED / "comparison-1.json")
    slower = {"verdict": "slower", "params": {}, "more_seconds": None}
    cases = [
        comparison.cases[0].model_copy(update=slower | {"workload": name, "ratio": ratio, "accepted": is_accepted})
        for name, ratio, is_accepted in zip("ab", (9, 2), accepted, strict=True)
    ]
    assert printed(comparison.model_copy(update={"cases": cases})).splitlines()[0].endswith(end)


def test_runs_with_figures_and_no_times_give_those():
    run = api.load(STORED / "run-1.json")
    untimed = dict.fromkeys(("seconds", "interval", "throughput")) | {"unit": "objects", "params": {}}
    runs = [
        run.model_copy(update={"setup": name, "cases": [run.cases[0].model_copy(update=untimed | {"figure": figure})]})
        for name, figure in (("a", 600), ("b", 100))
    ]
    first = printed(Runs(kind="runs", schema_version=1, runs=runs, failures=[])).splitlines()[0]

    assert first.endswith("gives 100 objects on b, and 600 objects on a.")


def test_a_saved_case_that_failed_in_b_is_failed_though_a_lacks_it():
    run = api.load(STORED / "run-1.json")
    gone = dict.fromkeys(("seconds", "interval", "throughput")) | {"status": "failed", "error": "No.", "replicates": []}
    for name, cases in (("a", run.cases[:1]), ("b", [run.cases[0], run.cases[1].model_copy(update=gone)])):
        Path(f"{name}.json").write_text(run.model_copy(update={"cases": cases}).model_dump_json())

    assert "1 failed" in pinbench("compare", "a.json", "b.json", status=3).stdout.splitlines()[0]


def test_undecided_says_what_it_lacked_and_the_hint_gives_it_more_time():
    comparison = api.load(STORED / "comparison-1.json")
    request = Request.parse("compare", ["mxnet@1.4.1", "mxnet@1.5.0"], {"budget": "5m"})

    assert printed(comparison).count("too few pairs") == 1
    assert next_command(comparison, Path("r.json"), request).endswith("mxnet@1.5.0 --budget 10m")


@pytest.mark.parametrize(("b", "name"), [("mxnet@1.5.0", "bisect"), ("A=1 mxnet@1.4.1", "explain")])
def test_after_a_slowdown_the_hint_looks_for_its_cause(b, name):
    comparison = api.load(STORED / "comparison-1.json")
    slower = comparison.model_copy(update={"cases": [comparison.cases[0].model_copy(update={"verdict": "slower"})]})
    request = Request.parse("compare", ["mxnet@1.4.1", b], {"accept": ("x",), "threshold": ("5%",)})
    words = shlex.split(next_command(slower, Path("r.json"), request))

    assert words[1] == name
    assert "mxnet" in pinbench(*words[1:], "--dry-run").stdout


def test_a_log_gets_few_lines_however_long_the_work_takes(monkeypatch, capsys):
    progress.start_command()
    for second in range(1000, 1120):
        monkeypatch.setattr(progress.time, "monotonic", lambda now=second: now)
        progress.now_and_then("Measuring")
    progress.start_command()

    assert capsys.readouterr().err.count("Measuring") == 4
