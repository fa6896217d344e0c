"""What a report has gathered from its documents, one at a time."""

import functools
import math
from collections.abc import Callable, Iterator

from pinbench.report import VIEWS, Panel
from pinbench.report.bisections import bisection_panels
from pinbench.report.comparisons import comparison_panels
from pinbench.report.figures import Figure, figures_of, newest, series_names
from pinbench.report.rounds import proven_changes
from pinbench.report.series import history_panels, run_panels
from pinbench.report.steps import Change
from pinbench.report.summary import Summary, summary_of
from pinbench.results.bisection import Bisection
from pinbench.results.frame import rows_of
from pinbench.results.run import Case, Run, Runs, runs_of
from pinbench.results.store import Document


class Collection:
    def __init__(self, threshold_of: Callable[[str, float | None], float], keeps_rows: bool) -> None:
        """`threshold_of` takes a workload, and the threshold that its plan has for it."""
        self.files = 0
        self.problems: list[str] = []
        """What is missing from the report."""
        self.figures: list[Figure] = []
        self.heads: list[Figure] = []
        """The B sides of comparisons, which are no part of a history."""
        self.bisection: Bisection | None = None
        """The last one."""
        self.rows: list[dict[str, object]] = []
        self._keeps_rows, self._threshold_of = keeps_rows, threshold_of
        self._planned: dict[str, float] = {}
        self._investigations: list[Panel] = []
        self._proven: list[Change] = []
        self._seen: set[object] = set()

    def add(self, document: Document, file: str) -> None:
        self.files += 1
        if isinstance(document, Run | Runs):
            self._add_runs(document, file)
            return
        self._keep_rows(document, file)
        if isinstance(document, Bisection):
            self.bisection = document
            self._investigations += bisection_panels(document, file)
        else:
            self._investigations += comparison_panels(document, file)
            self.heads += figures_of(document.b, f"{file}::b")

    @functools.cached_property
    def panels(self) -> list[Panel]:
        names = series_names(figure.summary for figure in self.figures)
        panels = [
            *self._investigations,
            *history_panels(self.figures, names, self._proven, self._threshold),
            *run_panels(newest(self.figures), names, self._proven),
        ]
        return sorted(panels, key=lambda panel: list(VIEWS).index(panel.view))

    @property
    def summary(self) -> Summary:
        return summary_of(self.panels, len(self.problems))

    def latest(self) -> Iterator[Figure]:
        """Each build's last figure for each case."""
        return (figure for figure in newest([*self.figures, *self.heads], math.inf) if figure.seconds)

    def _threshold(self, workload: str) -> float:
        return self._threshold_of(workload, self._planned.get(workload))

    def _add_runs(self, document: Run | Runs, file: str) -> None:
        measured: list[tuple[Figure, Case]] = []
        for number, run in enumerate(runs_of(document), 1):
            # A copy of a file is no second measurement.
            key = run.setup, run.started, *(case.seconds for case in run.cases)
            if key not in self._seen:
                self._seen.add(key)
                place = f"{file}::{number}" if isinstance(document, Runs) else file
                figures = figures_of(run, place)
                self.figures += figures
                measured += zip(figures, run.cases, strict=True)
                self._keep_rows(run, place)
        if isinstance(document, Runs):
            self._proven += proven_changes(measured)
            self._planned |= document.thresholds
            self.problems += [f"{file}: not measured: {each.setup}: {each.error}" for each in document.failures]
            self.problems += [f"{file}: unfinished: {name}" for name in document.unfinished]

    def _keep_rows(self, document: Document, file: str) -> None:
        if self._keeps_rows:
            self.rows += [{"file": file, **row} for row in rows_of(document)]
