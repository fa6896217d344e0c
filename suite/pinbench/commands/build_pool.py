"""The builds and the pairs of a bisection, which all its cases share, and which a resumed one replays."""

import collections
import contextlib
import functools
import math
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from pinbench.build.resolve import Resolved
from pinbench.commands.environments import Upgrade
from pinbench.commands.functions import changed_functions
from pinbench.commands.history import History
from pinbench.commands.level import Revision
from pinbench.commands.measures import PAIRS_TO_CHECK_OUTPUTS
from pinbench.measure.outputs import output_difference
from pinbench.measure.record import with_advice
from pinbench.measure.side import PlannedSide, Side
from pinbench.measure.starts import PairError
from pinbench.measure.workers import CaseError
from pinbench.request.measures import TIME
from pinbench.request.values import case_label, measure_label
from pinbench.results.bisection import Bisection, CaseFailure, Measurement, Visit
from pinbench.results.comparison import PairRatios
from pinbench.results.functions import Profiled
from pinbench.results.recipe import Pin
from pinbench.results.run import Operator, Replicate
from pinbench.runtimes.builder import Builder
from pinbench.session import Session, Trial
from pinbench.stats.evidence import Evidence, Look
from pinbench.stats.search import BrokenError, OutOfTimeError
from pinbench.system import progress
from pinbench.system.errors import BuildError, TransientBuildError, UsageError
from pinbench.system.privacy import scrub
from pinbench.system.units import format_wait
from pinbench.workloads import Task
from pinbench.workloads.selection import Selection

_KEPT_REPLICATES = 8
_PAIRS_TO_HALVE, _PAIRS_TO_CONFIRM = 3, 12
Left = Callable[[int, int], str]
"""Says what lies between two positions of a line."""


def names_of(task: Task) -> dict[str, Any]:
    """The fields by which each part of a bisection says what it is about."""
    return {"workload": task.workload.name, "params": task.params, "measure": task.measure.name}


