"""The builds and the pairs of a bisection, which all its cases share, and which a resumed one replays."""

import collections
import contextlib
import math
import random
import time
from collections.abc import Iterator, Sequence

from pinbench.builds.resolve import resolve
from pinbench.investigate.history import History, Point
from pinbench.investigate.wishes import Wishes, post_wishes
from pinbench.measure.outputs import output_difference
from pinbench.measure.pairs import PairError, measure_pair
from pinbench.measure.profile import profile
from pinbench.measure.provenance import observe_build
from pinbench.measure.replicate import measure_replicate
from pinbench.measure.side import PlannedSide, Side
from pinbench.measure.station import Station
from pinbench.measure.stations import Stations
from pinbench.measure.summary import with_advice
from pinbench.measure.time_limits import TimeLimits
from pinbench.measure.worker import CaseError
from pinbench.results.bisection import Bisection, CaseFailure, Measurement, Visit
from pinbench.results.pairs import PairRatios
from pinbench.results.run import Operator, Replicate
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.stats.evidence import Look
from pinbench.stats.search import BrokenError, OutOfTimeError
from pinbench.system import progress
from pinbench.system.errors import BuildError, PassingBuildError, UsageError
from pinbench.system.privacy import scrub
from pinbench.workloads.selection import Selection
from pinbench.workloads.workload import Task, case_label

_KEPT_REPLICATES = 8


