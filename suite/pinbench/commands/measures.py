"""Which measures a case is judged on, and looking at those that nobody asked about."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from pinbench.measure.gpus import reports_memory
from pinbench.measure.pairs import Pair
from pinbench.request import Request
from pinbench.request.measures import (
    DEVICE_MEMORY,
    FIRST_CALL,
    GROWTH,
    IMPORT,
    MEASURES,
    MEMORY,
    TIME,
    Measure,
    measure_of_unit,
)
from pinbench.results.comparison import PairRatios
from pinbench.session import Session, Trial
from pinbench.stats.evidence import Evidence, Look
from pinbench.system.errors import UsageError
from pinbench.workloads import Task

# Where time is not judged, it still shows that both sides run, and return the same.
PAIRS_TO_CHECK_OUTPUTS = 3
# Starting a process is noisy, and a script's own figures have said what its whole run would.
_MOST_PAIRS_FOR_A_WHOLE_RUN = 30
_MOST_PAIRS_UNASKED = 30
_CASES_TO_GLANCE_AT = 10
_SECONDS_UNASKED, _SHARE_OF_BUDGET = 60, 0.25


def asked_measures(request: Request, task: Task) -> list[Measure]:
    """None for a figure of the work's own that --measure is not about."""
    asked, own = request.measure or (TIME,), measure_of_unit(task.workload.unit)
    if task.workload.figure is not None:
        return [own] * (TIME in asked or (MEMORY in asked and own.name == MEMORY.name))
    return list(dict.fromkeys([*asked, *[DEVICE_MEMORY] * (MEMORY in asked and _is_on_gpu(task))]))


def check_some_are_asked(request: Request, tasks: Sequence[Task]) -> None:
    if not any(asked_measures(request, task) for task in tasks):
        raise UsageError("The chosen cases give figures of their own, which --measure is not about. Leave it out.")


def refusal(task: Task, measure: Measure) -> str | None:
    if measure.process != "timed" and task.workload.starts_own_python:
        return "It starts a Python of its own, so only its time is measured."
    if measure == GROWTH and task.workload.is_whole_process:
        return "A whole run has no calls to grow over. --measure memory sees a leak in its peak."
    if measure == IMPORT and task.workload.is_command:
        return "A command's imports cannot be told from its work. Name the script with -w."
    if measure == DEVICE_MEMORY and not _is_on_gpu(task):
        return "It runs on no GPU. Give --device gpu."
    if measure == DEVICE_MEMORY and not reports_memory():
        return "The GPU's driver does not say how much memory is in use."
    return None


def threshold_of(request: Request, task: Task, measure: Measure) -> float:
    return request.threshold.of(task.workload.name, measure.threshold)


def most_pairs(request: Request, task: Task) -> float:
    is_summary = task.workload.is_summary and task.measure == TIME
    return _MOST_PAIRS_FOR_A_WHOLE_RUN if is_summary and not request.budget else math.inf


def _is_on_gpu(task: Task) -> bool:
    return task.devices[0].startswith("gpu")


@dataclasses.dataclass(eq=False, kw_only=True)
class Glance(Trial):
    """One pair, and more for as long as they show a clear change. Only its evidence can prove that."""

    measure: Measure
    of_time: Evidence

    @property
    def is_open(self) -> bool:
        return super().is_open and bool(self.of_time.pairs) and (not self.evidence.pairs or self.looks_clear)

    @property
    def looks_clear(self) -> bool:
        a, b = median_figures(self.evidence.pairs)
        # A first call does the steady work too, and a change in that is no news.
        steady = (pair.a_seconds * math.expm1(pair.total) for pair in self.of_time.pairs if pair.a_seconds)
        left = b - statistics.median(list(steady) or [0]) if self.measure == FIRST_CALL else b
        return self.measure.is_clear(a, b) and self.measure.is_clear(a, left) and (left > a) == (b > a)

    def command(self, request: Request) -> str | None:
        """That pursues the change, if it shows one."""
        if self.evidence.verdict == "same" or not (self.evidence.pairs and self.looks_clear):
            return None
        a, b = request.setups
        is_a_history = a.ref and b.ref and a.ref != b.ref and dataclasses.replace(a, ref=b.ref, own=b.own) == b
        is_a_history = is_a_history and not request.plan
        name = "bisect" if is_a_history and self.evidence.verdict != "undecided" else "compare"
        return dataclasses.replace(request, name=name, measure=(self.measure,), budget=None).command_line()