class BuildPool:
    def __init__(self, session: Session, history: History | Upgrade, selection: Selection) -> None:
        self.session, self.history, self._selection = session, history, selection
        self._plans: dict[str, PlannedSide] = {}
        self.ends = [self._plan(history.old), self._plan(history.new)]
        # Releases share their pins, and so do commits.
        self._builders = {history.old.is_commit: session.builder(self.ends)}
        self._sides: dict[str, Side] = {}
        self._replicates: dict[tuple[str, str], collections.deque[Replicate]] = {}
        self._unreplayed: dict[tuple[str, str, str], collections.deque[PairRatios]] = {}
        self._pair_seconds = self._build_seconds = 0.0
        self.visits: dict[str, Visit] = {}
        self.measurements: dict[tuple[str, str, str], Measurement] = {}
        self.failures: dict[tuple[str, str], CaseFailure] = {}

    def resume(self, earlier: Bisection) -> None:
        """A failure may have been the interruption itself, so it gets another try."""
        self.visits |= {visit.ref: visit for visit in earlier.visits if visit.build}
        for each in earlier.measurements:
            key = measure_label(case_label(each.workload, each.params), each.measure), each.a, each.b
            self.measurements[key], self._unreplayed[key] = each, collections.deque(each.pairs)

    def share_pins_of(self, ends: list[Revision]) -> None:
        """For the first commits after a search of releases."""
        if True not in self._builders and not ends[0].level.within:
            self._builders[True] = self.session.builder(list(map(self._plan, ends)))

    def foresee(self, points: Sequence[Revision]) -> None:
        """Those that will probably be built next, the likeliest first."""
        if not points[0].level.is_among_packages:
            beside = [each.setup for each in self._builder(points[0]).setups]
            self.session.foresee([point.setup for point in points], beside)

    def wheel_of(self, resolved: Resolved) -> Pin:
        return Builder(self.session.runtime, [resolved]).wheel(resolved)

    def side(self, point: Revision) -> Side:
        if point.key not in self._sides:
            self._sides[point.key] = self.session.side(self._builder(point), self._plan(point))
        return self._sides[point.key]

    def visit(self, point: Revision, must_work: bool = False) -> Visit:
        """Build it, and check that it is what it should be."""
        if point.key not in self.visits:
            started = time.monotonic()
            try:
                build = self.session.observe(self.side(point), None).build
                self.visits[point.key] = Visit(ref=point.key, build=build, error=None)
            except (BuildError, UsageError) as error:
                # A full disk or a lost network would break every commit, and so widen the answer wrongly.
                if must_work or isinstance(error, TransientBuildError):
                    raise
                progress.say(f"Stepping round {point}: {str(error).splitlines()[0]}")
                self.visits[point.key] = Visit(ref=point.key, build=None, error=scrub(str(error)))
            self._build_seconds = time.monotonic() - started
            self.session.save()
        return self.visits[point.key]

    def commit_of(self, point: Revision) -> str | None:
        """That its build says it is of."""
        visit = self.visits.get(point.key)
        return visit.build.commit if visit and visit.build else None

    @property
    def pairs_per_build(self) -> float:
        return self._build_seconds / (self._pair_seconds or math.inf)

    def seconds_to_search(self, candidates: int) -> float:
        """Roughly, going by the last build and the last pair."""
        each_half = self._build_seconds + _PAIRS_TO_HALVE * self._pair_seconds
        return max(1, math.log2(max(1, candidates)) * each_half + _PAIRS_TO_CONFIRM * self._pair_seconds)

    def pair(self, task: Task, a: Revision, b: Revision, look: Look | None) -> PairRatios:
        key = task.label, a.key, b.key
        if self._unreplayed.get(key):
            return self._unreplayed[key].popleft()
        try:
            ratios = self.unrecorded_pair(task, a, b, look)
        except PairError as error:
            raise self._failure(task, (a, b)[error.side], error.cause) from None
        self._pair_seconds = ratios.seconds
        level = (a.level if a.level.within else b.level).title
        empty = Measurement(
            **names_of(task), a=a.key, b=b.key, level=level, refs=(a.ref, b.ref) if level else None, pairs=[]
        )
        self.measurements.setdefault(key, empty).pairs.append(ratios)
        self.session.save()
        return ratios

    def unrecorded_pair(self, task: Task, a: Revision, b: Revision, look: Look | None) -> PairRatios:
        """Raises PairError."""
        self.session.check_budget()
        tasks = [self._same_task(task, point).on(task.measure) for point in (a, b)]
        pair = self.session.pair([self.side(a), self.side(b)], tasks, look)
        for point, replicate in zip((a, b), pair.replicates, strict=False):
            kept = self._replicates.setdefault(
                (task.fingerprint, point.key), collections.deque(maxlen=_KEPT_REPLICATES)
            )
            kept.append(replicate)
        return pair.ratios

    def replicates(self, task: Task, point: Revision) -> list[Replicate]:
        """The last few that were timed."""
        return list(self._replicates.get((task.fingerprint, point.key), ()))

    def output_difference(self, task: Task, a: Revision, b: Revision) -> str | None:
        """Only timed processes show what the work returns, so a few may be taken. Raises BrokenError."""
        with contextlib.suppress(OutOfTimeError):
            while (
                task.measure.process != "timed"
                and min(len(self.replicates(task, x)) for x in (a, b)) < PAIRS_TO_CHECK_OUTPUTS
            ):
                try:
                    self.unrecorded_pair(task.on(TIME), a, b, None)
                except PairError as error:
                    raise self._failure(task, (a, b)[error.side], error.cause) from None
        return output_difference(self.replicates(task, a), self.replicates(task, b))

    def try_alone(self, task: Task, point: Revision) -> None:
        """A failure is recorded, as after a pair."""
        with contextlib.suppress(BrokenError):
            try:
                self.session.alone(self.side(point), self._same_task(task, point))
            except CaseError as error:
                self._failure(task, point, error)

    def profile(self, task: Task, point: Revision) -> list[Operator]:
        """Empty where the target has no profiler, or it fails."""
        with contextlib.suppress(CaseError):
            return self.session.profile(self.side(point), self._same_task(task, point))
        return []

    def changed_functions(self, task: Task, a: Revision, b: Revision) -> Profiled:
        tasks = [self._same_task(task, point).on(task.measure) for point in (a, b)]
        measured = self.measurements.get((task.label, a.key, b.key))
        return changed_functions(self.session, [self.side(a), self.side(b)], tasks, measured.pairs if measured else ())

    def _plan(self, point: Revision) -> PlannedSide:
        if point.key not in self._plans:
            self._plans[point.key] = PlannedSide(point.level.resolved(point), self._selection)
        return self._plans[point.key]

    def _builder(self, point: Revision) -> Builder:
        return self._builder(point.level.within) if point.level.within else self._builders[point.is_commit]

    def _same_task(self, task: Task, point: Revision) -> Task:
        for own in self.side(point).tasks:
            if own.fingerprint == task.fingerprint:
                return own
        raise self._failure(
            task, point, CaseError("This build lacks the case, or does other work for it.", status="unsupported")
        )

    def _failure(self, task: Task, point: Revision, error: CaseError) -> BrokenError:
        progress.say(f"{task.label} cannot be measured on {point}: {(cause := with_advice(task, error))}")
        self.failures[task.label, point.key] = CaseFailure(
            **names_of(task), ref=point.key, status=error.status, error=scrub(cause)
        )
        return BrokenError()


