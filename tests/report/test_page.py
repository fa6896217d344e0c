"""The HTML report of real results, in a browser."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pinbench.report import VIEWS
from tests.importers.samples import SCORES
from tests.support.browser import BROWSER, opened, show
from tests.support.cli import pinbench, typed_at_a_terminal
from tests.support.documents import STORED, many_cases, night, release, write_nights
from tests.support.history import History
from tests.support.planted import BENCH, kernel

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not (BROWSER or os.environ.get("CI")), reason="Chromium is not installed"),
]
PHONE = {"viewport": {"width": 375, "height": 740}}
HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}$x"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    runs = [night(number, 1.3 if number > 5 else 1) | {"setup": HOSTILE} for number in range(10)]
    for run in runs:
        run["build"]["commit_info"]["subject"] = HOSTILE
    pinbench("report", STORED, write_nights(folder / "nights", runs), "-o", folder / "report.html")
    return folder / "report.html"


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    """The stored documents, and four releases of which the newest is slower. The bisection's project is real."""
    folder = tmp_path_factory.mktemp("review")
    results = write_nights(folder / "results", [release(at, each) for at, each in enumerate([1, 1.02, 0.99, 3.7])])
    for path in STORED.iterdir():
        (results / path.name).write_bytes(path.read_bytes())
    bisection, project = (results / "bisection-1.json").read_text(), History(folder / "project")
    for visit in json.loads(bisection)["visits"]:
        project.commit(visit["ref"], {"pyproject.toml": '[project]\nname = "p"\nversion = "1"\n', "ref": visit["ref"]})
        bisection = bisection.replace(visit["ref"], project.git("rev-parse", "HEAD"))
    (results / "bisection-1.json").write_text(bisection.replace("~/project", str(project.path)))
    (folder / "bench.py").write_text("def bench_kernel():\n    return lambda: 1\n")
    pinbench("report", results, "-o", folder / "report.html")
    return folder / "report.html"


@pytest.mark.parametrize(
    "options", [{}, {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}], ids=["desk", "phone"]
)
def test_every_view_is_drawn_offline_with_no_error_and_fits_the_screen(report, options):
    with opened(report, **options) as (page, complaints):
        for view, name in VIEWS.items():
            show(page, name)
            assert view == "results" or page.locator(".chart svg .role-mark > *").count() > 1, name
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        assert complaints == []


def test_a_filtered_number_leads_to_its_provenance_and_to_a_command_that_works(report):
    run = json.loads((STORED / "run-1.json").read_bytes())
    case = run["cases"][0]
    with opened(report) as (page, complaints):
        show(page, "All results")
        page.get_by_label("Filter").fill(
            f"{run['build']['version']} {case['workload']} batch={case['params']['batch']}"
        )
        expect(page.locator("tbody tr:not(.remark)")).to_have_count(1)
        page.locator("td.number button").first.click()
        dialog = page.get_by_role("dialog")
        for fact in (run["build"]["commit"], case["fingerprint"], run["hardware"]["cpu"]["model"]):
            expect(dialog).to_contain_text(fact)
        command = shlex.split(dialog.locator("pre").inner_text())
        assert complaints == []
    assert f"{len(run['cases'])} cases would be measured" in pinbench(*command[1:], "--dry-run").stderr


def test_a_mark_leads_there_too_and_users_text_stays_text(report):
    with opened(report) as (page, complaints):
        show(page, "History")
        page.get_by_label("Filter").fill("onerror")
        expect(page.get_by_role("button", name="Verdicts")).to_be_disabled()
        page.locator(".chart .mark-symbol path").first.click()
        expect(page.get_by_role("dialog")).to_contain_text(f"{HOSTILE} (2026-01-01)")
        assert (page.locator("img").count(), complaints) == (0, [])


def test_slowdowns_come_first_and_the_keyboard_leads_from_one_to_its_copied_command(review):
    with opened(review, **PHONE, permissions=["clipboard-read", "clipboard-write"]) as (page, complaints):
        links = page.locator("#summary a")
        changes = ["3.70× slower", "3.70× slower", "1.38× slower", "undecided", "undecided", "1.77× faster"]
        assert links.locator("strong").all_inner_texts() == changes
        assert page.locator(".certainty").all_inner_texts() == ["suspected", "suspected", "proven", "proven"]
        expect(links.nth(2)).to_be_in_viewport()
        for at in reversed(range(len(changes))):
            links.nth(at).press("Enter")
            expect(page.locator(".evidence:focus")).to_contain_text(changes[at])
            expect(page.locator(".evidence")).to_be_in_viewport()

        for key in ("Tab", "Enter", "Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("dialog :focus")).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()").startswith("pinbench explain ")
        page.get_by_role("dialog").evaluate("dialog => dialog.scrollTo(0, dialog.scrollHeight)")
        expect(page.get_by_role("button", name="Close")).to_be_in_viewport()
        page.keyboard.press("Escape")

        view = page.get_by_role("button", name="Sparse")
        view.press("Enter")
        expect(page.locator(".answers").first).to_contain_text("winning between the densities")
        expect(view).to_be_focused()
        assert complaints == []