class Glances:
    """Without --measure, every case gets one at each measure that it has."""

    def __init__(self, session: Session, cases: int) -> None:
        self._session, self._sharing = session, cases * (len(MEASURES) - 1)
        self._imported: set[str] = set()

    def of(
        self, task: Task, of_time: Evidence, take_pair: Callable[[Measure, Look | None], PairRatios | None]
    ) -> list[Glance]:
        request, workload = self._session.request, task.workload
        if request.measure or request.name == "explain" or workload.figure is not None:
            return []
        measures = [GROWTH] if workload.is_in_script else [each for each in MEASURES.values() if each != TIME]
        if IMPORT in measures and workload.family in self._imported:
            measures.remove(IMPORT)
        self._imported |= {workload.family} if IMPORT in measures else set()
        return [
            Glance(
                Evidence(threshold_of(request, task, measure), self._sharing),
                partial(take_pair, measure),
                _MOST_PAIRS_UNASKED,
                measure=measure,
                of_time=of_time,
            )
            for measure in measures
            if not refusal(task, measure)
        ]

    def take(self, glances: Collection[Trial]) -> None:
        """In a minute, or in as long as measuring has taken so far, and in a part of the budget."""
        session = self._session
        seconds = min(max(_SECONDS_UNASKED, session.measuring_seconds), _SHARE_OF_BUDGET * session.budget_seconds)
        with session.at_most(seconds):
            session.settle(list(glances))


@dataclasses.dataclass
class Hints:
    """What a case's timed processes suggest of its other measures."""

    _first_seconds: list[Sequence[float]] = dataclasses.field(default_factory=list)
    _peak_gaps: list[int] = dataclasses.field(default_factory=list)
    _long_peak_gap: int = 0
    """A leak shows in this one."""

    def note(self, pair: Pair) -> None:
        self._first_seconds += filter(None, [pair.first_seconds])
        peaks = [each.peak_memory_bytes for each in pair.replicates if each.peak_memory_bytes]
        if len(peaks) == 2:
            self._peak_gaps.append(peaks[1] - peaks[0])
            self._long_peak_gap = self._peak_gaps[-1] if pair.ratios.long else self._long_peak_gap

    @property
    def strength(self) -> float:
        """From 1 on, they look like a clear change. So does a case with none, as after resuming."""
        if not self._first_seconds:
            return 1
        peak_gap = max(abs(statistics.median(self._peak_gaps or [0])), abs(self._long_peak_gap))
        a, b = map(statistics.median, zip(*self._first_seconds, strict=True))
        first = min(
            abs(b - a) / FIRST_CALL.clear_gap, abs(FIRST_CALL.log_ratio(a, b)) / math.log(FIRST_CALL.clear_ratio)
        )
        return float(max(peak_gap / MEMORY.clear_gap, first))


def worth_a_glance(hints: Sequence[Hints]) -> set[int]:
    """Positions. In a large suite, glances at every case would take longer than what was asked for."""
    strengths = [each.strength for each in hints]
    order = sorted(range(len(hints)), key=lambda at: -strengths[at])
    return {at for rank, at in enumerate(order) if rank < _CASES_TO_GLANCE_AT or strengths[at] >= 1}


def give_up_glances(trials: Iterable[Trial], failed: Measure) -> None:
    """Those that the same kind of process serves would fail in the same way, or wait for the same timeout."""
    for each in trials:
        each.is_given_up |= isinstance(each, Glance) and each.measure.process == failed.process


def median_figures(pairs: Sequence[PairRatios]) -> tuple[float, float]:
    """Of the long pairs, where there are any."""
    chosen = [pair for pair in pairs if pair.long] or pairs
    a, b = (statistics.median(side) for side in zip(*(pair.figures for pair in chosen if pair.figures), strict=True))
    return a, b
