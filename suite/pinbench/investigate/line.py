"""A line of releases or commits, as the search for one case sees it."""

import collections
from collections.abc import Callable, Collection, Sequence

from pinbench.investigate.history import Point
from pinbench.investigate.workshop import Workshop
from pinbench.results.pairs import PairRatios
from pinbench.stats.evidence import Look
from pinbench.system import progress
from pinbench.workloads.workload import Task


class Line:
    def __init__(
        self,
        workshop: Workshop,
        task: Task,
        points: Sequence[Point],
        skipped: Collection[Point],
        on_progress: Callable[[], None],
    ) -> None:
        self._workshop, self._task, self._on_progress = workshop, task, on_progress
        self._points = points
        self._positions = {point.ref: position for position, point in enumerate(points)}
        self._skipped = {self._positions[point.ref] for point in set(points).intersection(skipped)}
        self._shown = (0, len(points) - 1)
        self._pairs = collections.Counter[tuple[int, int]]()

    def built(self) -> set[int]:
        return {self._positions[ref] for ref in self._workshop.visits if ref in self._positions} - self.broken()

    def broken(self) -> set[int]:
        refs = [ref for ref, visit in self._workshop.visits.items() if visit.error]
        refs += [ref for label, ref in self._workshop.failures if label == self._task.label]
        return {self._positions[ref] for ref in refs if ref in self._positions} | self._skipped

    def build(self, position: int, likely_next: Sequence[int] = ()) -> None:
        self._workshop.foresee([self._points[each] for each in (position, *likely_next)])
        self._workshop.visit(self._points[position])
        self._on_progress()

    def working_ends(self) -> tuple[int, int] | None:
        """The outermost positions that build, in strides that double, so that a long broken stretch costs little."""
        last = len(self._points) - 1
        strides = sorted({0, last - 1, *(2**power for power in range((last - 1).bit_length()))})
        low = next((stride for stride in strides if self._works(stride)), last)
        high = next((last - stride for stride in strides if last - stride > low and self._works(last - stride)), 0)
        return (low, high) if low < high else None

    def _works(self, position: int) -> bool:
        if position not in self.broken():
            self.build(position)
        return position not in self.broken()

    def pair(self, a: int, b: int, look: Look | None) -> PairRatios:
        self._pairs[a, b] += 1
        sides = f"{self._points[b]} against {self._points[a]}"
        progress.now_and_then(f"Measuring {self._task.label}: {sides}, pair {self._pairs[a, b]}")
        ratios = self._workshop.pair(self._task, self._points[a], self._points[b], look)
        self._on_progress()
        return ratios

    def pairs_per_build(self) -> float:
        return self._workshop.pairs_per_build

    def show(self, a: int, b: int) -> None:
        if (a, b) != self._shown:
            kind = "commit" if self._points[a].is_commit else "release"
            progress.say(f"  {b - a} {kind}{'s' * (b - a > 1)} left: {self._points[a]}..{self._points[b]}")
        self._shown = a, b
