"""The differential flame graph, in a browser."""

import json
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import BROWSER, opened, show
from tests.support.cli import pinbench
from tests.support.documents import STORED

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.mark.integration
@pytest.mark.skipif(not (BROWSER or os.environ.get("CI")), reason="Chromium is not installed")
def test_it_marks_what_changed_fits_a_phone_and_keeps_names_as_text():
    place = {"name": HOSTILE, "file": "a.py", "line": 3}
    stacks = [
        {"depth": 0, **place, "name": "main", "a": 2, "b": 4, "own_change": 0},
        {"depth": 1, **place, "a": 1, "b": 3, "own_change": 2},
    ]
    profiled = {"functions": [place | {"a_seconds": 1, "b_seconds": 3}], "stacks": stacks}
    Path("e.json").write_text(json.dumps(json.loads((STORED / "explanation-1.json").read_bytes()) | profiled))
    pinbench("report", "e.json", "-o", "e.html")
    with opened(Path("e.html"), viewport={"width": 360, "height": 740}) as (page, complaints):
        show(page, "Verdicts")
        boxes = page.locator("section", has_text="Functions whose own time changed").locator(".chart .mark-rect path")
        caller, called = (box.bounding_box() for box in boxes.all())
        assert (called["width"] / caller["width"], called["y"] > caller["y"]) == (pytest.approx(2 / 3, abs=0.02), True)
        expect(page.locator(".chart .mark-text text", has_text="▲ </script>")).to_have_count(1)
        boxes.last.hover(force=True)  # its label lies over it
        expect(page.locator("#vg-tooltip-element")).to_contain_text(f"{HOSTILE}, a.py:3: 1.00 s to 3.00 s")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert (page.locator("img").count(), complaints) == (0, [])
