import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import pinbench as api
from pinbench.report.collection import Collection
from pinbench.report.markdown import COMMENT_BYTES, text, to_markdown
from pinbench.results.run import Run
from tests.support.cli import pinbench
from tests.support.documents import STORED, night, write_nights

HOSTILE = [
    "=cmd|' /C calc'!A0",
    "<img src=x onerror=alert(1)>",
    "a|b\\|c",
    "`` `x` @team #1 :tada:",
    "[a](b)\n# c",
    "1. x",
]


def panels(runs, view):
    collection = Collection(lambda *_: 0.02, keeps_rows=False)
    for number, run in enumerate(runs):
        collection.add(Run.model_validate(run), f"{number}.json")
    return [panel for panel in collection.panels if panel.view == view]


def test_a_history_follows_the_commits_and_not_the_order_of_measuring():
    runs = [
        night(number, 1.3 if number >= 6 else 1) | {"started": f"2026-02-{28 - number}T00:00:00Z"}
        for number in range(10)
    ]
    changes, history, *_ = panels(runs, "history")
    assert changes.rows[0].cells[2:] == [
        runs[6]["build"]["commit"][:9],
        "suspected",
        f"1.30× slower than the runs up to {runs[5]['build']['commit'][:9]}",
    ]
    assert changes.rows[0].command == "pinbench explain 5.json 6.json --test"
    assert [row.point["x"] for row in history.rows if "change" in row.point] == [6]


@pytest.mark.parametrize(
    ("change", "event"), [({"cpu": "Another"}, "other hardware"), ({"fingerprint": "new"}, "other work")]
)
def test_other_work_or_hardware_breaks_the_line_and_is_no_change_point(change, event):
    runs = [*map(night, range(5)), *(night(number, 2, **change) for number in range(5, 10))]
    history = panels(runs, "history")[0]
    assert [row.point["line"] for row in history.rows] == [1] * 5 + [0] * 5
    assert [row.cells[2] for row in history.rows if row.cells[2]] == [f"{event}: the line breaks"]


def test_only_the_same_work_on_the_same_hardware_stands_side_by_side():
    others = [
        night(1) | {"setup": "b"},
        night(2, cpu="Another") | {"setup": "c"},
        night(3, fingerprint="new") | {"setup": "d"},
    ]
    shown = panels([night(0) | {"setup": "a"}, *others], "frameworks")
    assert {tuple(row.cells[0][0] for row in panel.rows) for panel in shown} == {("a", "b")}


def test_setups_that_were_typed_alike_are_told_apart():
    other = night(1)
    other["settings"]["variables"]["KMP_BLOCKTIME"] = "7"
    assert ["KMP_BLOCKTIME 7" in panel.title for panel in panels([night(0), other], "results")] == [False, True]


@pytest.mark.parametrize("typed", HOSTILE)
def test_users_text_stays_text_in_markdown(typed):
    source = f"{text(typed)}\n\n| {text(typed, in_table=True)} |\n|---|\n"
    tokens = [
        child for token in MarkdownIt("js-default", {"html": True}).parse(source) for child in token.children or ()
    ]
    assert [(token.type, token.content) for token in tokens] == [("code_inline", typed.replace("\n", " "))] * 2


def test_a_comment_fits_githubs_limit_with_the_slower_cases_first():
    comparison = api.load(STORED / "comparison-1.json")
    same = comparison.cases[0].model_copy(update={"verdict": "same", "workload": "x" * 1000})
    collection = Collection(lambda *_: 0.02, keeps_rows=False)
    collection.add(
        comparison.model_copy(update={"cases": [*[same] * 200, same.model_copy(update={"verdict": "slower"})]}),
        "c.json",
    )
    comment = to_markdown(collection)
    assert len(comment.encode()) < COMMENT_BYTES
    assert re.search(r"1 slower; 200 same.*does not fit", comment, re.DOTALL)


def test_every_format_has_the_figures_and_a_corrupt_file_costs_only_itself():
    run = night(0) | {"setup": HOSTILE[0]}
    folder = write_nights(Path("results"), [run, run])
    (folder / "cut.json").write_text(json.dumps(run)[:900])
    outputs = ["r.md", "r.CSV", "r.json", "r.throughput.json", "r.bencher.json"]
    assert "cut.json is not JSON" in pinbench("report", folder, *(f"-o{name}" for name in outputs), status=1).stderr

    case, count = run["cases"][0], len(run["cases"])
    with open("r.CSV") as table:
        rows = list(csv.DictReader(table))
    assert (len(rows), rows[0]["setup"], float(rows[0]["seconds"])) == (count, f"'{HOSTILE[0]}", case["seconds"])
    times, rates, bencher = (json.loads(Path(name).read_bytes()) for name in outputs[2:])
    assert (times[0]["unit"], times[0]["value"]) == ("ms", pytest.approx(1e3 * case["seconds"]))
    assert (len(rates), rates[0]["value"]) == (count, pytest.approx(case["throughput"]))
    ends = dict(zip(("lower_value", "upper_value"), (1e9 * end for end in case["interval"]), strict=True))
    (entry,) = bencher[times[0]["name"]]
    assert entry["measures"]["latency"] == pytest.approx({"value": 1e9 * case["seconds"], **ends})
    assert all(words in Path("r.md").read_text() for words in ("cut.json", "pinbench reproduce results/00000.json"))


@pytest.mark.parametrize(("output", "cause"), [("r.pdf", ".html, .md"), ("run.json", "would overwrite")])
def test_an_output_that_will_not_do_is_refused(output, cause):
    shutil.copy(STORED / "run-1.json", "run.json")
    assert cause in pinbench("report", "run.json", "-o", output, status=2).stderr


def test_sparse_is_not_called_faster_where_its_interval_overlaps_that_of_dense():
    run = json.loads((STORED / "runs-1.json").read_bytes())["runs"][0]
    said = {(row.cells[1], row.cells[-1].split()[-1]) for panel in panels([run], "sparse") for row in panel.rows}
    assert {("0.1%", "faster"), ("10%", "noise")} <= said
    assert ("10%", "faster") not in said
