"""What a report opens with."""

import json
import shlex
from pathlib import Path

import pytest

import pinbench as api
from pinbench.report.collection import Collection
from pinbench.report.crossover import crossover_in_words
from pinbench.report.markdown import to_markdown
from tests.support.documents import STORED, in_one_run, many_cases, night, release, write_nights


def collected(*documents):
    collection = Collection(lambda *_: 0.02, keeps_rows=False)
    for path in sorted(write_nights(Path("results"), documents).iterdir()):
        collection.add(api.load(path), str(path))
    return collection


def stored(name):
    return json.loads((STORED / f"{name}-1.json").read_bytes())


def listed(collection, outcome):
    entries = [entry for group in collection.summary.groups if group.outcome == outcome for entry in group.entries]
    return list(dict.fromkeys((entry.finding.change, entry.certainty) for entry in entries))


def releases(*factors):
    return [release(number, factor) for number, factor in enumerate(factors)]


def test_markdown_opens_with_the_slowdowns_of_every_document_the_worst_first():
    collection = collected(*map(stored, ("comparison", "explanation", "bisection")), *releases(1, 1, 1, 3.7))
    assert listed(collection, "slower") == [("3.70× slower", "suspected"), ("1.38× slower", "proven")]
    lines = to_markdown(collection).splitlines()
    assert lines[2] == (
        "**1 proven slowdown: 1.38× slower. 2 suspected slowdowns, the worst 3.70× slower.** "
        "2 undecided, 1 faster (proven)."
    )
    assert lines[6].startswith("| 3.70× slower | suspected | inference/resnet-50")


def test_a_copy_of_a_result_is_no_second_slowdown():
    again = stored("bisection")
    assert collected(stored("bisection"), again).summary.headline == "1 proven slowdown: 1.38× slower."
    again["culprits"][0]["ratio"] = 1.4
    assert collected(stored("bisection"), again).summary.headline == "2 proven slowdowns, the worst 1.40× slower."


def test_only_the_rounds_of_one_run_prove_a_step():
    runs = releases(1, 3.7, 3.7, 3.7)
    assert listed(collected(*runs), "slower") == [("3.70× slower", "suspected")]
    Path("results").rename("apart")
    assert listed(collected(in_one_run(runs)), "slower") == [("3.70× slower", "proven")]


def test_runs_in_one_file_that_shared_no_rounds_prove_nothing():
    runs = releases(1, 3.7)
    for process in (process for case in runs[1]["cases"] for process in case["replicates"]):
        process["seed"] += 1
    assert listed(collected(in_one_run(runs)), "slower") == [("3.70× slower", "suspected")]


def test_a_difference_between_setups_is_no_slowdown():
    collection = collected(in_one_run([night(0, 2) | {"setup": "a"}, night(0) | {"setup": "b"}]))
    assert (listed(collection, "apart"), listed(collection, "slower")) == ([("2.00× slower", "proven")], [])


@pytest.mark.parametrize(
    ("documents", "headline", "tally"),
    [
        (releases(1, 1.01, 1, 1), "Nothing got slower, as far as these runs can tell.", "2 histories with no step."),
        (releases(1, 3.7, 1, 1), "No slowdown was found, but not every case has an answer.", "2 undecided."),
        ([stored("explanation")], "Nothing got slower.", "1 faster (proven)."),
        ([stored("comparison")], "No slowdown was found, but not every case has an answer.", "2 undecided."),
        ([night(0), night(1, 3, cpu="Another")], "No case here has an earlier time to be judged against.", ""),
        ([many_cases(50)], "10 proven slowdowns, the worst 2.08× slower.", "5 faster (proven), 35 same."),
    ],
)
def test_the_headline_says_no_more_than_is_known(documents, headline, tally):
    summary = collected(*documents).summary
    assert (summary.headline, summary.tally) == (headline, tally)


@pytest.mark.parametrize(
    ("verdict", "headline"),
    [
        ("same", "The time of a call was not judged, and no other figure grew."),
        ("larger", "1 proven increase: 1.38× larger."),
    ],
)
def test_memory_is_never_taken_for_time(verdict, headline):
    bisection = stored("bisection") | {"culprits": [], "outcome": "undecided", "measurements": []}
    bisection["cases"][0] |= {"measure": "memory", "verdict": verdict, "ratio": 1.38, "open_ranges": []}
    assert collected(bisection).summary.headline == headline


def test_a_failed_case_is_counted():
    run = night(0)
    gone = dict.fromkeys(("seconds", "interval", "throughput"))
    run["cases"][0] |= gone | {"status": "failed", "error": "It crashed.", "replicates": []}
    assert collected(run).summary.tally == "1 failed or incomparable."


def test_a_bisection_with_no_culprit_still_gives_its_slowdown():
    collection = collected(stored("bisection") | {"culprits": [], "outcome": "undecided"})
    (entry,) = collection.summary.groups[0].entries
    assert (entry.finding.outcome, entry.finding.basis.endswith("no culprit is confirmed")) == ("slower", True)


def test_every_view_that_compares_figures_has_the_warning_about_load():
    panels = collected(stored("runs"), *releases(1, 1)).panels
    for view in ("history", "frameworks", "batch", "sparse"):
        warnings = [" ".join(panel.warnings) for panel in panels if panel.view == view]
        assert {"CPUs busy" in each for each in warnings} == {True}, view


def test_bars_of_times_have_a_unit_that_fits_them():
    runs = releases(1, 2)
    for case in (case for run in runs for case in run["cases"]):
        case |= {"items": None, "throughput": None}
    panel = next(panel for panel in collected(*runs).panels if panel.chart == "bars")
    assert panel.axes["x"].startswith("ms for one iteration")
    assert panel.rows[0].point["value"] == pytest.approx(1e3 * runs[0]["cases"][0]["seconds"])


@pytest.mark.parametrize("file", [None, "scores.log"])
def test_undecided_says_why_and_an_import_offers_no_command(file):
    imported = stored("import")
    imported["imported"]["file"] = file
    panels = collected(stored("comparison"), imported).panels
    assert all("would probably settle it" in row.remark for row in panels[0].rows)
    commands = [each for panel in panels for row in panel.rows for origin in row.origins for each in origin.commands]
    assert {shlex.split(command)[1] for command in commands} == {"reproduce"}


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ((9, 2, 0.5), "stops winning between the densities 1% and 10%: it is slower at 10%."),
        ((9, 1, 0.5), "stops clearly winning between the densities 0.1% and 1%: it is within the noise at 1%, slower"),
        ((9, 5, 2), "still wins at a density of 10%, the highest measured."),
        ((0.5, 0.5, 0.5), "does not win at the lowest density measured"),
    ],
)
def test_where_sparse_stops_winning(gains, words):
    points = [
        {"x": density, "value": gain, "low": gain / 1.1, "high": gain * 1.1}
        for density, gain in zip((0.1, 1, 10), gains, strict=True)
    ]
    assert words in crossover_in_words(points)
