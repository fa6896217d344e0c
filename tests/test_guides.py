"""The README and the guides are followed, and what they show is checked. tests/cluster has the one that needs Slurm."""

import pytest

from tests.support import guides
from tests.support.cli import ROOT

PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs" / "guides").glob("*.md")) - {ROOT / "docs/guides/cluster.md"})]
LONGEST = ("first-comparison", "reporters-script", "pull-request-gate")


@pytest.mark.integration
@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.stem, marks=[pytest.mark.matrix] * (page.stem in LONGEST)) for page in PAGES]
)
def test_a_guide_gives_the_output_that_it_shows(page, monkeypatch):
    monkeypatch.setenv("PINBENCH_RUNTIME", "local")
    guides.check(page)


@pytest.mark.parametrize(
    ("real", "is_true"),
    [
        ("B is 9.1× slower [2]\nmore\nhint: go", True),
        ("B is 9.1× faster\nhint: go", False),
        ("hint: go\nB is 2× slower", False),
    ],
)
def test_only_figures_may_differ_from_what_is_shown(real, is_true):
    assert guides.is_shown_truly("B is 12.4× slower\n…\nhint: go", real) == is_true