def commands_on(report):
    with opened(report) as (page, _):
        commands = page.evaluate("""() => panels.flatMap((panel) => panel.rows.flatMap((row) => {
            showProvenance(panel, row);
            return [...document.querySelectorAll("dialog pre")].map((each) => each.textContent);
        }))""")
        page.keyboard.press("Escape")
        for view in page.locator("nav button").all():
            show(page, view.inner_text())
            commands += page.locator("main .command:has(button) pre").all_text_contents()
    return list(dict.fromkeys(commands))


def test_every_command_for_stored_results_passes_a_dry_run(review, monkeypatch):
    commands = list(map(shlex.split, commands_on(review)))
    assert {command[1] for command in commands} == {"compare", "explain", "bisect", "reproduce"}
    monkeypatch.chdir(review.parent)
    for command in commands:
        planned = pinbench(*command[1:], "--dry-run")
        assert re.search("case: |would", planned.stdout + planned.stderr), command


@pytest.mark.matrix
def test_every_command_for_fresh_results_runs_as_it_is_copied(tmp_path, monkeypatch):
    monkeypatch.setenv("PINBENCH_RUNTIME", "local")
    project = History(tmp_path / "my project")
    slow = kernel(300)
    slow["kernel.py"] += "\nimport time\ntime.sleep(0.1)\n"
    for number, files in enumerate((kernel(100), {"notes.txt": ""}, slow)):
        project.git("tag", f"v{number}", project.commit(f"Change {number}", files))
    monkeypatch.chdir(project.path)
    Path("../bench.py").write_text(BENCH)
    work = "-w", "../bench.py", "--threads", "1"
    for number in range(3):
        pinbench("run", f"project@v{number}", *work)
    pinbench("compare", "project@v0", "project@v2", *work, "--threshold", "20%", status=1)
    pinbench("bisect", "project@v0", "project@v2", *work, "--threshold", "20%")
    for log in ("here.log", "../elsewhere.log"):
        Path(log).write_text(f"{log}\n{SCORES}")
        pinbench("import", log)
    pinbench("report", "results", "-o", "../report.html")

    commands = commands_on(Path("../report.html"))
    assert {command.split()[1] for command in commands} == {"compare", "explain", "bisect", "reproduce", "import"}
    assert any("--measure import" in command for command in commands)
    for command in commands:
        done = typed_at_a_terminal(command, answer="y\n")
        assert done.returncode in (0, 1), f"{command}\n{done.stdout}"
        assert "\nhint: pinbench " in done.stdout, f"{command}\n{done.stdout}"
        if command.split()[1] in ("compare", "explain", "bisect"):
            assert "× slower" in done.stdout, f"{command}\n{done.stdout}"


def test_the_filter_finds_what_the_page_shows(review):
    bisection = json.loads((review.parent / "results/bisection-1.json").read_bytes())
    with opened(review) as (page, _):
        for typed, view in [
            (bisection["culprits"][0]["candidates"][0], "Bisections"),
            ("Barcelona kernels", "Verdicts"),
            ("mxnet@2.3", "History"),
            (bisection["culprits"][0]["command"], "Bisections"),
        ]:
            page.get_by_label("Filter").fill(typed)
            expect(page.locator("nav [aria-pressed=true]")).to_contain_text(view)


def test_a_chart_of_fifty_cases_says_what_it_leaves_out_and_tells_its_rows_apart():
    Path("c.json").write_text(json.dumps(many_cases(50)))
    pinbench("report", "c.json", "-o", "c.html")
    with opened(Path("c.html"), **PHONE) as (page, complaints):
        section, marks = page.locator("main section").first, page.locator(".chart").first.locator(".mark-symbol path")
        expect(section).to_contain_text("The chart shows the first 6 of 50.")
        expect(marks).to_have_count(6)
        assert section.locator("table").bounding_box()["y"] - section.bounding_box()["y"] < PHONE["viewport"]["height"]
        page.get_by_role("button", name="Chart all 50").click()
        expect(marks).to_have_count(50)
        assert len(set(marks.evaluate_all("marks => marks.map((mark) => mark.getAttribute('fill'))"))) == 3
        assert len({text for text in section.locator(".chart text").all_text_contents() if "stride=" in text}) == 50
        assert complaints == []