class RevisionLine:
    """A line of candidates, as the search for one case sees it."""

    def __init__(
        self, pool: BuildPool, task: Task, points: Sequence[Revision], skipped: Collection[Revision], left: Left | None
    ) -> None:
        self._pool, self._task, self._left = pool, task, left or self._range
        self._points = points
        self._positions = {point.key: position for position, point in enumerate(points)}
        self._skipped = {self._positions[point.key] for point in set(points).intersection(skipped)}
        self._shown = (0, len(points) - 1)
        self._pairs = collections.Counter[tuple[int, int]]()

    def built(self) -> set[int]:
        return {self._positions[ref] for ref in self._pool.visits if ref in self._positions} - self.broken()

    def broken(self) -> set[int]:
        refs = [ref for ref, visit in self._pool.visits.items() if visit.error]
        refs += [ref for label, ref in self._pool.failures if label == self._task.label]
        return {self._positions[ref] for ref in refs if ref in self._positions} | self._skipped

    def build(self, position: int, likely_next: Sequence[int] = ()) -> None:
        self._pool.foresee([self._points[each] for each in (position, *likely_next)])
        self._pool.visit(self._points[position])

    def working_ends(self) -> tuple[int, int] | None:
        """The outermost positions that build, in strides that double, so that a long broken stretch costs little."""
        last = len(self._points) - 1
        strides = sorted({0, last - 1, *(2**power for power in range((last - 1).bit_length()))})
        low = next((stride for stride in strides if self._works(stride)), last)
        high = next((last - stride for stride in strides if last - stride > low and self._works(last - stride)), 0)
        return (low, high) if low < high else None

    def _range(self, a: int, b: int) -> str:
        kind = "commit" if self._points[a].is_commit else "release"
        return f"{b - a} {kind}{'s' * (b - a > 1)} left: {self._points[a]}..{self._points[b]}"

    def _works(self, position: int) -> bool:
        if position not in self.broken():
            self.build(position)
        return position not in self.broken()

    def pair(self, a: int, b: int, look: Look | None) -> PairRatios:
        self._pairs[a, b] += 1
        sides = f"{self._points[b]} against {self._points[a]}"
        progress.now_and_then(f"Measuring {self._task.label}: {sides}, pair {self._pairs[a, b]}")
        return self._pool.pair(self._task, self._points[a], self._points[b], look)

    def settle(self, a: int, b: int, evidence: Evidence, most_pairs: int) -> None:
        self._pool.session.settle([Trial(evidence, functools.partial(self.pair, a, b), most_pairs)])

    def pairs_per_build(self) -> float:
        return self._pool.pairs_per_build

    def show(self, a: int, b: int) -> None:
        if (a, b) != self._shown:
            progress.say(f"  {self._left(a, b)}, about {format_wait(self._pool.seconds_to_search(b - a))} more")
        self._shown = a, b