class Workshop:
    def __init__(self, history: History, selection: Selection, runtime: Runtime, limits: TimeLimits) -> None:
        self._history, self._selection, self._runtime, self._limits = history, selection, runtime, limits
        self.ends = [PlannedSide(resolve(history.setup(point)), selection) for point in (history.old, history.new)]
        self._plans = {history.old: self.ends[0], history.new: self.ends[1]}
        # Releases share their pins, and so do commits.
        self._builders = {history.old.is_commit: Builder(runtime, [plan.resolved for plan in self.ends])}
        self._sides: dict[Point, Side] = {}
        self._stations = Stations()
        self._replicates: dict[tuple[str, Point], collections.deque[Replicate]] = {}
        self._unreplayed: dict[tuple[str, str, str], collections.deque[PairRatios]] = {}
        self._rng = random.Random()
        self._seconds_before = self._pair_seconds = self._build_seconds = 0.0
        self.visits: dict[str, Visit] = {}
        self.measurements: dict[tuple[str, str, str], Measurement] = {}
        self.failures: dict[tuple[str, str], CaseFailure] = {}
        self.measuring_seconds = 0.0

    def resume(self, earlier: Bisection) -> None:
        """A failure may have been the interruption itself, so it gets another try."""
        self.visits |= {visit.ref: visit for visit in earlier.visits if visit.build}
        for each in earlier.measurements:
            key = case_label(each.workload, each.params), each.a, each.b
            self.measurements[key], self._unreplayed[key] = each, collections.deque(each.pairs)
        self.measuring_seconds = self._seconds_before = earlier.measuring_seconds

    def close(self) -> None:
        self._stations.close()

    def share_pins_of(self, ends: list[Point]) -> None:
        """For the first commits after a search of releases."""
        if True not in self._builders:
            self._builders[True] = Builder(self._runtime, [self._plan(point).resolved for point in ends])

    def foresee(self, points: Sequence[Point]) -> None:
        """Those that will probably be built next, the likeliest first."""
        beside = self._builders[points[0].is_commit].setups
        post_wishes(
            Wishes(
                setups=[str(self._history.setup(point)) for point in points],
                beside=[str(each.setup) for each in beside],
            )
        )

    def side(self, point: Point) -> Side:
        if point not in self._sides:
            side = self._plan(point).build(self._builders[point.is_commit], self._limits.timeout_seconds)
            side.prepare_files()
            self._sides[point] = side
        return self._sides[point]

    def visit(self, point: Point, must_work: bool = False) -> Visit:
        """Build it, and check that it is what it should be."""
        if point.ref not in self.visits:
            started = time.monotonic()
            try:
                side = self.side(point)
                build = observe_build(self._station(point), side.built, None).build
                self.visits[point.ref] = Visit(ref=point.ref, build=build, error=None)
            except (BuildError, UsageError) as error:
                # A full disk or a lost network would break every commit, and so widen the answer wrongly.
                if must_work or isinstance(error, PassingBuildError):
                    raise
                progress.say(f"Stepping round {point}: {str(error).splitlines()[0]}")
                self.visits[point.ref] = Visit(ref=point.ref, build=None, error=scrub(str(error)))
            self._build_seconds = time.monotonic() - started
        return self.visits[point.ref]

    @property
    def is_out_of_time(self) -> bool:
        return self.measuring_seconds - self._seconds_before >= self._limits.budget_seconds

    @property
    def pairs_per_build(self) -> float:
        return self._build_seconds / (self._pair_seconds or math.inf)

    def pair(self, task: Task, a: Point, b: Point, look: Look | None) -> PairRatios:
        key = task.label, a.ref, b.ref
        if self._unreplayed.get(key):
            return self._unreplayed[key].popleft()
        if self.is_out_of_time:
            raise OutOfTimeError
        tasks = [self._same_task(task, point) for point in (a, b)]
        with self._on_the_clock():
            try:
                pair = measure_pair([self._station(a), self._station(b)], tasks, self._rng, look)
            except PairError as error:
                point = (a, b)[error.side]
                raise self._failure(task, point, error.cause.status, with_advice(task, error.cause)) from None
        for point, replicate in zip((a, b), pair.replicates, strict=True):
            self._replicates.setdefault((task.label, point), collections.deque(maxlen=_KEPT_REPLICATES)).append(
                replicate
            )
        ratios = pair.ratios
        self._pair_seconds = ratios.seconds
        empty = Measurement(workload=task.workload.name, params=task.params, a=a.ref, b=b.ref, pairs=[])
        self.measurements.setdefault(key, empty).pairs.append(ratios)
        return ratios

    def output_difference(self, task: Task, a: Point, b: Point) -> str | None:
        one, other = (self._replicates.get((task.label, point), ()) for point in (a, b))
        return output_difference(list(one), list(other))

    def try_alone(self, task: Task, point: Point) -> None:
        """A failure is recorded, as after a pair."""
        with self._on_the_clock(), contextlib.suppress(BrokenError):
            try:
                measure_replicate(self._station(point), self._same_task(task, point), self._rng.randrange(2**32))
            except CaseError as error:
                self._failure(task, point, error.status, with_advice(task, error))

    def profile(self, task: Task, point: Point) -> list[Operator]:
        """Empty where the target has no profiler, or it fails."""
        with contextlib.suppress(CaseError):
            return profile(self._station(point), self._same_task(task, point))
        return []

    def _plan(self, point: Point) -> PlannedSide:
        if point not in self._plans:
            self._plans[point] = PlannedSide(resolve(self._history.setup(point)), self._selection)
        return self._plans[point]

    def _same_task(self, task: Task, point: Point) -> Task:
        for own in self.side(point).tasks:
            if own.fingerprint == task.fingerprint:
                return own
        raise self._failure(task, point, "unsupported", "This build lacks the case, or does other work for it.")

    def _failure(self, task: Task, point: Point, status: str, error: str) -> BrokenError:
        progress.say(f"{task.label} cannot be measured on {point}: {error}")
        fields = {"workload": task.workload.name, "params": task.params, "ref": point.ref, "status": status}
        self.failures[task.label, point.ref] = CaseFailure.model_validate(fields | {"error": scrub(error)})
        return BrokenError()

    def _station(self, point: Point) -> Station:
        return self._stations.of(self.side(point))

    @contextlib.contextmanager
    def _on_the_clock(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.measuring_seconds += time.monotonic() - started
