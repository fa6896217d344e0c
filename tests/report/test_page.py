"""The HTML report of real results, in a browser."""

import json
import os
import shlex

import pytest
from playwright.sync_api import expect

from pinbench.report import VIEWS
from tests.support.browser import BROWSER, opened, show
from tests.support.cli import pinbench
from tests.support.documents import STORED, night, write_nights

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not (BROWSER or os.environ.get("CI")), reason="Chromium is not installed"),
]
HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}$x"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    runs = [night(number, 1.3 if number > 5 else 1) | {"setup": HOSTILE} for number in range(10)]
    for run in runs:
        run["build"]["commit_info"]["subject"] = HOSTILE
    pinbench("report", STORED, write_nights(folder / "nights", runs), "-o", folder / "report.html")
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
